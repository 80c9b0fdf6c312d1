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
    struct ring_end *ring; /* the link's, for messages shorter than the limit */
    size_t ring_limit;
    size_t eager_credit, announce_credit;
    struct list sends[LANES];
    struct list controls;
    struct list streams;
    uint64_t tickets_used[LINK_TICKETS / 64];

    /* As a receiver. */
    struct account eager, announce;
    size_t requests[LANES]; /* posted receives and probes that name this peer */
    struct list starved;
    struct access_body put; /* what is left of the put that the peer has open */
    uint64_t put_number;    /* 0 if there is none, or it has been refused */
    bool aborted[LANES];
    bool late;     /* dialled during finalize, not by its barrier, and has not dialled back */
    bool departed; /* it said goodbye */

    struct list transfers;
    struct list node, index_node;
    struct guard guard;
    struct task flush, teardown;
    bool flush_scheduled;
};

/* Returns a status, with no effect, if the peer cannot be connected. */
int endpoint_create(struct net *net, int peer, struct endpoint **created);

/* NULL if the peer is not in use. */
struct endpoint *endpoint_find(const struct net *net, int peer);

/* The place of a peer in the cache, which another may have. */
static inline struct recent_endpoint *endpoint_recent(struct net *net, int peer)
{
    return &net->recent[((unsigned)peer + (unsigned)peer_loop(peer)) % RECENT_ENDPOINTS];
}

static inline void endpoint_uncache(const struct endpoint *endpoint)
{
    endpoint_recent(endpoint->net, endpoint->peer)->peer = NO_RECENT_PEER;
}

/* The endpoint for a future's peer, which may have failed. If there can be none, it ends the future
 * and returns NULL. */
struct endpoint *endpoint_for(struct future *future, int peer);

static inline bool endpoint_send(const struct endpoint *endpoint, struct frame frame,
                                 const void *body)
{
    return endpoint->link->ops->send(endpoint->link, frame, body);
}

/* Ends a future that needed a failed endpoint. `started`: it may have had an effect. */
COLD void endpoint_end_future(const struct endpoint *endpoint, struct future *future, bool started);

#endif
