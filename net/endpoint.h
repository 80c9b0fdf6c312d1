/* A loop's state for one peer. It is made on first use and stays, as a record of the failure, after
 * the peer is lost. */
#ifndef LEAT_NET_ENDPOINT_H
#define LEAT_NET_ENDPOINT_H

#include "net/net.h"
#include "runtime/future.h"

struct endpoint {
    struct link *link; /* NULL once torn down */
    struct net *net;
    int peer;
    int status; /* 0, or why it failed. From then on no frame is sent or accepted. */

    /* As a sender. Control frames pass waiting sends and streams, and no lane waits for another. */
    size_t eager_credit, announce_credit;
    struct list sends[LANES];
    struct list controls;
    struct list streams;
    uint64_t tickets_used[LINK_TICKETS / 64];

    /* As a receiver. */
    struct account eager, announce;
    size_t requests; /* posted receives and probes of the tagged lane that name this peer */
    struct list starved;
    bool aborted[LANES];
    bool departed; /* it said goodbye */

    struct list transfers;
    struct list node, index_node;
    struct guard guard;
    struct task flush, teardown;
    bool flush_scheduled;
};

/* Returns a status, with no effect, if the peer cannot be connected. */
int endpoint_create(struct net *net, int peer, struct endpoint **created);

static inline struct endpoint *endpoint_find(const struct net *net, int peer)
{
    struct list *node = queues_first(&net->endpoint_index, peer, 0);

    return node ? CONTAINER_OF(node, struct endpoint, index_node) : NULL;
}

COLD struct endpoint *endpoint_first_use(struct future *future, int peer);

/* The endpoint for a future's peer, which may have failed. If there can be none, it ends the future
 * and returns NULL. */
static inline struct endpoint *endpoint_for(struct future *future, int peer)
{
    struct endpoint *endpoint = endpoint_find(future_loop(future)->net, peer);

    return likely(endpoint) ? endpoint : endpoint_first_use(future, peer);
}

/* Ends a future that needed a failed endpoint. `started`: it may have had an effect. */
COLD void endpoint_end_future(const struct endpoint *endpoint, struct future *future, bool started);

#endif
