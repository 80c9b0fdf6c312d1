/* leat_alloc and leat_free against the C library's pair. The two take short turns, so that each
 * ratio compares neighbours in time. The blocks are not touched. */
#include <stdlib.h>

#include "bench/leat/memory.h"
#include "bench/measure.h"

enum { TURNS = 31, BATCH = 64 };

/* Volatile, or the compiler would drop a malloc that is only freed. */
static void *volatile blocks[BATCH];

/* Inlined, so that each allocator has a loop of its own, with direct calls. */
__attribute__((always_inline)) static inline double time_turn(enum memory memory, size_t size,
                                                              int batch, uint64_t rounds)
{
    double start = seconds_now();
    for (uint64_t round = 0; round < rounds; round++) {
        for (int i = 0; i < batch; i++) {
            void *block =
                memory == MEMORY_POOL ? leat_alloc(backend.loop, size, LEAT_HOST) : malloc(size);
            if (!block)
                fail("cannot allocate %d blocks of %zu bytes", batch, size);
            blocks[i] = block;
        }
        for (int i = 0; i < batch; i++)
            (memory == MEMORY_POOL ? leat_free : free)(blocks[i]);
    }
    return seconds_now() - start;
}

static double speedup(size_t size, int batch, double duration)
{
    double ratios[TURNS];
    uint64_t rounds = 1;

    /* The turns grow to their length first, which warms both allocators. */
    for (int turn = 0; turn < TURNS;) {
        double theirs = time_turn(MEMORY_MALLOC, size, batch, rounds);
        double ours = time_turn(MEMORY_POOL, size, batch, rounds);
        if (theirs + ours < duration / (2 * TURNS) || ours <= 0)
            rounds *= 2;
        else
            ratios[turn++] = theirs / ours;
    }
    return median(ratios, TURNS);
}

static double pair_run(size_t size, double duration)
{
    return speedup(size, 1, duration);
}

static double batch_run(size_t size, double duration)
{
    return speedup(size, BATCH, duration);
}

const struct test alloc_test = {
    .name = "alloc",
    .summary = "how many times faster leat_alloc and leat_free are than malloc and free",
    .unit = UNIT_RATIO,
    .default_sizes = {64, KIB, 4 * KIB, 64 * KIB, MIB, 16 * MIB},
    .max_size = GIB,
    .run_alone = pair_run,
};

const struct test alloc_batch_test = {
    .name = "alloc-batch",
    .summary = "the same, with 64 blocks allocated and then all freed",
    .unit = UNIT_RATIO,
    .default_sizes = {64, KIB, 4 * KIB, 64 * KIB, MIB},
    .max_size = 2 * MIB,
    .run_alone = batch_run,
};
