/* Random mapping, unmapping, remapping and use of real memory, against a model of its pages. */
#include "tests/mem/device.h"

enum { PAGES = 96, HELD = 4, STEPS = 2500 };

struct model {
    uint64_t state, serial;
    struct device *device;
    char *base;
    uint64_t words[PAGES]; /* 0 for a page that is not accessible */
    struct held {
        struct lease lease;
        size_t first, count; /* none while the count is 0 */
    } held[HELD];
};

static char *page_at(const struct model *model, size_t index)
{
    return model->base + index * PAGE;
}

static bool is_accessible(const struct model *model, size_t first, size_t count)
{
    while (count && model->words[first + count - 1])
        count--;
    return !count;
}

static void check_lease(const struct model *model, const struct held *held)
{
    for (size_t i = held->first; i < held->first + held->count; i++)
        require_eq(seen_through(&held->lease, page_at(model, i)), model->words[i]);
}

static void let_go(struct model *model, struct held *held)
{
    if (!held->count)
        return;
    check_lease(model, held);
    lease_end(&held->lease);
    held->count = 0;
}

/* A buffer stays as it is while it is leased. The rest of its pin need not. */
static void let_go_of(struct model *model, size_t first, size_t count)
{
    for (struct held *held = model->held; held < model->held + HELD; held++)
        if (held->first < first + count && first < held->first + held->count)
            let_go(model, held);
}

static void renew(struct model *model, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        stamp(page_at(model, i), PAGE, model->words[i] = ++model->serial);
}

/* The hole is closed again, so that nothing else is mapped there. */
static void close_off(struct model *model, size_t first, size_t count)
{
    require_eq(mprotect(map_at(page_at(model, first), count * PAGE), count * PAGE, PROT_NONE), 0);
    memset(&model->words[first], 0, count * sizeof model->words[0]);
}

static void move_page(struct model *model, size_t from)
{
    size_t to = random_below(&model->state, PAGES);

    if (!model->words[from] || to == from)
        return;
    let_go_of(model, to, 1);
    require_eq(syscall(SYS_mremap, page_at(model, from), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                       page_at(model, to)),
               (long)page_at(model, to));
    model->words[to] = model->words[from];
    close_off(model, from, 1);
}

static void change(struct model *model, size_t first, size_t count)
{
    uint64_t how = random_below(&model->state, 8);

    let_go_of(model, first, count);
    if (how == 0) {
        unmap(page_at(model, first), count * PAGE);
        close_off(model, first, count);
    } else if (how == 1) {
        move_page(model, first);
    } else if (how <= 4 && is_accessible(model, first, count)) {
        if (how == 4)
            leat_invalidate(world, page_at(model, first), count * PAGE);
        else
            require_eq(
                madvise(page_at(model, first), count * PAGE, how == 2 ? MADV_DONTNEED : MADV_FREE),
                0);
        renew(model, first, count);
    } else {
        map_at(page_at(model, first), count * PAGE);
        renew(model, first, count);
    }
}

static void lease_some(struct model *model, size_t first, size_t count)
{
    struct held *held = &model->held[random_below(&model->state, HELD)];
    size_t skipped = random_below(&model->state, PAGE / 2);

    let_go(model, held);
    int status = take(&held->lease, loop, model->device, page_at(model, first) + skipped,
                      count * PAGE - 2 * skipped);
    require_eq(status, is_accessible(model, first, count) ? 0 : -EFAULT);
    held->first = first;
    held->count = status == 0 ? count : 0;
    check_lease(model, held);
}

static void run_model(uint64_t seed, const char *setting, size_t capacity)
{
    struct model model = {.state = seed};

    open_world((struct shape){.setting = setting});
    model.device = add_device((struct device_shape){.shared = seed % 2, .capacity = capacity});
    model.base = map_at(NULL, PAGES * PAGE);
    renew(&model, 0, PAGES);
    for (int step = 0; step < STEPS; step++) {
        size_t count = 1 + random_below(&model.state, 6);
        size_t first = random_below(&model.state, PAGES - count + 1);
        set_context("TEST_SEED=%llu, %s, step %d", (unsigned long long)seed, setting, step);
        (random_below(&model.state, 5) ? lease_some : change)(&model, first, count);
        if (model.device->domain.cache.options.max_pins == 3)
            require(model.device->pins - model.device->unpins <= 3 + HELD);
    }
    require(counter("rcache.hits") > 0 && counter("rcache.invalidations") > 0);
    let_go_of(&model, 0, PAGES);
    close_world();
    unmap(model.base, PAGES * PAGE);
}

Test(model, a_lease_always_sees_the_pages_that_are_mapped)
{
    const char *text = getenv("TEST_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 0) : 1;

    need_monitor();
    run_model(seed, "LEAT_RCACHE=watched", 0);
    run_model(seed + 1, "LEAT_RCACHE_MAX_REGIONS=3", 0);
    run_model(seed + 2, "LEAT_RCACHE_MAX_BYTES=128K", 0);
    /* Room for the longest merged pin of each lease, and little more. */
    run_model(seed + 3, "LEAT_RCACHE_MAX_REGIONS=0", (HELD * 24 + 6) * PAGE);
}
