// The parts of the C and C++ libraries that must be the device's: the CPU, time, locks and memory.
#include <pthread.h>
#include <sys/time.h>

#include <ctime>
#include <new>

namespace {

constexpr Word SECOND = 1000000000;

Word ask(Op op, Word first = 0, Word second = 0)
{
    if (!own.is_stepping)
        return 0;
    scrub();
    settle();
    return take({op, 0, 0, first, second});
}

// A second is added, since code often takes a time of 0 for "not set".
Word now() { return ask(CLOCK) + SECOND; }

Word nanoseconds(const timespec &time) { return static_cast<Word>(time.tv_sec) * SECOND + time.tv_nsec; }

// The compiler makes calls of memcpy and memset out of the server's own code too.
bool is_policy_running() { return is_private(__builtin_frame_address(0)); }

void lock(volatile void *byte)
{
    while (atomically(EXCHANGE, byte, 1, 1)) {
    }
}

pthread_mutex_t *plain(pthread_mutex_t *mutex)
{
#ifdef __GLIBC__
    if (mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE)
        stop_for_good(MISUSE, "uses a recursive mutex, which devemu does not emulate");
#endif
    return mutex;
}

// Each block has its size before it.
void *allocate(std::size_t size, std::size_t alignment = 16)
{
    Private &thread = own.thread;
    char *heap = own.is_stepping ? thread.heap : shared_heap;
    std::size_t &used = own.is_stepping ? thread.used : own.shared_used;
    alignment = alignment < 16 ? 16 : alignment;
    Word base = reinterpret_cast<Word>(heap), start = (base + used + 16 + alignment - 1) & ~(alignment - 1);
    if (size > HEAP || start + size > base + HEAP) {
        if (own.is_stepping)
            stop_for_good(MISUSE, "allocates more than a thread's 1 MiB");
        start = (reinterpret_cast<Word>(__real_malloc(size + 16 + alignment)) + 15 + alignment) & ~(alignment - 1);
    } else {
        __real_memset(heap + used, 0, start + size - base - used);
        used = start + size - base;
        thread.blocks += own.is_stepping;
    }
    reinterpret_cast<Word *>(start)[-1] = size;
    return reinterpret_cast<void *>(start);
}

// Giving the newest block back lets a loop that allocates come to the same state again.
void release(void *block)
{
    Private &thread = own.thread;
    if (!lies_in(block, thread.heap, HEAP))
        return;
    std::size_t start = static_cast<char *>(block) - thread.heap;
    if (!--thread.blocks)
        thread.used = 0;
    else if (start + static_cast<Word *>(block)[-1] == thread.used)
        thread.used = start - 16;
}

}  // namespace

namespace devemu {

std::uint64_t cycles() { return static_cast<std::uint64_t>(static_cast<__uint128_t>(now()) * own.thread.counter_mhz / 1000); }

alignas(64) std::atomic<int> detail::thread_idx;
std::int64_t detail::call(Call what, std::int64_t argument) { return ask(CALL, static_cast<Word>(what), argument); }
void detail::fail(const char *reason) { settle(), stop_for_good(FAIL, reason); }
void detail::say(const char *text) { std::fputs(text ? text : "", stdout); }

}  // namespace devemu

// These replace the libraries' own for every caller, std::chrono and std::this_thread included.
extern "C" {
int sched_getcpu() noexcept { return static_cast<int>(ask(CPU)); }
int getcpu(unsigned *cpu, unsigned *node) noexcept
{
    unsigned found = sched_getcpu();
    return cpu ? *cpu = found : 0, node ? *node = 0 : 0, 0;
}
int sched_yield() noexcept { return ask(YIELD), 0; }
int nanosleep(const timespec *length, timespec *) { return ask(SLEEP, nanoseconds(*length)), 0; }
int clock_nanosleep(clockid_t, int flags, const timespec *time, timespec *)
{
    Word from = flags & TIMER_ABSTIME ? now() : 0;
    return ask(SLEEP, nanoseconds(*time) > from ? nanoseconds(*time) - from : 0), 0;
}
int usleep(useconds_t length) { return ask(SLEEP, length * Word{1000}), 0; }
unsigned sleep(unsigned length) { return ask(SLEEP, length * SECOND), 0; }
int clock_gettime(clockid_t, timespec *time) noexcept
{
    Word found = now();
    return *time = {static_cast<time_t>(found / SECOND), static_cast<long>(found % SECOND)}, 0;
}
int gettimeofday(timeval *__restrict time, void *__restrict) noexcept
{
    Word found = now();
    return *time = {static_cast<time_t>(found / SECOND), static_cast<long>(found % SECOND / 1000)}, 0;
}
time_t time(time_t *also) noexcept
{
    time_t found = static_cast<time_t>(now() / SECOND);
    return also ? *also = found : found;
}
clock_t clock() noexcept { return static_cast<clock_t>(now() / (SECOND / CLOCKS_PER_SEC)); }
}

