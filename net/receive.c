/* Requests meet messages here, whichever comes first. A probe takes its place in line like a
 * receive, so what it reports does not depend on when the message arrived. */
#include "net/receive.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/arrow.h"
#include "net/bytes.h"
#include "net/flow.h"
#include "net/intake.h"
#include "net/near_miss.h"
#include "net/outbox.h"
#include "net/unexpected.h"
#include "runtime/plain.h"

/* The unfiled receives are the newest in the list of fresh ones: any other way of posting, and any
 * way of matching but the short one, comes here first. */
void receive_file_stragglers(leat_loop *loop)
{
    struct list *fresh = &loop->net->matchers[LANE_TAGGED].fresh;

    for (struct list *node = fresh->previous, *older; node != fresh; node = older) {
        struct receive *receive = CONTAINER_OF(node, struct receive, match.node);
        struct future *future = future_of_arguments(receive);
        if (future_is_filed(future))
            return;
        older = node->previous;
        if (unlikely(!future_file(future, loop))) {
            list_unlink(node);
            future_end(future, -ENOMEM, NULL);
            continue;
        }
        ++*receive->tally;
    }
}

static void unpost(struct matcher *matcher, struct receive *receive)
{
    match_unpost(matcher, &receive->match);
    if (future_is_filed(future_of_arguments(receive)))
        --*receive->tally;
    receive->tally = NULL;
}

/* Only a device's copy, which ends the future later, needs a transfer. */
static NOINLINE void unpack(struct endpoint *endpoint, struct receive *receive, const void *bytes,
                            size_t length, int status)
{
    struct future *future = future_of_arguments(receive);
    struct buffer buffer = buffer_of(future, receive->data);

    if (buffer_is_host(&buffer)) {
        layout_copy(buffer_span(&buffer, 0), (struct span){(char *)bytes, NULL, 0}, length);
        future_end(future, status, NULL);
        return;
    }

    struct transfer *transfer = transfer_create(endpoint, future, buffer, length);
    if (!transfer) {
        future_end(future, -ENOMEM, NULL);
        return;
    }
    transfer->result = status;
    intake_store(transfer, bytes, length);
    transfer_end(transfer, 0);
}

static void take_bytes(struct endpoint *endpoint, struct receive *receive, uint64_t tag,
                       const void *bytes, size_t length)
{
    struct future *future = future_of_arguments(receive);
    int status = length > receive->capacity ? -EMSGSIZE : 0;

    receive_set_envelope(future, endpoint->peer, tag, length);
    if (unlikely(receive->probe)) {
        future_end(future, 0, NULL);
        return;
    }
    net_count(endpoint->net, COUNTER_NET_RECEIVES, 1);
    length = min_size(length, receive->capacity);
    if (!buffer_of_is_simple(future)) {
        unpack(endpoint, receive, bytes, length, status);
        return;
    }
    copy_bytes(receive->data, bytes, length);
    future_end(future, status, NULL);
}

/* False if the sender has withdrawn it. Otherwise a receive has claimed it for good. */
static bool claim(struct endpoint *endpoint, const struct receive *receive,
                  const struct announcement *announcement)
{
    return receive->probe ? rendezvous_is_on_offer(endpoint, announcement)
                          : rendezvous_claim(endpoint, announcement);
}

static void take_announced(struct endpoint *endpoint, struct receive *receive, uint64_t tag,
                           const struct announcement *announcement, const struct grant *grant)
{
    struct future *future = future_of_arguments(receive);

    receive_set_envelope(future, endpoint->peer, tag, announcement->length);
    if (receive->probe) {
        future_end(future, 0, NULL);
        return;
    }
    net_count(endpoint->net, COUNTER_NET_RECEIVES, 1);
    arrow_end(endpoint, receive, announcement->number);
    rendezvous_fetch(endpoint, future, announcement, grant, buffer_of(future, receive->data),
                     receive->capacity);
}

static struct receive *find_request(const struct endpoint *endpoint, struct frame frame)
{
    if (!list_empty(&endpoint->net->matchers[LANE_TAGGED].fresh))
        receive_file_stragglers(endpoint->net->station.loop);
    struct match_request *request =
        match_find_request(&endpoint->net->matchers[frame.lane], endpoint->peer, frame.word);

    return request ? CONTAINER_OF(request, struct receive, match) : NULL;
}

/* Most messages fit the oldest receive, which then needs neither a search nor the loop's table. */
static bool take_in_order(struct endpoint *endpoint, struct frame frame, const void *body)
{
    struct matcher *matcher = &endpoint->net->matchers[frame.lane];
    leat_loop *loop = endpoint->net->station.loop;

    if (matcher->passed || list_empty(&matcher->fresh))
        return false;

    struct receive *receive = CONTAINER_OF(matcher->fresh.next, struct receive, match.node);
    if (future_is_filed(future_of_arguments(receive)) || frame.length > receive->capacity ||
        !match_accepts(&receive->match, endpoint->peer, frame.word))
        return false;
    match_unpost_until(matcher, receive->match.node.next);
    copy_bytes(receive->data, body, frame.length);
    loop->counters[COUNTER_NET_RECEIVES]++;
    receive_succeed(receive, loop, false, endpoint->peer, frame.word, frame.length);
    return true;
}

