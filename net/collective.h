/* Collectives, run one at a time in each lane as sends and receives of the library's own. */
#ifndef LEAT_NET_COLLECTIVE_H
#define LEAT_NET_COLLECTIVE_H

#include "net/frame.h"
#include "net/schedule.h"
#include "runtime/future.h"

struct endpoint;

struct collectives {
    struct net *net;
    enum lane lane;
    struct list queue; /* the first of them is running */
    bool broken;       /* one has failed, so no later one can run */
    uint32_t sequence;
    uint64_t disputed; /* the tag of one that ranks disagreed on, or 0 */

    /* The one that is running. */
    struct schedule schedule;
    uint64_t tag;
    char *work; /* its result, or where that is in a device and must be reduced, a stand-in */
    leat_memory_kind kind; /* of that */
    bool stands_in, copying;
    leat_future copy; /* to or from that */
    void *scratch;
    int step;
    int status;
    const char *reason;
    int move_count, unfinished;
    struct move moves[STEP_MAX_MOVES];
    leat_future parts[STEP_MAX_MOVES];

    struct timer stall;
    struct task review;
    bool review_scheduled;
};

void collectives_init(struct collectives *collectives, struct net *net, enum lane lane);

/* Takes no part in any later collective, and tells the peers so. */
void collectives_leave(struct collectives *collectives);

/* Tells a new peer, if it needs to know, that this loop has left. */
void collectives_greet(const struct collectives *collectives, struct endpoint *endpoint);

/* A peer has aborted the lane: stop waiting for it. */
void collectives_on_abort(struct collectives *collectives, uint64_t disputed);

/* A barrier in a lane of its own, which users' collectives cannot hold up. */
leat_future *collective_prep_finalize(leat_future *f);

#endif
