/* The cache alone, over addresses that nothing is mapped at. */
#include "mem/rcache.h"

#include "runtime/counter.h"
#include "tests/runtime/fixture.h"

enum { UNIT = 4096 };

static struct rcache cache;
static struct journal journal, silent;
static uint64_t counters[COUNTER_COUNT];
static int discarded;

static void discard(struct pin *pin)
{
    require_eq(pin->users, 0);
    discarded++;
    free(pin);
}

static void open_cache(size_t max_pins, size_t max_pages)
{
    const struct rcache_options options = {.max_pins = max_pins,
                                           .max_bytes = max_pages * UNIT,
                                           .longest_merge = 64 * UNIT,
                                           .journals = {&silent, &journal},
                                           .discard = discard};

    require_eq(rcache_init(&cache, &options), 0);
}

static struct range pages(size_t first, size_t count)
{
    return (struct range){first * UNIT, (first + count) * UNIT};
}

static bool always(struct pin *pin, struct pin *other)
{
    return pin != other;
}

static struct pin *hold(size_t first, size_t count)
{
    struct pin *pin = malloc(sizeof *pin);

    require(pin);
    *pin = (struct pin){.basis = BASIS_WATCHED, .node.range = pages(first, count), .handle = first};
    rcache_add(&cache, pin, always, counters);
    return pin;
}

static void put(struct pin *pin)
{
    rcache_release(&cache, pin, 0, true, counters);
}

static bool has(size_t first, size_t count)
{
    struct hit hit;
    struct pin *pin = rcache_find(&cache, pages(first, count), true, &hit, counters);

    if (!pin)
        return false;
    require(!hit.made || hit.handle == pin->handle);
    rcache_release(&cache, pin, hit.place, true, counters);
    return true;
}

Test(rcache, finds_any_range_inside_a_pin_and_no_other)
{
    open_cache(0, 0);
    put(hold(10, 4));
    require(has(10, 4) && has(10, 1) && has(11, 3));
    require(!has(9, 2) && !has(10, 5) && !has(14, 1));
    require(has(11, 3) && !has(11, 4));
    require(!rcache_find(&cache, pages(10, 4), false, &(struct hit){0}, counters));
    rcache_destroy(&cache);
    require_eq(discarded, 1);
}

Test(rcache, overlapping_pins_merge_and_one_in_use_outlives_that)
{
    open_cache(0, 0);
    struct pin *used = hold(10, 4);
    put(hold(16, 4));
    put(hold(13, 4));
    require(has(10, 10));
    require_eq(cache.table.count, 1);
    require_eq(discarded, 1);
    put(used);
    require_eq(discarded, 2);
    rcache_destroy(&cache);
}

Test(rcache, a_sliding_window_pins_each_page_a_bounded_number_of_times)
{
    size_t pinned = 0;

    open_cache(0, 0);
    for (size_t step = 0; step < 100; step++) {
        struct pin *pin = hold(4 * step, 5);
        pinned += range_size(pin->node.range) / UNIT;
        put(pin);
    }
    require(pinned < 4 * 500);
    for (size_t step = 0; step < 100; step++)
        require(has(4 * step, 5));
    rcache_destroy(&cache);
}

Test(rcache, evicts_the_least_recently_used_and_skips_those_in_use)
{
    open_cache(2, 0);
    struct pin *used = hold(1, 1);
    put(hold(2, 1));
    put(hold(3, 1));
    require(has(2, 1));
    put(hold(4, 1));
    require(!has(3, 1) && has(2, 1) && has(4, 1) && has(1, 1));
    require_eq(counters[COUNTER_RCACHE_EVICTIONS], 1);
    put(used);
    require(!has(2, 1));
    rcache_destroy(&cache);
}

Test(rcache, evicts_in_the_order_of_a_model_under_random_use)
{
    enum { LIMIT = 200, BUFFERS = 300 };
    int used_at[BUFFERS] = {0}, present = 0;
    uint64_t state = 1;

    open_cache(LIMIT, 0);
    for (int step = 1; step <= 10000; step++) {
        size_t chosen = random_below(&state, BUFFERS), oldest = chosen;
        size_t first = chosen * chosen * chosen * 2; /* unevenly, so that entries collide */
        require_eq(has(first + (size_t)step % 2, 1), used_at[chosen] != 0);
        if (!used_at[chosen]) {
            put(hold(first, 2));
            present++;
        }
        used_at[chosen] = step;
        if (present <= LIMIT)
            continue;
        for (size_t i = 0; i < BUFFERS; i++)
            oldest = used_at[i] && used_at[i] < used_at[oldest] ? i : oldest;
        used_at[oldest] = 0;
        present--;
    }
    rcache_destroy(&cache);
}

