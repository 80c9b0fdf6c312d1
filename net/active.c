/* Running handlers. Frames may arrive inside a submit, so handlers never run on arrival: a source
 * takes the messages from storage, and fetches those that were only announced.
 *
 * Invariant: each sender and handler with a stored message has one mailbox, which is ready, or
 * waiting for its handler, or fetching. It deals with one message at a time, oldest first, which
 * keeps the order and bounds the memory for long messages.
 *
 * An announced length is only a claim. Buffers made on claims add up to at most LEAT_ACTIVE_LIMIT;
 * any other message comes as frames, into a buffer that grows as they arrive. */
#include "net/active.h"

#include <stdio.h>
#include <stdlib.h>

#include "mem/memory.h"
#include "net/intake.h"
#include "net/outbox.h"
#include "net/unexpected.h"
#include "runtime/error.h"
#include "runtime/trace.h"

struct mailbox {
    struct endpoint *endpoint;
    unsigned handler;
    struct list node, index_node;
    void *fetched;  /* the bytes of `fetch`, until they have been handled */
    size_t claimed; /* what that counts against the limit */
    size_t grown;   /* its size, if it is from realloc */
    leat_future fetch;
};

static bool make_handlers(struct active *active)
{
    if (active->handlers)
        return true;
    active->handlers = calloc(HANDLERS, sizeof *active->handlers);
    for (int i = 0; active->handlers && i < HANDLERS; i++)
        list_init(&active->handlers[i].waiting);
    return active->handlers;
}

static struct unexpected *oldest_message(const struct mailbox *mailbox)
{
    const struct endpoint *endpoint = mailbox->endpoint;
    struct match_request request = {
        .tag = mailbox->handler, .mask = LEAT_EXACT, .peer = endpoint->peer};
    struct match_message *found =
        match_find_message(&endpoint->net->matchers[LANE_ACTIVE], &request);

    return found ? CONTAINER_OF(found, struct unexpected, match) : NULL;
}

/* Puts a mailbox that is in no list in line for its next turn, or frees it if it is empty. */
static void requeue(struct mailbox *mailbox)
{
    struct active *active = &mailbox->endpoint->net->active;
    struct handler *handler = &active->handlers[mailbox->handler];

    if (mailbox->fetched || oldest_message(mailbox)) {
        list_append(handler->function ? &active->ready : &handler->waiting, &mailbox->node);
        return;
    }
    queues_remove(&active->mailboxes, mailbox->endpoint->peer, mailbox->handler,
                  &mailbox->index_node);
    pool_free(mailbox);
}

static bool open_mailbox(struct endpoint *endpoint, unsigned handler)
{
    struct active *active = &endpoint->net->active;
    struct mailbox *mailbox = make_handlers(active)
                                  ? pool_alloc(endpoint->net->station.loop->pool, sizeof *mailbox)
                                  : NULL;

    if (!mailbox)
        return false;
    if (!queues_push(&active->mailboxes, endpoint->peer, handler, &mailbox->index_node)) {
        pool_free(mailbox);
        return false;
    }
    mailbox->endpoint = endpoint;
    mailbox->handler = handler;
    mailbox->fetched = NULL;
    mailbox->claimed = mailbox->grown = 0;
    requeue(mailbox);
    return true;
}

void active_on_stored(struct endpoint *endpoint, uint64_t handler)
{
    if (handler >= HANDLERS)
        endpoint_fail(endpoint, -EPROTO, NULL);
    else if (!queues_first(&endpoint->net->active.mailboxes, endpoint->peer, handler) &&
             !open_mailbox(endpoint, (unsigned)handler))
        endpoint_fail(endpoint, -ENOMEM, NULL);
}

/* ---- Fetching a message that was announced ---- */

struct fetch {
    struct mailbox *mailbox;
    struct announcement announcement;
    const struct grant *grant; /* valid while it starts */
};

FUTURE_ARGUMENTS(fetch_of, struct fetch);

/* The sender ends with the same status, and its message has had no effect. */
static void refuse_fetch(struct future *future, int status)
{
    const struct fetch *fetch = fetch_of(future);

    outbox_send_done(fetch->mailbox->endpoint, fetch->announcement.transfer, status, NULL, 0);
    future_end(future, status, NULL);
}

