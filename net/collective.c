/* Running schedules, and passing failure on.
 *
 * A rank whose collective fails tells the ranks that it is connected to, and any that dials it
 * later, as all do that wait for it. Each of those fails only when it does need that rank, and then
 * tells its own partners. But ranks that disagree on a collective may wait for each other, so news
 * of that fails it, and later ones, at once. */
#include "net/collective.h"

#include <stdio.h>
#include <string.h>

#include "mem/buffer.h"
#include "net/outbox.h"
#include "net/receive.h"
#include "net/reduce.h"
#include "net/send.h"

#define STALL (500 * MILLISECOND)
#define STEPS_DONE (-1)
#define DISAGREEMENT "the ranks disagree on which collective this is, or on its arguments"

struct collective {
    enum collective_kind kind;
    enum lane lane;
    int root;
    leat_type type;
    leat_reduction reduction;
    const void *in;
    void *out;
    size_t count; /* bytes, but for allreduce, where it is elements */

    struct list node;
};

FUTURE_ARGUMENTS(collective_of, struct collective);

void collectives_init(struct collectives *collectives, struct net *net, enum lane lane)
{
    collectives->net = net;
    collectives->lane = lane;
    list_init(&collectives->queue);
}

static leat_loop *loop_of(const struct collectives *collectives)
{
    return collectives->net->station.loop;
}

static struct collective *running(const struct collectives *collectives)
{
    return CONTAINER_OF(collectives->queue.next, struct collective, node);
}

static int peer_at(const struct collectives *collectives, int rank)
{
    return leat_peer(rank, peer_loop(collectives->net->station.peer));
}

void collectives_greet(const struct collectives *collectives, struct endpoint *endpoint)
{
    struct frame abort = {
        .type = FRAME_ABORT, .lane = (uint8_t)collectives->lane, .word = collectives->disputed};

    if (collectives->broken &&
        peer_loop(endpoint->peer) == peer_loop(collectives->net->station.peer))
        outbox_send(endpoint, abort, NULL);
}

void collectives_leave(struct collectives *collectives)
{
    if (collectives->broken)
        return;
    collectives->broken = true;
    LIST_FOR_EACH (node, &collectives->net->endpoints)
        collectives_greet(collectives, CONTAINER_OF(node, struct endpoint, node));
}

/* News of a dispute must also reach ranks that are not waiting for this one. */
static void dial_partners(struct collectives *collectives)
{
    const struct job *job = collectives->net->station.job;
    struct endpoint *endpoint;

    for (int distance = 1; distance < job->ranks; distance *= 2) {
        int peer = peer_at(collectives, (job->rank + distance) % job->ranks);
        if (!endpoint_find(collectives->net, peer))
            endpoint_create(collectives->net, peer, &endpoint);
    }
}

static void note_failure(struct collectives *collectives, int status, const char *reason)
{
    if (collectives->status)
        return;
    collectives->status = status;
    collectives->reason = reason;
}

static void note_dispute(struct collectives *collectives)
{
    collectives->disputed = collectives->tag;
    note_failure(collectives, -EINVAL, DISAGREEMENT);
}

/* Cancels the parts that are of no more use: all after a failure, else those with aborted peers. */
static void cancel_doomed(struct collectives *collectives)
{
    if (collectives->disputed &&
        (int32_t)((collectives->tag >> 32) - (collectives->disputed >> 32)) >= 0)
        note_failure(collectives, -ECONNABORTED, DISAGREEMENT);
    for (int i = 0; collectives->unfinished && i < collectives->move_count; i++) {
        struct future *part = future_of(&collectives->parts[i]);
        const struct endpoint *endpoint =
            endpoint_find(collectives->net, peer_at(collectives, collectives->moves[i].rank));
        if (collectives->status || (endpoint && endpoint->aborted[collectives->lane]))
            future_cancel(part, -ECANCELED);
    }
}

static void on_review(struct task *task)
{
    struct collectives *collectives = CONTAINER_OF(task, struct collectives, review);

    collectives->review_scheduled = false;
    cancel_doomed(collectives);
}

void collectives_on_abort(struct collectives *collectives, uint64_t disputed)
{
    if (!collectives->disputed)
        collectives->disputed = disputed;
    if (collectives->review_scheduled)
        return;
    collectives->review_scheduled = true;
    loop_schedule(loop_of(collectives), &collectives->review, on_review);
}

static void on_part(leat_future *part, void *arg);

