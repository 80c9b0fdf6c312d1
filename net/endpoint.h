/* A loop's state for one peer. It is made on first use and stays, as a record of the failure, after
 * the peer is lost. */
#ifndef LEAT_NET_ENDPOINT_H
#define LEAT_NET_ENDPOINT_H

#include "net/net.h"
#include "runtime/future.h"

#define NO_COMMON_TRANSPORT "no transport reaches that peer; see LEAT_TRANSPORTS and leat-info"

struct endpoint {
    struct link *link; /* NULL once torn down */
    struct net *net;
    int peer;
    int status;        /* 0, or why it failed. From then on no frame is sent or accepted. */
    const char *cause; /* of that, in static text; or NULL */

    /* As a sender. Control frames pass waiting sends and streams, and no lane waits for another. */
    struct ring_end *ring; /* the link's, for messages shorter than the limit */
    size_t ring_limit;
    size_t eager_credit, announce_credit, active_credit;
    bool heard_dry; /* more eager credit may be long in coming */
    struct list sends[LANES];
    struct list controls;
    struct list streams;
    struct task_queue leaving; /* futures that end when the link stops holding */
    uint64_t lender;           /* the transfer whose bytes the link is holding, or 0 */
    uint64_t tickets_used[LINK_TICKETS / 64];

    /* As a receiver. */
    struct account eager, announce;
    struct account active; /* announcements of active messages, which share the eager account */
    bool said_dry;
    size_t requests[LANES]; /* posted receives and probes that name this peer */
    struct list starved;
    uint32_t data_frames;   /* how many have been delivered */
    bool has_overtaken;     /* a backstop has, so data may come for a transfer that is over */
    struct access_body put; /* what is left of the put that the peer has open */
    uint64_t put_number;    /* 0 if there is none, or it has been refused */
    bool aborted[LANES];
    bool late;     /* it may finalize without hearing of us, and the barrier does not need it */
    bool departed; /* it said goodbye */
    bool unmet;    /* it failed for want of the means to connect, and is about to be freed */

    uint32_t messages_out, messages_in; /* right only on a traced loop; see net/arrow.h */
    struct list transfers;
    struct list node, index_node;
    struct guard guard;
    struct task flush, teardown;
    bool flush_scheduled;
};

/* Returns a status, with no effect, if the peer cannot be connected. */
int endpoint_create(struct net *net, int peer, struct endpoint **created);

/* Replaces the link that stood in while the peer's address was being fetched. A shortage ends the
 * futures that have waited, but does not lose the peer. */
void endpoint_connect(struct endpoint *endpoint, const struct address *address);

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

/* How much of a stream's remaining bytes go in its next frame. */
static inline uint32_t endpoint_stream_length(const struct endpoint *endpoint, size_t left)
{
    uint32_t limit = endpoint->link->stream_length;

    return (uint32_t)min_size(left, limit ? limit : FRAME_MAX_BODY);
}

/* Why it failed, in words. */
static inline const char *endpoint_failure(const struct endpoint *endpoint)
{
    return endpoint->cause ? endpoint->cause : leat_strerror(endpoint->status);
}

/* How a future that needed a failed endpoint ends. `started`: it may have had an effect. */
COLD int endpoint_verdict(const struct endpoint *endpoint, bool started, const char **cause);
COLD void endpoint_end_future(const struct endpoint *endpoint, struct future *future, bool started);

#endif