static bool grow(struct transfer *transfer, size_t needed)
{
    struct mailbox *mailbox = fetch_of(transfer->future)->mailbox;
    size_t size = min_size(2 * needed, transfer->length);

    if (needed <= mailbox->grown)
        return true;

    void *bytes = realloc(mailbox->fetched, size);
    if (!bytes) {
        endpoint_fail(transfer->endpoint, -ENOMEM, "no memory for an active message of the peer");
        return false;
    }
    transfer->buffer.base = mailbox->fetched = bytes;
    mailbox->grown = size;
    return true;
}

/* Both of these return false, with no effect, when memory is out. */
static bool fetch_by_frames(struct future *future)
{
    const struct fetch *fetch = fetch_of(future);
    /* Once the sender has sent its frames it cannot be refused, so what is hopeless is now. */
    struct transfer *transfer =
        future->length > future_loop(future)->pool->memory->arena.machine_size
            ? NULL
            : transfer_create(fetch->mailbox->endpoint, future, host_buffer(NULL), future->length);

    if (!transfer)
        return false;
    transfer->partner = fetch->announcement.transfer;
    transfer->grow = grow;
    intake_pull(transfer, BY_FRAMES);
    return true;
}

static bool fetch_on_claim(struct future *future)
{
    const struct fetch *fetch = fetch_of(future);
    struct mailbox *mailbox = fetch->mailbox;
    size_t length = future->length;

    if (!(mailbox->fetched = pool_alloc(future_loop(future)->pool, length ? length : 1)))
        return false;
    mailbox->claimed = length;
    mailbox->endpoint->net->active.claimed += length;
    rendezvous_fetch(mailbox->endpoint, future, &fetch->announcement, fetch->grant,
                     host_buffer(mailbox->fetched), length);
    return true;
}

static void fetch_start(struct future *future)
{
    const struct fetch *fetch = fetch_of(future);
    leat_loop *loop = future_loop(future);
    size_t length = future->length = fetch->announcement.length;
    bool fits = length <= loop->settings->active_limit - loop->net->active.claimed;

    if (load_relaxed(&loop->closing)) {
        refuse_fetch(future, -ECANCELED);
    } else if (!(fits ? fetch_on_claim(future) : fetch_by_frames(future))) {
        log_write(&loop->log, LOG_WARN, "no memory for an active message of %zu bytes from %s",
                  length, peer_name(fetch->mailbox->endpoint->peer).text);
        refuse_fetch(future, -ENOMEM);
    }
}

static void fetch_describe(const struct future *future, char *text, size_t size)
{
    const struct mailbox *mailbox = fetch_of(future)->mailbox;

    snprintf(text, size, "of %zu bytes from %s, for handler %u", future->length,
             peer_name(mailbox->endpoint->peer).text, mailbox->handler);
}

static const struct operation fetch_operation = {
    .name = "arrival of an active message",
    .waits_for = "its bytes to be copied",
    .start = fetch_start,
    .describe = fetch_describe,
    .discard = refuse_fetch,
};

static void drop_fetched(struct mailbox *mailbox)
{
    if (mailbox->grown)
        free(mailbox->fetched);
    else if (mailbox->fetched)
        pool_free(mailbox->fetched);
    mailbox->endpoint->net->active.claimed -= mailbox->claimed;
    mailbox->fetched = NULL;
    mailbox->claimed = mailbox->grown = 0;
}

static void serve(struct mailbox *mailbox);

static void on_fetched(leat_future *f, void *mailbox)
{
    if (f->status == 0) {
        serve(mailbox);
        return;
    }
    drop_fetched(mailbox);
    requeue(mailbox);
}

/* False if the message is no more: its sender has withdrawn it, or is lost. */
static bool begin_fetch(struct mailbox *mailbox, const struct unexpected *message)
{
    const struct announcement *announcement = &message->announcement;
    struct endpoint *endpoint = mailbox->endpoint;

    if (endpoint->status || !rendezvous_claim(endpoint, announcement))
        return false;

    struct future *future = future_prepare(&mailbox->fetch, &fetch_operation);
    *fetch_of(future) = (struct fetch){mailbox, *announcement, unexpected_grant(message)};
    leat_then(&mailbox->fetch, on_fetched, mailbox);
    future_spawn(endpoint->net->station.loop, future);
    return true;
}

