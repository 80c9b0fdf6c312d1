/* The leases come first, since they bring the pages in. Long windows open and close on the pool of
 * threads. A lease ends on the loop that took it, so what another loop drops goes through the
 * inbox.
 */
#include "mem/holding.h"

#include <stdlib.h>

#include "mem/fixed.h"
#include "mem/lease.h"
#include "mem/memory.h"
#include "runtime/thread_pool.h"

/* Windows get addresses that no process has, with the true ones' offsets in a huge page. */
#define FIRST_WINDOW (UINT64_C(1) << 62)
enum { WINDOW_ALIGNMENT = 2 * 1024 * 1024 };

struct holding {
    struct lease lease;
    struct holdings *all;
    bool pending, has_window;
    uint64_t window; /* the domain's handle */
};

struct holdings {
    struct leat_region *region;
    leat_loop *loop;
    void (*done)(struct future *future);
    struct future *future;
    int count, pending;
    const struct domain_ops *crowded; /* the sort of domain that had no room for a window */
    bool evicted;                     /* to make that room */
    struct work work;
    struct task drop;
    struct holding each[];
};

/* ---- Windows ---- */

/* Nobody would flush a peer's writes to device memory, so those go through the owner. */
static bool wants_window(const struct holding *holding)
{
    const struct leat_region *region = holding->all->region;

    return holding->lease.pin && holding->lease.domain->ops->open_window &&
           region->access & (LEAT_REMOTE_READ | LEAT_REMOTE_WRITE) &&
           !(region->kind == LEAT_DEVICE && region->access & LEAT_REMOTE_WRITE);
}

static bool has_window(const struct holding *holding)
{
    return holding->has_window;
}

static bool needs_true_address(const struct holding *holding)
{
    return wants_window(holding) && holding->lease.pin->on_demand;
}

static bool any(const struct holdings *holdings, bool (*test)(const struct holding *holding))
{
    for (int i = 0; i < holdings->count; i++)
        if (test(&holdings->each[i]))
            return true;
    return false;
}

static uint64_t fresh_address(struct leat_region *region)
{
    uint64_t offset = region->place.address % WINDOW_ALIGNMENT;

    return FIRST_WINDOW + offset +
           atomic_fetch_add(&region->memory->regions.window_space,
                            round_up(offset + region->length, WINDOW_ALIGNMENT));
}

/* A rail that refuses is left out. With none, the owning loop serves the region. */
static int open_windows(struct work *work)
{
    struct holdings *holdings = CONTAINER_OF(work, struct holdings, work);
    struct leat_region *region = holdings->region;

    if (holdings->evicted)
        pinner_await_room(&region->memory->pinner);
    else
        region->window.address =
            any(holdings, needs_true_address) ? region->place.address : fresh_address(region);
    for (struct holding *holding = holdings->each; holding < holdings->each + holdings->count;
         holding++) {
        if (!wants_window(holding) || holding->has_window)
            continue;
        struct domain *domain = holding->lease.domain;
        struct window_request request = {.bytes = region->node.range,
                                         .address = region->window.address,
                                         .access = region->access,
                                         .on_demand = holding->lease.pin->on_demand};
        int status = domain->ops->open_window(domain, &request, &holding->window,
                                              &region->window.keys[domain->rail]);
        holding->has_window = status == 0;
        if (status == -ENOMEM)
            holdings->crowded = domain->ops;
    }
    return 0;
}

static int close_windows(struct work *work)
{
    struct holdings *holdings = CONTAINER_OF(work, struct holdings, work);

    for (struct holding *holding = holdings->each; holding < holdings->each + holdings->count;
         holding++) {
        if (holding->has_window)
            holding->lease.domain->ops->close_window(holding->lease.domain, holding->window);
        holding->has_window = false;
    }
    return 0;
}

/* True if it has been done at once, and `done` will not run. */
static bool perform(struct holdings *holdings, int (*run)(struct work *work),
                    void (*done)(struct work *work, int result))
{
    holdings->work = (struct work){.run = run, .done = done};
    if ((holdings->region->length > QUICK_PIN || holdings->evicted) &&
        work_queue(future_loop(holdings->future), &holdings->work) == 0)
        return false;
    run(&holdings->work);
    return true;
}

