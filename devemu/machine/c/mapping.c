/* The module, and Mapping: a mapping of the shared memory. _devemu.pyi documents both. */
#include "devemu.h"

#include <sys/syscall.h>

/* Headers from before Linux 3.17 lack the number, though the kernel that runs us has the call. */
#if !defined(SYS_memfd_create) && defined(__x86_64__)
#define SYS_memfd_create 319
#elif !defined(SYS_memfd_create) && defined(__aarch64__)
#define SYS_memfd_create 279
#endif
enum { MEMFD_CLOSE_ON_EXEC = 1 };

static PyObject *mapping_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Mapping *mapping = (Mapping *)type->tp_alloc(type, 0);
    if (mapping && (!PyArg_ParseTuple(args, "w*", &mapping->buffer) ||
                  !mapping_span(mapping, 0, sizeof(struct board) / sizeof(int64_t))))
        Py_CLEAR(mapping);
    return (PyObject *)mapping;
}

static void mapping_dealloc(Mapping *mapping)
{
    PyBuffer_Release(&mapping->buffer);
    Py_TYPE(mapping)->tp_free(mapping);
}

void *mapping_span(Mapping *mapping, Py_ssize_t address, Py_ssize_t words)
{
    Py_ssize_t size = mapping->buffer.len;
    if (address < 0 || address % 8 || address > size || words < 0 || words > (size - address) / 8)
        return PyErr_Format(PyExc_IndexError, "no %zd aligned words at %zd in the shared memory", words, address);
    return (char *)mapping->buffer.buf + address;
}

static int to_index(PyObject *number, unsigned *index, long limit)
{
    long value = PyLong_AsLong(number);
    if (value >= 0 && value < limit) {
        *index = value;
        return 1;
    }
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_IndexError, "%ld is outside 0..%ld", value, limit - 1);
    return 0;
}

static int to_actor(PyObject *number, void *actor) { return to_index(number, actor, MAX_ACTORS); }
static int to_process(PyObject *number, void *process) { return to_index(number, process, MAX_PROCESSES); }

static PyObject *mapping_seat(Mapping *mapping, PyObject *args)
{
    unsigned actor, process;
    if (!PyArg_ParseTuple(args, "O&O&", to_actor, &actor, to_process, &process))
        return NULL;
    board_of(mapping)->home[actor] = process;
    Py_RETURN_NONE;
}

static PyObject *mapping_ring(Mapping *mapping, PyObject *number)
{
    unsigned actor;
    if (!to_actor(number, &actor))
        return NULL;
    ring(board_of(mapping), actor);
    Py_RETURN_NONE;
}

static PyObject *mapping_resume(Mapping *mapping, PyObject *number)
{
    struct board *board = board_of(mapping);
    unsigned process;
    if (!to_process(number, &process))
        return NULL;
    atomic_fetch_or(&board->awake, UINT64_C(1) << process);
    atomic_fetch_and(&board->exempt, ~(UINT64_C(1) << process));
    futex_wake(board, UINT64_C(1) << process);
    Py_RETURN_NONE;
}

static PyObject *take_rung(struct doorbell *bell)
{
    PyObject *actors = PyList_New(0);
    for (unsigned word = 0; actors && word < ACTOR_WORDS; word++) {
        uint64_t bits = bell->rung[word] ? atomic_exchange(&bell->rung[word], 0) : 0;
        for (; actors && bits; bits &= bits - 1) {
            PyObject *actor = PyLong_FromLong(word * 64 + __builtin_ctzll(bits));
            if (!actor || PyList_Append(actors, actor))
                Py_CLEAR(actors);
            Py_XDECREF(actor);
        }
    }
    return actors;
}

