/* The life of an op. */
#include "tests/sim/program/op.h"

#include <string.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/machine/space.h"

struct op *op_create(struct actor *actor, const struct op_type *type, size_t own_size)
{
    static unsigned count;
    struct op *op = sim_alloc(sizeof *op + own_size);

    *op = (struct op){.type = type, .number = ++count, .actor = actor, .own = op + 1};
    memset(&op->future, BLANK, sizeof op->future);
    op->cancel_answer = LEAT_PENDING;
    op->has_callback = chance_one_in(2);
    list_init(&op->watched_node);
    return op;
}

void op_make_payload(struct op *op, size_t length, bool may_shape)
{
    const struct scenario *scenario = &job.scenario;
    enum home home = chance_one_in(scenario->pool_odds) ? HOME_POOL : HOME_HEAP;

    if (chance_one_in(scenario->device_odds))
        home = HOME_DEVICE;
    payload_make(&op->payload, op->actor->loop, length, home,
                 may_shape && chance_one_in(scenario->shape_odds));
}

/* ---- Its end ---- */

bool op_may_be_cancelled(const struct op *op)
{
    const struct op *group = op->group;

    return op->cancelled || (op->deadline && sim_now() >= op->deadline) ||
           (group && (group->rule != GROUP_ALL || op_may_be_cancelled(group)));
}

static bool may_have_timed_out(const struct op *op)
{
    return op && ((op->deadline && sim_now() >= op->deadline) || may_have_timed_out(op->group));
}

static bool some_device_has_failed(const struct op *op)
{
    for (int rank = 0; rank < network.ranks; rank++)
        if (device_has_failed(rank) &&
            (!op->partner || rank == actor_rank(op->actor) || rank == actor_rank(op->partner)))
            return true;
    return false;
}

static bool has_reason(const struct op *op, int status)
{
    bool parted = op->partner ? actors_are_parted(op->actor, op->partner) : job.faulty;

    switch (-status) {
    case ECANCELED:
        return op_may_be_cancelled(op) || job.finalizing;
    case ETIMEDOUT:
        return may_have_timed_out(op);
    case ESHUTDOWN:
        return job.finalizing;
    case ECONNRESET:
    case EHOSTUNREACH:
        return parted;
    case EIO:
        return parted || some_device_has_failed(op);
    case ENOMEM:
        return some_device_has_failed(op);
    default:
        return false;
    }
}

static void check_status(const struct op *op)
{
    int status = op->status;

    CHECK((op->type->admits ? op->type->admits(op, status) : status == 0) || has_reason(op, status),
          "statuses", OP_FORMAT " ends %d (%s) with no reason to", OP_NAME(op), status,
          leat_strerror(status));
    if (!op->type->cancels_cleanly || job.finalizing)
        return;
    CHECK(op->cancel_answer != 0 || op_was_cancelled(op), "cancels",
          OP_FORMAT " ends %d, though its cancel gave 0", OP_NAME(op), status);
    CHECK(op->cancel_answer != -EALREADY || !op_was_cancelled(op) || op->group || op->deadline,
          "cancels", OP_FORMAT " ends cancelled, though its cancel came too late", OP_NAME(op));
}

/* Once neither Leat nor the program may read it. */
static void wipe_if_free(struct op *op)
{
    bool held_by_group = op->group && op->group->rule != GROUP_COROUTINE;

    if (op->awaited || held_by_group)
        return;
    memset(&op->future, BLANK, sizeof op->future);
    op->wiped = true;
}

static void note_end(struct op *op)
{
    CHECK(!op->ended, "completions", OP_FORMAT " completes twice", OP_NAME(op));
    op->status = leat_test(&op->future);
    CHECK(op->status <= 0, "completions", OP_FORMAT " is called back while pending", OP_NAME(op));
    op->ended = ++job.stamp;
    op->end_time = sim_now();
    list_remove(&op->watched_node);
    if (op->group &&
        (op->group->rule == GROUP_RACE || (op->group->rule == GROUP_CHAIN && op->status)))
        op->group->decided = true;
    run_hash((uint64_t)op->number << 32 ^ (uint32_t)op->status ^ op->future.length << 44);
    run_count(TALLY_FUTURES);
    if (op->status)
        run_count(op_was_cancelled(op) ? TALLY_CANCELLED : TALLY_FAILED);
    TRACE(OP_FORMAT " ends %d with %zu bytes", OP_NAME(op), op->status, op->future.length);
    check_status(op);

    size_t used = op->type->on_end ? op->type->on_end(op) : 0;
    if (op->payload.bytes)
        payload_retire(&op->payload, used);
    CHECK(payload_is_blank(&op->payload), "bytes", OP_FORMAT " wrote where it should not",
          OP_NAME(op));
    wipe_if_free(op);
}

void ops_reap(struct actor *actor)
{
    LIST_FOR_EACH (node, &actor->watched) {
        struct op *op = CONTAINER_OF(node, struct op, watched_node);
        if (leat_test(&op->future) != LEAT_PENDING)
            note_end(op);
    }
}

static void on_future(leat_future *future, void *arg)
{
    static struct process *inside[MOST_RANKS];
    struct op *op = arg;
    int rank = actor_rank(op->actor);

    CHECK(future == &op->future && running->rank == rank && !inside[rank], "completions",
          "the callback of " OP_FORMAT " runs where it should not", OP_NAME(op));
    inside[rank] = running;
    ops_reap(op->actor);
    note_end(op);
    if (op->then)
        op->then(op);
    inside[rank] = NULL;
}

