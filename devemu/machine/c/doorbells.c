/* Sleeping and waking, and telling when every process sleeps. */
#include "devemu.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define BIT(n) (UINT64_C(1) << (n))

/* Negative seconds mean for ever. Returns 0, or the reason for returning unwoken. */
int futex_wait(_Atomic uint32_t *word, uint32_t seen, double seconds)
{
    struct timespec limit = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
    return syscall(SYS_futex, word, FUTEX_WAIT, seen, seconds < 0 ? NULL : &limit, NULL, 0) ? errno : 0;
}

void futex_wake(_Atomic uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0); }

/* The waker marks the sleeper awake, so the device never looks quiet with a wake-up in flight. */
void ring(struct board *board, unsigned actor)
{
    unsigned process = board->home[actor];
    struct doorbell *bell = &board->doorbells[process];
    atomic_fetch_or(&bell->rung[actor / 64], BIT(actor % 64));
    if (!(board->awake & BIT(process)) && !(atomic_fetch_or(&board->awake, BIT(process)) & BIT(process))) {
        atomic_fetch_add(&bell->futex, 1);
        futex_wake(&bell->futex);
    }
}

static int nobody_awake(struct board *board) { return !(board->awake & ~(board->exempt | BIT(HOST))); }

void exempt(struct board *board, unsigned process)
{
    atomic_fetch_or(&board->exempt, BIT(process));
    if (nobody_awake(board))
        ring(board, HOST);
}

int is_rung(struct board *board, unsigned process)
{
    for (int word = 0; word < ACTOR_WORDS; word++)
        if (board->doorbells[process].rung[word])
            return 1;
    return 0;
}

/* Sleep once, unless already rung. The last process to fall asleep tells the host, which keeps the clock. */
int doze(struct board *board, unsigned process, double seconds)
{
    struct doorbell *bell = &board->doorbells[process];
    uint32_t seen = bell->futex;
    int unwoken = 0;
    atomic_fetch_and(&board->awake, ~BIT(process));
    if (!is_rung(board, process)) {
        if (process != HOST && nobody_awake(board))
            ring(board, HOST);
        unwoken = futex_wait(&bell->futex, seen, seconds);
    }
    atomic_fetch_or(&board->awake, BIT(process));
    atomic_fetch_add(&board->wakings, 1);
    return unwoken;
}

/* A process clears its bit before its last look at its doorbell, so clear bits alone prove nothing. */
int is_quiet(struct board *board)
{
    uint64_t wakings = board->wakings;
    if (!nobody_awake(board))
        return 0;
    for (unsigned process = HOST + 1; process < MAX_PROCESSES; process++)
        if (!(board->exempt & BIT(process)) && is_rung(board, process))
            return 0;
    return board->wakings == wakings;
}
