/* Deregistration against a copier, played here by an in-use word of the test's own. */
#include <sys/socket.h>
#include <unistd.h>

#include "mem/memory.h"
#include "runtime/loop.h"
#include "tests/runtime/fixture.h"

static leat_region *enrol(void)
{
    static char data[100];
    leat_region *region;
    leat_future f;

    require_eq(run(leat_prep_register(&f, data, sizeof data, LEAT_REMOTE_READ, &region)), 0);
    return region;
}

WorldTest(revocation, waits_for_a_copier_of_that_region_and_cannot_be_cancelled)
{
    struct regions *regions = &loop->pool->memory->regions;
    leat_region *busy = enrol(), *unused = enrol();
    uint64_t generation = busy->generation;
    _Atomic uint64_t in_use = 0;
    struct guard guard;
    leat_future f;

    guard_add(regions, &guard, &in_use, NULL);
    guard_enter(&in_use, generation);
    require_eq(run(leat_prep_deregister(&f, unused)), 0);
    require_eq(leat_await_for(leat_submit(loop, leat_prep_deregister(&f, busy)), 3 * MS),
               LEAT_PENDING);
    require_eq(region_check(busy, generation, LEAT_REMOTE_READ, 0, 1), -ESTALE);
    require_eq(leat_cancel(&f), -EALREADY);
    guard_leave(&in_use);
    require_eq(leat_await(&f), 0);
    guard_remove(regions, &guard);
}

/* The guard stays listed and busy, as it does while the loop that has it is not polled. */
WorldTest(revocation, stops_waiting_for_a_copier_whose_lifeline_hangs_up)
{
    struct regions *regions = &loop->pool->memory->regions;
    leat_region *region = enrol();
    _Atomic uint64_t in_use = 0;
    struct guard guard;
    leat_future f;
    int ends[2];

    require_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    _Atomic int lifeline = ends[0];
    guard_add(regions, &guard, &in_use, &lifeline);
    guard_enter(&in_use, region->generation);
    require_eq(leat_await_for(leat_submit(loop, leat_prep_deregister(&f, region)), 3 * MS),
               LEAT_PENDING);
    close(ends[1]);
    require_eq(leat_await(&f), 0);
    guard_remove(regions, &guard);
    close(ends[0]);
}

WorldTest(revocation, bounds_are_checked_without_wrapping_around)
{
    const leat_region *region = enrol();
    uint64_t generation = region->generation;

    require_eq(region_check(region, generation, LEAT_REMOTE_READ, 0, 100), 0);
    require_eq(region_check(region, generation, LEAT_REMOTE_READ, 100, 0), 0);
    require_eq(region_check(region, generation, LEAT_REMOTE_READ, 101, 0), -ERANGE);
    require_eq(region_check(region, generation, LEAT_REMOTE_READ, 1, 100), -ERANGE);
    require_eq(region_check(region, generation, LEAT_REMOTE_READ, UINT64_MAX, 2), -ERANGE);
    require_eq(region_check(region, generation, LEAT_REMOTE_READ, 2, UINT64_MAX), -ERANGE);
    require(!regions_find(&loop->pool->memory->regions, UINT32_MAX));
}