bool receive_on_eager(struct endpoint *endpoint, struct frame frame, const void *body)
{
    uint32_t number = arrow_number(endpoint);

    if (unlikely(!account_spend(&endpoint->eager, (size_t)frame.length + MESSAGE_COST)))
        return false;
    if (unlikely(frame.length >= CREDIT_WORTH_WIDENING) && endpoint->link->long_eager)
        account_widen(&endpoint->eager, &endpoint->net->eager_budget);

    bool taken = take_in_order(endpoint, frame, body);
    for (struct receive *receive; !taken && (receive = find_request(endpoint, frame));) {
        taken = !receive->probe;
        unpost(&endpoint->net->matchers[receive->lane], receive);
        arrow_end(endpoint, receive, number);
        take_bytes(endpoint, receive, frame.word, body, frame.length);
    }
    if (!taken)
        unexpected_store(endpoint, frame, number, body);
    if (unlikely(account_is_low(&endpoint->eager)))
        flow_review(endpoint);
    return true;
}

bool receive_on_announce(struct endpoint *endpoint, struct frame frame,
                         const struct announce_body *body)
{
    struct announcement announcement = {body->transfer, body->length, frame.ticket,
                                        arrow_number(endpoint)};
    struct account *account = flow_announce_account(endpoint, (enum lane)frame.lane);
    bool gone = false;

    if (frame.ticket != NO_TICKET && (frame.ticket >= LINK_TICKETS || !endpoint->link->theirs))
        return false;
    if (!lane_is_for_collectives((enum lane)frame.lane) && !account_spend(account, MESSAGE_COST))
        return false;
    for (struct receive *receive; !gone && (receive = find_request(endpoint, frame));) {
        if (!claim(endpoint, receive, &announcement)) {
            gone = true; /* withdrawn */
            break;
        }
        gone = !receive->probe;
        unpost(&endpoint->net->matchers[receive->lane], receive);
        take_announced(endpoint, receive, frame.word, &announcement, &body->grant);
    }
    if (!gone)
        unexpected_store_announcement(endpoint, frame, &announcement, &body->grant);
    if (account_is_low(account))
        flow_review(endpoint);
    return true;
}

void receive_on_withdraw(struct endpoint *endpoint, uint64_t transfer)
{
    struct unexpected *message = unexpected_find(endpoint, transfer);

    if (!message)
        return; /* a receive came first, and its answer is on the way */
    if (message->announcement.ticket == NO_TICKET)
        outbox_send_done(endpoint, transfer, -ECANCELED, NULL, 0);
    unexpected_drop(message);
}

/* False if no stored message matches. Otherwise the future may be gone. */
static bool take_stored(struct net *net, struct receive *receive)
{
    struct match_message *found;

    while ((found = match_find_message(&net->matchers[receive->lane], &receive->match))) {
        struct unexpected *message = CONTAINER_OF(found, struct unexpected, match);
        const struct announcement *announcement = &message->announcement;
        bool consumes = !receive->probe;

        if (!message->announced) {
            arrow_end(message->endpoint, receive, announcement->number);
            take_bytes(message->endpoint, receive, found->tag, message->bytes,
                       announcement->length);
        } else if (message->endpoint->status && receive->match.peer != LEAT_ANY_PEER) {
            receive_set_envelope(future_of_arguments(receive), found->peer, found->tag, 0);
            endpoint_end_future(message->endpoint, future_of_arguments(receive), false);
        } else if (!message->endpoint->status && claim(message->endpoint, receive, announcement)) {
            take_announced(message->endpoint, receive, found->tag, announcement,
                           unexpected_grant(message));
        } else {
            unexpected_drop(message);
            continue;
        }
        if (consumes)
            unexpected_drop(message);
        return true;
    }
    return false;
}

static inline void post(struct matcher *matcher, struct receive *receive, size_t *tally)
{
    match_post(matcher, &receive->match);
    receive->tally = tally;
    ++*tally;
}

static void receive_start(struct future *future)
{
    struct receive *receive = receive_of(future);
    struct net *net = future_loop(future)->net;
    struct endpoint *endpoint = NULL;

    if (!buffer_check(future, receive->data, receive->capacity))
        return;
    receive->tally = NULL;
    receive_file_stragglers(future_loop(future));
    if (receive->match.peer != LEAT_ANY_PEER) {
        endpoint = endpoint_for(future, receive->match.peer);
        if (unlikely(!endpoint))
            return;
    }
    if (take_stored(net, receive))
        return;
    if (!endpoint) {
        post(&net->matchers[receive->lane], receive, &net->any_peer_requests);
        flow_review_starved(net);
    } else if (endpoint->status) {
        endpoint_end_future(endpoint, future, false);
    } else {
        post(&net->matchers[receive->lane], receive, &endpoint->requests[receive->lane]);
        if (!list_empty(&endpoint->starved))
            flow_review(endpoint);
    }
}

