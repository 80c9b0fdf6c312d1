/* Which segments a pool makes and keeps, and the settings that say so. */
#include "mem/segment.h"
#include "mem/size_class.h"
#include "tests/runtime/fixture.h"

enum { MOST_BLOCKS = 64 };

static void *alloc(size_t size)
{
    void *block = leat_alloc(loop, size, LEAT_HOST);

    require(block);
    return block;
}

static uint64_t created(void)
{
    return counter("pool.segments_created");
}

static uint64_t released(void)
{
    return counter("pool.segments_released");
}

/* Has that many blocks at once, and frees them. Returns how many segments it took. */
static uint64_t burst(int count, size_t size)
{
    void *blocks[MOST_BLOCKS];
    uint64_t before = created();

    for (int i = 0; i < count; i++)
        blocks[i] = alloc(size);
    for (int i = 0; i < count; i++)
        leat_free(blocks[i]);
    return created() - before;
}

Test(size_class, a_request_fits_with_an_eighth_to_spare_and_wastes_less_than_half_itself)
{
    for (size_t size = LARGEST_EXACT + 1; size <= LARGEST_REQUEST; size += 1 + size / 997) {
        size_t size_class = class_of(size), spare = size + size / 8;
        require(size_class + CLASS_REACH < SIZE_CLASSES);
        require(class_block_size(size_class) >= spare && class_block_size(size_class - 1) < spare);
        require(class_block_size(size_class) < size + size / 2);
        require(class_of(spare) <= size_class + 1);
    }
    require(class_of(LARGEST_REQUEST) + CLASS_REACH < SIZE_CLASSES);
}

/* In a world of its own, so that no other request has made the segment. */
static size_t segment_size_for(size_t size)
{
    open_world((struct shape){0});
    size_t segment_size = segment_find(alloc(size))->size;
    close_world();
    return segment_size;
}

Test(tiers, have_their_default_segments)
{
    require_eq(segment_size_for(1), 64 * KIB);
    require_eq(segment_size_for(4 * KIB), 64 * KIB);
    require_eq(segment_size_for(4 * KIB + 1), 2 * MIB);
    require_eq(segment_size_for(16 * MIB), 20 * MIB);
}

Test(tiers, end_at_their_limits_and_have_the_segments_that_are_set)
{
    setenv("LEAT_HEAP_TINY_LIMIT", "1000", 1);
    setenv("LEAT_HEAP_SMALL_LIMIT", "20K", 1);
    setenv("LEAT_HEAP_LARGE_LIMIT", "3M", 1);
    setenv("LEAT_HEAP_TINY_SEGMENT_SIZE", "8M", 1);
    setenv("LEAT_HEAP_SMALL_SEGMENT_SIZE", "192K", 1);
    setenv("LEAT_HEAP_LARGE_SEGMENT_SIZE", "32M", 1);
    require_eq(segment_size_for(1), 8 * MIB);
    require_eq(segment_size_for(1000), 8 * MIB);
    require_eq(segment_size_for(1001), 192 * KIB);
    require_eq(segment_size_for(20 * KIB), 192 * KIB);
    require_eq(segment_size_for(20 * KIB + 1), 32 * MIB);
    require_eq(segment_size_for(3 * MIB), 32 * MIB);
    require_eq(segment_size_for(3 * MIB + 1), 3 * MIB + MIB / 2);
}

WorldTest(tiers, a_segment_size_that_is_not_set_rises_to_its_limit,
          .setting = "LEAT_HEAP_LARGE_LIMIT=16M")
{
    require_eq(segment_find(alloc(3 * MIB))->size, 16 * MIB);
}

Test(tiers, inconsistent_settings_fail_init_and_are_named)
{
    const struct {
        const char *settings[3], *also_named;
    } cases[] = {
        {{"LEAT_HEAP_TINY_LIMIT=8K"}, "LEAT_HEAP_SMALL_LIMIT=4K"},
        {{"LEAT_HEAP_SMALL_LIMIT=64"}, "LEAT_HEAP_TINY_LIMIT=128"},
        {{"LEAT_HEAP_LARGE_LIMIT=1K"}, "LEAT_HEAP_SMALL_LIMIT=4K"},
        {{"LEAT_HEAP_LARGE_SEGMENT_SIZE=1M"}, "LEAT_HEAP_LARGE_LIMIT=2M"},
        {{"LEAT_HEAP_SMALL_SEGMENT_SIZE=64K", "LEAT_HEAP_SMALL_LIMIT=65K"}, "LIMIT=65K"},
        {{"LEAT_HEAP_LARGE_LIMIT=512M"}, "LEAT_HEAP_IDLE_LIMIT=256M"},
        {{"LEAT_HEAP_LARGE_SEGMENT_SIZE=1G"}, "LEAT_HEAP_IDLE_LIMIT=256M"},
        {{"LEAT_HEAP_TINY_SEGMENT_SIZE=100K"}, "multiple of 64K"},
        {{"LEAT_HEAP_TINY_SEGMENT_SIZE=0"}, "from 64K"},
        {{"LEAT_HEAP_RESERVE_SEGMENTS=0"}, "whole number from 1"},
        {{"LEAT_HEAP_RESERVE_SEGMENTS=1.5"}, "whole number"},
        {{"LEAT_HEAP_RESERVE_SEGMENTS=2KB"}, "whole number"},
        {{"LEAT_HEAP_NEVER_FREE=never"}, "on or off"},
    };

    for (int i = 0; i < LENGTH(cases); i++) {
        leat_config config = {.size = sizeof config, .settings = cases[i].settings};
        require_eq(leat_init(&world, &config), -EINVAL);
        require_error(cases[i].settings[0]);
        require_error(cases[i].also_named);
    }
}

