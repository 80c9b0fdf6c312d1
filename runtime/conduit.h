/* What a loop knows of a user's descriptor. It lasts only while futures use the descriptor, since
 * the number may name something else afterwards. */
#ifndef LEAT_RUNTIME_CONDUIT_H
#define LEAT_RUNTIME_CONDUIT_H

#include "runtime/loop.h"

/* A file is whatever cannot be waited for. Terminals, eventfds and the like count as pipes. */
enum conduit_kind { CONDUIT_FILE, CONDUIT_PIPE, CONDUIT_SOCKET };

struct conduit {
    int fd;
    enum conduit_kind kind;
    struct list queues[2]; /* for the users' own use */

    struct conduits *set;
    size_t users;
    void (*ready)(struct conduit *conduit); /* NULL until it first waits */
    bool in_epoll;
    struct list in_deferred;
};

/* Finds or makes the descriptor's conduit. Each success, and each hold, needs a conduit_put. */
int conduit_get(leat_loop *loop, int fd, struct conduit **conduit);
void conduit_put(struct conduit *conduit);

static inline void conduit_hold(struct conduit *conduit)
{
    conduit->users++;
}

/* Has `ready` run once, in a round, when the stream has one of the EPOLL* events, an error or a
 * hang-up. It replaces an earlier wait. `ready` must not run users' code. */
int conduit_wait(struct conduit *conduit, uint32_t events, void (*ready)(struct conduit *conduit));

/* True for the first few calls in a round. After those, `ready` runs in the next round instead. */
bool conduit_take_turn(struct conduit *conduit, void (*ready)(struct conduit *conduit));

#endif
