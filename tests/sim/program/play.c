/* Choosing moves, and the ops that are made of others. */
#include "tests/sim/program/play.h"

#include "tests/sim/machine/space.h"
#include "tests/sim/program/collectives.h"
#include "tests/sim/program/messages.h"
#include "tests/sim/program/regions.h"

enum { MOST_MEMBERS = 5, LONGEST_BURST = 600, SWEEPERS = 3 };

struct members {
    int count;
    struct op *ops[MOST_MEMBERS];
    leat_future *futures[MOST_MEMBERS];
};

static void make_move(struct actor *actor);

static enum move_kind pick_kind(enum move_kind limit)
{
    const unsigned *weights = job.scenario.weights;
    unsigned total = 0, kind = 0;

    for (unsigned i = 0; i < limit; i++)
        total += weights[i];
    for (uint64_t left = chance_below(total); left >= weights[kind]; kind++)
        left -= weights[kind];
    return (enum move_kind)kind;
}

/* The limits between protocols get more than their share. */
static size_t pick_length(const struct actor *actor)
{
    const struct settings *settings = actor->loop->settings;
    size_t longest = job.scenario.longest;

    if (chance_one_in(longest > FRAME_MAX_BODY ? 2 : 4))
        return chance_below(longest + 1);
    if (!chance_one_in(8))
        return chance_spread(longest);

    size_t limit = CHANCE_PICK(size_t, FRAME_INLINE_BODY, settings->eager_limit,
                               settings->pool_eager_limit, 2 * settings->copy_chunk);
    return min_size(limit - (limit > 0) + chance_below(3), longest);
}

static int64_t pick_wait(void)
{
    return (int64_t)chance_spread((uint64_t)job.scenario.longest_wait);
}

static bool may_move(const struct actor *actor)
{
    return actor->moves_left && !load_relaxed(&actor->loop->closing);
}

static void go_on(struct op *op)
{
    if (may_move(op->actor))
        make_move(op->actor);
}

/* ---- Simple ops ---- */

static const struct op_type timer_type = {.name = "timer", .cancels_cleanly = true};

static struct op *timer_make(struct actor *actor)
{
    struct op *op = op_create(actor, &timer_type, 0);

    leat_prep_timer(&op->future, pick_wait());
    return op;
}

static struct op *try_simple(struct actor *actor, enum move_kind kind)
{
    struct actor *to = actor_pick(actor);

    switch (kind) {
    case PLAY_SEND:
        return send_make(actor, to, pick_length(actor));
    case PLAY_MESSAGE:
        return active_make(actor, to, pick_length(actor));
    case PLAY_RECEIVE:
    case PLAY_PROBE:
        return actor->deaf ? NULL : request_make(actor, kind == PLAY_PROBE);
    case PLAY_ACCESS:
        return access_make(actor);
    case PLAY_ATOMIC:
        return atomic_make(actor);
    default:
        return timer_make(actor);
    }
}

static struct op *make_simple(struct actor *actor, enum move_kind kind)
{
    struct op *op = try_simple(actor, kind);

    if (!op)
        op = try_simple(actor, PLAY_SEND);
    op_maybe_time_out(op);
    return op;
}

/* Returns the op, which may be NULL. */
static struct op *launch(struct op *op)
{
    if (!op)
        return NULL;
    op->then = chance_one_in(4) ? go_on : NULL;
    op_refine(op);
    op_submit(op);
    return op;
}

/* Only what is sure to end is awaited for ever. */
static void await(struct op *op)
{
    if (!op || op->has_callback || op->ended)
        return;
    op->awaited = true;
    if ((!op->type->may_wait || op->deadline) && chance_one_in(2))
        leat_await(&op->future);
    else
        leat_await_for(&op->future, pick_wait());
    op->awaited = false;
}

/* ---- Groups ---- */

static bool admits_any(const struct op *op, int status)
{
    (void)op;
    (void)status;
    return true;
}