/* ---- Submitting and cancelling ---- */

void op_refine(struct op *op)
{
    if (op->has_callback)
        leat_then(&op->future, on_future, op);
    if (op->payload.layout)
        leat_with_layout(&op->future, op->payload.layout);
    if (op->payload.bytes && chance_one_in(4))
        leat_with_kind(&op->future, op->payload.home == HOME_DEVICE ? LEAT_DEVICE : LEAT_HOST);
}

void op_maybe_time_out(struct op *op)
{
    if (!chance_one_in(job.scenario.timeout_odds))
        return;

    int64_t timeout = (int64_t)chance_spread((uint64_t)job.scenario.longest_wait);
    op->deadline = sim_now() + timeout;
    leat_with_timeout(&op->future, timeout);
}

void op_will_submit(struct op *op)
{
    op->submitted = ++job.stamp;
    run.activity++;
    list_append(&op->actor->ops, &op->node);
    TRACE("loop %d submits " OP_FORMAT " with %s, %zu bytes in %s%s%s%s",
          peer_loop(op->actor->peer), OP_NAME(op),
          peer_name(op->partner ? op->partner->peer : LEAT_ANY_PEER).text, op->payload.length,
          (const char *[]){"heap", "pool", "device"}[op->payload.home],
          op->payload.layout ? ", shaped" : "", op->deadline ? ", timed" : "",
          op->group ? ", in a group" : "");
}

void op_did_submit(struct op *op)
{
    CHECK(!op->ended, "completions", OP_FORMAT " is called back inside submit", OP_NAME(op));
    if (!op->has_callback)
        list_append(&op->actor->watched, &op->watched_node);
}

/* A loop that nobody holds is reached through its inbox, as from another thread. */
static bool leave(leat_loop *loop)
{
    return !this_thread.polling && chance_one_in(16) && leat_release(loop) == 0;
}

void op_submit(struct op *op)
{
    leat_loop *loop = op->actor->loop;
    bool left = leave(loop);

    op_will_submit(op);
    leat_submit(loop, &op->future);
    op_did_submit(op);
    if (left)
        leat_acquire(loop);
}

void op_cancel(struct op *op)
{
    leat_loop *loop = op->actor->loop;
    bool left = leave(loop), awaited = op->awaited, first = !op->cancelled;

    if (first)
        op->cancelled = ++job.stamp;
    run.activity++;
    TRACE("cancels " OP_FORMAT, OP_NAME(op));
    op->awaited = true;

    int answer = leat_cancel(&op->future);
    op->awaited = awaited;
    if (first || answer == 0)
        op->cancel_answer = answer;
    if (left)
        leat_acquire(loop);
}

bool op_is_in_order(const struct op *op)
{
    return !op->before;
}

bool op_has_started(const struct op *op)
{
    return !op->before || op->before->ended;
}

/* ---- With the job at rest ---- */

static bool must_be_cancelled(const struct op *op)
{
    const struct op *group = op->group;

    return op->cancelled || op->deadline ||
           (group && group->rule != GROUP_COROUTINE &&
            (group->decided || must_be_cancelled(group)));
}

void ops_check_waiting(const struct actor *actor)
{
    size_t pending = 0;

    LIST_FOR_EACH (node, &actor->ops) {
        const struct op *op = CONTAINER_OF(node, struct op, node);
        pending += !op->ended;
        if (op->ended || !op_has_started(op))
            continue;
        CHECK(!must_be_cancelled(op), "progress", OP_FORMAT " is still pending after a cancel",
              OP_NAME(op));
        CHECK(!op->partner || !actors_are_lost(actor, op->partner), "progress",
              OP_FORMAT " still waits for a peer that is lost", OP_NAME(op));
        CHECK(op->type->may_wait && op->type->may_wait(op), "progress",
              OP_FORMAT " is still pending, with nothing to wait for", OP_NAME(op));
    }
    CHECK(leat_pending(actor->loop) == pending, "completions",
          "leat_pending gives %zu, and %zu are pending", leat_pending(actor->loop), pending);
}

void ops_check_untouched(const struct actor *actor)
{
    static leat_future blank;

    memset(&blank, BLANK, sizeof blank);
    LIST_FOR_EACH (node, &actor->ops) {
        const struct op *op = CONTAINER_OF(node, struct op, node);
        CHECK(!op->wiped || !memcmp(&op->future, &blank, sizeof blank), "ownership",
              "the future of " OP_FORMAT " was written after it completed", OP_NAME(op));
        CHECK(!op->ended || payload_is_blank(&op->payload), "ownership",
              "the buffer of " OP_FORMAT " was written after it completed", OP_NAME(op));
    }
}

static bool is_in_pool(const struct op *op)
{
    return op->payload.bytes && op->payload.home == HOME_POOL;
}

size_t ops_in_pool(const struct actor *actor)
{
    size_t count = 0;

    LIST_FOR_EACH (node, &actor->ops)
        count += is_in_pool(CONTAINER_OF(node, struct op, node));
    return count;
}

void ops_free_payloads(const struct actor *actor)
{
    LIST_FOR_EACH (node, &actor->ops) {
        struct op *op = CONTAINER_OF(node, struct op, node);
        if (op->ended && is_in_pool(op))
            payload_free(&op->payload);
    }
}
