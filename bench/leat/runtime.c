/* Taking turns, and borrowing the other rank's CPU. */
#include "bench/leat/runtime.h"

#include <sched.h>

#include "bench/measure.h"

enum { TURNS = 15 };

double speedup_by_turns(contender *leat, contender *peer, void *arg, double duration)
{
    double ratios[TURNS];
    uint64_t rounds = 1;

    /* The turns grow to their length first, which warms both. */
    for (int turn = 0; turn < TURNS;) {
        double theirs = peer(arg, rounds);
        double ours = leat(arg, rounds);
        if (theirs + ours < duration / (2 * TURNS) || ours <= 0)
            rounds *= 2;
        else
            ratios[turn++] = theirs / ours;
    }
    return median(ratios, TURNS);
}

pthread_t start_on_other_cpu(void *(*body)(void *arg), void *arg)
{
    pthread_attr_t attributes;
    pthread_t thread;
    cpu_set_t cpus;

    pthread_attr_init(&attributes);
    if (other_cpu >= 0) {
        CPU_ZERO(&cpus);
        CPU_SET((size_t)other_cpu, &cpus);
        pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
    }

    int error = pthread_create(&thread, &attributes, body, arg);
    if (error)
        fail("cannot start a thread: %s", strerror(error));
    pthread_attr_destroy(&attributes);
    return thread;
}
