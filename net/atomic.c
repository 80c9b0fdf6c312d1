/* Both ends of a remote atomic. Each is one atomic instruction of a CPU on the word itself: the
 * initiator's where it has the word mapped, and otherwise that of the loop that owns the key. No
 * copy is ever involved, so all the ways are atomic against each other.
 *
 * Invariant: the owner is asked at most once, and only if the word has not been touched. */
#include "net/atomic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "net/direct.h"
#include "net/outbox.h"
#include "net/rma.h"
#include "net/transfer.h"

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would not reach across processes");

/* Returns what the word held. */
static uint64_t apply(enum frame_type type, const struct atomic_body *request,
                      _Atomic uint64_t *word)
{
    uint64_t old = request->expected;

    if (type == FRAME_FETCH_ADD)
        return atomic_fetch_add(word, request->operand);
    atomic_compare_exchange_strong(word, &old, request->operand);
    return old;
}

static int check_region(const struct leat_region *region, const struct atomic_body *request)
{
    int status = region_check(region, request->generation, LEAT_REMOTE_ATOMIC, request->offset,
                              sizeof(uint64_t));

    return status == 0 && region->kind != LEAT_HOST ? -EOPNOTSUPP : status;
}

/* ---- The initiator ---- */

/* What a direct attempt comes to, if not to a status. */
enum { UNTOUCHED = 1, IN_DOUBT };

struct update {
    const leat_key *key;
    void *old; /* or NULL */
    uint64_t unwanted;
    enum frame_type type;
    struct atomic_body request;
};

FUTURE_ARGUMENTS(update_of, struct update);

static void *result_place(struct update *update)
{
    return update->old ? update->old : &update->unwanted;
}

static int apply_directly(struct endpoint *endpoint, const struct key *key, struct update *update)
{
    struct link *link = endpoint->link;
    const struct atomic_body *request = &update->request;
    uint64_t old = 0;

    if (!direct_enter(endpoint, key->generation))
        return UNTOUCHED;

    const struct leat_region *region = direct_region(endpoint, key);
    int status = region ? check_region(region, request) : UNTOUCHED;
    if (status == 0) {
        void *word = link->ops->view(link, place_after(region->place, request->offset), sizeof old);
        if (word)
            old = apply(update->type, request, word);
        else
            status = UNTOUCHED;
    }
    if (!direct_leave(endpoint))
        return status == 0 ? IN_DOUBT : UNTOUCHED;
    if (status == 0)
        memcpy(result_place(update), &old, sizeof old);
    return status;
}

/* The answer is the old value as a data frame, or a refusal. */
static void ask_owner(struct transfer *transfer)
{
    const struct update *update = update_of(transfer->future);
    struct frame frame = {
        .type = (uint8_t)update->type, .length = sizeof update->request, .word = transfer->number};

    transfer->future->reason = "the loop that registered the region to be polled";
    transfer_wait(transfer, TRANSFER_FILLING);
    outbox_send(transfer->endpoint, frame, &update->request);
}

static size_t update_step(struct transfer *transfer)
{
    int outcome =
        apply_directly(transfer->endpoint, &transfer->access.key, update_of(transfer->future));

    if (outcome == UNTOUCHED) {
        ask_owner(transfer);
    } else if (outcome == IN_DOUBT) {
        /* The owner has shut us out, so the endpoint is about to fail, and will say why. */
        transfer->future->reason = "the owner of the region to finish hanging up";
        transfer_wait(transfer, TRANSFER_COPYING);
    } else {
        transfer_end(transfer, outcome);
    }
    return sizeof(uint64_t);
}

