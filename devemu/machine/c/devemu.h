/* What Python cannot do: atomics, futexes and a handler for true faults.
 * Every atomic operation here is sequentially consistent, on any processor. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    LINE = 64,
    ACTOR_WORDS = 7,
    MAX_ACTORS = 64 * ACTOR_WORDS,
    MAX_PROCESSES = 64,
    HOST = 0, /* the host's number, as an actor and as a process */
};

/* A word and the actors to ring when it is written: one cache line. */
struct cell {
    _Atomic int64_t value;
    _Atomic uint64_t subscribers[ACTOR_WORDS];
};

/* Which of one process's actors have been rung. */
struct doorbell {
    _Alignas(LINE) _Atomic uint64_t rung[ACTOR_WORDS];
    _Atomic int host_cpu; /* where it lingers */
};

/* Opens the shared memory. */
struct board {
    _Atomic uint64_t awake;     /* a bit per process; the waker sets it, the sleeper clears it */
    _Atomic uint64_t exempt;    /* processes that do not hold the clock up */
    _Atomic uint64_t wakings;   /* tells quiet() that someone woke while it looked */
    _Atomic uint64_t lingering; /* processes that count as awake, but sleep until a worker runs out of work */
    _Atomic uint64_t workers;   /* the processes that run cores */
    _Atomic uint32_t futex;     /* changes before each wake-up */
    _Alignas(LINE) _Atomic uint8_t home[MAX_ACTORS];
    struct doorbell doorbells[MAX_PROCESSES];
};

typedef struct {
    PyObject_HEAD
    Py_buffer buffer;
    _Atomic int is_holding; /* whether its cells ring without waking, for now */
    _Atomic uint64_t held;  /* the processes that are then left to wake */
} Mapping;

static inline struct board *board_of(Mapping *mapping) { return mapping->buffer.buf; }

/* mapping.c */
void *mapping_span(Mapping *mapping, Py_ssize_t address, Py_ssize_t words);

/* atomics.c */
extern PyTypeObject CellType, CountersType;
PyObject *mapping_cell(Mapping *mapping, PyObject *args);
PyObject *mapping_counters(Mapping *mapping, PyObject *args);
PyObject *mapping_store_all(Mapping *mapping, PyObject *args);

/* doorbells.c; all async-signal-safe */
int futex_wait(struct board *board, unsigned process, uint32_t seen, const struct timespec *limit);
void futex_wake(struct board *board, uint64_t processes);
uint64_t mark_rung(struct board *board, unsigned actor);
void wake(struct board *board, uint64_t processes);
void ring(struct board *board, unsigned actor);
void wake_unless_held(Mapping *mapping, uint64_t processes);
void release_wakes(Mapping *mapping);
void linger(struct board *board, unsigned process);
void exempt(struct board *board, unsigned process);
int doze(struct board *board, unsigned process, double seconds);
int is_rung(struct board *board, unsigned process);
int is_quiet(struct board *board);

/* signals.c */
PyObject *mapping_catch_signals(Mapping *mapping, PyObject *args);
PyObject *die_with_parent(PyObject *module, PyObject *unused);
PyObject *adopt_orphans(PyObject *module, PyObject *wanted);
