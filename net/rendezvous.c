/* Both ends of a rendezvous. Invariant: the receiver neither answers nor pulls until every chunk
 * that the sender claimed is over, so neither future ends while its buffer is in use. */
#include "net/rendezvous.h"

#include "net/backstop.h"
#include "net/direct.h"
#include "net/intake.h"
#include "net/outbox.h"
#include "net/supply.h"
#include "runtime/sanitizer.h"

/* A helper's chunk is soon over, unless the helper has lost its core. */
enum { PATIENT_STEPS = 8192 };
#define NAP (200 * MICROSECOND)

/* Below this, inviting the sender costs more than its half of the copy saves. */
enum { WORTH_SHARING = 64 * 1024 };

/* Copies the chunk at `start`, of a message whose first `length` bytes are wanted. */
static bool copy_chunk(struct transfer *transfer, enum direction direction, size_t start,
                       size_t length)
{
    return direct_copy_message(transfer->endpoint, direction,
                               place_after(transfer->message.remote, start),
                               transfer->buffer.base + start, length);
}

/* ---- The sender ---- */

static uint16_t take_ticket(struct endpoint *endpoint)
{
    if (!endpoint->link->direct || !endpoint->link->mine)
        return NO_TICKET;
    for (unsigned word = 0; word < COUNT_OF(endpoint->tickets_used); word++) {
        if (endpoint->tickets_used[word] == UINT64_MAX)
            continue;
        unsigned bit = (unsigned)__builtin_ctzll(~endpoint->tickets_used[word]);
        endpoint->tickets_used[word] |= UINT64_C(1) << bit;
        return (uint16_t)(64 * word + bit);
    }
    return NO_TICKET;
}

static struct ticket *own_ticket(const struct transfer *offer)
{
    return &offer->endpoint->link->mine->tickets[offer->own_ticket];
}

static void offer_ticket(struct transfer *offer)
{
    offer->own_ticket = take_ticket(offer->endpoint);
    if (offer->own_ticket == NO_TICKET)
        return;

    /* The announcement publishes these. */
    struct ticket *ticket = own_ticket(offer);
    store_relaxed(&ticket->claimed, 0);
    store_relaxed(&ticket->helped, 0);
    store_relaxed(&ticket->help_failed, 0);
    store_relaxed(&ticket->offer, offer->number);
}

bool rendezvous_offer(struct transfer *offer, struct frame frame)
{
    struct announce_body body;

    if (offer->own_ticket == NO_TICKET)
        offer_ticket(offer);
    body.transfer = offer->number;
    body.length = offer->length;
    supply_grant(offer, &body.grant);
    frame.type = FRAME_ANNOUNCE;
    frame.ticket = offer->own_ticket;
    frame.length = (uint32_t)(offsetof(struct announce_body, grant) + grant_size(&body.grant));
    if (!endpoint_send(offer->endpoint, frame, &body))
        return false;
    offer->state = TRANSFER_OFFERED;
    offer->message.withdrawing = false;
    return true;
}

int rendezvous_withdraw(struct transfer *offer)
{
    uint64_t number = offer->number;
    bool ticketed = offer->own_ticket != NO_TICKET;

    if (offer->state != TRANSFER_OFFERED)
        return offer->state == TRANSFER_OVER && offer->result == -ECANCELED ? 0 : -EALREADY;
    if (ticketed && !atomic_compare_exchange_strong(&own_ticket(offer)->offer, &number, 0))
        return -EALREADY;
    if (!offer->message.withdrawing)
        outbox_send(offer->endpoint, (struct frame){.type = FRAME_WITHDRAW, .word = number}, NULL);
    if (!ticketed) {
        offer->message.withdrawing = true;
        offer->future->reason = "the receiver to say whether it has taken the message";
        return LEAT_PENDING;
    }
    transfer_end(offer, -ECANCELED);
    return 0;
}

static size_t help_step(struct transfer *offer)
{
    struct ticket *ticket = own_ticket(offer);
    size_t start = atomic_fetch_add(&ticket->claimed, offer->message.chunk);

    if (start >= offer->message.shared_length) {
        transfer_wait(offer, TRANSFER_OFFERED);
        return 0;
    }

    size_t length = min_size(offer->message.chunk, offer->message.shared_length - start);
    if (copy_chunk(offer, TO_PEER, start, length)) {
        net_count(offer->endpoint->net, COUNTER_NET_BYTES_HELPED, length);
    } else {
        store_relaxed(&ticket->help_failed, 1);
        transfer_wait(offer, TRANSFER_OFFERED);
    }
    tsan_release(offer->endpoint->link->tsan_word);
    atomic_fetch_add_explicit(&ticket->helped, length, memory_order_release);
    return length;
}

bool rendezvous_on_help(struct endpoint *endpoint, uint64_t number, const struct help_body *help)
{
    struct transfer *offer = transfer_find(endpoint, number);

    if (!offer || offer->state != TRANSFER_OFFERED || offer->own_ticket == NO_TICKET ||
        help->length > offer->length || !buffer_is_simple(&offer->buffer))
        return false;
    offer->future->reason = "the receiver to finish copying";
    if (endpoint->net->station.loop->settings->sender_help &&
        direct_maps(endpoint, help->place, help->length)) {
        offer->message.remote = help->place;
        offer->message.shared_length = help->length;
        offer->message.chunk = help->chunk;
        transfer_help(offer, help_step);
    }
    return true;
}

/* ---- The receiver ---- */

static struct ticket *their_ticket(const struct endpoint *endpoint, uint16_t index)
{
    return &endpoint->link->theirs->tickets[index];
}

