/* The tests of coroutines and threads, and what they share. */
#ifndef LEAT_BENCH_LEAT_RUNTIME_H
#define LEAT_BENCH_LEAT_RUNTIME_H

#include <pthread.h>

#include "bench/test.h"

extern const struct test switch_test, yield_test, parked_test;
extern const struct test receives_test, unexpected_test, timers_test;
extern const struct test loops_test, loops_rate_test;
extern const struct test submit_test, submit_trip_test, submit_asleep_test;

#define RUNTIME_TESTS                                                                     \
    &switch_test, &yield_test, &parked_test, &loops_test, &loops_rate_test, &submit_test, \
        &submit_trip_test, &submit_asleep_test, &receives_test, &unexpected_test, &timers_test

/* Does so many rounds of a test, and returns the seconds that they took. */
typedef double contender(void *arg, uint64_t rounds);

/* How many times faster Leat is. The two take short turns, so that each ratio compares neighbours
 * in time. */
double speedup_by_turns(contender *leat, contender *peer, void *arg, double duration);

/* Starts a thread on the CPU of rank 1, which is asleep. */
pthread_t start_on_other_cpu(void *(*body)(void *arg), void *arg);

#endif
