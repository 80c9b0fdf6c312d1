/* The device's memory, copies, stages and shares. */
#include "tests/sim/machine/device.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "mem/pool.h"
#include "runtime/loop.h"
#include "tests/sim/machine/feed.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"

enum { DEVICE_SIZE = 256 * 1024 * 1024, SPOILED = 0xee };

/* A stage or an import. */
struct loan {
    struct list node;
    void *address;
    size_t size;
};

/* One loop's part of the device. */
struct engine {
    struct feed feed;
    struct list loans;
    unsigned copies;
    bool has_failed;
};

struct work {
    struct copy *copy;
    struct engine *engine;
    struct process *process;
    size_t moved;
    int status;
    struct timer step;
    struct event done;
};

struct device device;

static char *addresses, *contents;
static struct engine *engines;
static int engines_per_rank;

static struct engine *engine_of(const leat_loop *loop)
{
    return &engines[running->rank * engines_per_rank + leat_loop_index(loop)];
}

static leat_memory_kind detect(const void *data)
{
    return addresses && (uintptr_t)data - (uintptr_t)addresses < DEVICE_SIZE ? LEAT_DEVICE
                                                                             : LEAT_HOST;
}

void *device_bytes(const void *address)
{
    return detect(address) == LEAT_DEVICE ? contents + ((const char *)address - addresses)
                                          : (void *)address;
}

void *device_alloc(size_t size)
{
    static size_t used;

    size = round_up(size + 1, CACHE_LINE);
    CHECK(size <= DEVICE_SIZE - used, "the simulator", "out of device memory");
    used += size;
    return addresses + used - size;
}

static bool fails(struct engine *engine)
{
    if (!chance_one_in(device.failure_odds))
        return false;
    TRACE("  the device fails");
    run_count(TALLY_DEVICE_FAILURES);
    return engine->has_failed = true;
}

bool device_has_failed(int rank)
{
    for (int i = 0; i < engines_per_rank; i++)
        if (engines[rank * engines_per_rank + i].has_failed)
            return true;
    return false;
}

/* ---- Copies ---- */

static int64_t delay(void)
{
    return 1 + (int64_t)chance_spread((uint64_t)device.longest_copy);
}

static struct span reach(struct span span, const struct kind *kind, size_t moved)
{
    ptrdiff_t low = span.layout ? span.layout->low : 0;

    CHECK(detect(span.base + low) == kind->id, "the seam", "a copy mistakes a kind of memory");
    return (struct span){(char *)device_bytes(span.base + low) - low, span.layout,
                         span.start + moved};
}

static void step(struct timer *timer)
{
    struct work *work = CONTAINER_OF(timer, struct work, step);
    const struct copy *copy = work->copy;

    if (work->process->dead)
        return;
    if (work->status == 0) {
        size_t left = copy->length - work->moved;
        size_t length = chance_one_in(2) ? left : 1 + chance_below(left);
        layout_copy(reach(copy->to, copy->to_kind, work->moved),
                    reach(copy->from, copy->from_kind, work->moved), length);
        work->moved += length;
    }
    if (work->status == 0 && work->moved < copy->length)
        sim_at(timer, sim_now() + delay(), step);
    else
        event_post(&work->done, delay());
}

static void on_done(struct event *event)
{
    struct work *work = CONTAINER_OF(event, struct work, done);

    work->engine->copies--;
    run.activity++;
    work->copy->done(work->copy, work->status, work->status ? "the simulator failed it" : NULL);
    sim_free(work);
}

static void start_copy(leat_loop *loop, struct copy *copy)
{
    struct work *work = sim_alloc(sizeof *work);

    CHECK(copy->length, "the seam", "a copy of nothing");
    *work = (struct work){.copy = copy, .engine = engine_of(loop), .process = running};
    work->status = fails(work->engine) ? -EIO : 0;
    work->engine->copies++;
    event_init(&work->done, &work->engine->feed, on_done);
    run_count(TALLY_DEVICE_COPIES);
    sim_at(&work->step, sim_now() + delay(), step);
}

/* ---- Stages and shares ---- */

static void *lend(leat_loop *loop, void *address, size_t size)
{
    struct loan *loan = sim_alloc(sizeof *loan);

    *loan = (struct loan){.address = address, .size = size};
    list_append(&engine_of(loop)->loans, &loan->node);
    return address;
}

/* Returns the size. */
static size_t take_back(leat_loop *loop, const void *address)
{
    LIST_FOR_EACH (node, &engine_of(loop)->loans) {
        struct loan *loan = CONTAINER_OF(node, struct loan, node);
        size_t size = loan->size;
        if (loan->address != address)
            continue;
        list_remove(node);
        sim_free(loan);
        return size;
    }
    run_fail("the seam", "the device is given back what it did not lend");
}

static void *take_stage(leat_loop *loop, size_t size)
{
    return fails(engine_of(loop)) ? NULL : lend(loop, pool_alloc(loop->pool, size), size);
}

static void return_stage(leat_loop *loop, void *stage)
{
    memset(stage, SPOILED, take_back(loop, stage));
    pool_free(stage);
}

static void *import_any(leat_loop *loop, void *address, size_t length)
{
    if (chance_one_in(device.refusal_odds))
        return NULL;
    run_count(TALLY_DEVICE_IMPORTS);
    return lend(loop, address, length);
}

static void *import_stage(leat_loop *loop, int peer, void *view, uint64_t offset, size_t length)
{
    (void)peer;
    (void)offset;
    return device.shares_stages ? import_any(loop, view, length) : NULL;
}

static bool share(leat_loop *loop, struct range range, struct share *share)
{
    (void)loop;
    *share = (struct share){{range.start, range_size(range)}};
    return device.shares && !chance_one_in(device.refusal_odds);
}

static void *import(leat_loop *loop, int peer, const struct share *share, size_t length)
{
    (void)peer;
    return length <= share->opaque[1]
               ? import_any(loop, (void *)(uintptr_t)share->opaque[0], length)
               : NULL;
}

static void release(leat_loop *loop, void *imported)
{
    take_back(loop, imported);
}

/* ---- Its life ---- */

static const struct kind_ops device_ops = {.copy = start_copy,
                                           .take_stage = take_stage,
                                           .return_stage = return_stage,
                                           .import_stage = import_stage,
                                           .share = share,
                                           .import = import,
                                           .release = release};

static const struct kind device_kind = {.name = "device", .id = LEAT_DEVICE, .ops = &device_ops};

void device_build(int ranks, int loops)
{
    engines_per_rank = loops;
    engines = sim_alloc((size_t)ranks * (size_t)loops * sizeof *engines);
    contents = space_take(DEVICE_SIZE);
    addresses = space_take(DEVICE_SIZE);
    mprotect(addresses, DEVICE_SIZE, PROT_NONE);
}

void device_attach(leat_loop *loop, struct kinds *kinds)
{
    if (!device.present)
        return;

    struct engine *engine = engine_of(loop);
    kinds->by_id[LEAT_DEVICE] = &device_kind;
    kinds->detect = detect;
    list_init(&engine->loans);
    feed_init(&engine->feed, true);
    feed_open(&engine->feed, loop);
}

void device_detach(leat_loop *loop)
{
    if (!device.present)
        return;

    struct engine *engine = engine_of(loop);
    CHECK(!engine->copies, "leaks", "the device is still copying");
    CHECK(list_empty(&engine->loans), "leaks", "a stage or an import was never given back");
    feed_close(&engine->feed);
}