bool rendezvous_is_on_offer(const struct endpoint *endpoint,
                            const struct announcement *announcement)
{
    if (announcement->ticket == NO_TICKET)
        return true;
    return load_relaxed(&their_ticket(endpoint, announcement->ticket)->offer) ==
           announcement->transfer;
}

bool rendezvous_claim(const struct endpoint *endpoint, const struct announcement *announcement)
{
    uint64_t number = announcement->transfer;

    if (announcement->ticket == NO_TICKET)
        return true;
    return atomic_compare_exchange_strong(&their_ticket(endpoint, announcement->ticket)->offer,
                                          &number, 0);
}

static void answer(struct transfer *fetch)
{
    fetch->answers = true;
    transfer_end(fetch, 0);
}

static size_t fetch_alone(struct transfer *fetch)
{
    size_t length = min_size(fetch->message.chunk, fetch->length - fetch->moved);

    if (!copy_chunk(fetch, FROM_PEER, fetch->moved, length))
        intake_pull(fetch, BY_FRAMES);
    else if ((fetch->moved += length) == fetch->length)
        answer(fetch);
    return length;
}

static size_t await_helper(struct transfer *fetch);

static void on_nap_over(struct timer *nap)
{
    transfer_copy(CONTAINER_OF(nap, struct transfer, nap), await_helper);
}

static size_t await_helper(struct transfer *fetch)
{
    struct ticket *ticket = their_ticket(fetch->endpoint, fetch->message.ticket);

    if (fetch->moved + load_acquire(&ticket->helped) >= fetch->length) {
        tsan_acquire(fetch->endpoint->link->tsan_word);
        if (fetch->message.failed || load_relaxed(&ticket->help_failed)) {
            fetch->moved = 0;
            transfer_copy(fetch, fetch_alone);
        } else {
            answer(fetch);
        }
    } else if (fetch->message.idle_steps++ < PATIENT_STEPS) {
        transfer_copy(fetch, await_helper); /* behind the others */
    } else {
        transfer_wait(fetch, TRANSFER_COPYING);
        timer_start(&fetch->endpoint->net->station.loop->timers, &fetch->nap, clock_after(NAP),
                    on_nap_over);
    }
    return 0;
}

/* `moved` counts the bytes that this end has claimed. */
static size_t fetch_shared(struct transfer *fetch)
{
    struct ticket *ticket = their_ticket(fetch->endpoint, fetch->message.ticket);
    size_t start =
        min_size(atomic_fetch_add(&ticket->claimed, fetch->message.chunk), fetch->length);
    size_t length = min_size(fetch->message.chunk, fetch->length - start);

    fetch->moved += length;
    if (length && !copy_chunk(fetch, FROM_PEER, start, length)) {
        /* Claims all the rest, so that the helper stops and the message can start afresh. */
        fetch->message.failed = true;
        fetch->moved += fetch->length -
                        min_size(atomic_exchange(&ticket->claimed, fetch->length), fetch->length);
    }
    if (fetch->message.failed || start + length == fetch->length)
        await_helper(fetch);
    return length;
}

/* False, with no effect, if the sender's help would not pay, or it could not map the buffer. */
static bool invite_help(struct transfer *fetch)
{
    const struct station *station = &fetch->endpoint->net->station;

    if (fetch->length < WORTH_SHARING && fetch->length <= fetch->message.chunk)
        return false;

    struct help_body help = {
        memory_place(station->memory, fetch->buffer.base, fetch->length), fetch->length,
        min_size(fetch->message.chunk, round_up(fetch->length / 2, CACHE_LINE))};
    if (help.place.offset == OUTSIDE_ARENA &&
        peer_rank(fetch->endpoint->peer) != station->job->rank)
        return false;
    fetch->message.chunk = help.chunk;
    fetch->message.failed = false;
    fetch->message.idle_steps = 0;
    outbox_send(fetch->endpoint,
                (struct frame){.type = FRAME_HELP, .length = sizeof help, .word = fetch->partner},
                &help);
    transfer_copy(fetch, fetch_shared);
    return true;
}

void rendezvous_fetch(struct endpoint *endpoint, struct future *future,
                      const struct announcement *announcement, const struct grant *grant,
                      struct buffer buffer, size_t capacity)
{
    const struct station *station = &endpoint->net->station;
    const struct settings *settings = station->loop->settings;
    struct transfer *fetch =
        transfer_create(endpoint, future, buffer, min_size(announcement->length, capacity));

    if (!fetch) {
        endpoint_fail(endpoint, -ENOMEM, NULL);
        future_end(future, -ENOMEM, NULL);
        return;
    }
    fetch->result = announcement->length > capacity ? -EMSGSIZE : 0;
    fetch->partner = announcement->transfer;
    fetch->message.ticket = announcement->ticket;
    fetch->message.chunk = settings->copy_chunk;
    future->reason = "its bytes to be copied";

    if (!fetch->length) {
        answer(fetch);
        return;
    }
    if (unlikely(grant->way != GRANT_PLACE || !buffer_is_simple(&buffer))) {
        intake_grant(fetch, grant);
        return;
    }
    fetch->message.remote = grant->place;

    bool may_help = settings->sender_help && announcement->ticket != NO_TICKET &&
                    endpoint->peer != station->peer;
    bool mapped = direct_maps(endpoint, grant->place, fetch->length);
    if (!mapped && !direct_reads(endpoint, grant->place))
        intake_pull(fetch, BY_FRAMES);
    else if (!mapped && may_help)
        backstop_pull(fetch);
    else if (!may_help || !invite_help(fetch))
        transfer_copy(fetch, fetch_alone);
}