static void on_closed(struct work *work, int result)
{
    struct holdings *holdings = CONTAINER_OF(work, struct holdings, work);

    (void)result;
    holdings->done(holdings->future);
}

static void on_opened(struct work *work, int result);

/* Like `perform`, and also true if there is nothing to do. */
static bool reopen_if_crowded(struct holdings *holdings)
{
    if (!holdings->crowded || holdings->evicted || holdings->future->cancel_status)
        return true;
    holdings->evicted = true;
    domains_evict(holdings->loop, holdings->crowded);
    return perform(holdings, open_windows, on_opened);
}

static void on_opened(struct work *work, int result)
{
    struct holdings *holdings = CONTAINER_OF(work, struct holdings, work);

    if (!reopen_if_crowded(holdings))
        return;
    if (!holdings->future->cancel_status || perform(holdings, close_windows, on_closed))
        on_closed(work, result);
}

static bool open_if_wanted(struct holdings *holdings)
{
    return holdings->future->cancel_status || !any(holdings, wants_window) ||
           (perform(holdings, open_windows, on_opened) && reopen_if_crowded(holdings));
}

bool holdings_shut(struct leat_region *region, void (*done)(struct future *future),
                   struct future *future)
{
    struct holdings *holdings = region->holdings;

    if (!holdings || !any(holdings, has_window))
        return true;
    holdings->done = done;
    holdings->future = future;
    return perform(holdings, close_windows, on_closed);
}

/* ---- Leases ---- */

static void on_lease(struct lease *lease, int status)
{
    struct holding *holding = CONTAINER_OF(lease, struct holding, lease);
    struct holdings *holdings = holding->all;

    (void)status;
    holding->pending = false;
    if (--holdings->pending == 0 && open_if_wanted(holdings))
        holdings->done(holdings->future);
}

static struct domain *next_eager(const leat_loop *loop, struct domain *domain)
{
    while ((domain = domain_next(loop, domain)) && !domain->eager)
        continue;
    return domain;
}

bool holdings_take(struct leat_region *region, void (*done)(struct future *future),
                   struct future *future)
{
    leat_loop *loop = future_loop(future);
    size_t count = 0;

    if (loop->settings->fixed_io == MODE_ON && region->length >= loop->settings->fixed_io_min)
        fixed_domain(loop);

    /* Domains are added at the front, so these stay the same. */
    struct domain *first = next_eager(loop, NULL);
    for (struct domain *domain = first; domain; domain = next_eager(loop, domain))
        count++;

    struct holdings *holdings =
        count ? malloc(sizeof *holdings + count * sizeof *holdings->each) : NULL;
    if (!(region->holdings = holdings))
        return true;
    *holdings = (struct holdings){.region = region, .loop = loop, .done = done, .future = future};
    for (struct domain *domain = first; domain; domain = next_eager(loop, domain)) {
        struct holding *holding = &holdings->each[holdings->count++];
        *holding = (struct holding){.all = holdings};
        holding->pending =
            lease_take(&holding->lease, loop, domain, (void *)region->node.range.start,
                       region->length, on_lease) == LEAT_PENDING;
        holdings->pending += holding->pending;
    }
    return !holdings->pending && open_if_wanted(holdings);
}

bool holdings_cancel(struct leat_region *region)
{
    struct holdings *holdings = region->holdings;

    if (!holdings->pending)
        return false; /* the windows are opening */
    for (struct holding *holding = holdings->each; holding < holdings->each + holdings->count;
         holding++) {
        if (holding->pending && lease_cancel(&holding->lease)) {
            holding->pending = false;
            holdings->pending--;
        }
    }
    return !holdings->pending;
}

static void drop(struct task *task)
{
    struct holdings *holdings = CONTAINER_OF(task, struct holdings, drop);

    for (int i = 0; i < holdings->count; i++)
        if (holdings->each[i].lease.pin)
            lease_end(&holdings->each[i].lease);
    free(holdings);
}

void holdings_drop(struct leat_region *region)
{
    struct holdings *holdings = region->holdings;

    if (!holdings)
        return;
    region->holdings = NULL;
    close_windows(&holdings->work);
    holdings->drop.run = drop;
    if (loop_is_mine(holdings->loop))
        drop(&holdings->drop);
    else
        inbox_post(&holdings->loop->inbox, &holdings->drop);
}
