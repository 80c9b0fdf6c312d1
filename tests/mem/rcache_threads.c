/* Caches while other threads use them, and unmap. */
#include <sched.h>

#include "tests/mem/device.h"

enum { LOOPS = 3, COMMON_PAGES = 600 };

static struct device *device;
static char *common;

static void check_use(leat_loop *own, char *data, size_t length, uint64_t word)
{
    struct lease lease;

    require_eq(take(&lease, own, device, data, length), 0);
    require_eq(seen_through(&lease, data), word);
    lease_end(&lease);
}

static void churn(void *index)
{
    leat_loop *own = leat_get_loop(world, (int)(intptr_t)index);
    uint64_t state = (uintptr_t)index;
    char *data = map_at(NULL, 2 * PAGE);

    require_eq(leat_acquire(own), 0);
    for (uint64_t round = 1; round <= 300; round++) {
        char *part = common + random_below(&state, 12) * PAGE;
        size_t length = round % 50 ? 2 * PAGE : (COMMON_PAGES - 12) * PAGE;
        leat_region *region;
        leat_future f;
        check_use(own, map_stamped(data, 2 * PAGE, round), 2 * PAGE, round);
        check_use(own, part, length, 7);
        leat_submit(own, leat_prep_register(&f, part, length, 0, &region));
        if (round % 100 == 0)
            leat_cancel(&f);
        if (round % 7 == 0)
            leat_invalidate(world, part, length);
        if (leat_await(&f) == 0)
            require_eq(leat_await(leat_submit(own, leat_prep_deregister(&f, region))), 0);
    }
    require_eq(leat_release(own), 0);
}

WorldTest(shared_cache, serves_several_loops_at_once, .loops = LOOPS + 1,
          .setting = "LEAT_RCACHE_MAX_REGIONS=4")
{
    pthread_t threads[LOOPS];

    device = add_device((struct device_shape){.shared = true});
    common = map_stamped(NULL, COMMON_PAGES * PAGE, 7);
    for (int i = 0; i < LOOPS; i++)
        threads[i] = start_thread(churn, NUMBER(i + 1));
    for (int i = 0; i < LOOPS; i++)
        join(threads[i]);
    require(device->pins - device->unpins > 0);
}

enum { WINDOW = 300, SLIDE = 100, WINDOWS = 8 };

static void slide(void *index)
{
    leat_loop *own = leat_get_loop(world, (int)(intptr_t)index);
    uint64_t state = (uintptr_t)index;

    require_eq(leat_acquire(own), 0);
    for (int round = 0; round < 40; round++) {
        char *window = common + random_below(&state, WINDOWS) * SLIDE * PAGE;
        check_use(own, window, WINDOW * PAGE, 7);
        leat_invalidate(world, window, WINDOW * PAGE);
    }
    require_eq(leat_release(own), 0);
}

WorldTest(shared_cache, lets_loops_take_over_each_others_pending_pins, .loops = LOOPS + 1)
{
    pthread_t threads[LOOPS];

    device = add_device((struct device_shape){.shared = true});
    common = map_stamped(NULL, (WINDOWS * SLIDE + WINDOW) * PAGE, 7);
    for (int i = 0; i < LOOPS; i++)
        threads[i] = start_thread(slide, NUMBER(i + 1));
    for (int i = 0; i < LOOPS; i++)
        join(threads[i]);
}

enum { RACES = 1500 };

/* On one core, the thread that the monitor wakes tends to run before the monitor goes on. */
WorldTest(monitor, a_use_straight_after_munmap_returns_is_not_stale)
{
    char *data = map_at(NULL, PAGE);

    need_monitor();
    device = add_device((struct device_shape){0});
    for (uint64_t round = 1; round <= RACES; round++)
        check_use(loop, map_stamped(data, PAGE, round), PAGE, round);
}

static _Atomic(char *) doomed;

static void unmap_when_told(void *unused)
{
    (void)unused;
    for (int round = 0; round < RACES; round++) {
        char *data;
        while (!(data = atomic_exchange(&doomed, NULL)))
            sched_yield();
        unmap(data, PAGE);
    }
}

WorldTest(monitor, an_address_mapped_again_before_munmap_returns_is_not_stale)
{
    char *data = map_at(NULL, 128 * MIB);

    /* Other mappings fill a gap from its top, so none takes this page while it is free. */
    unmap(data, 16 * MIB);
    data += 16 * MIB;
    unmap(data + PAGE, 112 * MIB - PAGE);
    need_monitor();
    device = add_device((struct device_shape){0});
    pthread_t thread = start_thread(unmap_when_told, NULL);
    for (uint64_t round = 1; round <= RACES; round++) {
        check_use(loop, stamp(data, PAGE, round), PAGE, round);
        doomed = data;
        for (int tries = 1; !try_to_map(data, PAGE, MAP_FIXED_NOREPLACE); tries++)
            if (tries % 16 == 0)
                sched_yield();
    }
    join(thread);
}
