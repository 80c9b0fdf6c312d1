#include "tests/mem/device.h"

#include <sched.h>
#include <sys/uio.h>

#include "mem/monitor.h"
#include "runtime/loop.h"
#include "world/world.h"

struct snapshot {
    struct range range;
    uint64_t words[];
};

static struct device *device_of(struct domain *domain)
{
    return CONTAINER_OF(domain, struct device, domain);
}

/* By system call, which fails where a real pin would. */
static bool copy_words(struct snapshot *snapshot)
{
    for (size_t i = 0; i < range_size(snapshot->range) / PAGE; i++) {
        struct iovec here = {&snapshot->words[i], 8};
        struct iovec there = {(void *)(snapshot->range.start + i * PAGE), 8};
        if (syscall(SYS_process_vm_readv, getpid(), &here, 1L, &there, 1L, 0L) != 8)
            return false;
    }
    return true;
}

static int pin(struct domain *domain, struct range range, uint64_t *handle)
{
    struct device *device = device_of(domain);

    range = range_pages(range);
    device->entered++;
    device->pinned_on_a_loop = this_thread.held;
    device->core = sched_getcpu();
    while (device->stalls)
        nap(50 * US);
    if (device->capacity && device->bytes + range_size(range) > device->capacity)
        return -ENOMEM;

    struct snapshot *snapshot = calloc(1, sizeof *snapshot + range_size(range) / PAGE * 8);
    require(snapshot);
    snapshot->range = range;
    if (!copy_words(snapshot)) {
        free(snapshot);
        return -EFAULT;
    }
    device->bytes += range_size(range);
    device->pins++;
    *handle = (uintptr_t)snapshot;
    return 0;
}

static void unpin(struct domain *domain, uint64_t handle)
{
    struct snapshot *snapshot = (struct snapshot *)handle;

    if (snapshot)
        device_of(domain)->bytes -= range_size(snapshot->range);
    device_of(domain)->unpins++;
    free(snapshot);
}

static int map_on_demand(struct domain *domain, struct range range, uint64_t *handle)
{
    (void)range;
    device_of(domain)->maps++;
    *handle = 0;
    return 0;
}

static void prefetch(struct domain *domain, struct range range, uint64_t handle)
{
    require(range_size(range) && !handle);
    device_of(domain)->prefetches++;
}

static void close_device(struct domain *domain)
{
    struct device *device = device_of(domain);

    require_eq(device->unpins, device->pins + device->maps);
    free(device);
}

struct device *add_device(struct device_shape shape)
{
    static const struct domain_ops ops = {.name = "test device",
                                          .pin = pin,
                                          .unpin = unpin,
                                          .map_on_demand = map_on_demand,
                                          .prefetch = prefetch,
                                          .close = close_device};
    struct device *device = calloc(1, sizeof *device);

    require(device);
    device->domain.ops = &ops;
    device->domain.loop = shape.shared ? NULL : loop;
    device->domain.longest_pin = 1024 * MIB;
    device->domain.on_demand_kinds = shape.on_demand_kinds;
    device->domain.eager = !shape.lazy;
    device->capacity = shape.capacity;
    require_eq(domain_add(&world->memory, &device->domain), 0);
    return device;
}

uint64_t seen_through(const struct lease *lease, const void *page)
{
    const struct snapshot *snapshot = (struct snapshot *)lease->handle;

    if (!snapshot)
        return *(const uint64_t *)page;
    require(range_covers(snapshot->range, range_of(page, 1)));
    return snapshot->words[((uintptr_t)page - snapshot->range.start) / PAGE];
}

static _Thread_local int answer;

static void take_answer(struct lease *lease, int status)
{
    (void)lease;
    answer = status;
}

int take(struct lease *lease, leat_loop *on, struct device *device, const void *data, size_t length)
{
    answer = lease_take(lease, on, &device->domain, data, length, take_answer);
    while (answer == LEAT_PENDING)
        if (leat_poll(on, 0) == 0)
            sched_yield();
    return answer;
}

uint64_t use(struct device *device, const void *data, size_t length)
{
    struct lease lease;

    await_monitor();
    require_eq(take(&lease, loop, device, data, length), 0);
    uint64_t word = seen_through(&lease, data);
    lease_end(&lease);
    return word;
}

void need_monitor(void)
{
    if (monitor_start() < 0)
        cr_skip_test("userfaultfd cannot be used here");
}

void await_monitor(void)
{
    while (world->settings.rcache == RCACHE_WATCHED && monitor_start() == 0 && !monitor_settle())
        continue;
}
