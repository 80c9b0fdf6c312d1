/* Pins of memory that a driver allocates. Here that is ordinary memory, and the driver a table. */
#include "tests/mem/device.h"
#include "world/world.h"

static struct allocation allocations[2];
static leat_memory_kind their_kind = LEAT_DEVICE;
static int driver_calls;

static bool locate(const void *data, struct allocation *allocation)
{
    driver_calls++;
    for (int i = 0; i < LENGTH(allocations); i++) {
        if (range_covers(allocations[i].range, range_of(data, 1))) {
            *allocation = allocations[i];
            return true;
        }
    }
    return false;
}

static leat_memory_kind detect(const void *data)
{
    return locate(data, &(struct allocation){0}) ? their_kind : LEAT_HOST;
}

static struct device *add_driver_and_device(unsigned on_demand_kinds)
{
    static const struct kind_ops ops = {.locate = locate};
    static const struct kind device_kind = {.name = "device", .id = LEAT_DEVICE, .ops = &ops};
    static const struct kind managed_kind = {
        .name = "managed", .id = LEAT_MANAGED, .migrates = true, .ops = &ops};

    world->memory.kinds.by_id[LEAT_DEVICE] = &device_kind;
    world->memory.kinds.by_id[LEAT_MANAGED] = &managed_kind;
    world->memory.kinds.detect = detect;
    return add_device((struct device_shape){.on_demand_kinds = on_demand_kinds});
}

/* It replaces the allocation in that row, and its pages show its id. */
static void allocate(int row, char *data, size_t length, uint64_t id)
{
    struct range pages = range_pages(range_of(data, length));

    allocations[row] = (struct allocation){range_of(data, length), id};
    stamp((char *)pages.start, range_size(pages), id);
}

WorldTest(device_pin, covers_its_allocation_and_is_replaced_when_the_id_changes)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 2 * MIB);

    for (uint64_t id = 1; id <= 3; id++) {
        allocate(0, data, 2 * MIB, id);
        for (size_t page = 8; page-- > 0;)
            require_eq(use(device, data + page * PAGE, 100), id);
        require_eq(device->pins, id);
    }
    require_eq(counter("rcache.invalidations"), 2);
    require_eq(counter("rcache.hits"), 3 * 7);
}

WorldTest(device_pin, is_dropped_by_a_miss_in_the_allocation_that_has_its_addresses)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 8 * PAGE);

    allocate(0, data, 2 * PAGE, 1);
    use(device, data, 1);
    allocate(0, data, 8 * PAGE, 2);
    require_eq(use(device, data + 4 * PAGE, 1), 2);
    require_eq(device->bytes, 8 * PAGE);
}

WorldTest(device_pin, is_dropped_after_its_allocation_though_the_cache_is_not_used_again)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 3 * PAGE);
    leat_future f;

    allocate(0, data, PAGE, 1);
    allocate(1, data + PAGE, 2 * PAGE, 2);
    use(device, data, 1);
    use(device, data + PAGE, 1);
    allocations[1] = (struct allocation){0};
    while (device->bytes > PAGE)
        run(leat_prep_timer(&f, MS));
    require_eq(device->bytes, PAGE);
}

WorldTest(device_pin, neither_merges_with_nor_pushes_out_one_that_shares_a_page)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 3 * PAGE), *second = data + PAGE + 512;

    allocate(0, data, PAGE + 512, 1);
    allocate(1, second, PAGE, 2);
    for (int i = 0; i < 3; i++) {
        use(device, data, PAGE + 512);
        use(device, second, 8);
        use(device, second, PAGE);
    }
    require(device->pins == 2 && device->bytes == 4 * PAGE);
}

WorldTest(device_pin, across_two_allocations_is_not_cached)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 2 * PAGE);

    allocate(0, data, PAGE, 1);
    allocate(1, data + PAGE, PAGE, 2);
    use(device, data, 2 * PAGE);
    require(device->pins == 1 && device->bytes == 0);
}

WorldTest(device_pin, is_not_watched_and_its_pages_are_not_touched)
{
    struct device *device = add_driver_and_device(0);
    char *data = map_at(NULL, 2 * MIB);
    unsigned char resident = 0;
    struct lease lease;

    allocations[0] = (struct allocation){range_of(data, 2 * MIB), 1};
    device->capacity = PAGE; /* so that the test's domain does not read it either */
    require_eq(take(&lease, loop, device, data, 2 * MIB), -ENOMEM);
    require(mincore(data, PAGE, &resident) == 0 && !(resident & 1));
    device->capacity = 0;
    use(device, data, 1);
    require_eq(madvise(data, PAGE, MADV_DONTNEED), 0);
    use(device, data, 1);
    require_eq(device->pins, 1);
}

static void check_host_hits_ask_no_driver(void)
{
    need_monitor();
    struct device *device = add_driver_and_device(1U << LEAT_HOST);
    char *buffers[] = {map_at(NULL, PAGE), leat_alloc(loop, PAGE, LEAT_HOST)};

    for (int i = 0; i < LENGTH(buffers); i++) {
        use(device, buffers[i], PAGE);
        driver_calls = 0;
        use(device, buffers[i], PAGE);
        require_eq(driver_calls, 0);
    }
}

WorldTest(host_hit, does_not_call_the_driver)
{
    check_host_hits_ask_no_driver();
}

WorldTest(host_hit, on_demand_does_not_either, .setting = "LEAT_REG_MIGRATABLE=on")
{
    check_host_hits_ask_no_driver();
}

WorldTest(on_demand, does_not_serve_addresses_that_have_passed_to_a_device,
          .setting = "LEAT_REG_MIGRATABLE=on")
{
    struct device *device = add_driver_and_device(1U << LEAT_HOST | 1U << LEAT_MANAGED);
    char *host = map_at(NULL, PAGE), *managed = map_at(NULL, PAGE);

    their_kind = LEAT_MANAGED;
    allocate(0, managed, PAGE, 1);
    for (int i = 0; i < 2; i++) {
        use(device, host, PAGE);
        use(device, managed, PAGE);
    }
    require(device->maps == 2 && device->pins == 0);
    their_kind = LEAT_DEVICE;
    allocate(0, managed, PAGE, 2);
    allocate(1, map_at(host, PAGE), PAGE, 3);
    use(device, host, PAGE);
    use(device, managed, PAGE);
    require_eq(device->pins, 2);
}
