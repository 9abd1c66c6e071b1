// Requests come on standard input, and replies leave on standard output. What the policy prints goes to
// standard error. The runner ends with its input, or after it has reported a signal.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <initializer_list>

namespace {

constexpr int BLOCKED_SECONDS = 20;
constexpr std::size_t WIPED = 1 << 15, PRIVATE_HEAD = offsetof(Private, heap);

template <class Transfer>
void transfer_all(Transfer transfer, int descriptor, void *data, std::size_t size)
{
    for (char *at = static_cast<char *>(data); size;) {
        ssize_t moved = transfer(descriptor, at, size);
        if (moved <= 0)
            _exit(0);
        at += moved, size -= moved;
    }
}

void receive(void *data, std::size_t size) { transfer_all(read, own.input, data, size); }
void send(void *data, std::size_t size) { transfer_all(write, own.output, data, size); }

void on_signal(int number, siginfo_t *info, void *)
{
    own.reply = {};
    own.reply.step = {SIGNAL, reinterpret_cast<Word>(info->si_addr), 0, static_cast<Word>(number), 0};
    note_frames();
    send(&own.reply, sizeof own.reply);
    _exit(0);
}

void limit_time(Word cpu_microseconds)
{
    itimerval limit = {{}, {static_cast<time_t>(cpu_microseconds / 1000000), static_cast<long>(cpu_microseconds % 1000000)}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    alarm(cpu_microseconds ? BLOCKED_SECONDS : 0);
    // Only while it computes: that signal also comes when the thread that started this process ends.
    prctl(PR_SET_PDEATHSIG, cpu_microseconds ? SIGKILL : 0);
}

[[noreturn]] void on_terminate()
{
    try {
        if (std::current_exception())
            throw;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "uncaught exception: %s\n", error.what());
    } catch (...) {
        std::fprintf(stderr, "uncaught exception\n");
    }
    std::abort();
}

// Before the policy's constructors, which can print, crash or loop too.
[[gnu::constructor(101)]] void prepare()
{
    own.input = fcntl(0, F_DUPFD_CLOEXEC, 3), own.output = fcntl(1, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY), 0), dup2(2, 1);
    setvbuf(stdout, nullptr, _IONBF, 0);
    mprotect(own.guard + -reinterpret_cast<Word>(own.guard) % PAGE, PAGE, PROT_NONE);
    rlimit no_core = {}, file_size = {1 << 26, 1 << 26};
    setrlimit(RLIMIT_CORE, &no_core), setrlimit(RLIMIT_FSIZE, &file_size);

    stack_t stack = {own.signal_stack, 0, sizeof own.signal_stack};
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaltstack(&stack, nullptr);
    sigprocmask(SIG_SETMASK, &action.sa_mask, nullptr);
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF, SIGALRM, SIGXFSZ})
        sigaction(number, &action, nullptr);
    std::set_terminate(on_terminate);
    limit_time(2000000);
}

void run_hook()
{
    const devemu::detail::Arguments arguments = own.arguments;
    auto hook = static_cast<devemu::detail::Hook>(own.request.hook);
    Word result = devemu::detail::dispatch(hook, arguments);
    settle();
    for (;;)
        take({RETURN, 0, 0, result, reinterpret_cast<Word>(&devemu::detail::thread_idx)});
}

// What lies below the stack pointer would otherwise show up in later frames, and tell equal states apart.
void wipe_below(char *low)
{
    std::size_t room = low - own.stack;
    __real_memset(room > WIPED ? low - WIPED : own.stack, 0, room > WIPED ? WIPED : room);
}

void load_thread()
{
    char *top = own.stack + STACK;
    if (own.request.hook != RESUME) {
        receive(&own.arguments, sizeof own.arguments);
        __real_memset(&own.thread, 0, PRIVATE_HEAD);
        own.thread.counter_mhz = own.arguments.counter_mhz;
        wipe_below(top);
        own.parked = own.fresh;
        makecontext(&own.parked, run_hook, 0);
        return;
    }
    receive(&own.parked, own.request.context_size);
    receive(&own.thread, PRIVATE_HEAD);
    receive(own.thread.heap, own.thread.used);
    std::size_t depth = own.request.image_size - PRIVATE_HEAD - own.thread.used;
    wipe_below(top - depth);
    receive(top - depth, depth);
}

void send_thread()
{
    Reply &reply = own.reply;
    char *at = reinterpret_cast<char *>(reply.step.address);
    if (reply.step.op < CLOCK) {
        reply.offset = offset_of(at);
        reply.initial = read_field(own.initial + reply.offset, reply.step.size);
    }
    // The two words at stack_low are the frame record of a call that has returned.
    std::size_t depth = own.stack + STACK - own.stack_low - 2 * sizeof(Word);
    reply.context_size = sizeof own.parked, reply.image_size = PRIVATE_HEAD + own.thread.used + depth;
    send(&reply, sizeof reply);
    send(&own.parked, sizeof own.parked);
    send(&own.thread, PRIVATE_HEAD + own.thread.used);
    send(own.stack + STACK - depth, depth);
}

void keep_initial_values()
{
    char *start = reinterpret_cast<char *>(&own), *end = start + sizeof own;
    own.initial = static_cast<char *>(__real_malloc(offset_of(_end) + sizeof own));
    __real_memcpy(own.initial + offset_of(__data_start), __data_start, start - __data_start);
    __real_memcpy(own.initial + offset_of(end), end, _end - end);
}

}  // namespace

int main()
{
    limit_time(0);
    keep_initial_values();
    getcontext(&own.parked);
    own.parked.uc_stack = {own.stack, 0, STACK};
    own.fresh = own.parked;
    own.outermost = reinterpret_cast<Word>(run_hook);
    own.is_stepping = true;
    for (;;) {
        receive(&own.request, sizeof own.request);
        receive(own.known, own.request.known * sizeof(Known));
        load_thread();
        own.reply = {};
        limit_time(own.request.cpu_microseconds);
        swapcontext(&own.server, &own.parked);
        limit_time(0);
        send_thread();
    }
}
