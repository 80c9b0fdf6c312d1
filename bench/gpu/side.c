#include "bench/gpu/side.h"

#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 5, MAX_WAYS = 3, MAX_COUNT = 1 << 20 };

void require(int status)
{
    if (status < 0)
        fail("%s", leat_last_error());
}

void require_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        fail("CUDA: %s", cudaGetErrorString(error));
}

void *device_alloc(size_t size)
{
    void *data;

    require_cuda(cudaMalloc(&data, size));
    return data;
}

uint64_t side_swap(struct side *side, uint64_t mine)
{
    uint64_t theirs;
    leat_future recv;

    leat_prep_recv(&recv, side->other, TAG_CONTROL, LEAT_EXACT, &theirs, sizeof theirs);
    leat_submit(side->loop, &recv);
    require(leat_send(side->loop, side->other, TAG_CONTROL, &mine, sizeof mine));
    require(leat_await(&recv));
    return theirs;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double time_once(struct side *side, void *state, way *run, int count)
{
    side_swap(side, 0);

    double start = now();
    run(side, state, count);
    side_swap(side, 0);
    return now() - start;
}

/* How many fill a sample. This is also the warm-up. */
static int calibrate(struct side *side, void *state, way *run)
{
    time_once(side, state, run, 1);
    for (int count = 1;; count *= 2) {
        uint64_t mine = time_once(side, state, run, count) >= 0.7 * side->seconds / SAMPLES;
        uint64_t theirs = side_swap(side, mine);
        if ((side->index == 0 ? mine : theirs) || count == MAX_COUNT)
            return count;
    }
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;

    return (left > right) - (left < right);
}

void side_time(struct side *side, void *state, way *const *ways, int count, double *seconds)
{
    double samples[MAX_WAYS][SAMPLES];
    int counts[MAX_WAYS];

    for (int i = 0; i < count; i++)
        counts[i] = calibrate(side, state, ways[i]);
    for (int sample = 0; sample < SAMPLES; sample++)
        for (int i = 0; i < count; i++)
            samples[i][sample] = time_once(side, state, ways[i], counts[i]) / counts[i];
    for (int i = 0; i < count; i++) {
        qsort(samples[i], SAMPLES, sizeof(double), compare);
        seconds[i] = samples[i][SAMPLES / 2];
    }
}