/* A receive takes the peer's next message whatever its tag, so that a disagreement shows. */
static void start_part(struct collectives *collectives, int index)
{
    const struct move *move = &collectives->moves[index];
    leat_future *f = &collectives->parts[index];
    int peer = peer_at(collectives, move->rank);
    char *data = move->action == MOVE_REDUCE ? collectives->scratch : collectives->work;

    if (move->length)
        data += move->offset;
    struct future *part =
        move->action == MOVE_SEND
            ? send_prepare(f, collectives->lane, peer, collectives->tag, data, move->length)
            : receive_prepare(f, collectives->lane, peer, 0, 0, data, move->length);
    leat_with_kind(leat_then(f, on_part, collectives), collectives->kind);
    future_spawn(loop_of(collectives), part);

    /* No rank leaves in good order before it has met its partners in this barrier. */
    struct endpoint *partner =
        collectives->lane == LANE_FINALIZE ? endpoint_find(collectives->net, peer) : NULL;
    if (partner)
        partner->late = false;
}

/* Starts the next step that has messages. False if there is none. */
static bool start_step(struct collectives *collectives)
{
    int count = collectives->step == STEPS_DONE ? -1 : 0;

    while (count == 0)
        count = schedule_step(&collectives->schedule, collectives->step++, collectives->moves);
    if (count < 0)
        return false;
    collectives->move_count = collectives->unfinished = count;
    for (int i = 0; i < count; i++)
        start_part(collectives, i);
    cancel_doomed(collectives);
    return true;
}

/* Ranks that disagree may each wait for a message that was never meant for them. Then one that was
 * sent in its stead lies unmatched, which a collective that has stalled looks for now and then. */
static void on_stall(struct timer *timer)
{
    struct collectives *collectives = CONTAINER_OF(timer, struct collectives, stall);

    timer_start(&loop_of(collectives)->timers, timer, clock_coarse() + STALL, on_stall);
    LIST_FOR_EACH (node, &collectives->net->matchers[collectives->lane].arrivals) {
        uint64_t tag = CONTAINER_OF(node, struct match_message, arrival)->tag;
        if (tag >> 32 == collectives->tag >> 32 && tag != collectives->tag) {
            note_dispute(collectives);
            cancel_doomed(collectives);
            return;
        }
    }
}

static size_t length_of(const struct collective *collective)
{
    return collective->count *
           (collective->kind == ALLREDUCE ? reduce_type_size(collective->type) : 1);
}

static void advance(struct collectives *collectives);

static void on_copied(leat_future *copy, void *arg)
{
    struct collectives *collectives = arg;

    collectives->copying = false;
    if (copy->status < 0)
        note_failure(collectives, copy->status, future_of(copy)->reason);
    advance(collectives);
}

static void copy(struct collectives *collectives, void *to, const void *from, size_t length)
{
    const struct kinds *kinds = &collectives->net->station.memory->kinds;

    if (to == from)
        return;
    if (kind_of(kinds, to) == &host_kind && kind_of(kinds, from) == &host_kind) {
        memmove(to, from, length);
        return;
    }
    collectives->copying = true;
    leat_then(leat_prep_copy(&collectives->copy, to, from, length), on_copied, collectives);
    future_spawn(loop_of(collectives), future_of(&collectives->copy));
}

/* Only the processor reduces. */
static void begin_reduction(struct collectives *collectives, size_t length)
{
    struct pool *pool = loop_of(collectives)->pool;

    if (collectives->kind != LEAT_HOST) {
        collectives->work = pool_alloc(pool, length);
        collectives->kind = LEAT_HOST;
        collectives->stands_in = collectives->work;
    }
    collectives->scratch = pool_alloc(pool, length);
    if (collectives->work && collectives->scratch)
        copy(collectives, collectives->work, running(collectives)->in, length);
    else
        note_failure(collectives, -ENOMEM, NULL);
}

static void begin(struct collectives *collectives)
{
    const struct collective *collective = running(collectives);
    const struct job *job = collectives->net->station.job;
    size_t length = length_of(collective);
    uint32_t signature = collective->kind | collective->type << 2 | collective->reduction << 5 |
                         (unsigned)collective->root << 7 | 1U << 31;

    collectives->schedule =
        (struct schedule){collective->kind, job->rank, job->ranks, collective->root, length};
    collectives->tag = (uint64_t)collectives->sequence++ << 32 | signature;
    collectives->step = 0;
    collectives->status = 0;
    collectives->reason = NULL;
    collectives->move_count = 0;
    collectives->work = collective->out;
    collectives->kind =
        length ? kind_of(&collectives->net->station.memory->kinds, collective->out)->id : LEAT_HOST;
    net_count(collectives->net, COUNTER_NET_COLLECTIVES, 1);
    timer_start(&loop_of(collectives)->timers, &collectives->stall, clock_coarse() + STALL,
                on_stall);
    if (collectives->broken) {
        note_failure(collectives, -ECONNABORTED, "an earlier collective failed");
    } else if (length && collective->kind == ALLGATHER) {
        copy(collectives, collectives->work + (size_t)job->rank * length, collective->in, length);
    } else if (length && collective->kind == ALLREDUCE) {
        begin_reduction(collectives, length);
    }
}