/* A group that has itself been cancelled may end as it likes. */
static bool fits_members(const struct op *group, const struct members *members)
{
    bool fits = group->status == 0, failed = false;

    if (op_was_cancelled(group) && (op_may_be_cancelled(group) || job.finalizing))
        return true;
    if (group->rule == GROUP_RACE)
        return group->future.tag < (uint64_t)members->count &&
               members->ops[group->future.tag]->status == group->status;
    for (int i = 0; i < members->count; i++) {
        const struct op *member = members->ops[i];
        if (group->rule == GROUP_CHAIN && failed && member->status != -ECANCELED)
            return false;
        if (member->status)
            fits = group->status && (fits || member->status == group->status);
        failed |= member->status != 0;
    }
    return fits;
}

static size_t on_group_end(struct op *group)
{
    const struct members *members = group->own;

    for (int i = 0; i < members->count; i++)
        CHECK(members->ops[i]->ended, "groups", OP_FORMAT " ends before " OP_FORMAT, OP_NAME(group),
              OP_NAME(members->ops[i]));
    CHECK(fits_members(group, members), "groups", OP_FORMAT " ends %d, unlike its members",
          OP_NAME(group), group->status);
    return 0;
}

static bool group_may_wait(const struct op *group)
{
    const struct members *members = group->own;

    for (int i = 0; i < members->count; i++)
        if (!members->ops[i]->ended)
            return true;
    return false;
}

static const struct op_type group_type = {
    .name = "group", .admits = admits_any, .on_end = on_group_end, .may_wait = group_may_wait};

static struct op *launch_group(struct actor *actor)
{
    static leat_future *(*const prepare[])(leat_future *, leat_future *const *,
                                           int) = {[GROUP_ALL] = leat_prep_all,
                                                   [GROUP_CHAIN] = leat_prep_chain,
                                                   [GROUP_RACE] = leat_prep_race};
    struct op *group = op_create(actor, &group_type, sizeof(struct members));
    struct members *members = group->own;

    group->rule = CHANCE_PICK(enum group_rule, GROUP_ALL, GROUP_CHAIN, GROUP_RACE);
    members->count = 1 + (int)chance_below(MOST_MEMBERS);
    for (int i = 0; i < members->count; i++) {
        struct op *op = members->ops[i] = make_simple(actor, pick_kind(PLAY_SIMPLE_KINDS));
        op->group = group;
        op->before = i && group->rule == GROUP_CHAIN ? members->ops[i - 1] : NULL;
        members->futures[i] = &op->future;
        op_refine(op);
        op_will_submit(op);
    }
    prepare[group->rule](&group->future, members->futures, members->count);
    op_maybe_time_out(group);
    op_refine(group);
    op_will_submit(group);
    leat_submit(actor->loop, &group->future);
    for (int i = 0; i < members->count; i++)
        op_did_submit(members->ops[i]);
    op_did_submit(group);
    return group;
}

/* ---- Coroutines ---- */

static int coroutine_body(leat_loop *loop, void *arg)
{
    struct op *coroutine = arg;
    struct actor *actor = coroutine->actor;

    for (int i = 0; i < MOST_MEMBERS && may_move(actor);
         i++, actor->moves_left -= may_move(actor)) {
        struct op *op = make_simple(actor, pick_kind(PLAY_SIMPLE_KINDS));
        op->group = coroutine;
        op->has_callback = false;
        await(launch(op));
        if (chance_one_in(4))
            leat_yield(loop);
    }
    return 0;
}

static const struct op_type coroutine_type = {.name = "coroutine"};

static struct op *coroutine_make(struct actor *actor)
{
    struct op *op = op_create(actor, &coroutine_type, 0);

    op->rule = GROUP_COROUTINE;
    leat_prep_coroutine(&op->future, coroutine_body, op);
    return op;
}

/* ---- Moves ---- */

/* Mostly a recent one, which is the likeliest to be on its way. */
static void cancel_one(struct actor *actor)
{
    for (struct list *node = actor->ops.previous; node != &actor->ops; node = node->previous) {
        struct op *op = CONTAINER_OF(node, struct op, node);
        if (!op->ended && chance_one_in(2)) {
            op_cancel(op);
            return;
        }
    }
}

