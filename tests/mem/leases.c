/* What is pinned for a buffer, and for how long. */
#include "mem/mapping.h"
#include "tests/mem/device.h"
#include "tests/mem/privileges.h"
#include "world/world.h"

static leat_region *enrol(void *data, size_t length, unsigned access)
{
    leat_region *region = NULL;
    leat_future f;

    require_eq(run(leat_prep_register(&f, data, length, access, &region)), 0);
    return region;
}

static void deregister(leat_region *region)
{
    leat_future f;

    require_eq(run(leat_prep_deregister(&f, region)), 0);
}

static void await_unpinned(struct device *device)
{
    leat_future f;

    while (device->bytes)
        run(leat_prep_timer(&f, MS));
}

/* ---- The program's own memory ---- */

WorldTest(lease, on_private_memory_is_pinned_once_until_it_is_invalidated)
{
    need_monitor();
    struct device *device = add_device((struct device_shape){0});
    char *data = map_stamped(NULL, 4 * PAGE, 1);

    use(device, data, 4 * PAGE);
    use(device, data + PAGE + 1, 100);
    require_eq(device->pins, 1);
    leat_invalidate(world, data + 4 * PAGE, SIZE_MAX);
    leat_invalidate(world, data, 0);
    use(device, data, 1);
    require_eq(device->pins, 1);
    leat_invalidate(world, data + 4 * PAGE - 1, 1);
    use(device, data, 1);
    require_eq(device->pins, 2);
    require_eq(counter("rcache.hits"), 2);
    require_eq(counter("rcache.misses"), 2);
    require_eq(counter("rcache.invalidations"), 1);
}

WorldTest(lease, invalidating_for_no_world_is_logged)
{
    capture_log();
    leat_invalidate(NULL, "", 1);
    require_in(captured_log(), "NULL");
}

WorldTest(lease, on_shared_memory_is_not_cached_since_holes_are_not_reported)
{
    struct device *device = add_device((struct device_shape){0});
    char *data = map_shared(2 * PAGE);

    map_at(data, PAGE);
    for (uint64_t word = 1; word <= 3; word++)
        require_eq(use(device, stamp(data, 2 * PAGE, word), 2 * PAGE), word);
    require_eq(device->bytes, 0);
}

WorldTest(lease, without_userfaultfd_is_not_cached)
{
    struct device *device = add_device((struct device_shape){0});
    char *data = map_at(NULL, PAGE);

    forbid(SYS_userfaultfd);
    for (uint64_t word = 1; word <= 3; word++)
        require_eq(use(device, map_stamped(data, PAGE, word), PAGE), word);
    require_eq(device->bytes, 0);
}

WorldTest(lease, unmapped_pages_are_unpinned_though_the_cache_is_not_used_again)
{
    need_monitor();
    struct device *device = add_device((struct device_shape){0});
    char *data = map_at(NULL, 2 * MIB);

    use(device, data, 2 * MIB);
    require_eq(device->bytes, 2 * MIB);
    unmap(data, 2 * MIB);
    await_unpinned(device);
}

