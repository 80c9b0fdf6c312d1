/* The ping-pong, for the tests that drive it in another style. */
#ifndef LEAT_BENCH_KERNELS_LATENCY_H
#define LEAT_BENCH_KERNELS_LATENCY_H

#include "bench/test.h"

enum { LATENCY_OUT, LATENCY_IN, LATENCY_BUFFERS };

int latency_buffers(size_t size);
uint64_t latency_run(struct trial *trial, uint64_t round_trips);

#endif