static void finish(struct collectives *collectives)
{
    struct collective *collective = running(collectives);
    struct future *future = future_of_arguments(collective);
    const struct schedule *schedule = &collectives->schedule;

    timer_stop(&loop_of(collectives)->timers, &collectives->stall);
    if (collectives->scratch)
        pool_free(collectives->scratch);
    if (collectives->stands_in)
        pool_free(collectives->work);
    collectives->scratch = NULL;
    collectives->stands_in = false;
    if (collectives->status)
        collectives_leave(collectives);
    if (collectives->status && collectives->disputed)
        dial_partners(collectives);
    if (!collectives->status)
        future->length =
            schedule->length * (size_t)(schedule->kind == ALLGATHER ? schedule->ranks : 1);
    list_remove(&collective->node);
    future_end(future, collectives->status, collectives->reason);
}

/* False if there is nothing to copy, or no more. */
static bool copy_result(struct collectives *collectives)
{
    if (!collectives->stands_in || collectives->step == STEPS_DONE)
        return false;
    collectives->step = STEPS_DONE;
    copy(collectives, running(collectives)->out, collectives->work, collectives->schedule.length);
    return collectives->copying;
}

/* Goes on until a step or a copy is in flight, or the queue is empty. */
static void advance(struct collectives *collectives)
{
    while (!collectives->copying &&
           (collectives->status || !(start_step(collectives) || copy_result(collectives)))) {
        finish(collectives);
        if (list_empty(&collectives->queue))
            return;
        begin(collectives);
    }
}

/* The lower rank's operand goes first on both sides, so that they get the same bits. */
static void combine(const struct collectives *collectives, int rank)
{
    const struct collective *collective = running(collectives);
    bool theirs_first = rank < collectives->schedule.rank;

    reduce(collectives->work, theirs_first ? collectives->scratch : collectives->work,
           theirs_first ? collectives->work : collectives->scratch, collective->count,
           collective->type, collective->reduction);
}

static void check_part(struct collectives *collectives, const leat_future *part)
{
    const struct move *move = &collectives->moves[part - collectives->parts];
    bool arrived = part->status == 0 || part->status == -EMSGSIZE;

    if (arrived && (part->tag != collectives->tag || part->length != move->length)) {
        note_dispute(collectives);
    } else if (part->status == -ECONNRESET) {
        const char *cause = future_of(part)->reason;
        note_failure(collectives, -ECONNABORTED, cause ? cause : "a rank that it needs has died");
    } else if (part->status == -ECANCELED && future_of(part)->cancel_status) {
        note_failure(collectives, -ECONNABORTED, "it failed on another rank; one may have died");
    } else if (!arrived) {
        note_failure(collectives, part->status, future_of(part)->reason);
    }
}

static void on_part(leat_future *part, void *arg)
{
    struct collectives *collectives = arg;

    check_part(collectives, part);
    if (--collectives->unfinished) {
        if (collectives->status)
            cancel_doomed(collectives);
        return;
    }
    for (int i = 0; !collectives->status && i < collectives->move_count; i++)
        if (collectives->moves[i].action == MOVE_REDUCE)
            combine(collectives, collectives->moves[i].rank);
    advance(collectives);
}

static const char *fault_of(const struct collective *collective, int ranks)
{
    size_t size = collective->kind == ALLREDUCE ? reduce_type_size(collective->type) : 1;
    size_t copies = collective->kind == ALLGATHER ? (size_t)ranks : 1;

    if (collective->root < 0 || collective->root >= ranks)
        return "the root is not a rank of the job";
    if (!size || (unsigned)collective->reduction > LEAT_MAX)
        return "the type or the reduction is unknown";
    if (collective->count > PTRDIFF_MAX / size / copies)
        return "the length is absurd; was it negative?";

    const char *fault = buffer_fault(collective->in, collective->count);
    return fault ? fault : buffer_fault(collective->out, collective->count);
}

