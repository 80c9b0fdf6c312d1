/* Registered buffers for packets, and the pools that keep them posted on shared receive queues.
 *
 * A peer sends only with a credit, and a buffer is posted for each credit. Each link has a floor of
 * credits, and half of a pool's nominal size is lent to the links that use theirs. So no packet
 * finds its queue empty while the pool can grow to hold the floors. Past that, the devices retry.
 */
#ifndef LEAT_NET_VERBS_BUFFERS_H
#define LEAT_NET_VERBS_BUFFERS_H

#include "net/frame.h"
#include "net/verbs/rail.h"

struct port;

enum { MOST_CREDITS = UINT8_MAX, EAGER_ALIGNMENT = 128 };

/* What comes before the payload. A frame that is longer than one has several. */
struct packet {
    struct frame frame; /* of type FRAME_TYPES if the packet only grants credits */
    uint32_t link;      /* the receiver's name for it */
    uint16_t sequence;  /* over both pools */
    uint8_t credits[POOLS];
};

/* Something that the device has until a route's request of that number has completed. */
struct flight {
    struct list node;
    uint32_t last;
};

struct buffer {
    struct flight flight; /* its node also serves while it is free */
    struct stock *stock;
    struct packet *packet;
    uint32_t key;
};

/* Buffers of one size, made a slab at a time. */
struct stock {
    struct port *port;
    size_t size, alignment; /* of a payload */
    struct list free;
    unsigned free_count, count, limit;
    struct slab *slabs;
};

void stock_init(struct stock *stock, struct port *port, size_t size, size_t alignment,
                unsigned limit);
void stock_destroy(struct stock *stock);
/* Tries to have that many free. -EAGAIN if it would take more than the limit. */
int stock_grow(struct stock *stock, unsigned wanted);

static inline bool stock_has(struct stock *stock, unsigned wanted)
{
    return likely(stock->free_count >= wanted) || stock_grow(stock, wanted) == 0;
}

static inline struct buffer *stock_take(struct stock *stock)
{
    stock->free_count--;
    return CONTAINER_OF(list_pop(&stock->free), struct buffer, flight.node);
}

static inline void buffer_free(struct buffer *buffer)
{
    buffer->stock->free_count++;
    list_prepend(&buffer->stock->free, &buffer->flight.node);
}

/* The mechanism of both pools. */
struct receive_pool {
    struct stock stock;
    struct ibv_srq *srq;
    enum pool_id id;
    unsigned least, most, posted;
    unsigned links;
    unsigned promised; /* credits that links hold */
    unsigned lent;     /* what their windows have above their floors */
    unsigned lendable;
};

/* Small buffers, for short messages and for the protocols' own frames. */
struct control_pool {
    struct receive_pool pool;
};

/* Large ones, whose payload is 128-aligned. */
struct eager_pool {
    struct receive_pool pool;
};

/* The most buffers that a port's pool will ever have posted. */
unsigned receive_pool_capacity(const struct port *port, enum pool_id id);

/* A pool that is zeroed or has failed may be closed. */
int control_pool_open(struct control_pool *control, struct port *port);
int eager_pool_open(struct eager_pool *eager, struct port *port);
void receive_pool_close(struct receive_pool *pool);

/* Posts more if the pool is below its minimum, or its promises. */
int receive_pool_refill(struct receive_pool *pool);

/* One link's claim on a pool. */
struct allowance {
    struct receive_pool *pool;
    unsigned floor, window;
    unsigned needed; /* the most that one frame takes */
    unsigned held;   /* by the peer, or spent on packets that have not been delivered */
};

/* These two return the credits that the peer is to be told of. */
uint8_t allowance_open(struct allowance *allowance, struct receive_pool *pool, size_t payload);
uint8_t allowance_grant(struct allowance *allowance);
void allowance_close(struct allowance *allowance);

static inline void allowance_spend(struct allowance *allowance)
{
    allowance->held--;
    allowance->pool->promised--;
}

/* Whether a grant is worth a packet of its own. */
static inline bool allowance_is_low(const struct allowance *allowance)
{
    return allowance->held < allowance->needed || 2 * allowance->held <= allowance->window;
}

/* Whether it is worth adding to one that leaves anyway. */
static inline bool allowance_is_due(const struct allowance *allowance)
{
    return allowance->held < allowance->needed || 4 * allowance->held <= 3 * allowance->window;
}

#endif
