/* leat_finalize: meet the other ranks, cancel, let what has started finish, hang up, and free. */
#include "net/net.h"
#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/idle.h"
#include "world/world.h"

/* How long transfers that have started get to finish. After the barrier every peer is polling, so
 * only a stopped one uses this up. After a death a peer may be busy with anything. */
#define GRACE (30 * SECOND)
#define GRACE_AFTER_DEATH (200 * MILLISECOND)

#define PATIENCE SECOND

struct ending {
    leat_world *world;
    leat_future barrier;
    struct timer stall;
};

static bool every_loop(const leat_world *world, bool (*test)(const leat_loop *loop))
{
    for (int i = 0; i < world->job.loops; i++)
        if (!test(world->loops[i]))
            return false;
    return true;
}

static bool has_seen_no_death(const leat_loop *loop)
{
    return !loop->net->deaths;
}

static bool is_empty(const leat_loop *loop)
{
    return !loop->ready.count && !leat_pending(loop) && !net_is_closing(loop->net);
}

static bool meeting_is_over(void *arg)
{
    const struct ending *ending = arg;

    return leat_test(&ending->barrier) != LEAT_PENDING ||
           !every_loop(ending->world, has_seen_no_death);
}

static bool has_nothing_in_flight(const leat_loop *loop)
{
    return net_is_at_rest(loop->net);
}

static bool transfers_are_over(void *world)
{
    return every_loop(world, has_nothing_in_flight);
}

static bool all_is_over(void *world)
{
    return every_loop(world, is_empty);
}

static bool has_no_visitor(const leat_loop *loop)
{
    return !load_acquire(&loop->waiters.visitors);
}

static bool waiters_have_left(void *world)
{
    return every_loop(world, has_no_visitor);
}

/* With nothing pending but the barrier, nothing is left to submit a collective. Other ranks may be
 * held up by one that needs this rank, and would then never get here. */
static bool leave_collectives_if_done(const leat_world *world)
{
    for (int i = 0; i < world->job.loops; i++)
        if (leat_pending(world->loops[i]) != (i == 0))
            return false;
    for (int i = 0; i < world->job.loops; i++) {
        loop_enter(world->loops[i]);
        collectives_leave(&world->loops[i]->net->collectives[LANE_COLLECTIVE]);
    }
    return true;
}

static void on_stall(struct timer *timer)
{
    leat_future *barrier = &CONTAINER_OF(timer, struct ending, stall)->barrier;

    stall_report(&barrier, 1, "leat_finalize");
}

static bool meet(struct ending *ending)
{
    leat_world *world = ending->world;
    leat_loop *first = world->loops[0];

    for (int i = 0; i < world->job.loops; i++) {
        loop_enter(world->loops[i]);
        net_begin_finalize(world->loops[i]->net);
    }
    leat_submit(first, collective_prep_finalize(&ending->barrier));
    loop_enter(first);
    if (first->settings->stall_warning)
        timer_start(&first->timers, &ending->stall,
                    clock_after((int64_t)first->settings->stall_warning), on_stall);
    if (!idle_poll_until(meeting_is_over, ending, clock_after(PATIENCE)))
        log_write(&first->log, LOG_INFO, "waiting for the other ranks to call leat_finalize");
    while (!idle_poll_until(meeting_is_over, ending,
                            clock_after(leave_collectives_if_done(world) ? NEVER : PATIENCE)))
        continue;
    timer_stop(&first->timers, &ending->stall);
    return leat_test(&ending->barrier) == 0 && every_loop(world, has_seen_no_death);
}

int leat_finalize(leat_world *world)
{
    struct ending ending = {.world = world};
    int status = world_borrow_loops(world, "leat_finalize");

    if (status < 0)
        return status;

    bool met = meet(&ending);
    for (int i = 0; i < world->job.loops; i++) {
        futures_close(world->loops[i]);
        if (met)
            net_say_goodbye(world->loops[i]->net);
    }
    idle_poll_until(transfers_are_over, world, clock_after(met ? GRACE : GRACE_AFTER_DEATH));
    for (int i = 0; i < world->job.loops; i++)
        net_hang_up(world->loops[i]->net);
    for (int i = 0; i < world->job.loops; i++)
        coroutines_finish(world->loops[i]);
    idle_poll_until(all_is_over, world, NEVER);
    /* A waiter would borrow a loop that is being destroyed. Nothing rings when one leaves. */
    while (!idle_poll_until(waiters_have_left, world, clock_after(100 * MICROSECOND)))
        continue;
    world_destroy(world);
    if (!met)
        return error_set(-ECONNABORTED, "leat_finalize: a rank died or gave up before all had "
                                        "called it; this rank has been cleaned up all the same");
    return 0;
}
