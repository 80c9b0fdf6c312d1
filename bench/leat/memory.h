/* The tests of Leat's memory, which rank 0 runs alone. */
#ifndef LEAT_BENCH_LEAT_MEMORY_H
#define LEAT_BENCH_LEAT_MEMORY_H

#include "bench/test.h"

extern const struct test alloc_test, alloc_batch_test;

#define MEMORY_TESTS &alloc_test, &alloc_batch_test

#endif
