// Stopping the thread at a step, or answering it on the spot while devemu only looks ahead.
#include <unwind.h>

#include <cstdio>

namespace {

void note_frames()
{
    std::size_t count = (own.reply.frames[0] = own.thread.storing_site) != 0;
    _Unwind_Backtrace(
        [](_Unwind_Context *context, void *argument) {
            std::size_t &depth = *static_cast<std::size_t *>(argument);
            int is_exact = 0;
            Word address = _Unwind_GetIPInfo(context, &is_exact);
            if (address && address < reinterpret_cast<Word>(__data_start))  // not in a library
                own.reply.frames[depth++] = address - !is_exact;
            // Below it lies an address in the C library of whichever process started the thread.
            bool is_last = _Unwind_GetRegionStart(context) == own.outermost;
            return depth < MOST_FRAMES && !is_last ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        &count);
}

[[gnu::noinline]] void note_stack_and_frames()
{
    own.stack_low = static_cast<char *>(__builtin_frame_address(0));
    note_frames();
}

[[gnu::noinline]] void park(const Step &step)
{
    __builtin_unwind_init();  // spills the callers' registers, so that the stack alone tells two states apart
    own.reply.step = step;
    note_stack_and_frames();
    swapcontext(&own.parked, &own.server);
}

// Looking ahead goes on only while the thread changes nothing and reads what is known.
[[gnu::noinline]] bool answer_on_the_spot(const Step &step)
{
    Request &request = own.request;
    if (own.reply.steps_taken == request.steps || step.op > SLEEP)
        return false;
    request.answer = step.op == CLOCK ? request.clock : 0;
    if (step.op < CLOCK) {
        const Known *known = own.known, *end = known + request.known;
        while (known != end && (known->address != step.address || known->size != step.size))
            known++;
        if (known == end || modified(step, known->value) != known->value)
            return false;
        request.answer = step.op == STORE ? 0 : known->value;
    }
    own.reply.read_clock |= step.op == CLOCK;
    own.reply.slept += step.op == SLEEP ? step.first : 0;
    own.reply.steps_taken++;
    return true;
}

[[gnu::noinline]] Word take(const Step step)
{
    while (!answer_on_the_spot(step)) {
        park(step);
        if (!own.request.steps)
            break;
    }
    return own.request.answer;
}

// Called on the way into a hook, so that its frames hold nothing of earlier calls to tell equal states apart.
[[gnu::noinline]] void scrub()
{
    char below[512];
    __real_memset(below, 0, sizeof below);
}

[[noreturn]] void stop_for_good(Op op, const char *text)
{
    std::fprintf(stderr, "%s", text);
    if (!own.is_stepping)
        _exit(1);
    for (;;)
        take({op, 0, 0, 0, 0});
}

}  // namespace
