/* The seam between the protocols and whatever carries their frames.
 *
 * A transport connects, moves frames, and reports a lost peer. One whose peers share memory may
 * also offer direct access and shared words, and another may offer RDMA. Matching,
 * credits, rendezvous and cancellation are above. */
#ifndef LEAT_NET_TRANSPORT_H
#define LEAT_NET_TRANSPORT_H

#include <stdalign.h>

#include "net/frame.h"
#include "net/job.h"

struct endpoint;

enum { LINK_TICKETS = 128 };

/* What the two ends of one announced send share. */
struct ticket {
    /* The transfer's number while it is on offer. Whoever swaps that for 0 has decided its fate:
     * the receiver to take it, or the sender to withdraw it. */
    alignas(CACHE_LINE) _Atomic uint64_t offer;
    _Atomic uint64_t claimed; /* the offset of the next chunk that either end may copy */
    _Atomic uint64_t helped;  /* bytes of the sender's chunks that are over and done with */
    _Atomic uint32_t help_failed;
};

/* Words that one end of a link owns and both can reach. */
struct link_words {
    /* Not 0 while the other end is copying to or from this end's memory. */
    alignas(CACHE_LINE) _Atomic uint64_t in_use;
    /* Forbids such copies. It is set until the endpoint has been made, and once that has failed. */
    _Atomic uint32_t closed;
    struct ticket tickets[LINK_TICKETS];
};

/* The two-way connection between a loop and one peer. */
struct link {
    const struct transport_ops *ops;
    struct endpoint *endpoint;
    /* Optional. `theirs` may come late, but before the first frame from the peer. */
    struct link_words *mine, *theirs;
    _Atomic int lifeline; /* with those: a descriptor that hangs up when the peer goes, or -1 */
    /* Optional. A link that sends through a ring may show it, and short frames are then written to
     * it directly. */
    struct ring_end *ring;
    bool direct;     /* whether to use `view`, `copy` and tickets */
    bool tentative;  /* the peer may not learn of it unless this loop goes on polling */
    bool holding;    /* frames that it has taken need this loop to be polled before they leave */
    bool batching;   /* `push` will follow soon, so short frames may wait for it */
    bool long_eager; /* it carries eager frames of up to FRAME_MAX_EAGER */
    uint32_t stream_length; /* the longest body of a stream's frame, if not FRAME_MAX_BODY */
    void *tsan_word; /* one address for both ends, as the same memory at two is not to TSan */
};

/* A transport's state for one loop. */
struct transport {
    const struct transport_ops *ops;
    unsigned closing; /* disconnected links that it still has work for; it is closed only at 0 */
};

/* What a transport may know of the loop that it serves. */
struct station {
    leat_loop *loop;
    const struct job *job; /* other ranks' addresses may be unknown while transports open */
    struct memory *memory;
    int peer; /* its own number */
};

enum direction { FROM_PEER, TO_PEER };

/* A buffer that the peer's device may read. */
struct exposure {
    struct window window; /* once it is ready */
    /* After LEAT_PENDING or a false from `conceal`, once, in a later round. */
    void (*ready)(struct exposure *exposure, int status);
    void *own; /* for the transport */
};

/* A read or a write of the peer's memory by a device. These keep no order, with frames or each
 * other. */
struct rdma {
    enum direction direction;
    void *local;          /* contiguous, and of any kind */
    size_t length;        /* not 0, and of any size */
    struct window remote; /* its address is that of the first byte */
    bool users_key;       /* from a leat_key, so it may well be stale */
    /* Runs once, in a later round, even if the link has been disconnected, and only when no device
     * will touch `local` again. It may post others and free this one. The status is
     *   0             the bytes are visible at their destination
     *   -EOPNOTSUPP   `local` cannot be registered; nothing has moved
     *   -ENETUNREACH  no rail that has a key leads there; nothing has moved
     *   -ESTALE       the peer refused the window; the link goes on
     *   any other     the transport has failed the endpoint, or has been told to sever it */
    void (*done)(struct rdma *rdma, int status);
    void *own; /* for the transport */
};

struct transport_ops {
    const char *name;
    unsigned bit; /* TRANSPORT_* */

    /* On failure the last error is set. Peers may connect as soon as it returns. */
    int (*open)(struct station *station, struct transport **transport);
    void (*close)(struct transport *transport);
    bool (*reaches)(const struct station *station, int peer, const struct address *address);

    /* Never blocks. It fails only for want of local resources; a dead peer is reported later. The
     * address is the caller's, or what the transport gave endpoint_accept. */
    int (*connect)(struct transport *transport, int peer, const struct address *address,
                   struct link **link);
    void (*disconnect)(struct link *link);

    /* Copies the frame and its body, which then arrive with no more polling by the sender, unless
     * the link is left `holding`. False for want of room; endpoint_writable tells when to try
     * again. */
    bool (*send)(struct link *link, struct frame frame, const void *body);
    /* Optional. The same, but it may go on reading the body for as long as it is holding. */
    bool (*lend)(struct link *link, struct frame frame, const void *body);
    /* For a link that may hold: lets go of all that it can. */
    void (*push)(struct link *link);
    /* Optional. The peer is being asked for a stream of that many bytes. */
    void (*expect)(struct link *link, size_t length);
    /* For a link that shows its ring: the consumer asked to hear of the frame just written. */
    void (*ring_doorbell)(struct link *link);
    /* Optional. Delivers, outside a round, the frames that have already arrived. */
    void (*refresh)(struct link *link);

    /* Optional. The peer's memory as mapped here, valid until the next call or timer; or NULL. */
    void *(*view)(struct link *link, struct place place, size_t length);
    /* Optional. Copies from or to memory that has no view. With length 0, whether it could. */
    bool (*copy)(struct link *link, enum direction direction, uint64_t address, void *local,
                 size_t length);

    /* Optional, all four or none. `expose` returns 0, LEAT_PENDING, or a status for a buffer that
     * has to be staged. Unless it has failed, `conceal` follows, pending or not, connected or not.
     * If that returns false the buffer is in use until `ready`, whose status then means nothing. */
    int (*expose)(struct link *link, struct exposure *exposure, const void *data, size_t length);
    bool (*conceal)(struct exposure *exposure);
    void (*post)(struct link *link, struct rdma *rdma);
    /* Before a failed endpoint ends its futures: stops the peer from reading what is exposed. */
    void (*sever)(struct link *link);
};

/* ---- Calls from a transport upward. None of them disconnects a link before it returns. ---- */

/* Finds or connects the link to a peer that has dialled us. -ECONNRESET if it has failed. */
int endpoint_accept(struct station *station, struct transport *transport, int peer,
                    const struct address *address, struct link **link);
/* The peer has answered our dial. */
void endpoint_confirm(struct endpoint *endpoint);

/* A stream's frame may be delivered in pieces, each as a frame of its own. */
void endpoint_deliver(struct endpoint *endpoint, struct frame frame, const void *body);
/* Where the body of such a piece belongs, or NULL if it has to be delivered. Otherwise
 * endpoint_landed follows at once, with the length of what was put there, which may be 0. */
void *endpoint_landing(struct endpoint *endpoint, struct frame frame);
void endpoint_landed(struct endpoint *endpoint, struct frame frame);

void endpoint_writable(struct endpoint *endpoint);
/* The link has stopped holding. */
void endpoint_drained(struct endpoint *endpoint);

/* After the last frame has been delivered. -ECONNRESET means that the other end has gone, and so
 * has stopped copying. `cause` is static text, or NULL where the status says enough. */
void endpoint_fail(struct endpoint *endpoint, int status, const char *cause);

#endif