static struct collectives *lane_of(const struct future *future)
{
    return &future_loop(future)->net->collectives[collective_of(future)->lane];
}

/* One that is refused has had no effect: it is as if never submitted.
 */
static void collective_start(struct future *future)
{
    struct collectives *collectives = lane_of(future);
    const char *fault = fault_of(collective_of(future), collectives->net->station.job->ranks);
    bool was_idle = list_empty(&collectives->queue);

    if (fault) {
        future_end(future, -EINVAL, fault);
        return;
    }
    if (future->hint && !buffer_check(future, NULL, 0))
        return;
    list_append(&collectives->queue, &collective_of(future)->node);
    if (was_idle) {
        begin(collectives);
        advance(collectives);
    }
}

/* Even one that is queued here may have started elsewhere, and would then pair with the next. */
static int collective_cancel(struct future *future)
{
    struct collectives *collectives = lane_of(future);

    if (!load_relaxed(&loop_of(collectives)->closing))
        return -EALREADY;
    if (running(collectives) != collective_of(future)) {
        list_remove(&collective_of(future)->node);
        future_end(future, -ECANCELED, NULL);
        return 0;
    }
    note_failure(collectives, -ECANCELED, NULL);
    cancel_doomed(collectives);
    return LEAT_PENDING;
}

static void collective_describe(const struct future *future, char *text, size_t size)
{
    const struct collective *collective = collective_of(future);

    if (collective->kind == BROADCAST)
        snprintf(text, size, "of %zu bytes from rank %d", collective->count, collective->root);
    else if (collective->kind != BARRIER)
        snprintf(text, size, "of %zu %s", collective->count,
                 collective->kind == ALLGATHER ? "bytes each" : "elements");
}

static void collective_explain(const struct future *future, int indent)
{
    const leat_loop *loop = future_loop(future);
    const struct collectives *collectives = &loop->net->collectives[collective_of(future)->lane];

    if (running(collectives) != collective_of(future))
        return;
    for (int i = 0; i < collectives->move_count; i++)
        if (leat_test(&collectives->parts[i]) == LEAT_PENDING)
            log_write(&loop->log, LOG_WARN, "%*sits step needs a message %s rank %d", indent, "",
                      collectives->moves[i].action == MOVE_SEND ? "taken by" : "from",
                      collectives->moves[i].rank);
}

#define COLLECTIVE_OPERATION(operation_name)                                                     \
    {                                                                                            \
        .name = operation_name, .waits_for = "the other ranks, or an earlier collective",        \
        .start = collective_start, .cancel = collective_cancel, .describe = collective_describe, \
        .explain = collective_explain, .accepts = FUTURE_NOT_HOST,                               \
    }

static const struct operation operations[] = {
    [BARRIER] = COLLECTIVE_OPERATION("barrier"),
    [BROADCAST] = COLLECTIVE_OPERATION("broadcast"),
    [ALLGATHER] = COLLECTIVE_OPERATION("allgather"),
    [ALLREDUCE] = COLLECTIVE_OPERATION("allreduce"),
};

static leat_future *prepare(leat_future *f, enum lane lane, struct collective collective)
{
    struct future *future = future_prepare(f, &operations[collective.kind]);

    collective.lane = lane;
    if (future)
        *collective_of(future) = collective;
    return f;
}

leat_future *collective_prep_finalize(leat_future *f)
{
    return prepare(f, LANE_FINALIZE, (struct collective){.kind = BARRIER});
}

leat_future *leat_prep_barrier(leat_future *f)
{
    return prepare(f, LANE_COLLECTIVE, (struct collective){.kind = BARRIER});
}

leat_future *leat_prep_broadcast(leat_future *f, int root, void *data, size_t length)
{
    return prepare(f, LANE_COLLECTIVE,
                   (struct collective){
                       .kind = BROADCAST, .root = root, .in = data, .out = data, .count = length});
}

leat_future *leat_prep_allgather(leat_future *f, const void *mine, void *all, size_t each)
{
    return prepare(f, LANE_COLLECTIVE,
                   (struct collective){.kind = ALLGATHER, .in = mine, .out = all, .count = each});
}

leat_future *leat_prep_allreduce(leat_future *f, const void *in, void *out, size_t count,
                                 leat_type type, leat_reduction reduction)
{
    return prepare(f, LANE_COLLECTIVE,
                   (struct collective){.kind = ALLREDUCE,
                                       .type = type,
                                       .reduction = reduction,
                                       .in = in,
                                       .out = out,
                                       .count = count});
}
