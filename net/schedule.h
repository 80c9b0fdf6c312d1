/* The algorithms of the collectives, as pure functions from a step to the messages of that step.
 * Each takes a logarithmic number of steps, and a rank only ever talks to ranks a power of two away
 * from it, around the ring. */
#ifndef LEAT_NET_SCHEDULE_H
#define LEAT_NET_SCHEDULE_H

#include "runtime/compiler.h"

enum collective_kind { BARRIER, BROADCAST, ALLGATHER, ALLREDUCE };

enum { STEP_MAX_MOVES = 4 };

struct schedule {
    enum collective_kind kind;
    int rank, ranks, root;
    size_t length; /* of the data; for allgather, of one rank's part */
};

/* One message, to or from a range of the result buffer. */
struct move {
    enum { MOVE_SEND, MOVE_RECEIVE, MOVE_REDUCE } action;
    int rank;
    size_t offset, length;
};

/* Fills in the moves of a step, which may be none, and returns how many; -1 after the last step.
 * A reducing move is a receive that is combined with the result once the step is over. */
int schedule_step(const struct schedule *schedule, int step, struct move moves[STEP_MAX_MOVES]);

#endif
