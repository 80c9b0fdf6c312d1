/* The inside of the simulated transport. A wire joins two loops and has an end at each. It lasts
 * for the whole run, so that nothing in flight can outlive it. */
#ifndef LEAT_TESTS_SIM_WIRE_H
#define LEAT_TESTS_SIM_WIRE_H

#include "net/ring.h"
#include "tests/sim/machine/feed.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"
#include "tests/sim/network/network.h"

/* One fabric of one loop. */
struct port {
    struct transport transport;
    enum fabric fabric;
    int peer;
    struct station *station;
    struct process *process;
    bool closed;
    struct feed traffic, dials;
    struct list ends;
};

struct packet {
    struct list node;
    int64_t due;
    int status; /* not 0: the link ends here, and there is no frame */
    struct frame frame;
    const char *bytes; /* its own, or lent */
    char own[];
};

/* An end's part of the memory that a direct link shares. */
struct shared {
    struct ring_end out, in;
    struct ring *ring;
};

struct end {
    struct link link;
    struct port *port;
    struct end *other;
    struct list port_node;
    enum { END_UNUSED, END_OPEN, END_CLOSED } state;
    bool blocked;  /* it waits for room */
    bool finished; /* the last packet is on its way here */
    bool severed;  /* no device gets through any more */
    bool failed;   /* its endpoint knows that */

    struct list inbound;
    size_t inbound_bytes, inbound_frames;
    struct event hello, arrival, room;

    struct list held;  /* of a stream */
    struct list stuck; /* of RDMA: what can only fail, once the link has */
    struct shared *shared;
};

static inline struct end *end_of(const struct link *link)
{
    return CONTAINER_OF(link, struct end, link);
}

static inline struct packet *packet_first(const struct list *packets)
{
    return list_empty(packets) ? NULL : CONTAINER_OF(packets->next, struct packet, node);
}

/* ---- frames.c ---- */

struct packet *packet_make(struct frame frame, const void *body, bool lent);
/* Counts, hashes and traces a frame that the link has taken. */
void frames_note(const struct end *end, struct frame frame);
/* How many more bytes may be sent. If none, the end is blocked until there is room. */
size_t frames_room(struct end *end);
void frames_transmit(struct end *end, struct frame frame, const void *body);
/* The link will fail here, behind what is on its way. */
void frames_finish(struct end *end, int status, int64_t delay);
/* Loses some of the newest packets that are on their way here. */
void frames_lose(struct end *end);
void frames_init(struct end *end);
bool frames_send(struct link *link, struct frame frame, const void *body);
void frames_refresh(struct link *link);

/* ---- stream.c ---- */

void stream_offer(struct transport_ops *ops);
void stream_resume(struct end *end);
void stream_deliver(struct end *end, struct frame frame, const char *body);

/* ---- direct.c ---- */

void direct_offer(struct transport_ops *ops, enum fabric fabric);
void direct_connect(struct end *end);
void direct_greet(struct end *end);
/* Delivers some of what is in the end's ring, if it has one. True if more is left. */
bool direct_read_ring(struct end *end);

/* ---- rdma.c ---- */

void rdma_offer(struct transport_ops *ops);
/* The end's endpoint has failed. */
void rdma_flush(struct end *end);

#endif
