/* A rank of a job in which the seed picks ranks to be killed or stopped, and when.
 *
 * Usage: leat-run -n RANKS --keep-going sick-rank SEED
 *
 * Every rank works out the same fates, and has the kernel's timers deliver its own. It exits with 0
 * only if nothing failed but what needed a rank that was to be killed. */
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/faults/mix.h"
#include "tests/support/random.h"

enum { ROUNDS = 2, MOST_FATES = 3 };
enum { STEPS_PER_PEER = 10, OTHER_STEPS = 6 }; /* the awaits in a round */
enum stage { START_UP, TRAFFIC, FINALIZE };

static struct fate {
    int rank;
    bool killed;
    enum stage stage;
    size_t step;
    int64_t delay, pause; /* from that step of that stage; for how long it is stopped */
} fates[MOST_FATES];
static int fate_count, rank;

static void cast_fates(uint64_t seed, int ranks)
{
    fate_count = seed ? 1 + (int)random_below(&seed, MOST_FATES) : 0;
    for (struct fate *fate = fates; fate < fates + fate_count; fate++) {
        fate->rank = (int)random_below(&seed, (size_t)ranks);
        fate->killed = random_below(&seed, 2);
        fate->stage = random_below(&seed, 3)   ? TRAFFIC
                      : random_below(&seed, 2) ? START_UP
                                               : FINALIZE;
        if (fate->stage == TRAFFIC)
            fate->step =
                random_below(&seed, ROUNDS * (STEPS_PER_PEER * (size_t)(ranks - 1) + OTHER_STEPS));
        /* How long a step takes depends on the machine, so every order of magnitude is tried. */
        size_t longest =
            (size_t)(fate->stage == START_UP ? 20 * MS : 2 * MS) >> random_below(&seed, 10);
        fate->delay = 1 + (int64_t)random_below(&seed, longest);
        fate->pause = MS + (int64_t)random_below(&seed, 100 * MS);
    }
}

static bool is_doomed(int peer)
{
    for (const struct fate *fate = fates; fate < fates + fate_count; fate++)
        if (fate->killed && (fate->rank == peer || peer == EVERY_PEER))
            return true;
    return false;
}

static void signal_after(int number, int64_t delay, int64_t interval)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec when = {.it_value = {delay / (1000 * MS), delay % (1000 * MS)},
                              .it_interval.tv_nsec = interval};
    timer_t timer;

    CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK_OK(timer_settime(timer, 0, &when, NULL));
}

static void reach(enum stage stage, size_t step)
{
    for (const struct fate *fate = fates; fate < fates + fate_count; fate++) {
        if (fate->rank != rank || fate->stage != stage || fate->step != step)
            continue;
        if (fate->killed) {
            dprintf(STDOUT_FILENO, "rank %d is doomed in stage %d, step %zu\n", rank, stage, step);
            signal_after(SIGKILL, fate->delay, 0);
        } else {
            /* Again and again, since a busy machine may deliver the first before the stop. */
            signal_after(SIGCONT, fate->delay + fate->pause, 200 * MS);
            signal_after(SIGSTOP, fate->delay, 0);
        }
    }
}

static void take_step(void)
{
    static size_t steps;

    reach(TRAFFIC, steps++);
}

static void judge(int peer, int status)
{
    if (!is_doomed(peer) || status != (peer == EVERY_PEER ? -ECONNABORTED : -ECONNRESET))
        check_fail(HERE, "rank %d got %d from peer %d", rank, status, peer);
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);

    CHECK(text);
    return (int)strtol(text, NULL, 10);
}

static void take_part(struct mix *mix)
{
    mix_begin(mix);
    for (int round = 0; round < ROUNDS; round++)
        mix_round(mix);
    reach(FINALIZE, 0);

    int status = leat_finalize(mix->world);
    if (status < 0)
        judge(EVERY_PEER, status);
    if (!is_doomed(EVERY_PEER))
        CHECK_EQ(mix->handled, ROUNDS * (mix->ranks - 1));
    mix_end(mix);
}

int main(int argc, char **argv)
{
    int ranks = number_in("LEAT_RANKS");

    CHECK_EQ(argc, 2);

    struct mix mix = {.seed = strtoull(argv[1], NULL, 0),
                      .longest = ranks > 8 ? 40 * KIB : 400 * KIB,
                      .laps = 1,
                      .failed = judge,
                      .step = take_step};
    rank = number_in("LEAT_RANK");
    cast_fates(mix.seed, ranks);
    reach(START_UP, 0);

    int status = leat_init(&mix.world, NULL);
    if (status < 0)
        judge(EVERY_PEER, status);
    else
        take_part(&mix);
    dprintf(STDOUT_FILENO, "rank %d has ended well\n", rank);
    return 0;
}
