// The protocol with runner.py, and the runner's memory.
#include <ucontext.h>

#include <cstddef>

extern "C" {
extern char __data_start[], _end[];
// The linker sends the policy's calls of these to library.hpp.
void *__real_memcpy(void *, const void *, std::size_t);
void *__real_memmove(void *, const void *, std::size_t);
void *__real_memset(void *, int, std::size_t);
int __real_memcmp(const void *, const void *, std::size_t);
void *__real_malloc(std::size_t);
void *__real___cxa_allocate_exception(std::size_t);
}

namespace {

using Word = std::uint64_t;

enum Op : Word {
    LOAD, STORE, EXCHANGE, ADD, SUB, AND, OR, XOR, NAND, COMPARE_EXCHANGE,
    CLOCK, YIELD, SLEEP, CPU, CALL, RETURN, FAIL, MISUSE, SIGNAL,
};

constexpr std::size_t STACK = 1 << 20, HEAP = 1 << 20, PAGE = 1 << 16, MOST_FRAMES = 24, MOST_KNOWN = 4096;
constexpr Word RESUME = 255;

struct Step {
    Word op, address, size, first, second;
};

struct Request {
    Word hook;  // or RESUME
    Word answer, clock, steps, cpu_microseconds, known, context_size, image_size;
};

struct Known {
    Word address, size, value;
};

struct Reply {
    Step step;
    Word offset, initial, steps_taken, slept, read_clock, context_size, image_size;
    Word frames[MOST_FRAMES];
};

// A plain store is announced before it happens, so its value is taken at a later hook.
struct PendingStore {
    char *at;
    std::size_t size;
    Word before;  // what each eight of its bytes hold until then
    Word site;
};

// With the stack, all that one thread owns.
struct Private {
    PendingStore pending;
    Word storing_site;  // while a pending store's steps are taken
    Word counter_mhz, blocks, used;
    alignas(64) char heap[HEAP];
};

struct Runner {
    char guard[2 * PAGE];  // holds one whole page
    alignas(64) char stack[STACK];
    Private thread;
    char signal_stack[1 << 17];

    bool is_stepping;  // false while constructors run
    Request request;
    Known known[MOST_KNOWN];
    Reply reply;
    ucontext_t server, fresh, parked;
    char *stack_low, *initial, *exception;
    Word outermost;  // the function at the bottom of a thread's stack
    std::size_t exception_size, shared_used;
    devemu::detail::Arguments arguments;
    int input, output;
} own;

// What constructors allocate. Like every static variable outside `own`, all threads share it.
alignas(64) char shared_heap[HEAP];

bool lies_in(const volatile void *at, const void *start, std::size_t size)
{
    return reinterpret_cast<Word>(at) - reinterpret_cast<Word>(start) < size;
}

bool is_private(const volatile void *at) { return lies_in(at, own.stack, STACK + sizeof(Private)); }

bool is_shared(const volatile void *at)
{
    return own.is_stepping && lies_in(at, __data_start, _end - __data_start) && !lies_in(at, &own, sizeof own);
}

Word offset_of(const void *at)
{
    Word address = reinterpret_cast<Word>(at), start = reinterpret_cast<Word>(__data_start) & ~Word{63};
    return address - start - (address > reinterpret_cast<Word>(&own) ? sizeof own : 0);
}

Word read_field(const volatile void *at, Word size)
{
    Word value = 0;
    __real_memcpy(&value, const_cast<const void *>(at), size);
    return value;
}

Word truncated(Word value, Word size) { return size == 8 ? value : value & ((Word{1} << 8 * size) - 1); }

Word modified(const Step &step, Word old)
{
    switch (step.op) {
    case STORE: case EXCHANGE: return step.first;
    case ADD: return truncated(old + step.first, step.size);
    case SUB: return truncated(old - step.first, step.size);
    case AND: return old & step.first;
    case OR: return old | step.first;
    case XOR: return old ^ step.first;
    case NAND: return truncated(~(old & step.first), step.size);
    case COMPARE_EXCHANGE: return old == step.first ? step.second : old;
    default: return old;
    }
}

}  // namespace