/* Only users submit, so the lane is the tagged one. */
static ALWAYS_INLINE leat_future *submit_host(leat_loop *loop, struct future *future)
{
    struct receive *receive = receive_of(future);

    if (unlikely(!future_is_plain(loop, future)))
        return future_submit(loop, future);

    struct matcher *matcher = &loop->net->matchers[LANE_TAGGED];
    const struct recent_endpoint *recent = endpoint_recent(loop->net, receive->match.peer);
    if (unlikely(recent->peer != receive->match.peer) ||
        unlikely(!buffer_is_plain(receive->data, receive->capacity)) ||
        unlikely(!list_empty(&matcher->arrivals)))
        return future_submit(loop, future);
    receive->tally = &recent->endpoint->requests[LANE_TAGGED];
    match_post(matcher, &receive->match);
    return future_submit_unfiled(loop, future);
}

static NOINLINE leat_future *submit_any_kind(leat_loop *loop, struct future *future)
{
    return buffer_proves_host(loop, future, receive_of(future)->data) ? submit_host(loop, future)
                                                                      : future_submit(loop, future);
}

static leat_future *receive_submit(leat_loop *loop, struct future *future)
{
    return unlikely(loop->detects_kinds) ? submit_any_kind(loop, future)
                                         : submit_host(loop, future);
}

static int receive_cancel(struct future *future)
{
    if (!receive_of(future)->tally)
        return -EALREADY;
    unpost(&future_loop(future)->net->matchers[receive_of(future)->lane], receive_of(future));
    receive_set_envelope(future, receive_of(future)->match.peer, 0, 0);
    future_end(future, -ECANCELED, NULL);
    return 0;
}

static void receive_describe(const struct future *future, char *text, size_t size)
{
    const struct receive *receive = receive_of(future);
    char room[96] = "", mask[32] = "";

    if (future->phase == FUTURE_ENDED && future->length > receive->capacity && !receive->probe)
        snprintf(room, sizeof room, "into %zu bytes of a message of %zu ", receive->capacity,
                 future->length);
    else if (!receive->probe)
        snprintf(room, sizeof room, "of up to %zu bytes ", receive->capacity);
    if (receive->match.mask != LEAT_EXACT)
        snprintf(mask, sizeof mask, ", mask 0x%" PRIx64, receive->match.mask);
    snprintf(text, size, "%sfrom %s, tag 0x%" PRIx64 "%s", room,
             peer_name(receive->match.peer).text, receive->match.tag,
             receive->lane == LANE_TAGGED ? mask : ", for a collective");
}

static const struct operation receive_operation = {
    .name = "receive",
    .waits_for = "a matching message",
    .accepts = FUTURE_NOT_SIMPLE,
    .start = receive_start,
    .submit = receive_submit,
    .cancel = receive_cancel,
    .describe = receive_describe,
    .explain = near_miss_explain,
};

static const struct operation probe_operation = {
    .name = "probe",
    .waits_for = "a matching message",
    .start = receive_start,
    .cancel = receive_cancel,
    .describe = receive_describe,
    .explain = near_miss_explain,
};

void receive_abandon(struct endpoint *endpoint)
{
    const struct table *futures = loop_futures(endpoint->net->station.loop);

    for (uint32_t slot = 0; slot < futures->size; slot++) {
        struct future *future = table_get(futures, slot);
        if (!future || future->operation->start != receive_start || future->phase != FUTURE_STARTED)
            continue;
        struct receive *receive = receive_of(future);
        if (receive->tally && receive->match.peer == endpoint->peer) {
            unpost(&endpoint->net->matchers[receive->lane], receive);
            receive_set_envelope(future, endpoint->peer, 0, 0);
            endpoint_end_future(endpoint, future, false);
        }
    }
    unexpected_drop_announcements(endpoint);
}

struct future *receive_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                               uint64_t mask, void *data, size_t capacity)
{
    struct future *future = future_prepare(f, &receive_operation);

    if (likely(future)) {
        struct receive *receive = receive_of(future);
        receive->match.tag = tag;
        receive->match.mask = mask;
        receive->match.peer = peer;
        receive->data = data;
        receive->capacity = capacity;
        receive->lane = (uint8_t)lane;
        receive->probe = false;
    }
    return future;
}

leat_future *leat_prep_recv(leat_future *f, int peer, uint64_t tag, uint64_t mask, void *data,
                            size_t capacity)
{
    return future_public(receive_prepare(f, LANE_TAGGED, peer, tag, mask, data, capacity));
}

leat_future *leat_prep_probe(leat_future *f, int peer, uint64_t tag, uint64_t mask)
{
    struct future *future = receive_prepare(f, LANE_TAGGED, peer, tag, mask, NULL, 0);

    if (future) {
        future->operation = &probe_operation;
        receive_of(future)->probe = true;
    }
    return f;
}

int64_t leat_recv(leat_loop *loop, int peer, uint64_t tag, void *data, size_t capacity)
{
    leat_future f;
    int status =
        await_new(loop, receive_prepare(&f, LANE_TAGGED, peer, tag, LEAT_EXACT, data, capacity),
                  receive_submit);

    return status < 0 ? status : (int64_t)f.length;
}
