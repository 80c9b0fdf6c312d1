/* What a loop knows of a user's descriptor. It lasts only while futures use the descriptor, since
 * the number may name something else afterwards. */
#ifndef LEAT_RUNTIME_CHANNEL_H
#define LEAT_RUNTIME_CHANNEL_H

#include "runtime/loop.h"

/* A file is whatever cannot be waited for. Terminals, eventfds and the like count as pipes. */
enum channel_kind { CHANNEL_FILE, CHANNEL_PIPE, CHANNEL_SOCKET };

struct channel {
    int fd;
    enum channel_kind kind;
    struct list queues[2]; /* for the users' own use */

    struct channels *set;
    size_t users;
    void (*ready)(struct channel *channel); /* NULL until it first waits */
};

/* Finds or makes the descriptor's channel. Each success, and each hold, needs a channel_put. */
int channel_get(leat_loop *loop, int fd, struct channel **channel);
void channel_put(struct channel *channel);

static inline void channel_hold(struct channel *channel)
{
    channel->users++;
}

/* Has `ready` run once, in a round, when the stream has one of the EPOLL* events, an error or a
 * hang-up. It replaces an earlier wait. `ready` must not run users' code. */
int channel_wait(struct channel *channel, uint32_t events, void (*ready)(struct channel *channel));

#endif
