/* leat_alloc and leat_free, on one thread. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/mem/blocks.h"

static void *alloc(size_t size)
{
    return leat_alloc(loop, size, LEAT_HOST);
}

static uint64_t segments(void)
{
    return counter("pool.segments_created") - counter("pool.segments_released");
}

static void require_neighbours_apart(size_t size)
{
    struct block blocks[3];

    set_context("size %zu", size);
    for (int i = 0; i < LENGTH(blocks); i++)
        blocks[i] = take_block(loop, size, (unsigned char)(i + 1));
    for (int i = 0; i < LENGTH(blocks); i++)
        return_block(&blocks[i]);
}

WorldTest(alloc, every_small_size_is_aligned_and_whole)
{
    for (size_t size = 0; size <= 9000; size++)
        require_neighbours_apart(size);
}

WorldTest(alloc, sizes_around_each_class_boundary_are_aligned_and_whole)
{
    for (size_t power = 8 * KIB; power <= 2 * MIB; power *= 2)
        for (size_t edge = power; edge < 2 * power; edge += power / 4)
            for (size_t size = edge - 1; size <= edge + 1; size++)
                require_neighbours_apart(size);
}

WorldTest(alloc, size_zero_gives_distinct_blocks_that_can_be_freed)
{
    void *first = alloc(0), *second = alloc(0);

    require(first && second && first != second);
    capture_log();
    leat_free(first);
    leat_free(second);
    leat_free(NULL);
    require_text(captured_log(), "");
}

WorldTest(alloc, a_large_block_is_usable_from_end_to_end)
{
    char *block = alloc(512 * MIB + 1);

    require(block);
    block[0] = block[512 * MIB] = 1;
    leat_free(block);
}

WorldTest(alloc, an_absurd_size_gives_null_and_the_pool_goes_on, .loops = 2)
{
    const size_t sizes[] = {SIZE_MAX,        SIZE_MAX - 63,         PTRDIFF_MAX,
                            (size_t)1 << 47, ((size_t)1 << 47) + 1, (size_t)1 << 46};

    for (int i = 0; i < LENGTH(sizes); i++) {
        require(!alloc(sizes[i]));
        require(!leat_alloc(spare, sizes[i], LEAT_HOST));
        require_error("more than this machine's memory");
    }
    require_neighbours_apart(100);
}

WorldTest(alloc, a_null_loop_or_an_unknown_kind_gives_null)
{
    require(!leat_alloc(NULL, 1, LEAT_HOST));
    require_error("NULL");
    require(!leat_alloc(loop, 1, (leat_memory_kind)77));
    require_error("kind");
}

static void churn(leat_loop *from)
{
    static struct block blocks[250];
    uint64_t state = 1;

    capture_log();
    for (int step = 0; step < 20000; step++) {
        uint64_t i = random_below(&state, LENGTH(blocks));
        if (blocks[i].data)
            return_block(&blocks[i]);
        else
            blocks[i] = take_block(from, random_size(&state, 19), (unsigned char)(i + 1));
    }
    for (int i = 0; i < LENGTH(blocks); i++)
        return_block(&blocks[i]);
    require_text(captured_log(), "");
}

WorldTest(alloc, random_blocks_never_overlap)
{
    churn(loop);
}

WorldTest(alloc, random_blocks_never_overlap_while_segments_come_and_go,
          .setting = "LEAT_HEAP_IDLE_LIMIT=1M")
{
    churn(loop);
    require(counter("pool.segments_released") > 0);
}

WorldTest(alloc, random_blocks_of_an_unheld_loop_never_overlap, .loops = 2)
{
    churn(spare);
}

WorldTest(alloc, every_block_of_many_full_segments_is_freed_and_reused,
          .setting = "LEAT_HEAP_RESERVE_SEGMENTS=1K")
{
    const size_t sizes[] = {64, 192, 3584, 5120};
    static struct block blocks[2500];
    uint64_t created = 0;

    capture_log();
    for (int round = 0; round < 2; round++) {
        created = counter("pool.segments_created");
        for (int s = 0; s < LENGTH(sizes); s++) {
            for (int i = 0; i < LENGTH(blocks); i++)
                blocks[i] = take_block(loop, sizes[s], (unsigned char)i);
            for (int i = 0; i < LENGTH(blocks); i++)
                return_block(&blocks[i * 7 % LENGTH(blocks)]);
        }
    }
    require_text(captured_log(), "");
    require_eq(counter("pool.segments_created"), created);
}

WorldTest(free, a_second_one_is_logged_and_harmless, .loops = 2)
{
    leat_loop *const sources[] = {loop, spare};

    for (int i = 0; i < LENGTH(sources); i++) {
        void *block = leat_alloc(sources[i], 100, LEAT_HOST);
        leat_free(block);
        capture_log();
        leat_free(block);
        require_in(captured_log(), "free already");
        require(leat_alloc(sources[i], 100, LEAT_HOST) != leat_alloc(sources[i], 100, LEAT_HOST));
    }
}

WorldTest(free, a_foreign_or_inner_pointer_is_logged_and_harmless)
{
    struct block small = take_block(loop, 192, 1), large = take_block(loop, MIB, 2);
    char *from_malloc = malloc(64), on_stack = 0;
    void *const wrong[] = {
        from_malloc,          &on_stack,       NUMBER(64),       NUMBER(-64),
        small.data + 1,       small.data + 64, small.data + 192, small.data + 341 * 192,
        large.data + 64 * KIB};

    for (int i = 0; i < LENGTH(wrong); i++) {
        capture_log();
        leat_free(wrong[i]);
        require_in(captured_log(), "did not come from leat_alloc");
    }
    free(from_malloc);
    require_neighbours_apart(192);
    require_neighbours_apart(MIB);
    return_block(&small);
    return_block(&large);
}

Test(free, after_finalize_is_logged_and_harmless)
{
    open_world((struct shape){0});
    void *block = alloc(100);
    close_world();
    capture_log();
    leat_free(block);
    require_in(captured_log(), "leat_free");
}

WorldTest(idle_limit, bounds_the_free_segments_that_are_kept, .setting = "LEAT_HEAP_IDLE_LIMIT=4M")
{
    uint64_t before = segments();
    void *blocks[8];

    for (int i = 0; i < LENGTH(blocks); i++)
        blocks[i] = alloc(MIB);
    require_eq(segments() - before, 8);
    for (int i = 0; i < LENGTH(blocks); i++)
        leat_free(blocks[i]);
    require_eq(segments() - before, 3);
}

static bool is_mapped(void *page)
{
    unsigned char resident;

    return mincore(page, 1, &resident) == 0;
}

WorldTest(idle_limit, zero_releases_a_segment_with_its_last_block,
          .setting = "LEAT_HEAP_IDLE_LIMIT=0")
{
    void *first = alloc(64 * KIB), *second = alloc(64 * KIB);

    leat_free(first);
    require(is_mapped(first));
    leat_free(second);
    require(!is_mapped(first));
}

Test(pool, finalize_unmaps_blocks_in_use_and_spares_another_worlds)
{
    leat_world *second;

    open_world((struct shape){.loops = 2});
    require_eq(leat_init(&second, NULL), 0);
    struct block kept = take_block(leat_get_loop(second, 0), MIB, 1);
    void *own = alloc(MIB), *shared = leat_alloc(spare, MIB, LEAT_HOST);
    close_world();
    require(!is_mapped(own) && !is_mapped(shared));
    return_block(&kept);
    require_eq(leat_finalize(second), 0);
}

static void overwrite(void *block)
{
    *(volatile char *)block = 2;
}

#ifdef __SANITIZE_ADDRESS__
static void free_elsewhere(void *block)
{
    on_another_thread(leat_free, block);
}

struct misuse {
    size_t size, offset;
    void (*free)(void *block);
};

static void misuse_a_block(void *arg)
{
    const struct misuse *misuse = arg;

    open_world((struct shape){0});
    char *block = alloc(misuse->size);
    if (misuse->free)
        misuse->free(block);
    overwrite(block + misuse->offset);
}
#endif

Test(asan, reports_a_use_after_free_or_past_the_end)
{
#ifdef __SANITIZE_ADDRESS__
    struct misuse misuses[] = {{100, 99, leat_free},
                               {4 * MIB, MIB, leat_free},
                               {100, 0, free_elsewhere},
                               {100, 100, NULL}};

    for (int i = 0; i < LENGTH(misuses); i++) {
        capture_log();
        require(in_child(misuse_a_block, &misuses[i]) != 0);
        require_in(captured_log(), "AddressSanitizer: use-after-poison");
    }
#else
    cr_skip_test("this build has no AddressSanitizer");
#endif
}

static void use_a_world_of_its_own(void *arg)
{
    leat_future f;

    (void)arg;
    open_world((struct shape){0});
    require_neighbours_apart(100);
    require_eq(run(leat_prep_timer(&f, MS)), 0);
    close_world();
}

WorldTest(fork, the_child_does_not_inherit_pool_memory)
{
    struct block block = take_block(loop, 100, 1);

    require_eq(in_child(overwrite, block.data), -SIGSEGV);
    return_block(&block);
}

WorldTest(fork, the_child_may_make_a_world_of_its_own)
{
    struct block block = take_block(loop, 100, 1);

    require_eq(in_child(use_a_world_of_its_own, NULL), 0);
    return_block(&block);
}

/* The arena is a file, so the limit on file size bounds it. */
static void exhaust_a_small_arena(void *arg)
{
    void *blocks[64];
    int count = 0;

    (void)arg;
    require_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){32 * MIB, 32 * MIB}), 0);
    open_world((struct shape){0});
    while ((blocks[count] = alloc(MIB)))
        require(++count <= 32);
    require(count >= 24);
    require_error("ulimit");
    while (count)
        leat_free(blocks[--count]);
    require(alloc(16 * MIB));
    close_world();
}

static void ask_for_segments_beyond_the_arena(void *arg)
{
    (void)arg;
    require_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){32 * MIB, 32 * MIB}), 0);
    open_world((struct shape){.setting = "LEAT_HEAP_LARGE_SEGMENT_SIZE=64M"});
    require_neighbours_apart(8 * KIB);
    close_world();
}

Test(pool, when_a_whole_segment_has_no_room_a_shorter_one_serves)
{
    require_eq(in_child(ask_for_segments_beyond_the_arena, NULL), 0);
}

Test(pool, when_memory_is_out_idle_segments_of_other_sizes_make_room)
{
    require_eq(in_child(exhaust_a_small_arena, NULL), 0);
}