// These replace only the policy's own calls. building.py finds them here for the linker.
extern "C" {
void *__wrap_memmove(void *to, void *from, std::size_t size)
{
    if (!is_policy_running())
        return __real_memmove(to, from, size);
    before_read(from, size);
    void *values = is_shared(to) ? __real_memcpy(alloca(size), from, size) : from;
    before_write(to, size);
    __real_memmove(to, values, size);
    return settle(), to;
}
void *__wrap_memcpy(void *to, void *from, std::size_t size) { return __wrap_memmove(to, from, size); }
void *__wrap_memset(void *to, int value, std::size_t size)
{
    if (!is_policy_running())
        return __real_memset(to, value, size);
    before_write(to, size);
    __real_memset(to, value, size);
    return settle(), to;
}
int __wrap_memcmp(void *left, void *right, std::size_t size)
{
    before_read(left, size);
    void *values = is_shared(right) ? __real_memcpy(alloca(size), left, size) : left;
    before_read(right, size);
    return __real_memcmp(values, right, size);
}
void *__tsan_memcpy(void *to, void *from, std::size_t size) { return __wrap_memmove(to, from, size); }
void *__tsan_memmove(void *to, void *from, std::size_t size) { return __wrap_memmove(to, from, size); }
void *__tsan_memset(void *to, int value, std::size_t size) { return __wrap_memset(to, value, size); }

void *__wrap_malloc(std::size_t size) { return allocate(size); }
void *__wrap_calloc(std::size_t count, std::size_t size) { return __real_memset(allocate(count * size), 0, count * size); }
void *__wrap_aligned_alloc(std::size_t alignment, std::size_t size) { return allocate(size, alignment); }
void *__wrap_realloc(void *old, std::size_t size)
{
    std::size_t had = old ? static_cast<Word *>(old)[-1] : 0;
    void *block = __wrap_memmove(allocate(size), old, had < size ? had : size);
    return release(old), block;
}
void __wrap_free(void *block) { release(block); }
void *__wrap___cxa_allocate_exception(std::size_t size)
{
    return own.exception = static_cast<char *>(__real___cxa_allocate_exception(own.exception_size = size));
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) { return lock(plain(mutex)), 0; }
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex) { return atomically(EXCHANGE, plain(mutex), 1, 1) ? EBUSY : 0; }
int __wrap_pthread_mutex_unlock(void *mutex) { return atomically(STORE, mutex, 1, 0), 0; }
int __wrap_pthread_spin_lock(void *word) { return lock(word), 0; }
int __wrap_pthread_spin_trylock(void *word) { return atomically(EXCHANGE, word, 1, 1) ? EBUSY : 0; }
int __wrap_pthread_spin_unlock(void *word) { return atomically(STORE, word, 1, 0), 0; }
int __wrap_pthread_spin_init(void *word, int) { return __wrap_pthread_spin_unlock(word); }
// The guard of a function's static variable: byte 0 says that it is initialised, and byte 1 is the lock.
void __wrap___cxa_guard_abort(char *guard) { atomically(STORE, guard + 1, 1, 0); }
void __wrap___cxa_guard_release(char *guard) { atomically(STORE, guard, 1, 1), __wrap___cxa_guard_abort(guard); }
int __wrap___cxa_guard_acquire(char *guard)
{
    lock(guard + 1);
    return atomically(LOAD, guard, 1) ? __wrap___cxa_guard_abort(guard), 0 : 1;
}

#define REFUSED(function, what) \
    void __wrap_##function() { stop_for_good(MISUSE, "uses " what ", which devemu does not emulate"); }
REFUSED(exit, "exit()")
REFUSED(pthread_create, "a thread of its own")
REFUSED(pthread_once, "pthread_once")
REFUSED(pthread_rwlock_rdlock, "a shared mutex")
REFUSED(pthread_rwlock_wrlock, "a shared mutex")
REFUSED(pthread_rwlock_tryrdlock, "a shared mutex")
REFUSED(pthread_rwlock_trywrlock, "a shared mutex")
REFUSED(pthread_mutex_timedlock, "a timed mutex")
REFUSED(pthread_mutex_clocklock, "a timed mutex")
REFUSED(pthread_cond_wait, "a condition variable")
REFUSED(pthread_cond_timedwait, "a condition variable")
REFUSED(pthread_cond_clockwait, "a condition variable")
REFUSED(pthread_barrier_wait, "a pthread barrier")
REFUSED(sem_wait, "a semaphore")
REFUSED(syscall, "syscall() or a futex")
}

void *operator new(std::size_t size) { return allocate(size); }
void *operator new(std::size_t size, std::align_val_t alignment) { return allocate(size, static_cast<std::size_t>(alignment)); }
void operator delete(void *block) noexcept { release(block); }
void operator delete(void *block, std::size_t) noexcept { release(block); }
void operator delete(void *block, std::align_val_t) noexcept { release(block); }
void operator delete(void *block, std::size_t, std::align_val_t) noexcept { release(block); }