/* Enough to fill a ring, or to use up the tickets. */
static void launch_burst(struct actor *actor)
{
    struct actor *to = actor_pick(actor);
    size_t longest = CHANCE_PICK(size_t, 8, FRAME_INLINE_BODY, 512);
    enum move_kind kind = CHANCE_PICK(enum move_kind, PLAY_SEND, PLAY_MESSAGE, PLAY_RECEIVE);

    for (uint64_t left = chance_spread(kind == PLAY_SEND ? LONGEST_BURST : 32); left; left--) {
        size_t length = chance_below(longest + 1);
        if (kind == PLAY_SEND)
            launch(send_make(actor, to, length));
        else if (kind == PLAY_MESSAGE)
            launch(active_make(actor, to, length));
        else if (!actor->deaf)
            launch(sweeper_make(actor));
    }
}

static struct op *move(struct actor *actor, enum move_kind kind)
{
    switch (kind) {
    case PLAY_GROUP:
        return launch_group(actor);
    case PLAY_COROUTINE:
        return launch(coroutine_make(actor));
    case PLAY_REGISTER:
        return launch(registration_make(actor));
    case PLAY_DEREGISTER:
        return launch(deregistration_make(actor));
    case PLAY_CANCEL:
        cancel_one(actor);
        return NULL;
    case PLAY_HANDLER: {
        unsigned handler = (unsigned)chance_below(HANDLERS_IN_USE);
        handler_set(actor, handler, !actor->handlers[handler]);
        return NULL;
    }
    case PLAY_BURST:
        launch_burst(actor);
        return NULL;
    default:
        return launch(make_simple(actor, kind));
    }
}

static void make_move(struct actor *actor)
{
    actor->moves_left--;

    struct op *op = move(actor, pick_kind(PLAY_KINDS));
    if (!this_thread.polling && chance_one_in(6))
        await(op);
}

static void pass_time(struct actor *actor)
{
    if (chance_one_in(2))
        leat_poll(actor->loop, CHANCE_PICK(int, 0, 0, 1, 3));
    else if (chance_one_in(4))
        process_pause(pick_wait());
    else
        process_preempt();
}

void play_epoch(struct rank *rank, int epoch)
{
    unsigned collectives = (unsigned)(epoch + 1) * job.scenario.collectives;

    for (int i = 0; i < network.loops; i++) {
        rank->actors[i].moves_left = job.scenario.moves;
        rank->actors[i].deaf = chance_one_in(epoch ? 8 : 3);
        if (job.scenario.weights[PLAY_ACCESS] || job.scenario.weights[PLAY_ATOMIC])
            launch(registration_make(&rank->actors[i]));
    }
    for (unsigned left = job.scenario.moves * (unsigned)network.loops * 3 / 4; left; left--) {
        struct actor *actor = &rank->actors[chance_below((uint64_t)network.loops)];
        if (actor->collectives < collectives && chance_one_in(job.scenario.moves / 4 + 1))
            launch(collective_make(actor));
        else if (may_move(actor))
            make_move(actor);
        pass_time(actor);
    }
    for (int i = 0; i < network.loops; i++)
        while (rank->actors[i].collectives < collectives)
            launch(collective_make(&rank->actors[i]));
}

/* ---- Draining ---- */

static void sweep(struct actor *actor);

static void sweep_again(struct op *op)
{
    if (op->actor->draining)
        sweep(op->actor);
}

static void sweep(struct actor *actor)
{
    struct op *op = sweeper_make(actor);

    op->has_callback = true;
    op->then = sweep_again;
    op_refine(op);
    op_submit(op);
}

void play_stop_draining(struct actor *actor)
{
    actor->draining = false;
    LIST_FOR_EACH (node, &actor->requests) {
        struct op *op = CONTAINER_OF(node, struct op, type_node);
        if (!op->ended)
            op_cancel(op);
    }
}

void play_drain(struct actor *actor)
{
    actor->moves_left = 0;
    play_stop_draining(actor);
    actor->draining = true;
    for (unsigned handler = 0; handler < HANDLERS_IN_USE; handler++)
        handler_set(actor, handler, true);
    for (uint64_t left = 1 + chance_below(SWEEPERS); left; left--)
        sweep(actor);
}