WorldTest(lease, does_not_split_a_mapping_so_it_can_still_be_grown)
{
    need_monitor();
    char *data = map_stamped(NULL, 8 * PAGE, 7);

    use(add_device((struct device_shape){0}), data + 2 * PAGE, PAGE);
    require(mremap(data, 8 * PAGE, 64 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

WorldTest(lease, sees_pages_moved_away_from_a_mapping_that_stays)
{
    struct device *device = add_device((struct device_shape){0});
    char *data = map_stamped(NULL, PAGE, 1);

    require_eq(use(device, data, PAGE), 1);
    if (syscall(SYS_mremap, data, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) == -1)
        cr_skip_test("this kernel has no MREMAP_DONTUNMAP");
    require_eq(use(device, stamp(data, PAGE, 2), PAGE), 2);
}

WorldTest(lease, when_there_is_no_room_evicts_and_retries_and_then_is_refused)
{
    need_monitor();
    struct device *device = add_device((struct device_shape){.capacity = 4 * PAGE});
    char *data = map_at(NULL, 16 * PAGE);
    struct lease first, second;

    use(device, data, 2 * PAGE);
    use(device, data + 2 * PAGE, 2 * PAGE);
    require_eq(take(&first, loop, device, data + 4 * PAGE, 2 * PAGE), 0);
    require_eq(counter("rcache.evictions"), 1);
    require_eq(take(&second, loop, device, data + 8 * PAGE, 3 * PAGE), -ENOMEM);
    lease_end(&first);
    use(device, data + 8 * PAGE, 3 * PAGE);
}

WorldTest(lease, where_pins_are_optional_is_given_only_to_a_buffer_that_comes_again)
{
    need_monitor();
    struct device *device = add_device((struct device_shape){.lazy = true});
    char *data = map_at(NULL, PAGE), *shared = map_shared(PAGE);
    struct lease lease;

    enrol(data, PAGE, 0);
    enrol(shared, PAGE, 0);
    require_eq(take(&lease, loop, device, data, PAGE), -EAGAIN);
    require_eq(device->pins, 0);
    use(device, data, PAGE);
    for (int i = 0; i < 2; i++)
        require(take(&lease, loop, device, shared, PAGE) < 0);
    require_eq(device->pins, 1);
}

Test(mapping, is_read_as_text_where_the_kernel_takes_no_question)
{
    char *data = map_at(NULL, 6 * PAGE), *shared = map_shared(PAGE);
    struct range whole;

    require_eq(mprotect(data, PAGE, PROT_NONE), 0);
    require_eq(madvise(data + 2 * PAGE, PAGE, MADV_DONTDUMP), 0);
    require_eq(mprotect(data + 5 * PAGE, PAGE, PROT_READ), 0);
    for (int round = 0; round < 2; round++) {
        require(mapping_is_private(range_of(data + PAGE, 3 * PAGE), &whole));
        require(whole.start == (uintptr_t)data + PAGE && range_size(whole) == 4 * PAGE);
        require(!mapping_is_private(range_of(data, 2 * PAGE), &whole));
        require(!mapping_is_private(range_of(data + 4 * PAGE, 2 * PAGE), &whole));
        require(!mapping_is_private(range_of(shared, PAGE), &whole));
        require(!mapping_is_private(range_of(NULL, PAGE), &whole));
        forbid(SYS_ioctl);
    }
}

/* ---- Pool memory and regions ---- */

WorldTest(segment, is_pinned_once_for_each_domain_and_needs_no_monitor,
          .setting = "LEAT_RCACHE=off")
{
    struct device *devices[] = {add_device((struct device_shape){0}),
                                add_device((struct device_shape){.shared = true})};

    for (int i = 0; i < 20; i++)
        use(devices[i % 2], leat_alloc(loop, 8 * KIB, LEAT_HOST), 8 * KIB);
    require(devices[0]->pins == 1 && devices[1]->pins == 1);
}

WorldTest(segment, of_a_halo_loop_is_pinned_in_its_first_steps_and_never_again)
{
    struct device *device = add_device((struct device_shape){0});
    int pins = 0;

    for (size_t step = 0; step < 12; step++) {
        char *faces[8];
        for (size_t i = 0; i < LENGTH(faces); i++) {
            size_t length = (KIB << 2 * i) * (95 + (step * 7 + i) % 11) / 100;
            faces[i] = leat_alloc(loop, length, LEAT_HOST);
            use(device, faces[i], length);
        }
        for (size_t i = 0; i < LENGTH(faces); i++)
            leat_free(faces[i]);
        pins = step < 2 ? device->pins : pins;
    }
    require(pins > 0 && device->pins == pins);
}

WorldTest(segment, that_is_released_takes_its_pin_along, .setting = "LEAT_HEAP_IDLE_LIMIT=0")
{
    struct device *device = add_device((struct device_shape){0});

    for (uint64_t word = 1; word <= 5; word++) {
        char *block = leat_alloc(loop, 4 * MIB, LEAT_HOST);
        require_eq(use(device, stamp(block, PAGE, word), PAGE), word);
        leat_free(block);
    }
    await_unpinned(device);
}

WorldTest(segment, too_large_for_the_limit_is_pinned_block_by_block)
{
    struct device *device = add_device((struct device_shape){.capacity = 256 * KIB});

    require_eq(use(device, stamp(leat_alloc(loop, MIB, LEAT_HOST), PAGE, 5), 64 * KIB), 5);
    require_eq(device->bytes, 64 * KIB);
}

WorldTest(region, serves_every_loop_until_it_is_deregistered, .loops = 2)
{
    struct device *device = add_device((struct device_shape){.shared = true});
    char *data = stamp(map_shared(8 * PAGE), 8 * PAGE, 1);
    leat_region *region = enrol(data, 8 * PAGE, 0);
    struct lease lease;
    leat_future f;

    require_eq(leat_acquire(spare), 0);
    require_eq(take(&lease, spare, device, data + PAGE, PAGE), 0);
    lease_end(&lease);
    require_eq(device->pins, 1);
    require_eq(leat_release(loop), 0);
    require_eq(leat_await(leat_submit(spare, leat_prep_deregister(&f, region))), 0);
    require_eq(leat_acquire(loop), 0);
    settle();
    require_eq(device->bytes, 0);
    require_eq(use(device, stamp(data, PAGE, 2), PAGE), 2);
}

WorldTest(region, is_pinned_whole_by_a_domain_that_opens_later)
{
    char *data = map_shared(8 * PAGE);

    enrol(data, 8 * PAGE, 0);
    struct device *device = add_device((struct device_shape){0});
    for (size_t i = 0; i < 8; i++)
        use(device, data + i * PAGE, PAGE);
    require_eq(device->pins, 1);
}

WorldTest(region, is_never_evicted, .setting = "LEAT_RCACHE_MAX_REGIONS=1")
{
    struct device *device = add_device((struct device_shape){0});
    char *data = map_at(NULL, 8 * PAGE);

    enrol(data, PAGE, 0);
    for (size_t i = 8; i-- > 0;)
        use(device, data + i * PAGE, PAGE);
    require_eq(device->pins, 8);
}

WorldTest(region, is_registered_though_it_cannot_be_pinned, .setting = "LEAT_LOG=info")
{
    struct device *device = add_device((struct device_shape){.capacity = PAGE});

    capture_log();
    deregister(enrol(map_at(NULL, 2 * MIB), 2 * MIB, LEAT_REMOTE_READ));
    require_in(captured_log(), "RLIMIT_MEMLOCK");
    require_eq(device->pins, 0);
}

/* ---- Migratable memory ---- */

static char *managed;

static leat_memory_kind detect(const void *data)
{
    return data == managed ? LEAT_MANAGED : LEAT_HOST;
}

enum mover { PLAIN, DECLARED, MANAGED };

static enum plan what_happens(const char *setting, enum mover mover, bool can_page)
{
    static const struct kind managed_kind = {"managed", LEAT_MANAGED, true, NULL};
    char *data = map_stamped(NULL, PAGE, 1);
    struct lease lease;

    open_world((struct shape){.setting = setting});
    world->memory.kinds.by_id[LEAT_MANAGED] = &managed_kind;
    world->memory.kinds.detect = detect;
    managed = mover == MANAGED ? data : NULL;
    struct device *device = add_device((struct device_shape){.on_demand_kinds = can_page ? 7 : 0});
    enrol(data, PAGE, mover == DECLARED ? LEAT_MIGRATABLE : 0);
    await_monitor();
    int status = take(&lease, loop, device, data, PAGE);
    if (status == 0)
        lease_end(&lease);
    require_eq(device->pins + device->maps, status == 0);
    require_eq(device->prefetches, device->maps);
    enum plan plan = device->pins ? PLAN_PIN : device->maps ? PLAN_ON_DEMAND : PLAN_STAGE;
    close_world();
    return plan;
}

Test(migratable, memory_is_registered_on_demand_or_staged_and_never_pinned)
{
    for (enum mover mover = DECLARED; mover <= MANAGED; mover++) {
        require_eq(what_happens("LEAT_REG_MIGRATABLE=auto", mover, true), PLAN_ON_DEMAND);
        require_eq(what_happens("LEAT_REG_MIGRATABLE=auto", mover, false), PLAN_STAGE);
        require_eq(what_happens("LEAT_REG_MIGRATABLE=on", mover, false), PLAN_STAGE);
        require_eq(what_happens("LEAT_REG_MIGRATABLE=off", mover, true), PLAN_STAGE);
    }
    require_eq(what_happens("LEAT_REG_MIGRATABLE_KINDS=host", PLAIN, true), PLAN_ON_DEMAND);
    require_eq(what_happens("LEAT_REG_MIGRATABLE_KINDS=host", PLAIN, false), PLAN_STAGE);
}

Test(migratable, other_memory_is_pinned_unless_the_setting_is_on)
{
    require_eq(what_happens("LEAT_REG_MIGRATABLE=auto", PLAIN, true), PLAN_PIN);
    require_eq(what_happens("LEAT_REG_MIGRATABLE=off", PLAIN, true), PLAN_PIN);
    require_eq(what_happens("LEAT_REG_MIGRATABLE=on", PLAIN, true), PLAN_ON_DEMAND);
    require_eq(what_happens("LEAT_REG_MIGRATABLE=on", PLAIN, false), PLAN_PIN);
    require_eq(what_happens("LEAT_REG_MIGRATABLE_KINDS=device", PLAIN, true), PLAN_PIN);
}

WorldTest(migratable, region_undoes_the_pin_of_its_segment_and_neighbours_keep_clear_of_it)
{
    struct device *device = add_device((struct device_shape){0});
    char *block = leat_alloc(loop, 512 * KIB, LEAT_HOST);
    struct lease lease;

    use(device, block, PAGE);
    leat_region *region = enrol(block, PAGE, LEAT_MIGRATABLE);
    await_unpinned(device);
    require(take(&lease, loop, device, block, 2 * PAGE) < 0);
    use(device, block + PAGE, PAGE);
    require_eq(device->bytes, PAGE);
    deregister(region);
    use(device, block, PAGE);
}

WorldTest(migratable, host_memory_is_staged_through_pool_memory_that_is_pinned,
          .setting = "LEAT_REG_MIGRATABLE_KINDS=host")
{
    struct device *device = add_device((struct device_shape){0});

    use(device, leat_alloc(loop, PAGE, LEAT_HOST), PAGE);
    require_eq(device->pins, 1);
}
