/* A lease ends on the loop that took it, so one that another loop drops goes through the inbox. */
#include "mem/holding.h"

#include <stdlib.h>

#include "mem/fixed.h"
#include "mem/lease.h"

struct holding {
    struct lease lease;
    struct holding *next, **all;
    bool pending;
    void (*done)(struct future *future);
    struct future *future;
    struct task drop;
};

static bool none_is_pending(const struct holding *holding)
{
    while (holding && !holding->pending)
        holding = holding->next;
    return !holding;
}

static void on_lease(struct lease *lease, int status)
{
    struct holding *holding = CONTAINER_OF(lease, struct holding, lease);

    (void)status;
    holding->pending = false;
    if (none_is_pending(*holding->all))
        holding->done(holding->future);
}

bool holdings_take(struct holding **holdings, leat_loop *loop, const void *data, size_t length,
                   void (*done)(struct future *future), struct future *future)
{
    if (loop->settings->fixed_io == MODE_ON && length >= loop->settings->fixed_io_min)
        fixed_domain(loop);
    for (struct domain *domain = NULL; (domain = domain_next(loop, domain));) {
        struct holding *holding = domain->eager ? malloc(sizeof *holding) : NULL;
        if (!holding)
            continue;
        *holding =
            (struct holding){.next = *holdings, .all = holdings, .done = done, .future = future};
        *holdings = holding;
        holding->pending =
            lease_take(&holding->lease, loop, domain, data, length, on_lease) == LEAT_PENDING;
    }
    return none_is_pending(*holdings);
}

bool holdings_cancel(struct holding *holdings)
{
    for (struct holding *holding = holdings; holding; holding = holding->next)
        if (holding->pending && lease_cancel(&holding->lease))
            holding->pending = false;
    return none_is_pending(holdings);
}

static void drop(struct task *task)
{
    struct holding *holding = CONTAINER_OF(task, struct holding, drop);

    if (holding->lease.pin)
        lease_end(&holding->lease);
    free(holding);
}

void holdings_drop(struct holding **holdings)
{
    for (struct holding *holding; (holding = *holdings);) {
        leat_loop *loop = lease_loop(&holding->lease);
        *holdings = holding->next;
        holding->drop.run = drop;
        if (loop_is_mine(loop))
            drop(&holding->drop);
        else
            inbox_post(&loop->inbox, &holding->drop);
    }
}
