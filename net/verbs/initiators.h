/* A fixed pool of DC initiators, which routes borrow.
 *
 * An initiator serves one route at a time, and a route keeps it until all that it posted has
 * completed. So a route's requests stay in order, and an error flushes nobody else's. Routes that
 * find none wait in turn, and while any does, a borrower may post only a quota of requests. */
#ifndef LEAT_NET_VERBS_INITIATORS_H
#define LEAT_NET_VERBS_INITIATORS_H

#include "net/verbs/state.h"

struct initiators {
    struct port *port;
    uint32_t inline_limit;
    size_t count;
    struct initiator *all;
    struct list idle, waiting;
};

/* A route's dealings with a pool. */
struct borrower {
    struct route *route;
    struct initiators *pool;
    struct initiator *initiator; /* or NULL */
    struct list node;            /* among the waiting, only while it has none */
    uint32_t since;              /* how many requests the route had posted when it got it */
    bool yielded;                /* it wants another turn after this one */
};

/* Queue pairs are made on first use. A pool that is zeroed or has failed may be closed. */
int initiators_open(struct initiators *pool, struct port *port, uint32_t inline_limit);
void initiators_close(struct initiators *pool);
/* Makes the first now, which shows whether the device has DC. */
int initiators_try(struct initiators *pool);

void borrower_open(struct borrower *borrower, struct route *route, struct initiators *pool);
/* Stops what it has outstanding. */
void borrower_close(struct borrower *borrower);

/* These two are a mode's `borrow` and `rest`. */
bool borrower_take(struct borrower *borrower);
void borrower_rest(struct borrower *borrower);
/* That of the initiator that it has. */
int borrower_queue_pair(struct borrower *borrower, struct ibv_qp **qp);

#endif
