// ThreadSanitizer's hooks. The compiler calls one for each atomic operation, and before each plain access.
#include <alloca.h>

#include <cerrno>

namespace {

Word shared_step(Op op, const volatile void *at, Word size, Word first = 0, Word second = 0)
{
    Word stored = op == COMPARE_EXCHANGE ? second : op == STORE || op == EXCHANGE ? first : 0;
    if (size == 8 && is_private(reinterpret_cast<void *>(stored)))
        stop_for_good(MISUSE, "shares a pointer to a thread's own stack or heap; only members, static variables "
                              "and what constructors allocate can be shared");
    return take({op, reinterpret_cast<Word>(at), size, first, second});
}

// A step reaches at most one aligned word.
std::size_t piece(const char *at, std::size_t left)
{
    std::size_t room = 8 - reinterpret_cast<Word>(at) % 8;
    return left < room ? left : room;
}

// Other runs change the runner's own copy of shared memory between steps, so values wait on the stack.
[[gnu::noinline]] void fetch(char *at, std::size_t size, bool is_for_a_store = false)
{
    char *values = static_cast<char *>(alloca(size));
    for (std::size_t done = 0, part; done < size; done += part) {
        Word value = shared_step(LOAD, at + done, part = piece(at + done, size - done), is_for_a_store);
        __real_memcpy(values + done, &value, part);
    }
    __real_memcpy(at, values, size);
    __real_memset(values, 0, size);
}

[[gnu::noinline]] void publish()
{
    char *at = own.thread.pending.at;
    std::size_t size = own.thread.pending.size;
    own.thread.storing_site = own.thread.pending.site;
    own.thread.pending = {};
    char *values = static_cast<char *>(__real_memcpy(alloca(size), at, size));
    for (std::size_t done = 0, part; done < size; done += part) {
        part = piece(at + done, size - done);
        shared_step(STORE, at + done, part, read_field(values + done, part));
    }
    __real_memset(values, 0, size);
    own.thread.storing_site = 0;
}

void settle()
{
    if (own.thread.pending.size)
        publish();
}

void refuse_if_untracked(const volatile void *at)
{
    if (own.is_stepping && !is_private(at) && at != &errno && !lies_in(at, own.exception, own.exception_size)) {
        static_cast<void>(*static_cast<const volatile char *>(at));  // a wild pointer faults as it would have
        stop_for_good(MISUSE, "writes memory that devemu cannot follow: thread_local (as std::call_once does), "
                              "mapped, read-only, a library's, or past the first MiB that constructors allocate");
    }
}

char byte_before(const PendingStore &store, std::size_t at) { return static_cast<char>(store.before >> 8 * (at % 8)); }

void mark_unwritten(const PendingStore &store)
{
    for (std::size_t at = 0; at < store.size; at++)
        store.at[at] = byte_before(store, at);
}

bool is_unwritten(const PendingStore &store)
{
    for (std::size_t at = 0; at < store.size; at++)
        if (store.at[at] != byte_before(store, at))
            return false;
    return true;
}

[[gnu::noinline]] void before_read(void *at, std::size_t size)
{
    // A copy of a structure announces its store, then its load, and only then happens.
    const PendingStore &copy = own.thread.pending;
    if (lies_in(at, copy.at, copy.size) || lies_in(copy.at, at, size) || !is_unwritten(copy))
        settle();
    if (is_shared(at))
        fetch(static_cast<char *>(at), size);
    mark_unwritten(copy);
}

void before_write(void *at, std::size_t size, void *site = nullptr, Word before = 0xA5A5A5A5A5A5A5A5)
{
    settle();
    if (is_shared(at))
        mark_unwritten(own.thread.pending = {static_cast<char *>(at), size, before, reinterpret_cast<Word>(site) - !!site});
    else if (size)
        refuse_if_untracked(at);
}

// The store of a bit-field is announced as one of its whole unit, and keeps its neighbours' present values.
[[gnu::noinline]] void before_assignment(void *at, std::size_t size, void *site)
{
    if (size > 8 || !is_shared(at))
        return before_write(at, size, site);
    settle();
    fetch(static_cast<char *>(at), size, true);
    before_write(at, size, site, read_field(at, size));
}

[[gnu::noinline]] Word atomically(Op op, const volatile void *at, Word size, Word first = 0, Word second = 0)
{
    settle();
    if (is_shared(at))
        return shared_step(op, at, size, first, second);
    Word old = read_field(at, size), now = modified({op, 0, size, first, second}, old);
    if (now != old) {
        refuse_if_untracked(at);
        __real_memcpy(const_cast<void *>(at), &now, size);
    }
    return old;
}

template <class T>
[[gnu::noinline]] int compare_exchange(volatile T *at, T *expected, T desired)
{
    before_read(expected, sizeof(T));
    T wanted = *expected, found = static_cast<T>(atomically(COMPARE_EXCHANGE, at, sizeof(T), wanted, desired));
    if (found != wanted) {
        before_write(expected, sizeof(T));
        *expected = found;
    }
    return found == wanted;
}

}  // namespace