static PyObject *mapping_take(Mapping *mapping, PyObject *args)
{
    struct board *board = board_of(mapping);
    unsigned process;
    double seconds = -1;
    int unwoken = 0;
    if (!PyArg_ParseTuple(args, "O&|d", to_process, &process, &seconds))
        return NULL;
    release_wakes(mapping);
    while (unwoken != ETIMEDOUT && !is_rung(board, process)) {
        Py_BEGIN_ALLOW_THREADS
        unwoken = doze(board, process, seconds);
        Py_END_ALLOW_THREADS
        if (unwoken == EINTR && PyErr_CheckSignals())
            return NULL;
        if (unwoken == EINTR && seconds >= 0)
            break; /* a stream of signals must not put the limit off for ever */
    }
    return take_rung(&board->doorbells[process]);
}

static PyObject *mapping_add_worker(Mapping *mapping, PyObject *number)
{
    unsigned process;
    if (!to_process(number, &process))
        return NULL;
    atomic_fetch_or(&board_of(mapping)->workers, UINT64_C(1) << process);
    Py_RETURN_NONE;
}

static PyObject *mapping_linger(Mapping *mapping, PyObject *number)
{
    unsigned process;
    if (!to_process(number, &process))
        return NULL;
    release_wakes(mapping);
    Py_BEGIN_ALLOW_THREADS
    linger(board_of(mapping), process);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *mapping_hold_wakes(Mapping *mapping, PyObject *unused)
{
    mapping->is_holding = 1;
    Py_RETURN_NONE;
}

static PyObject *mapping_release_wakes(Mapping *mapping, PyObject *unused)
{
    release_wakes(mapping);
    Py_RETURN_NONE;
}

static PyObject *mapping_quiet(Mapping *mapping, PyObject *unused) { return PyBool_FromLong(is_quiet(board_of(mapping))); }

static PyTypeObject MappingType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "_devemu.Mapping",
    .tp_basicsize = sizeof(Mapping),
    .tp_new = mapping_new,
    .tp_dealloc = (destructor)mapping_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"cell", (PyCFunction)mapping_cell, METH_VARARGS},
        {"counters", (PyCFunction)mapping_counters, METH_VARARGS},
        {"store_all", (PyCFunction)mapping_store_all, METH_VARARGS},
        {"seat", (PyCFunction)mapping_seat, METH_VARARGS},
        {"ring", (PyCFunction)mapping_ring, METH_O},
        {"take", (PyCFunction)mapping_take, METH_VARARGS},
        {"add_worker", (PyCFunction)mapping_add_worker, METH_O},
        {"linger", (PyCFunction)mapping_linger, METH_O},
        {"hold_wakes", (PyCFunction)mapping_hold_wakes, METH_NOARGS},
        {"release_wakes", (PyCFunction)mapping_release_wakes, METH_NOARGS},
        {"quiet", (PyCFunction)mapping_quiet, METH_NOARGS},
        {"catch_signals", (PyCFunction)mapping_catch_signals, METH_VARARGS},
        {"resume", (PyCFunction)mapping_resume, METH_O},
        {NULL},
    },
};

/* By system call: glibc has a wrapper only from 2.27, and a Python built against an older one has none. */
static PyObject *create_memfd(PyObject *module, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    long descriptor = syscall(SYS_memfd_create, name, MEMFD_CLOSE_ON_EXEC);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_devemu",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){
        {"die_with_parent", die_with_parent, METH_NOARGS},
        {"adopt_orphans", adopt_orphans, METH_O},
        {"memfd_create", create_memfd, METH_VARARGS},
        {NULL},
    },
};

PyMODINIT_FUNC PyInit__devemu(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &MappingType) || PyModule_AddType(module, &CellType) ||
                   PyModule_AddType(module, &CountersType) || PyModule_AddIntMacro(module, MAX_ACTORS) ||
                   PyModule_AddIntMacro(module, MAX_PROCESSES) ||
                   PyModule_AddIntConstant(module, "BOARD_SIZE", sizeof(struct board))))
        Py_CLEAR(module);
    return module;
}
