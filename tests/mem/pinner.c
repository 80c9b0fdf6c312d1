/* Registration on the helper thread: the loop goes on, work is shared, and it can be cancelled. */
#include <sched.h>
#include <sys/resource.h>

#include "tests/mem/device.h"
#include "world/world.h"

#define LONG (4 * MIB)

struct request {
    leat_future future;
    leat_region *region;
};

static leat_future *begin(struct request *request, leat_loop *on, void *data, size_t length)
{
    request->region = NULL;
    return leat_submit(on, leat_prep_register(&request->future, data, length, 0, &request->region));
}

/* Leaves the request inside the device's pin. */
static struct device *stall(struct request *request, bool shared, void *data)
{
    struct device *device = add_device((struct device_shape){.shared = shared});

    device->stalls = true;
    begin(request, loop, data, LONG);
    while (!device->entered)
        nap(100 * US);
    await_monitor();
    return device;
}

static bool has_a_page(void *data)
{
    unsigned char resident;

    require_eq(mincore(data, PAGE, &resident), 0);
    return resident & 1;
}

WorldTest(pinner, the_loop_runs_while_a_long_region_is_pinned)
{
    struct request request;
    struct device *device = stall(&request, false, map_at(NULL, LONG));
    leat_future timer;

    require_eq(run(leat_prep_timer(&timer, MS)), 0);
    require_eq(leat_test(&request.future), LEAT_PENDING);
    device->stalls = false;
    require_eq(leat_await(&request.future), 0);
    require(request.region && device->bytes == LONG && !device->pinned_on_a_loop);
}

static long faults_to_write(char *data)
{
    struct rusage before, after;

    getrusage(RUSAGE_THREAD, &before);
    if (madvise(data, LONG, MADV_POPULATE_WRITE) < 0)
        cr_skip_test("this kernel has no MADV_POPULATE_WRITE");
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
}

/* They are resident, and yet a pin would have to fault on each, with the address space locked. */
WorldTest(pinner, pages_that_were_only_read_are_made_writable_before_the_pin)
{
    char *data = map_at(NULL, LONG);
    struct request request;

    add_device((struct device_shape){0});
    madvise(data, LONG, MADV_NOHUGEPAGE);
    madvise(data, LONG, MADV_POPULATE_READ);
    require_eq(leat_await(begin(&request, loop, data, LONG)), 0);
    require(faults_to_write(data) < (long)(LONG / PAGE / 2));
}

WorldTest(pinner, keeps_off_the_core_of_a_bound_loop)
{
    struct device *device = add_device((struct device_shape){0});
    struct request request;
    cpu_set_t cores;

    require_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    if (CPU_COUNT(&cores) < 2)
        cr_skip_test("this needs two cores");
    int core = sched_getcpu();
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    require_eq(sched_setaffinity(0, sizeof cores, &cores), 0);
    for (int i = 0; i < 5; i++) {
        require_eq(leat_await(begin(&request, loop, map_at(NULL, LONG), LONG)), 0);
        require_eq(device->core != core, world->memory.pinner.roams);
    }
}

WorldTest(pinner, a_short_region_is_done_in_submit)
{
    struct device *device = add_device((struct device_shape){0});
    struct request request;

    require_eq(leat_test(begin(&request, loop, map_at(NULL, PAGE), PAGE)), 0);
    require(device->pinned_on_a_loop);
}

WorldTest(pinner, requests_share_the_work_and_need_not_each_others_loops, .loops = 2)
{
    char *data = map_at(NULL, LONG);
    struct request first, same, inside;
    struct device *device = stall(&first, true, data);

    require_eq(leat_acquire(spare), 0);
    begin(&same, spare, data, LONG);
    begin(&inside, spare, data + PAGE, 100);
    require_eq(leat_release(loop), 0);
    device->stalls = false;
    require_eq(leat_await(&same.future), 0);
    require_eq(leat_await(&inside.future), 0);
    require_eq(leat_test(&first.future), LEAT_PENDING);
    require_eq(leat_await(&first.future), 0);
    require_eq(device->entered, 1);
}

/* Three requests, each half over the last, behind one that holds up the helper. */
static struct device *queue_overlapping(struct request requests[4], char *data)
{
    struct device *device = stall(&requests[3], false, map_shared(LONG));

    for (size_t i = 0; i < 3; i++)
        begin(&requests[i], loop, data + i * LONG / 2, LONG);
    return device;
}

static void await_all(struct device *device, struct request *requests, int count)
{
    device->stalls = false;
    for (int i = 0; i < count; i++)
        require_eq(leat_await(&requests[i].future), 0);
}

static void check_one_pin_serves_all(char *data)
{
    struct request requests[4];
    struct device *device = queue_overlapping(requests, stamp(data, 2 * LONG, 7));

    await_all(device, requests, 4);
    for (size_t i = 0; i < 3; i++)
        require_eq(use(device, data + i * LONG / 2, LONG), 7);
    require_eq(device->entered, 2);
    require_eq(device->bytes, LONG + 2 * LONG);
}

