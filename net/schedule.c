/* Dissemination, a binomial tree, Bruck's allgather and recursive doubling. */
#include "net/schedule.h"

/* The rank `distance` ahead, around the ring; the distance may be negative. */
static int around(const struct schedule *schedule, int distance)
{
    return (schedule->rank + distance + schedule->ranks) % schedule->ranks;
}

static int barrier(const struct schedule *schedule, int step, struct move *moves)
{
    int distance = 1 << step;

    if (distance >= schedule->ranks)
        return -1;
    moves[0] = (struct move){MOVE_SEND, around(schedule, distance), 0, 0};
    moves[1] = (struct move){MOVE_RECEIVE, around(schedule, -distance), 0, 0};
    return 2;
}

/* Before each step, the first `distance` ranks from the root have the data. */
static int broadcast(const struct schedule *schedule, int step, struct move *moves)
{
    int distance = 1 << step, position = around(schedule, -schedule->root);

    if (distance >= schedule->ranks)
        return -1;
    if (position < distance && position + distance < schedule->ranks)
        moves[0] = (struct move){MOVE_SEND, around(schedule, distance), 0, schedule->length};
    else if (position >= distance && position < 2 * distance)
        moves[0] = (struct move){MOVE_RECEIVE, around(schedule, -distance), 0, schedule->length};
    else
        return 0;
    return 1;
}

/* The parts of `count` ranks from `first`: in two messages if they wrap, to spare a rotation. */
static int move_parts(const struct schedule *schedule, struct move move, int first, int count,
                      struct move *moves)
{
    int before_end = count < schedule->ranks - first ? count : schedule->ranks - first;

    moves[0] = move;
    moves[0].offset = (size_t)first * schedule->length;
    moves[0].length = (size_t)before_end * schedule->length;
    if (before_end == count)
        return 1;
    moves[1] = move;
    moves[1].length = (size_t)(count - before_end) * schedule->length;
    return 2;
}

/* Before each step, a rank has the parts of `distance` ranks, beginning with its own. */
static int allgather(const struct schedule *schedule, int step, struct move *moves)
{
    int distance = 1 << step;

    if (distance >= schedule->ranks)
        return -1;

    int count = distance < schedule->ranks - distance ? distance : schedule->ranks - distance;
    struct move send = {MOVE_SEND, around(schedule, -distance), 0, 0};
    struct move receive = {MOVE_RECEIVE, around(schedule, distance), 0, 0};
    int sends = move_parts(schedule, send, schedule->rank, count, moves);
    return sends + move_parts(schedule, receive, receive.rank, count, moves + sends);
}

/* Ranks beyond the largest power of two hand their data to a partner first, and get the result from
 * it last. The others double in between. */
static int allreduce(const struct schedule *schedule, int step, struct move *moves)
{
    int doublings = 31 - __builtin_clz((unsigned)schedule->ranks), core = 1 << doublings;
    bool outside = schedule->rank >= core;
    struct move move = {MOVE_SEND, schedule->rank ^ core, 0, schedule->length};

    if (step > doublings + 1)
        return -1;
    if (step == 0 || step == doublings + 1) {
        if (step == 0 && !outside)
            move.action = MOVE_REDUCE;
        else if (step != 0 && outside)
            move.action = MOVE_RECEIVE;
        moves[0] = move;
        return move.rank < schedule->ranks;
    }
    if (outside)
        return 0;
    move.rank = schedule->rank ^ 1 << (step - 1);
    moves[0] = moves[1] = move;
    moves[1].action = MOVE_REDUCE;
    return 2;
}

int schedule_step(const struct schedule *schedule, int step, struct move moves[STEP_MAX_MOVES])
{
    switch (schedule->kind) {
    case BARRIER:
        return barrier(schedule, step, moves);
    case BROADCAST:
        return broadcast(schedule, step, moves);
    case ALLGATHER:
        return allgather(schedule, step, moves);
    case ALLREDUCE:
        return allreduce(schedule, step, moves);
    }
    return -1;
}
