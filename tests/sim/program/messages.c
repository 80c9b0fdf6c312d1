/* The model of matching. */
#include "tests/sim/program/messages.h"

#include <inttypes.h>
#include <string.h>

#include "tests/sim/machine/device.h"

enum { SWEEPER_CAPACITY = 4096 };

struct envelope {
    uint64_t tag; /* or handler */
    bool active;
    const struct op *taker; /* the receive that has ended with it */
    bool handled;
};

struct request {
    uint64_t tag, mask;
    bool probe;
    const struct op *message; /* once it has ended with one */
};

static struct envelope *envelope_of(const struct op *message)
{
    return message->own;
}

static struct request *request_of(const struct op *op)
{
    return op->own;
}

static struct op *op_at(const struct list *node)
{
    return CONTAINER_OF(node, struct op, type_node);
}

static struct op *find_message(const struct actor *from, const struct actor *to, bool active,
                               uint64_t tag, size_t length)
{
    LIST_FOR_EACH (node, &to->inbound) {
        struct op *message = op_at(node);
        if (message->payload.length == length && message->actor == from &&
            envelope_of(message)->tag == tag && envelope_of(message)->active == active)
            return message;
    }
    return NULL;
}

static bool accepts(const struct op *op, const struct op *message)
{
    const struct request *request = request_of(op);

    return !envelope_of(message)->active && (!op->partner || op->partner == message->actor) &&
           ((envelope_of(message)->tag ^ request->tag) & request->mask) == 0;
}

/* Whether no fault can have lost it, or used it up in a receive that failed. */
static bool is_safe(const struct op *message)
{
    return message->submitted && op_has_started(message) && !(message->ended && message->status) &&
           !actors_are_parted(message->actor, message->partner) && !job.finalizing &&
           !device_has_failed(actor_rank(message->actor)) &&
           !device_has_failed(actor_rank(message->partner));
}

/* ---- Sending ---- */

static size_t on_sent(struct op *op)
{
    const struct envelope *envelope = envelope_of(op);
    size_t length = op->payload.length;

    CHECK(!op_was_cancelled(op) || (!envelope->taker && !envelope->handled), "cancels",
          OP_FORMAT " ends cancelled, but was delivered", OP_NAME(op));
    CHECK(op->status || op->future.length == length, "envelopes", OP_FORMAT " sent %zu bytes",
          OP_NAME(op), op->future.length);
    CHECK(payload_holds(&op->payload, payload_data(op->number), length), "bytes",
          OP_FORMAT " has had its buffer changed", OP_NAME(op));
    return length;
}

/* A receive that should have taken it has a check of its own. */
static bool send_may_wait(const struct op *op)
{
    return !envelope_of(op)->taker;
}

static bool active_may_wait(const struct op *op)
{
    for (int handler = 0; handler < HANDLERS_IN_USE; handler++)
        if (!op->partner->handlers[handler])
            return !envelope_of(op)->handled;
    return false;
}

static const struct op_type send_type = {
    .name = "send", .cancels_cleanly = true, .on_end = on_sent, .may_wait = send_may_wait};
static const struct op_type active_type = {.name = "active message",
                                           .cancels_cleanly = true,
                                           .on_end = on_sent,
                                           .may_wait = active_may_wait};

static struct op *message_make(struct actor *actor, struct actor *to, bool active, size_t length)
{
    struct op *op = op_create(actor, active ? &active_type : &send_type, sizeof(struct envelope));
    uint64_t tag = chance_below(active ? HANDLERS_IN_USE : job.scenario.tags);

    while (find_message(actor, to, active, tag, length)) {
        if (!active && chance_one_in(2))
            tag |= (uint64_t)op->number << 32;
        else
            length += 1 + chance_spread(length / 8);
    }
    *envelope_of(op) = (struct envelope){.tag = tag, .active = active};
    op->partner = to;
    op_make_payload(op, length, true);
    payload_fill(&op->payload, payload_data(op->number));
    list_append(&to->inbound, &op->type_node);
    if (active)
        leat_prep_message(&op->future, to->peer, (unsigned)tag, op->payload.base, length);
    else
        leat_prep_send(&op->future, to->peer, tag, op->payload.base, length);
    return op;
}

struct op *send_make(struct actor *actor, struct actor *to, size_t length)
{
    return message_make(actor, to, false, length);
}

struct op *active_make(struct actor *actor, struct actor *to, size_t length)
{
    return message_make(actor, to, true, length);
}

/* ---- Receiving ---- */