Test(rcache, an_eviction_after_hits_on_thousands_reorders_only_some_and_takes_an_old_one)
{
    enum { LIMIT = 3000 };
    int reordered = 0;

    open_cache(LIMIT, 0);
    for (size_t i = 0; i < LIMIT; i++)
        put(hold(i, 1));
    for (size_t i = 0; i < LIMIT; i++)
        require(has(i, 1));
    put(hold(LIMIT, 1));
    require(discarded == 1 && !has(0, 1));
    for (struct range_node *at = NULL;
         (at = range_tree_overlapping(&cache.idle, (struct range){LIMIT + 1, UINTPTR_MAX}, at));)
        reordered++;
    require(reordered < LIMIT / 2);
    rcache_destroy(&cache);
}

Test(rcache, bytes_are_limited_and_a_pin_over_the_limit_pushes_out_no_other)
{
    open_cache(0, 8);
    put(hold(10, 4));
    put(hold(20, 4));
    put(hold(30, 9));
    require(!has(30, 1) && has(10, 4) && has(20, 4));
    put(hold(40, 1));
    require(!has(10, 4) && has(20, 4) && has(40, 1));
    rcache_destroy(&cache);
}

Test(rcache, with_no_limit_keeps_no_list_yet_can_make_room)
{
    open_cache(0, 0);
    struct pin *used = hold(0, 1);
    for (size_t i = 1; i <= 1000; i++)
        put(hold(i, 1));
    require(!cache.idle.root);
    rcache_evict(&cache, 10 * UNIT, counters);
    require_eq(discarded, 10);
    rcache_evict(&cache, SIZE_MAX, counters);
    require_eq(discarded, 1000);
    put(used);
    rcache_destroy(&cache);
}

Test(rcache, a_change_drops_the_pins_that_it_touches_and_a_flood_drops_all)
{
    open_cache(0, 0);
    struct pin *used = hold(10, 4);
    put(hold(14, 4));
    journal_write(&journal, (struct range){14 * UNIT - 1, 14 * UNIT});
    journal_write(&journal, (struct range){15 * UNIT, 15 * UNIT});
    require(!has(10, 1) && has(14, 4));
    require_eq(discarded, 0);
    put(used);
    require_eq(discarded, 1);

    journal_write(&journal, pages(14, 1));
    for (int i = 0; i < JOURNAL_SIZE; i++)
        journal_write(&journal, pages(99, 1));
    require(!has(14, 4));
    require_eq(counters[COUNTER_RCACHE_INVALIDATIONS], 2);
    rcache_destroy(&cache);
}

Test(range_tree, agrees_with_a_list)
{
    static struct range_node nodes[200];
    bool present[LENGTH(nodes)] = {0};
    struct range_tree tree = {0};
    uint64_t state = 1;

    for (int step = 0; step < 5000; step++) {
        size_t chosen = random_below(&state, LENGTH(nodes));
        struct range range = pages(random_below(&state, 100), 1 + random_below(&state, 20));
        int covering = 0, overlapping = 0;
        if (!present[chosen])
            nodes[chosen].range = pages(random_below(&state, 100), 1 + random_below(&state, 30));
        (present[chosen] ? range_tree_remove : range_tree_add)(&tree, &nodes[chosen]);
        present[chosen] ^= true;
        for (int i = 0; i < LENGTH(nodes); i++) {
            covering += present[i] && range_covers(nodes[i].range, range);
            overlapping +=
                present[i] && nodes[i].range.start < range.end && range.start < nodes[i].range.end;
        }
        for (struct range_node *at = NULL; (at = range_tree_covering(&tree, range, at));)
            covering -= range_covers(at->range, range) ? 1 : 1000;
        for (struct range_node *at = NULL; (at = range_tree_overlapping(&tree, range, at));)
            overlapping--;
        require(covering == 0 && overlapping == 0);
    }
}
