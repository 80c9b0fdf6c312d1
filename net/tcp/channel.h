/* How a link waits for its socket: on io_uring or on libuv. All else is the same on both.
 *
 * No engine is ever given a user's buffer. Those go only to system calls that do not block, so a
 * failure or a deregistration never has to wait for the kernel to let go of one. */
#ifndef LEAT_NET_TCP_CHANNEL_H
#define LEAT_NET_TCP_CHANNEL_H

#include "runtime/loop.h"

/* Each ends one wait, and may come with no cause. Errors and end of file are left in the socket. */
struct channel_events {
    void (*readable)(void *owner);
    void (*writable)(void *owner);
    /* This one ends no wait. The bytes are the engine's. */
    void (*received)(void *owner, const char *bytes, size_t length);
};

struct channel {
    const struct channel_ops *ops;
    const struct channel_events *events;
    void *owner;
};

struct channel_ops {
    /* Until `readable` the owner does not read the socket. Meanwhile the engine may, if allowed. */
    void (*await_input)(struct channel *channel, bool may_receive);
    /* If the engine is receiving, it stops, and `readable` follows the last bytes that it got. */
    void (*stop_receiving)(struct channel *channel);
    void (*await_room)(struct channel *channel);
    /* Looks for events now, outside a round. */
    void (*refresh)(struct channel *channel);
    /* No event follows. The caller may then close the socket. */
    void (*close)(struct channel *channel);
};

/* The loop's engine must be open. */
int channel_open_uring(struct uring *uring, int socket, struct channel **opened);
int channel_open_uv(leat_loop *loop, int socket, struct channel **opened);

#endif