/* Reads the key and checks the request against it. On failure it has ended the future. */
static bool check_request(struct future *future, struct key *key)
{
    struct update *update = update_of(future);
    uint64_t offset = update->request.offset;

    if (!update->key ||
        !key_decode(update->key, future_loop(future)->pool->memory->key_salt, key)) {
        future_end(future, -EINVAL, BAD_KEY);
        return false;
    }
    future->peer = key->owner;
    update->request.generation = key->generation;
    update->request.index = key->index;
    if (!(key->access & LEAT_REMOTE_ATOMIC))
        future_end(future, -EACCES, "the region was registered without LEAT_REMOTE_ATOMIC");
    else if (key->kind != LEAT_HOST ||
             (update->old &&
              kind_of(&future_loop(future)->pool->memory->kinds, update->old) != &host_kind))
        future_end(future, -EOPNOTSUPP,
                   "an atomic's word, and its old value, must be in host memory");
    else if (!range_fits(offset, sizeof(uint64_t), key->length))
        future_end(future, -ERANGE, NULL);
    else if (offset % sizeof(uint64_t))
        future_end(future, -EINVAL, "the offset of an atomic must be a multiple of 8");
    else
        return true;
    return false;
}

static void update_start(struct future *future)
{
    struct net *net = future_loop(future)->net;
    struct key key;

    if (!check_request(future, &key))
        return;

    struct endpoint *endpoint = rma_endpoint_for(future, &key);
    if (!endpoint)
        return;

    /* The record comes first, so that -ENOMEM means no effect. */
    struct transfer *transfer = transfer_create(
        endpoint, future, host_buffer(result_place(update_of(future))), sizeof(uint64_t));
    if (!transfer) {
        future_end(future, -ENOMEM, NULL);
        return;
    }
    net_count(net, COUNTER_NET_ATOMICS, 1);
    future->length = sizeof(uint64_t);
    transfer->access.key = key;
    if (rma_is_quick(net, sizeof(uint64_t), endpoint->peer))
        update_step(transfer);
    else
        transfer_copy(transfer, update_step);
}

static void update_describe(const struct future *future, char *text, size_t size)
{
    bool key_read = update_of(future)->request.generation && future->peer != LEAT_ANY_PEER;

    snprintf(text, size, "at offset %" PRIu64 "%s%s", update_of(future)->request.offset,
             key_read ? " in a region on " : "", key_read ? peer_name(future->peer).text : "");
}

static const struct operation fetch_add_operation = {
    .name = "fetch-add",
    .waits_for = "the next round",
    .start = update_start,
    .describe = update_describe,
};

static const struct operation compare_swap_operation = {
    .name = "compare-swap",
    .waits_for = "the next round",
    .start = update_start,
    .describe = update_describe,
};

leat_future *leat_prep_fetch_add(leat_future *f, const leat_key *key, size_t offset, uint64_t add,
                                 uint64_t *old)
{
    struct future *future = future_prepare(f, &fetch_add_operation);

    if (future)
        *update_of(future) = (struct update){.key = key,
                                             .old = old,
                                             .type = FRAME_FETCH_ADD,
                                             .request = {.offset = offset, .operand = add}};
    return f;
}

leat_future *leat_prep_compare_swap(leat_future *f, const leat_key *key, size_t offset,
                                    uint64_t expected, uint64_t desired, uint64_t *old)
{
    struct future *future = future_prepare(f, &compare_swap_operation);

    if (future)
        *update_of(future) = (struct update){
            .key = key,
            .old = old,
            .type = FRAME_COMPARE_SWAP,
            .request = {.offset = offset, .operand = desired, .expected = expected}};
    return f;
}

/* ---- The owner ---- */

void atomic_on_request(struct endpoint *endpoint, struct frame frame,
                       const struct atomic_body *request)
{
    struct net *net = endpoint->net;
    const struct leat_region *region =
        regions_find(&net->station.memory->regions, (uint32_t)request->index);
    uint64_t old = 0;

    guard_enter(&net->in_use, request->generation);
    int status = check_region(region, request);
    if (status == 0)
        old = apply((enum frame_type)frame.type, request,
                    (void *)(uintptr_t)(region->place.address + request->offset));
    guard_leave(&net->in_use);
    if (status < 0)
        outbox_send_done(endpoint, frame.word, status, NULL, 0);
    else
        outbox_send(endpoint,
                    (struct frame){.type = FRAME_DATA, .length = sizeof old, .word = frame.word},
                    &old);
}