static bool request_admits(const struct op *op, int status)
{
    bool too_long = !request_of(op)->probe && op->future.length > op->payload.length;

    return status == (too_long ? -EMSGSIZE : 0);
}

static size_t on_matched(struct op *op)
{
    const leat_future *future = &op->future;
    size_t length = min_size(future->length, op->payload.length);

    if (op->status && op->status != -EMSGSIZE)
        return op_was_cancelled(op) ? 0 : op->payload.length;

    struct op *message =
        find_message(actor_of(future->peer), op->actor, false, future->tag, future->length);
    CHECK(message && message->submitted && accepts(op, message), "envelopes",
          OP_FORMAT " has tag %#" PRIx64 " and %zu bytes from %s, which is no message for it",
          OP_NAME(op), future->tag, future->length, peer_name(future->peer).text);
    TRACE(OP_FORMAT " has matched " OP_FORMAT, OP_NAME(op), OP_NAME(message));
    request_of(op)->message = message;
    if (request_of(op)->probe)
        return 0;
    CHECK(!envelope_of(message)->taker, "order", OP_FORMAT " is received twice", OP_NAME(message));
    CHECK(!op_was_cancelled(message), "cancels", OP_FORMAT " ended cancelled, but is delivered",
          OP_NAME(message));
    CHECK(payload_holds(&op->payload, payload_data(message->number), length), "bytes",
          OP_FORMAT " has other bytes than " OP_FORMAT " sent", OP_NAME(op), OP_NAME(message));
    envelope_of(message)->taker = op;
    return length;
}

static bool request_may_wait(const struct op *op)
{
    LIST_FOR_EACH (node, &op->actor->inbound) {
        const struct op *message = op_at(node);
        CHECK(envelope_of(message)->taker || !accepts(op, message) || !is_safe(message), "progress",
              OP_FORMAT " is still pending, though " OP_FORMAT " matches it", OP_NAME(op),
              OP_NAME(message));
    }
    return true;
}

static const struct op_type request_types[] = {
    {"receive", true, request_admits, on_matched, request_may_wait},
    {"probe", true, request_admits, on_matched, request_may_wait},
};

static struct op *post(struct actor *actor, struct actor *from, struct request request,
                       size_t capacity)
{
    struct op *op = op_create(actor, &request_types[request.probe], sizeof request);

    *request_of(op) = request;
    op->partner = from;
    actor->has_listened = true;
    list_append(&actor->requests, &op->type_node);

    int peer = from ? from->peer : LEAT_ANY_PEER;
    if (request.probe) {
        leat_prep_probe(&op->future, peer, request.tag, request.mask);
    } else {
        op_make_payload(op, capacity, true);
        leat_prep_recv(&op->future, peer, request.tag, request.mask, op->payload.base, capacity);
    }
    return op;
}

/* One of those that no receive has ended with, or NULL. */
static const struct op *pick_waiting(const struct actor *actor)
{
    const struct op *picked = NULL;
    unsigned count = 0;

    LIST_FOR_EACH (node, &actor->inbound) {
        const struct op *message = op_at(node);
        if (!envelope_of(message)->active && !envelope_of(message)->taker &&
            !op_was_cancelled(message) && chance_one_in(++count))
            picked = message;
    }
    return picked;
}

/* More masks than the matcher has tables for. */
struct op *request_make(struct actor *actor, bool probe)
{
    const struct op *aim = chance_one_in(2) ? pick_waiting(actor) : NULL;
    struct actor *from = aim ? aim->actor : actor_pick(actor);
    struct request request = {.probe = probe, .mask = LEAT_EXACT};
    size_t capacity = aim ? aim->payload.length : job.scenario.longest;

    request.tag = aim ? envelope_of(aim)->tag : chance_below(job.scenario.tags);
    if (chance_one_in(2))
        request.mask = CHANCE_PICK(uint64_t, 0, 0, 1, 2, 3, 6, UINT32_MAX);
    if (chance_one_in(aim ? 4 : 2))
        capacity = chance_spread(job.scenario.longest);
    return post(actor, chance_one_in(3) ? NULL : from, request, capacity);
}

struct op *sweeper_make(struct actor *actor)
{
    const struct op *aim = pick_waiting(actor);

    return post(actor, NULL, (struct request){0},
                aim && chance_one_in(2) ? aim->payload.length : chance_spread(SWEEPER_CAPACITY));
}

/* ---- Order ---- */