WorldTest(pinner, queued_requests_that_overlap_in_part_become_one_pin)
{
    check_one_pin_serves_all(map_at(NULL, 2 * LONG));
}

WorldTest(pinner, so_do_those_for_memory_that_cannot_be_watched)
{
    check_one_pin_serves_all(map_shared(2 * LONG));
}

WorldTest(pinner, a_request_that_overlaps_one_already_with_the_domain_pins_only_itself)
{
    char *data = map_at(NULL, 2 * LONG);
    struct request requests[2];
    struct device *device = stall(&requests[0], false, data);

    begin(&requests[1], loop, data + LONG / 2, LONG);
    await_all(device, requests, 2);
    require(device->entered == 2 && device->bytes == 2 * LONG);
}

WorldTest(pinner, merged_requests_outlive_one_that_is_cancelled_and_unmapped)
{
    char *data = map_stamped(NULL, 2 * LONG, 7);
    struct request requests[4];
    struct device *device = queue_overlapping(requests, data);

    require_eq(leat_cancel(&requests[0].future), 0);
    require_eq(leat_await(&requests[0].future), -ECANCELED);
    require_eq(mprotect(map_at(data, LONG / 2), LONG / 2, PROT_NONE), 0);
    await_all(device, requests + 1, 3);

    int asked = device->entered;
    require(use(device, data + LONG / 2, LONG) == 7 && use(device, data + LONG, LONG) == 7);
    require_eq(device->entered, asked);
}

WorldTest(pinner, requests_that_do_not_fit_the_limit_together_are_tried_alone)
{
    struct request requests[4];
    struct device *device = queue_overlapping(requests, map_at(NULL, 2 * LONG));

    device->capacity = 2 * LONG;
    await_all(device, requests, 4);
    require_eq(device->bytes, 2 * LONG);
}

WorldTest(pinner, a_cancelled_request_that_waits_its_turn_touches_nothing)
{
    char *data = map_at(NULL, LONG);
    struct request first, queued, timed;
    struct device *device = stall(&first, false, map_shared(LONG));

    require_eq(leat_cancel(begin(&queued, loop, data, LONG)), 0);
    require_eq(leat_await(&queued.future), -ECANCELED);
    leat_prep_register(&timed.future, data, LONG, 0, &timed.region);
    require_eq(run(leat_with_timeout(&timed.future, MS)), -ETIMEDOUT);
    device->stalls = false;
    require_eq(leat_await(&first.future), 0);
    require(!queued.region && !has_a_page(data) && device->entered == 1);
    require_eq(leat_await(begin(&queued, loop, data, LONG)), 0);
    require(has_a_page(data));
}

WorldTest(pinner, a_cancel_spares_those_who_share_the_work)
{
    char *data = map_at(NULL, LONG);
    struct request first, second, third;
    struct device *device = stall(&first, false, data);

    begin(&second, loop, data, LONG);
    require_eq(leat_cancel(begin(&third, loop, data, LONG)), 0);
    require_eq(leat_test(&third.future), -ECANCELED);
    require_eq(leat_cancel(&first.future), 0);
    require_eq(leat_await_for(&first.future, MS), LEAT_PENDING); /* its buffer is still in use */
    device->stalls = false;
    require_eq(leat_await(&first.future), -ECANCELED);
    require_eq(leat_await(&second.future), 0);
    require(!first.region && second.region && device->entered == 1);
}

WorldTest(pinner, an_operation_that_can_do_without_a_pin_does_not_wait_behind_another)
{
    char *data = map_at(NULL, PAGE);
    struct request request;
    struct device *slow = stall(&request, false, map_at(NULL, LONG));
    struct device *device = add_device((struct device_shape){.lazy = true});
    struct lease lease;

    for (int i = 0; i < 3; i++)
        require_eq(take(&lease, loop, device, data, PAGE), -EAGAIN);
    slow->stalls = false;
    require_eq(leat_await(&request.future), 0);
}

Test(pinner, finalize_ends_requests_at_every_stage)
{
    for (int delay = 0; delay < 10; delay++) {
        struct request requests[4];
        char *data = map_at(NULL, LENGTH(requests) * LONG);
        open_world((struct shape){0});
        add_device((struct device_shape){0});
        for (int i = 0; i < LENGTH(requests); i++)
            begin(&requests[i], loop, data + (size_t)i * LONG / 2, LONG);
        nap(delay * 300 * US);
        require_eq(leat_finalize(world), 0);
        for (int i = 0; i < LENGTH(requests); i++)
            require_eq(leat_test(&requests[i].future), requests[i].region ? 0 : -ECANCELED);
        unmap(data, LENGTH(requests) * LONG);
    }
}
