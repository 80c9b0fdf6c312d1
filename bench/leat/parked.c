/* Many coroutines, all parked at once. It fails if they take more mappings than a kernel allows by
 * default, whatever the limit is on this machine. */
#include <stdio.h>

#include "bench/heap.h"
#include "bench/leat/runtime.h"
#include "bench/measure.h"

enum { DEFAULT_MAX_MAP_COUNT = 65530 };

struct sleeper {
    leat_future coroutine, gate;
};

static int park(leat_loop *loop, void *gate)
{
    return leat_await(leat_submit(loop, leat_prep_promise(gate)));
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;

    if (!maps)
        fail("cannot read /proc/self/maps");
    for (int character; (character = getc(maps)) != EOF;)
        count += character == '\n';
    fclose(maps);
    return count;
}

static double parked_run(size_t count, double duration)
{
    struct sleeper *sleepers = heap_alloc(count * sizeof *sleepers);
    double start = seconds_now();

    (void)duration;
    for (struct sleeper *next = sleepers; next < sleepers + count; next++) {
        leat_submit(backend.loop, leat_prep_coroutine(&next->coroutine, park, &next->gate));
        require(leat_poll(backend.loop, 0), "poll");
        if (leat_test(&next->coroutine) != LEAT_PENDING)
            require(leat_await(&next->coroutine), "coroutine");
    }

    int mappings = count_mappings();
    if (leat_pending(backend.loop) != 2 * count || mappings > DEFAULT_MAX_MAP_COUNT)
        fail("%zu coroutines are parked, in %d mappings", leat_pending(backend.loop) / 2, mappings);
    for (struct sleeper *next = sleepers; next < sleepers + count; next++) {
        require(leat_fulfil(&next->gate, 0), "fulfil");
        require(leat_await(&next->coroutine), "coroutine");
    }

    double seconds = seconds_now() - start;
    fprintf(stderr, "leat-bench: with %zu coroutines parked, the process had %d mappings\n", count,
            mappings);
    free(sleepers);
    return seconds / (double)count;
}

const struct test parked_test = {
    .name = "parked",
    .summary = "the life of each of so many coroutines, all parked at once; runs only if named",
    .unit = UNIT_TIME,
    .default_sizes = {100000},
    .max_size = 4 * MIB,
    .run_alone = parked_run,
    .counts = true,
    .only_if_named = true,
};
