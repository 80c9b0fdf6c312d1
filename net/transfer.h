/* A transfer is the protocol state of bytes on the move: one end of a rendezvous, a get or a put.
 * Frames name it by a number that is checked, never by an address. Its bytes move either by direct
 * copies, a chunk per round, or as a stream of frames. */
#ifndef LEAT_NET_TRANSFER_H
#define LEAT_NET_TRANSFER_H

#include "mem/key.h"
#include "net/endpoint.h"

enum transfer_state {
    TRANSFER_OFFERED,   /* an announced send; the peer answers with help, pull or done */
    TRANSFER_COPYING,   /* this loop copies directly */
    TRANSFER_STREAMING, /* this loop sends frames */
    TRANSFER_FILLING,   /* the peer sends data frames */
    TRANSFER_SENT,      /* all of a put has left; the peer answers with done */
};

struct transfer {
    uint64_t number;
    enum transfer_state state;
    struct endpoint *endpoint;
    struct future *future; /* NULL where the loop only serves a peer */
    int result;            /* the future's status if all goes well */
    char *local;
    size_t length, moved;
    uint64_t partner; /* the number of the peer's transfer */

    /* In the copier's queues: moves a chunk and returns its length. In a stream: sends a frame and
     * returns non-zero, or 0 for want of room. Either may end the transfer. */
    size_t (*step)(struct transfer *transfer);
    struct list queue_node, endpoint_node;
    struct timer nap;

    union {
        struct {
            struct place remote;
            size_t chunk, shared_length;
            uint16_t ticket;
            bool failed, withdrawing;
            unsigned idle_steps;
        } message;
        struct {
            struct key key;
            uint64_t offset;
            enum direction direction;
        } access;
    };
    uint16_t own_ticket; /* given back when the transfer ends */
};

/* NULL when memory is out. */
struct transfer *transfer_create(struct endpoint *endpoint, struct future *future, void *local,
                                 size_t length);

/* Frees it and ends its future, if it still has one. */
void transfer_end(struct transfer *transfer, int status);

/* NULL if the endpoint has no transfer of that number. */
struct transfer *transfer_find(const struct endpoint *endpoint, uint64_t number);

/* Each of these first takes it out of any queue that it is in. */
void transfer_copy(struct transfer *transfer, size_t (*step)(struct transfer *transfer));
void transfer_help(struct transfer *transfer, size_t (*step)(struct transfer *transfer));
void transfer_stream(struct transfer *transfer, size_t (*step)(struct transfer *transfer));
void transfer_wait(struct transfer *transfer, enum transfer_state state);

/* Sends one frame of the endpoint's oldest stream, if there is one and it fits. */
bool transfer_flush(struct endpoint *endpoint);

/* Sends its next bytes, which must not be none, as a frame. Returns how many: 0 for want of room.
 */
size_t transfer_lend(struct transfer *transfer, enum frame_type type, uint64_t word);

/* Waits for the rest of its bytes as data frames, which the caller then asks for. */
void transfer_expect(struct transfer *transfer);
/* Where that many more of them belong, or NULL if the peer may not send them. */
void *transfer_landing(const struct endpoint *endpoint, uint64_t number, size_t length);
/* Counts bytes that have been put there, which may end it. */
void transfer_fill(struct transfer *transfer, size_t length);

/* These return false if the peer broke the protocol. */
bool transfer_on_data(struct endpoint *endpoint, uint64_t number, const void *bytes, size_t length);
bool transfer_on_done(struct endpoint *endpoint, uint64_t number, int status);

void transfers_abandon(struct endpoint *endpoint);

#endif