WorldTest(reserve, nothing_is_made_for_a_class_before_it_is_used)
{
    require(created() <= 1); /* for the loop's own word in shared memory */
    require_eq(burst(1, 100 * KIB), 1);
}

WorldTest(best_fit, a_size_that_has_borrowed_a_longer_block_returns_to_a_shorter_one)
{
    void *longer = alloc(12 * MIB), *shorter = alloc(5 * MIB);

    leat_free(longer);
    for (int round = 0; round < 3; round++) {
        require(alloc(5 * MIB) == longer);
        leat_free(longer);
    }
    leat_free(shorter);
    require(alloc(5 * MIB) == shorter);
}

WorldTest(best_fit, a_size_that_fits_the_class_below_lends_it_to_none_that_does_not)
{
    for (size_t block = 1024; block <= 4 * MIB; block *= 2) {
        leat_free(alloc(block - block / 8));
        for (size_t size = block - 1; size <= block + 1; size++) {
            for (int round = 0; round < 2; round++) {
                void *data = alloc(size);
                require(segment_of(data)->block_size >= size);
                leat_free(data);
            }
        }
    }
}

WorldTest(reserve, bounds_what_each_class_keeps_after_a_burst,
          .setting = "LEAT_HEAP_RESERVE_SEGMENTS=3")
{
    require_eq(burst(10, MIB), 10);
    require_eq(released(), 7);
    require_eq(burst(10, 8 * MIB), 10);
    require_eq(released(), 14);
    require_eq(burst(3, MIB) + burst(3, 8 * MIB), 0);
}

WorldTest(reserve, grows_to_hold_a_burst_that_comes_again)
{
    require_eq(burst(52, MIB), 52);
    require_eq(burst(52, MIB), 52 - 16);
    require_eq(burst(52, MIB), 0);
    require_eq(released(), 52 - 16);
}

WorldTest(reserve, grows_though_the_burst_comes_again_in_the_next_class)
{
    require_eq(class_of(1900 * KIB), class_of(1800 * KIB) + 1);
    burst(52, 1800 * KIB);
    burst(52, 1900 * KIB);
    require_eq(burst(52, 1900 * KIB), 0);
}

Test(reserve, never_free_overrides_it_and_the_idle_limit)
{
    setenv("LEAT_HEAP_IDLE_LIMIT", "0", 1);
    open_world((struct shape){.setting = "LEAT_HEAP_NEVER_FREE=on"});
    require_eq(burst(40, 8 * MIB), 40);
    require_eq(burst(40, 8 * MIB), 0);
    require_eq(released(), 0);
    close_world();
}

WorldTest(idle_limit, what_a_past_phase_left_makes_way_for_the_present_one,
          .setting = "LEAT_HEAP_IDLE_LIMIT=64M")
{
    burst(8, MIB);
    burst(1, 20 * MIB);
    burst(5, 8 * MIB);
    burst(6, 8 * MIB);
    burst(6, 8 * MIB);
    require_eq(burst(6, 8 * MIB), 0);
}

WorldTest(idle_limit, a_block_above_it_goes_alone, .setting = "LEAT_HEAP_IDLE_LIMIT=16M")
{
    burst(4, MIB);
    burst(1, 32 * MIB);
    require_eq(released(), 1);
    require_eq(burst(4, MIB), 0);
}

/* Wherever the range lies among the classes, and whatever the first step happened to ask for. */
Test(steady_state, sizes_within_an_eighth_of_each_other_need_no_segment_after_the_first_step)
{
    uint64_t state = 1;

    for (size_t least = KIB; least <= 16 * MIB; least += least / 11) {
        void *faces[12];
        uint64_t after_first = 0;
        set_context("from %zu bytes", least);
        open_world((struct shape){.setting = "LEAT_HEAP_IDLE_LIMIT=1G"});
        for (int step = 0; step < 6; step++) {
            for (int i = 0; i < LENGTH(faces); i++) {
                size_t extras[] = {0, least / 8, random_below(&state, least / 8)};
                faces[i] = alloc(least + extras[(least + step) % 3]);
            }
            for (int i = 0; i < LENGTH(faces); i++)
                leat_free(faces[i]);
            after_first = step ? after_first : created();
        }
        require_eq(created(), after_first);
        close_world();
    }
}

/* Both faces have grown into the next class, where the first would find the block of the second. */
Test(steady_state, faces_of_many_sizes_that_compete_need_no_segment_after_the_first_steps)
{
    enum { FACES = 52 };

    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint64_t random = seed, settled = 0;
        size_t sizes[FACES];
        void *faces[FACES];
        set_context("seed %d", (int)seed);
        open_world((struct shape){0});
        for (int i = 0; i < FACES; i++)
            sizes[i] = (KIB + random_below(&random, KIB)) << random_below(&random, 14);
        for (int step = 0; step < 200; step++) {
            for (int i = 0; i < FACES; i++)
                faces[i] = alloc(sizes[i] + random_below(&random, sizes[i] / 10));
            for (int i = 0; i < FACES; i++)
                leat_free(faces[i]);
            settled = step < 2 ? created() : settled;
        }
        require_eq(created(), settled);
        close_world();
    }
}

WorldTest(steady_state, a_face_leaves_the_longer_block_to_the_face_that_needs_it)
{
    void *first = alloc(7000 * KIB), *second = alloc(9000 * KIB);
    uint64_t before = created();

    leat_free(first);
    leat_free(second);
    require(alloc(7500 * KIB) == first);
    require(alloc(9500 * KIB) == second);
    require_eq(created(), before);
}