#define MODIFIER(bits, name, op)                                                                       \
    std::uint##bits##_t __tsan_atomic##bits##_##name(volatile void *at, std::uint##bits##_t value, int) \
    {                                                                                                  \
        return static_cast<std::uint##bits##_t>((scrub(), atomically(op, at, bits / 8, value)));       \
    }
#define ATOMICS(bits, T)                                                                               \
    T __tsan_atomic##bits##_load(const volatile void *at, int) { return static_cast<T>((scrub(), atomically(LOAD, at, sizeof(T)))); } \
    void __tsan_atomic##bits##_store(volatile void *at, T value, int) { scrub(), atomically(STORE, at, sizeof(T), value); } \
    MODIFIER(bits, exchange, EXCHANGE)                                                                 \
    MODIFIER(bits, fetch_add, ADD)                                                                     \
    MODIFIER(bits, fetch_sub, SUB)                                                                     \
    MODIFIER(bits, fetch_and, AND)                                                                     \
    MODIFIER(bits, fetch_or, OR)                                                                       \
    MODIFIER(bits, fetch_xor, XOR)                                                                     \
    MODIFIER(bits, fetch_nand, NAND)                                                                   \
    int __tsan_atomic##bits##_compare_exchange_strong(volatile T *at, T *expected, T desired, int, int) \
    {                                                                                                  \
        return scrub(), compare_exchange(at, expected, desired);                                                \
    }                                                                                                  \
    int __tsan_atomic##bits##_compare_exchange_weak(volatile T *at, T *expected, T desired, int, int)  \
    {                                                                                                  \
        return scrub(), compare_exchange(at, expected, desired);                                                \
    }                                                                                                  \
    T __tsan_atomic##bits##_compare_exchange_val(volatile T *at, T expected, T desired, int, int)      \
    {                                                                                                  \
        return static_cast<T>((scrub(), atomically(COMPARE_EXCHANGE, at, sizeof(T), expected, desired))); \
    }
#define PLAIN(size)                                                       \
    void __tsan_read##size(void *at) { scrub(), before_read(at, size); }           \
    void __tsan_unaligned_read##size(void *at) { scrub(), before_read(at, size); } \
    void __tsan_write##size(void *at) { scrub(), before_assignment(at, size, __builtin_return_address(0)); }         \
    void __tsan_unaligned_write##size(void *at) { scrub(), before_assignment(at, size, __builtin_return_address(0)); }

extern "C" {
ATOMICS(8, std::uint8_t)
ATOMICS(16, std::uint16_t)
ATOMICS(32, std::uint32_t)
ATOMICS(64, std::uint64_t)
PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
void __tsan_read_range(void *at, std::size_t size) { scrub(), before_read(at, size); }
void __tsan_write_range(void *at, std::size_t size) { scrub(), before_assignment(at, size, __builtin_return_address(0)); }
void __tsan_vptr_read(void *at) { scrub(), before_read(at, 8); }
void __tsan_vptr_update(void *at, void *) { before_write(at, 8); }
void __tsan_atomic_thread_fence(int) { settle(); }
void __tsan_atomic_signal_fence(int) { settle(); }
void __tsan_func_entry(void *) { settle(); }
void __tsan_func_exit() { settle(); }
void __tsan_init() {}
}
