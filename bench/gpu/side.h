/* One of the two sides of a GPU benchmark: a process, or a loop with a thread of its own. */
#ifndef LEAT_BENCH_GPU_SIDE_H
#define LEAT_BENCH_GPU_SIDE_H

#include <cuda_runtime_api.h>
#include <leat/cuda.h>

#include "bench/fail.h"

enum { TAG_CONTROL = 100, TAG_DATA };

struct side {
    int index, other; /* 0 or 1, and the other side's peer */
    leat_loop *loop;
    cudaStream_t stream;
    size_t size;    /* of a message or a face */
    double seconds; /* to spend timing each way of doing a thing */
};

/* Does something `count` times, on both sides, and leaves nothing in flight. */
typedef void way(struct side *side, void *state, int count);

void require(int status);
void require_cuda(cudaError_t error);
void *device_alloc(size_t size);

/* Returns what the other side gave. */
uint64_t side_swap(struct side *side, uint64_t mine);

/* The seconds that each way takes once, by side 0's clock. They take turns, and each gets its
 * median, so that a drift in the machine's speed favours none. */
void side_time(struct side *side, void *state, way *const *ways, int count, double *seconds);

/* The benchmarks. Each checks the bytes that it moves. */
struct result {
    double leat, baseline; /* seconds */
};

struct result measure_halo(struct side *side);
struct result measure_direct(struct side *side);
struct result measure_staged(struct side *side);

#endif
