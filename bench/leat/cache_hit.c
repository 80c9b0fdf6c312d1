/* The registration cache alone, with its limit and without the monitor's system call. Each hit is
 * on a buffer chosen at random from those in use, which lie evenly among all the pins. The choice
 * depends on the handle of the last hit, so the processor cannot overlap two.
 *
 * The floor is what the machine allows any cache that keeps a line for each pin: hits among a few
 * pins, each followed by a read and a write of a random line in a bare array. */
#include <stdlib.h>
#include <string.h>

#include "bench/leat/memory.h"
#include "bench/measure.h"
#include "mem/pages.h"
#include "mem/rcache.h"
#include "runtime/counter.h"

enum { TURNS = 15, FEW = 100, UNIT = 4096, PIN_SIZE = 2 * UNIT, STRIDE = 3 * UNIT };

struct line {
    alignas(CACHE_LINE) uint64_t word;
};

struct workload {
    size_t pins, used;
    size_t offset; /* of each buffer in its pin */
    size_t line_count;
    struct line *lines;
    struct rcache cache;
};

static const struct journal silent;
static uint64_t counters[COUNTER_COUNT];

static void discard(struct pin *pin)
{
    free(pin);
}

static void *checked(void *block)
{
    if (!block)
        fail("out of memory");
    return block;
}

static void fill(struct workload *load)
{
    const struct rcache_options options = {
        .max_pins = load->pins, .journals = {&silent, &silent}, .discard = discard};
    size_t size = round_up(load->line_count * sizeof(struct line), HUGE_PAGE);

    if (rcache_init(&load->cache, &options) < 0)
        fail("out of memory");
    for (size_t i = 0; i < load->pins; i++) {
        struct pin *pin = checked(malloc(sizeof *pin));
        *pin = (struct pin){
            .basis = BASIS_WATCHED, .node.range = {i * STRIDE, i * STRIDE + PIN_SIZE}, .handle = i};
        rcache_add(&load->cache, pin, NULL, counters);
        rcache_release(&load->cache, pin, 0, true, counters);
    }
    if (size) {
        load->lines = checked(aligned_alloc(HUGE_PAGE, size));
        pages_prefer_huge(load->lines, size);
        memset(load->lines, 0, size);
    }
}

static void empty(struct workload *load)
{
    rcache_destroy(&load->cache);
    free(load->lines);
}

static double time_turn(struct workload *load, uint64_t hits)
{
    static uint64_t state, count;
    size_t stride = load->pins / load->used * STRIDE;
    double start = seconds_now();

    for (uint64_t i = 0; i < hits; i++) {
        state = (state + ++count) * UINT64_C(6364136223846793005);
        uintptr_t first = ((state >> 32) * load->used >> 32) * stride + load->offset;
        struct hit hit;
        struct pin *pin =
            rcache_find(&load->cache, (struct range){first, first + UNIT}, true, &hit, counters);
        if (!pin || !hit.made)
            fail("the cache has lost a pin");
        state += hit.handle;
        if (load->lines)
            state += load->lines[(state >> 32) * load->line_count >> 32].word++;
        rcache_release(&load->cache, pin, hit.place, true, counters);
    }
    return seconds_now() - start;
}

static double slowdown(struct workload *load, double duration)
{
    struct workload few = {.pins = FEW, .used = FEW, .offset = load->offset};
    double ratios[TURNS];
    uint64_t hits = 1;

    fill(&few);
    fill(load);
    for (int turn = 0; turn < TURNS;) {
        double base = time_turn(&few, hits);
        double time = time_turn(load, hits);
        if (base + time < duration / (2 * TURNS) || base <= 0)
            hits *= 2;
        else
            ratios[turn++] = time / base;
    }
    empty(&few);
    empty(load);
    return median(ratios, TURNS);
}

static double start_run(size_t count, double duration)
{
    return slowdown(&(struct workload){.pins = count, .used = min_size(FEW, count)}, duration);
}

static double inner_run(size_t count, double duration)
{
    return slowdown(&(struct workload){.pins = count, .used = min_size(FEW, count), .offset = UNIT},
                    duration);
}

static double cold_run(size_t count, double duration)
{
    return slowdown(&(struct workload){.pins = count, .used = count}, duration);
}

static double floor_run(size_t count, double duration)
{
    return slowdown(&(struct workload){.pins = FEW, .used = FEW, .line_count = count}, duration);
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

const struct test cache_floor_test = {
    .name = "cache-hit-floor",
    .summary = "the machine's floor for that: a hit among 100, and one of SIZE lines of an array",
    .unit = UNIT_RATIO,
    .default_sizes = {100000},
    .max_size = 16 * MIB,
    .run_alone = floor_run,
    .malloc_by_default = true,
};
