/* The registration cache alone, with its list of idle pins and without the monitor's system call.
 * Each hit is on a buffer chosen at random from those in use, which lie evenly among all the pins.
 */
#include <stdlib.h>

#include "bench/leat/memory.h"
#include "bench/measure.h"
#include "mem/rcache.h"
#include "runtime/counter.h"

enum { TURNS = 15, FEW = 100, UNIT = 4096, PIN_SIZE = 2 * UNIT, STRIDE = 3 * UNIT };

static const struct journal silent;
static uint64_t counters[COUNTER_COUNT];

static void discard(struct pin *pin)
{
    free(pin);
}

static void fill(struct rcache *cache, size_t count)
{
    const struct rcache_options options = {
        .max_pins = count, .journals = {&silent, &silent}, .discard = discard};

    if (rcache_init(cache, &options) < 0)
        fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        struct pin *pin = aligned_alloc(alignof(struct pin), sizeof *pin);
        if (!pin)
            fail("out of memory");
        *pin =
            (struct pin){.basis = BASIS_WATCHED, .node.range = {i * STRIDE, i * STRIDE + PIN_SIZE}};
        rcache_add(cache, pin, false, counters);
        rcache_release(cache, pin, true, counters);
    }
}

static double time_turn(struct rcache *cache, size_t used, size_t offset, uint64_t hits)
{
    static uint64_t state;
    size_t stride = cache->count / used * STRIDE;
    double start = seconds_now();

    for (uint64_t hit = 0; hit < hits; hit++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        uintptr_t first = ((state >> 32) * used >> 32) * stride + offset;
        struct pin *pin = rcache_find(cache, (struct range){first, first + UNIT}, true, counters);
        if (!pin)
            fail("the cache has lost a pin");
        rcache_release(cache, pin, true, counters);
    }
    return seconds_now() - start;
}

static double slowdown(size_t count, size_t used, size_t offset, double duration)
{
    struct rcache few, many;
    double ratios[TURNS];
    uint64_t hits = 1;

    fill(&few, FEW);
    fill(&many, count);
    for (int turn = 0; turn < TURNS;) {
        double base = time_turn(&few, FEW, offset, hits);
        double time = time_turn(&many, min_size(used, count), offset, hits);
        if (base + time < duration / (2 * TURNS) || base <= 0)
            hits *= 2;
        else
            ratios[turn++] = time / base;
    }
    rcache_destroy(&few);
    rcache_destroy(&many);
    return median(ratios, TURNS);
}

static double start_run(size_t count, double duration)
{
    return slowdown(count, FEW, 0, duration);
}

static double inner_run(size_t count, double duration)
{
    return slowdown(count, FEW, UNIT, duration);
}

static double cold_run(size_t count, double duration)
{
    return slowdown(count, count, 0, duration);
}

const struct test cache_hit_test = {
    .name = "cache-hit",
    .summary = "how many times slower hits on 100 buffers are among SIZE pins than alone",
    .unit = UNIT_RATIO,
    .default_sizes = {100000},
    .max_size = 16 * MIB,
    .run_alone = start_run,
    .malloc_by_default = true,
};

const struct test cache_inner_hit_test = {
    .name = "cache-hit-inner",
    .summary = "the same, for buffers that begin inside their pins",
    .unit = UNIT_RATIO,
    .default_sizes = {100000},
    .max_size = 16 * MIB,
    .run_alone = inner_run,
    .malloc_by_default = true,
};

const struct test cache_cold_hit_test = {
    .name = "cache-hit-cold",
    .summary = "as cache-hit, with all SIZE buffers in use, so that each hit waits for memory",
    .unit = UNIT_RATIO,
    .default_sizes = {100000},
    .max_size = 16 * MIB,
    .run_alone = cold_run,
    .malloc_by_default = true,
};