/* ---- Serving ---- */

static void handle(const struct mailbox *mailbox, const void *data,
                   const struct announcement *announcement)
{
    struct net *net = mailbox->endpoint->net;
    leat_loop *loop = net->station.loop;
    const struct handler *handler = &net->active.handlers[mailbox->handler];

    net_count(net, COUNTER_NET_HANDLED, 1);
    if (unlikely(loop->trace))
        trace_handler_begin(loop, mailbox->handler, mailbox->endpoint->peer, announcement->number);
    handler->function(handler->arg, mailbox->endpoint->peer, data, announcement->length);
    if (unlikely(loop->trace))
        trace_handler_end(loop);
}

/* One step for a mailbox that is in no list. Only here is a whole message dropped, so it outlasts
 * whatever its handler does. */
static void serve(struct mailbox *mailbox)
{
    bool is_set = mailbox->endpoint->net->active.handlers[mailbox->handler].function;
    struct unexpected *message = is_set && !mailbox->fetched ? oldest_message(mailbox) : NULL;
    bool fetching = false;

    if (is_set && mailbox->fetched) {
        handle(mailbox, mailbox->fetched, &fetch_of(future_of(&mailbox->fetch))->announcement);
        drop_fetched(mailbox);
    } else if (message) {
        if (message->announced)
            fetching = begin_fetch(mailbox, message);
        else
            handle(mailbox, message->bytes, &message->announcement);
        unexpected_drop(message);
    }
    if (!fetching)
        requeue(mailbox);
}

static int active_poll(struct source *source, int budget)
{
    struct active *active = CONTAINER_OF(source, struct active, source);
    int count = 0;

    for (struct list *node; count < budget && (node = list_pop(&active->ready)); count++)
        serve(CONTAINER_OF(node, struct mailbox, node));
    return count;
}

static bool active_arm(struct source *source)
{
    return list_empty(&CONTAINER_OF(source, struct active, source)->ready);
}

static const struct source_ops source_ops = {.poll = active_poll, .arm = active_arm};

int leat_on_message(leat_loop *loop, unsigned handler, leat_handler *function, void *arg)
{
    int status = loop_check_holder(loop, "leat_on_message");

    if (status < 0)
        return status;
    if (handler >= HANDLERS)
        return error_set(-EINVAL, "leat_on_message: handlers run from 0 to 255, not to %u",
                         handler);

    struct active *active = &loop->net->active;
    if (!make_handlers(active))
        return error_set(-ENOMEM, "leat_on_message: no memory for the table of handlers");
    loop_enter(loop);
    if (!active->source.ops)
        source_add(loop, &active->source, &source_ops);
    active->handlers[handler].function = function;
    active->handlers[handler].arg = arg;
    for (struct list *node; function && (node = list_pop(&active->handlers[handler].waiting));)
        list_append(&active->ready, node);
    return 0;
}

void active_warn_of_unset(const struct active *active, const leat_loop *loop, const char *fate)
{
    for (int i = 0; active->handlers && i < HANDLERS; i++) {
        const struct list *waiting = &active->handlers[i].waiting;
        if (!list_empty(waiting))
            log_write(
                &loop->log, LOG_WARN,
                "handler %d is not set, so active messages for it, the first from %s, %s", i,
                peer_name(CONTAINER_OF(waiting->next, struct mailbox, node)->endpoint->peer).text,
                fate);
    }
}

void active_init(struct active *active)
{
    list_init(&active->ready);
}

static void free_grown(struct list *mailboxes)
{
    LIST_FOR_EACH (node, mailboxes) {
        struct mailbox *mailbox = CONTAINER_OF(node, struct mailbox, node);
        if (mailbox->grown)
            free(mailbox->fetched);
    }
}

/* Mailboxes go with the pool. */
void active_destroy(struct active *active, leat_loop *loop)
{
    free_grown(&active->ready);
    for (int i = 0; active->handlers && i < HANDLERS; i++)
        free_grown(&active->handlers[i].waiting);
    if (active->source.ops)
        source_remove(loop, &active->source);
    queues_destroy(&active->mailboxes);
    free(active->handlers);
}
