/* How long to spin, and how to sleep.
 *
 * Spinning pays only if the wait is short and nobody else wants the core. So a thread spins for the
 * whole of LEAT_SPIN only if its last sleep was short, and it offers its core now and then. If the
 * offer keeps being taken, the core is shared: the thread then sleeps at once, since the kernel
 * runs a woken sleeper sooner than a thread that has yielded. */
#include "runtime/idle.h"

#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/loop.h"

#define SHORT_SPIN (20 * MICROSECOND)
#define YIELD_INTERVAL (8 * MICROSECOND)
#define YIELD_TAKEN (4 * MICROSECOND) /* a yield this slow may have let another thread run */
#define CROWDED_SPELL (50 * MILLISECOND)

/* A taken offer adds this much and a refused one takes 1 off, so a stray interrupt does no harm. */
enum { CROWDING_STEP = 4, CROWDED = 12 };

/* A yield is slow too if the kernel does io_uring's work in it. Not every kernel counts switches.
 */
static bool has_lost_core(struct thread *thread)
{
    struct rusage usage = {0};
    long before = thread->switches;

    getrusage(RUSAGE_THREAD, &usage);
    thread->switches = usage.ru_nivcsw;
    return !usage.ru_nivcsw || usage.ru_nivcsw != before;
}

static void offer_core(struct idle *idle, int64_t before)
{
    struct thread *thread = &this_thread;

    sched_yield();
    int64_t after = clock_now();
    idle->next_yield = after + YIELD_INTERVAL;
    if (after - before < YIELD_TAKEN || !has_lost_core(thread)) {
        thread->crowding -= thread->crowding > 0;
        return;
    }
    thread->crowding += CROWDING_STEP;
    if (thread->crowding >= CROWDED) {
        thread->crowding = CROWDED - CROWDING_STEP;
        thread->crowded_until = after + CROWDED_SPELL;
    }
}

bool idle_decide(struct idle *idle, const struct settings *settings)
{
    const struct thread *thread = &this_thread;
    int64_t now = clock_now(), spin = (int64_t)settings->spin;

    if (!idle->since) {
        idle->since = now;
        idle->next_yield = now + YIELD_INTERVAL;
    }
    if (thread->waited_long && spin > SHORT_SPIN)
        spin = SHORT_SPIN;
    if (now - idle->since >= spin || now < thread->crowded_until)
        return true;
    if (now >= idle->next_yield)
        offer_core(idle, now);
    return false;
}

/* Returns false if a loop turned out to have work. */
static bool sleep_on_loops(int64_t deadline)
{
    struct pollfd fds[LEAT_MAX_LOOPS];
    int64_t delay = deadline - clock_now();
    nfds_t count = 0;

    for (leat_loop *loop = this_thread.held; loop; loop = loop->next_held) {
        if (!loop_arm(loop))
            return false;
        if (count < COUNT_OF(fds))
            fds[count++] = (struct pollfd){.fd = loop->epoll_fd, .events = POLLIN};
        else if (delay > MILLISECOND)
            delay = MILLISECOND;
    }
    for (leat_loop *loop = this_thread.held; loop; loop = loop->next_held)
        loop->counters[COUNTER_LOOP_SLEEPS]++;
    struct timespec timeout = clock_timespec(delay > 0 ? delay : 0);
    ppoll(fds, count, delay > NEVER / 2 ? NULL : &timeout, NULL);
    return true;
}

void idle_sleep(struct idle *idle, const struct settings *settings, _Atomic uint32_t *word,
                int64_t deadline)
{
    if (this_thread.held) {
        if (!sleep_on_loops(deadline)) {
            /* A source that cannot be armed keeps the thread spinning; let others have a turn. */
            sched_yield();
            return;
        }
    } else {
        struct timespec until = clock_timespec(deadline);
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, 0, deadline == NEVER ? NULL : &until,
                NULL, FUTEX_BITSET_MATCH_ANY);
    }
    this_thread.waited_long = clock_now() - idle->since > 2 * (int64_t)settings->spin;
    *idle = (struct idle){0};
}

bool idle_poll_until(bool (*done)(void *arg), void *arg, int64_t deadline)
{
    const struct settings *settings = this_thread.held->settings;
    struct idle idle = {0};

    while (!done(arg)) {
        if (deadline != NEVER && clock_now() >= deadline)
            return false;
        if (thread_poll())
            idle = (struct idle){0};
        else if (idle_should_sleep(&idle, settings) && !done(arg))
            idle_sleep(&idle, settings, NULL, deadline);
    }
    return true;
}