static bool is_before(const struct op *first, const struct op *second)
{
    return op_is_in_order(first) && op_is_in_order(second) && first->submitted < second->submitted;
}

/* An earlier message of the same sender that it accepts must have gone to an earlier request. */
static void check_messages_before(const struct op *op, const struct op *message)
{
    LIST_FOR_EACH (node, &op->actor->inbound) {
        const struct op *earlier = op_at(node), *taker = envelope_of(earlier)->taker;
        if (earlier == message)
            break;
        if (earlier->actor == message->actor && is_before(earlier, message) && accepts(op, earlier))
            CHECK(taker ? !is_before(op, taker) : !is_safe(earlier), "order",
                  OP_FORMAT " has matched " OP_FORMAT " ahead of " OP_FORMAT, OP_NAME(op),
                  OP_NAME(message), OP_NAME(earlier));
    }
}

/* Whether it was surely still posted when the other ended. */
static bool outlasts(const struct op *op, const struct op *other)
{
    if (!op->ended)
        return !job.finalizing;
    return op_was_cancelled(op) && !op->group && !op->deadline && op->cancelled > other->ended &&
           !job.finalizing;
}

/* An earlier request that accepts the message must have had another. */
static void check_requests_before(const struct op *op, const struct op *message)
{
    LIST_FOR_EACH (node, &op->actor->requests) {
        const struct op *earlier = op_at(node);
        if (earlier == op)
            break;
        CHECK(!is_before(earlier, op) || !accepts(earlier, message) || !outlasts(earlier, op),
              "order", OP_FORMAT " has matched " OP_FORMAT " ahead of " OP_FORMAT, OP_NAME(op),
              OP_NAME(message), OP_NAME(earlier));
    }
}

void messages_check_order(const struct actor *actor)
{
    LIST_FOR_EACH (node, &actor->requests) {
        const struct op *op = op_at(node), *message = request_of(op)->message;
        if (!message)
            continue;

        const struct op *taker = envelope_of(message)->taker;
        CHECK(!taker || !is_before(taker, op), "order",
              OP_FORMAT " reports " OP_FORMAT ", which " OP_FORMAT " had taken", OP_NAME(op),
              OP_NAME(message), OP_NAME(taker));
        check_messages_before(op, message);
        check_requests_before(op, message);
    }
}

/* ---- Handlers ---- */

static void handle(struct actor *actor, unsigned handler, int peer, const void *data, size_t length)
{
    const struct actor *from = actor_of(peer);
    const struct op *message = find_message(from, actor, true, handler, length);
    uint64_t *last = &actor->last_handled[actor_index(from)][handler];

    CHECK(message && message->submitted && actor->handlers[handler], "envelopes",
          "handler %u gets %zu bytes from %s, which is no message for it", handler, length,
          peer_name(peer).text);
    TRACE("handles " OP_FORMAT, OP_NAME(message));
    CHECK(!envelope_of(message)->handled &&
              (!op_is_in_order(message) || *last < message->submitted),
          "order", OP_FORMAT " is handled twice, or late", OP_NAME(message));
    CHECK(!op_was_cancelled(message), "cancels", OP_FORMAT " ended cancelled, but is handled",
          OP_NAME(message));
    CHECK((uintptr_t)data % 8 == 0 && !memcmp(data, payload_data(message->number), length), "bytes",
          OP_FORMAT " is handled with other bytes", OP_NAME(message));
    envelope_of(message)->handled = true;
    if (op_is_in_order(message))
        *last = message->submitted;
    run_hash(message->number);
    run.activity++;
}

/* The argument is the handler's flag in its actor. */
static void on_message(void *flag, int peer, const void *data, size_t length)
{
    struct actor *actor = &job.actors[((char *)flag - (char *)job.actors) / sizeof *actor];

    handle(actor, (unsigned)((bool *)flag - actor->handlers), peer, data, length);
}

void handler_set(struct actor *actor, unsigned handler, bool set)
{
    actor->handlers[handler] = set;
    leat_on_message(actor->loop, handler, set ? on_message : NULL, &actor->handlers[handler]);
}

void messages_check_handled(const struct actor *actor)
{
    LIST_FOR_EACH (node, &actor->inbound) {
        const struct op *message = op_at(node);
        const struct envelope *envelope = envelope_of(message);
        CHECK(!envelope->active || envelope->handled || !actor->handlers[envelope->tag] ||
                  !message->ended || !is_safe(message),
              "progress", OP_FORMAT " has been sent, and is never handled", OP_NAME(message));
    }
}
