/* Sleeping and waking, and telling when every process sleeps. */
#include "devemu.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#define BIT(n) (UINT64_C(1) << (n))

/* How long a process lingers at most: while a worker is idle, and while none is. A timer that is due before the kernel's
 * next tick has to be set in hardware and taken back, which in a virtual machine costs as much as ten leaves. */
#define SHORT_LINGER 0.0005
#define LONG_LINGER 0.005

/* All processes sleep on one futex, so that one system call wakes any number of them. With a call for each, the first
 * to wake could take the CPU from the waker. The kernel tells only 32 sleepers apart: here the first 16 processes, and
 * the first 16 of the upper half, where the workers are. The others share with those, and can wake for nothing. */
static uint32_t bitset_of(uint64_t processes)
{
    uint64_t folded = processes | processes >> 16;
    return (folded & 0xFFFF) | (folded >> 16 & 0xFFFF0000);
}

/* Without a limit it can be for ever. Returns EINTR, ETIMEDOUT, or 0 for the caller to look again. */
int futex_wait(struct board *board, unsigned process, uint32_t seen, const struct timespec *limit)
{
    long failed = syscall(SYS_futex, &board->futex, FUTEX_WAIT_BITSET, seen, limit, NULL, bitset_of(BIT(process)));
    return failed && errno != EAGAIN ? errno : 0;
}

void futex_wake(struct board *board, uint64_t processes)
{
    if (processes) {
        atomic_fetch_add(&board->futex, 1);
        syscall(SYS_futex, &board->futex, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, bitset_of(processes));
    }
}

/* Sleep while the process's bit in the mask is as given. Negative seconds mean for ever. Returns as futex_wait does. */
static int sleep_while(struct board *board, unsigned process, _Atomic uint64_t *mask, int is_set, double seconds)
{
    struct timespec limit;
    int unwoken = 0;
    if (seconds >= 0) {
        clock_gettime(CLOCK_MONOTONIC, &limit);
        int64_t nanoseconds = limit.tv_nsec + (int64_t)(seconds * 1e9);
        limit = (struct timespec){limit.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    }
    for (uint32_t seen = board->futex; !unwoken && (int)(*mask >> process & 1) == is_set; seen = board->futex)
        unwoken = futex_wait(board, process, seen, seconds < 0 ? NULL : &limit);
    return unwoken;
}

/* Returns the bit of the actor's process, which the caller must then wake. */
uint64_t mark_rung(struct board *board, unsigned actor)
{
    unsigned process = board->home[actor];
    _Atomic uint64_t *rung = &board->doorbells[process].rung[actor / 64];
    if (!(*rung & BIT(actor % 64))) /* reading spares the line a trip between processors */
        atomic_fetch_or(rung, BIT(actor % 64));
    return BIT(process);
}

/* The waker marks the sleeper awake, so the device never looks quiet with a wake-up in flight. */
void wake(struct board *board, uint64_t processes)
{
    if (processes & ~board->awake)
        futex_wake(board, processes & ~atomic_fetch_or(&board->awake, processes));
}

void ring(struct board *board, unsigned actor) { wake(board, mark_rung(board, actor)); }

void wake_unless_held(Mapping *mapping, uint64_t processes)
{
    if (mapping->is_holding)
        mapping->held |= processes;
    else if (processes)
        wake(board_of(mapping), processes);
}

void release_wakes(Mapping *mapping)
{
    if (mapping->is_holding) {
        mapping->is_holding = 0;
        wake(board_of(mapping), mapping->held);
        mapping->held = 0;
    }
}

/* Rings do not end this sleep, since the process still counts as awake. For the same reason the clock stands still. */
void linger(struct board *board, unsigned process)
{
    board->doorbells[process].host_cpu = sched_getcpu();
    atomic_fetch_or(&board->lingering, BIT(process));
    uint64_t at_work = board->awake & board->workers;
    if (at_work)
        sleep_while(board, process, &board->lingering, 1, at_work == board->workers ? LONG_LINGER : SHORT_LINGER);
    atomic_fetch_and(&board->lingering, ~BIT(process));
}

/* Those on the caller's CPU come first: it is about to be free, and waking one elsewhere interrupts a worker there. */
static uint64_t next_with_news(struct board *board, uint64_t lingering)
{
    uint64_t near = 0, far = 0;
    int here = sched_getcpu();
    for (; lingering; lingering &= lingering - 1) {
        unsigned process = __builtin_ctzll(lingering);
        if (is_rung(board, process))
            *(board->doorbells[process].host_cpu == here ? &near : &far) |= BIT(process);
    }
    return near ? near : far;
}

static void end_lingering(struct board *board, uint64_t processes)
{
    futex_wake(board, processes & atomic_fetch_and(&board->lingering, ~processes));
}

/* A worker has run out of work. It wakes lingerers that have news, or all if there is nobody left to linger for. The rest
 * may have counted on its being busy, so it wakes them too unless it soon has work again. Returns EINTR or 0. */
static int relieve_lingerers(struct board *board, unsigned worker)
{
    uint64_t lingering = board->lingering;
    end_lingering(board, board->awake & board->workers ? next_with_news(board, lingering) : lingering);
    if (!board->lingering || is_rung(board, worker))
        return 0;
    int unwoken = sleep_while(board, worker, &board->awake, 0, SHORT_LINGER);
    if (unwoken)
        end_lingering(board, board->lingering);
    return unwoken == EINTR ? EINTR : 0;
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
    int unwoken = 0;
    atomic_fetch_and(&board->awake, ~BIT(process));
    if (board->lingering && board->workers & BIT(process))
        unwoken = relieve_lingerers(board, process);
    if (!unwoken && !is_rung(board, process)) {
        if (process != HOST && nobody_awake(board))
            ring(board, HOST);
        unwoken = sleep_while(board, process, &board->awake, 0, seconds);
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
