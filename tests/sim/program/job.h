/* A job of ranks that do random things, and all that the checks know about it. They know
 * everything, so a rank may use a key that it was never sent. */
#ifndef LEAT_TESTS_SIM_JOB_H
#define LEAT_TESTS_SIM_JOB_H

#include "tests/sim/machine/process.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/network/network.h"
#include "tests/sim/program/payload.h"

enum { MOST_RANKS = 8, MOST_LOOPS = 2, MOST_ACTORS = MOST_RANKS * MOST_LOOPS };
enum { HANDLERS_IN_USE = 3, MOST_EPOCHS = 3 };

enum move_kind {
    PLAY_SEND,
    PLAY_RECEIVE,
    PLAY_PROBE,
    PLAY_MESSAGE,
    PLAY_ACCESS,
    PLAY_ATOMIC,
    PLAY_TIMER,
    PLAY_SIMPLE_KINDS, /* those above may be members of groups */
    PLAY_GROUP = PLAY_SIMPLE_KINDS,
    PLAY_COROUTINE,
    PLAY_REGISTER,
    PLAY_DEREGISTER,
    PLAY_CANCEL,
    PLAY_HANDLER,
    PLAY_BURST,
    PLAY_KINDS
};

/* What the seed has chosen for the program. */
struct scenario {
    int epochs;     /* each ends with the job at rest, when it is checked */
    bool abrupt;    /* but for the last, which goes straight into finalize */
    unsigned moves; /* of each loop in each epoch */
    unsigned weights[PLAY_KINDS];
    unsigned collectives; /* in each epoch */
    size_t longest;       /* payload */
    unsigned tags;
    unsigned pool_odds, device_odds, shape_odds, timeout_odds;
    int64_t longest_wait;
};

/* One loop's part. */
struct actor {
    struct rank *rank;
    leat_loop *loop;
    int peer;
    unsigned moves_left;
    bool deaf;         /* it posts no receive in this epoch */
    bool has_listened; /* it has posted one at some time */
    bool draining;
    bool handlers[HANDLERS_IN_USE];
    struct list ops, watched; /* all; and those whose end no callback will report */
    struct list inbound, requests;
    unsigned collectives;
    bool collective_failed;
    bool cut[MOST_ACTORS], reported_lost[MOST_ACTORS];
    uint64_t last_handled[MOST_ACTORS][HANDLERS_IN_USE];
};

struct rank {
    struct process process;
    leat_world *world;
    struct actor *actors;
    enum { RANK_UNBORN, RANK_PLAYING, RANK_RESTING, RANK_FINALIZING, RANK_GONE } state;
    bool absent;   /* it never starts, or has been killed */
    bool unlisted; /* it runs, but its address cannot be fetched */
};

struct sim_job {
    struct scenario scenario;
    struct rank ranks[MOST_RANKS];
    struct actor actors[MOST_ACTORS];
    int actor_count;
    bool faulty;     /* a rank, an address or a link has failed */
    bool finalizing; /* some rank has called finalize */
    uint64_t stamp;  /* counts submits and ends, so that they can be put in order */
};

extern struct sim_job job;

static inline int actor_index(const struct actor *actor)
{
    return (int)(actor - job.actors);
}

static inline int actor_rank(const struct actor *actor)
{
    return peer_rank(actor->peer);
}

static inline struct actor *actor_of(int peer)
{
    CHECK(peer >= 0 && peer_rank(peer) < network.ranks && peer_loop(peer) < network.loops,
          "envelopes", "there is no peer %d", peer);
    return &job.actors[peer_rank(peer) * network.loops + peer_loop(peer)];
}

/* Seldom the one that asks. */
static inline struct actor *actor_pick(struct actor *asker)
{
    if (job.actor_count == 1 || chance_one_in(8))
        return asker;

    uint64_t index = chance_below((uint64_t)job.actor_count - 1);
    return &job.actors[index + (index >= (uint64_t)actor_index(asker))];
}

/* Whether the two are sure to lose each other, once they try to talk. */
static inline bool actors_are_lost(const struct actor *a, const struct actor *b)
{
    return a->rank->absent || b->rank->absent || a->cut[actor_index(b)];
}

/* Whether they may have. A rank that has seen a fault leaves without waiting for the others. */
static inline bool actors_are_parted(const struct actor *a, const struct actor *b)
{
    return actors_are_lost(a, b) || a->rank->unlisted || b->rank->unlisted ||
           (job.faulty && job.finalizing);
}

#endif
