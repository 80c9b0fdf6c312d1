/* Times one test at one size. */
#ifndef LEAT_BENCH_MEASURE_H
#define LEAT_BENCH_MEASURE_H

#include "bench/backend.h"
#include "bench/test.h"

struct row {
    const struct test *test;
    size_t size;
    enum memory memory;
};

/* Collective. Spends about `duration` seconds on timed runs. On rank 0 it returns the seconds that
 * one message or step took in the median run. */
double measure(const struct row *row, int rank, double duration);

#endif
