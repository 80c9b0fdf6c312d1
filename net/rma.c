/* Both ends of a get or a put. The region is checked anew for every chunk, so a deregistration
 * never waits for more than one, and a transfer that it interrupts ends -ESTALE. */
#include "net/rma.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/bytes.h"
#include "net/direct.h"
#include "net/outbox.h"
#include "net/transfer.h"
#include "runtime/plain.h"

enum { NOT_DIRECTLY = 1 };

static unsigned right_for(enum direction direction)
{
    return direction == FROM_PEER ? LEAT_REMOTE_READ : LEAT_REMOTE_WRITE;
}

/* ---- The initiator ---- */

struct access {
    const leat_key *key;
    size_t offset;
    void *data;
    size_t length;
    enum direction direction;
    bool key_read; /* the two below are for describing it */
    int owner;
    uint64_t region_length;
};

FUTURE_ARGUMENTS(access_of, struct access);

/* Returns a status, or NOT_DIRECTLY. */
static int copy_directly(struct endpoint *endpoint, const struct key *key, enum direction direction,
                         uint64_t offset, void *local, size_t length)
{
    if (!direct_enter(endpoint, key->generation))
        return NOT_DIRECTLY;

    const struct leat_region *region = direct_region(endpoint, key);
    int status = region
                     ? region_check(region, key->generation, right_for(direction), offset, length)
                     : NOT_DIRECTLY;
    if (status == 0 &&
        !direct_copy(endpoint, direction, place_after(region->place, offset), local, length))
        status = NOT_DIRECTLY;
    if (direction == TO_PEER)
        full_fence(); /* a completed put is visible, even to one who learns of it another way */
    return direct_leave(endpoint) ? status : NOT_DIRECTLY;
}

static struct access_body rest_of(const struct transfer *transfer)
{
    return (struct access_body){transfer->access.key.generation, transfer->access.key.index,
                                transfer->access.offset + transfer->moved,
                                transfer->length - transfer->moved};
}

static size_t put_data_step(struct transfer *put)
{
    size_t length = transfer_lend(put, FRAME_PUT_DATA, put->number);

    net_count(put->endpoint->net, COUNTER_NET_BYTES_STREAMED, length);
    if (put->moved == put->length)
        transfer_wait(put, TRANSFER_SENT);
    return length;
}

/* It stays at the head of the streams, so no other put comes between this and its data. */
static size_t put_open_step(struct transfer *put)
{
    struct access_body rest = rest_of(put);
    struct frame frame = {.type = FRAME_PUT, .length = sizeof rest, .word = put->number};

    if (!endpoint_send(put->endpoint, frame, &rest))
        return 0;
    put->step = put_data_step;
    if (!rest.length)
        transfer_wait(put, TRANSFER_SENT);
    return sizeof rest;
}

/* Has the owner serve whatever is left. */
static void ask_owner(struct transfer *transfer)
{
    struct access_body rest = rest_of(transfer);

    transfer->future->reason = "the loop that registered the region to be polled";
    if (transfer->access.direction == TO_PEER) {
        transfer_stream(transfer, put_open_step);
        return;
    }
    transfer_expect(transfer);
    outbox_send(transfer->endpoint,
                (struct frame){.type = FRAME_GET, .length = sizeof rest, .word = transfer->number},
                &rest);
}

static size_t copy_step(struct transfer *transfer)
{
    size_t chunk = transfer->endpoint->net->station.loop->settings->copy_chunk;
    size_t length = min_size(chunk, transfer->length - transfer->moved);
    int status =
        copy_directly(transfer->endpoint, &transfer->access.key, transfer->access.direction,
                      transfer->access.offset + transfer->moved,
                      length ? transfer->local + transfer->moved : NULL, length);

    if (status == NOT_DIRECTLY)
        ask_owner(transfer);
    else if (status < 0 || (transfer->moved += length) == transfer->length)
        transfer_end(transfer, status);
    return length;
}

/* Reads the key and checks the request against it. On failure it has ended the future. */
static bool check_request(struct future *future, struct key *key)
{
    struct access *access = access_of(future);
    const char *fault = buffer_fault(access->data, access->length);

    access->key_read = !fault && access->key &&
                       key_decode(access->key, future_loop(future)->pool->memory->key_salt, key);
    if (unlikely(!access->key_read)) {
        future_end(future, -EINVAL, fault ? fault : BAD_KEY);
        return false;
    }
    access->owner = future->peer = key->owner;
    access->region_length = key->length;
    if (!(key->access & right_for(access->direction)))
        future_end(future, -EACCES,
                   access->direction == FROM_PEER
                       ? "the region was registered without LEAT_REMOTE_READ"
                       : "the region was registered without LEAT_REMOTE_WRITE");
    else if (!range_fits(access->offset, access->length, key->length))
        future_end(future, -ERANGE, NULL);
    else
        return true;
    return false;
}

/* Every loop of this rank can reach the region itself. */
static int peer_to_use(const struct net *net, const struct key *key)
{
    return peer_rank(key->owner) == net->station.job->rank ? net->station.peer : key->owner;
}

struct endpoint *rma_endpoint_for(struct future *future, const struct key *key)
{
    struct endpoint *endpoint = endpoint_for(future, peer_to_use(future_loop(future)->net, key));

    if (endpoint && endpoint->status) {
        endpoint_end_future(endpoint, future, false);
        return NULL;
    }
    return endpoint;
}

static void count_access(struct net *net, enum direction direction)
{
    net_count(net, direction == FROM_PEER ? COUNTER_NET_GETS : COUNTER_NET_PUTS, 1);
}

/* A short direct copy that succeeds never becomes pending. It checks the region's own record, and
 * where it fails the general path says why. */
static leat_future *access_submit(leat_loop *loop, struct future *future)
{
    struct access *access = access_of(future);
    struct net *net = loop->net;
    struct key key;

    if (!future_is_plain(loop, future) || !buffer_is_plain(access->data, access->length) ||
        !access->key || !key_decode(access->key, net->station.memory->key_salt, &key))
        return future_submit(loop, future);

    int peer = peer_to_use(net, &key);
    const struct recent_endpoint *recent = endpoint_recent(net, peer);
    if (recent->peer != peer || !rma_is_quick(net, access->length, peer) ||
        copy_directly(recent->endpoint, &key, access->direction, access->offset, access->data,
                      access->length) != 0)
        return future_submit(loop, future);
    count_access(net, access->direction);
    future->peer = key.owner;
    future->tag = 0;
    future->length = access->length;
    return future_submit_finished(loop, future);
}

static void access_start(struct future *future)
{
    const struct access *access = access_of(future);
    struct net *net = future_loop(future)->net;
    struct key key;

    if (!check_request(future, &key))
        return;

    struct endpoint *endpoint = rma_endpoint_for(future, &key);
    if (!endpoint)
        return;
    count_access(net, access->direction);

    bool quick = rma_is_quick(net, access->length, endpoint->peer);
    int status = quick ? copy_directly(endpoint, &key, access->direction, access->offset,
                                       access->data, access->length)
                       : NOT_DIRECTLY;
    struct transfer *transfer = NULL;
    if (status == NOT_DIRECTLY) {
        transfer = transfer_create(endpoint, future, access->data, access->length);
        status = transfer ? 0 : -ENOMEM;
    }
    future->length = access->length;
    if (!transfer) {
        future_end(future, status, NULL);
        return;
    }
    transfer->access.key = key;
    transfer->access.offset = access->offset;
    transfer->access.direction = access->direction;
    if (quick)
        ask_owner(transfer);
    else
        transfer_copy(transfer, copy_step);
}

static void access_describe(const struct future *future, char *text, size_t size)
{
    const struct access *access = access_of(future);
    char region[96] = "";

    if (access->key_read)
        snprintf(region, sizeof region, " in a region of %" PRIu64 " bytes on %s",
                 access->region_length, peer_name(access->owner).text);
    snprintf(text, size, "of %zu bytes at offset %zu%s", access->length, access->offset, region);
}

static const struct operation operations[] = {
    [FROM_PEER] = {.name = "get",
                   .waits_for = "its bytes to be copied",
                   .start = access_start,
                   .submit = access_submit,
                   .describe = access_describe},
    [TO_PEER] = {.name = "put",
                 .waits_for = "its bytes to be copied",
                 .start = access_start,
                 .submit = access_submit,
                 .describe = access_describe},
};

static leat_future *prepare(leat_future *f, enum direction direction, const leat_key *key,
                            size_t offset, const void *data, size_t length)
{
    struct future *future = future_prepare(f, &operations[direction]);

    if (future)
        *access_of(future) = (struct access){.key = key,
                                             .offset = offset,
                                             .data = (void *)data,
                                             .length = length,
                                             .direction = direction};
    return f;
}

leat_future *leat_prep_get(leat_future *f, const leat_key *key, size_t offset, void *data,
                           size_t length)
{
    return prepare(f, FROM_PEER, key, offset, data, length);
}

leat_future *leat_prep_put(leat_future *f, const leat_key *key, size_t offset, const void *data,
                           size_t length)
{
    return prepare(f, TO_PEER, key, offset, data, length);
}

/* ---- The owner ---- */

/* Finds where an access begins. Whatever the status, guard_leave must follow. */
static int enter_region(struct net *net, const struct access_body *access, enum direction direction,
                        void **bytes)
{
    const struct leat_region *region =
        regions_find(&net->station.memory->regions, (uint32_t)access->index);

    guard_enter(&net->in_use, access->generation);
    int status = region_check(region, access->generation, right_for(direction), access->offset,
                              access->length);
    *bytes = status == 0 ? (void *)(uintptr_t)(region->place.address + access->offset) : NULL;
    return status;
}

static size_t serve_get_step(struct transfer *get)
{
    struct endpoint *endpoint = get->endpoint;
    struct access_body rest = rest_of(get);
    size_t length = endpoint_stream_length(endpoint, rest.length);
    struct frame frame = {.type = FRAME_DATA, .length = (uint32_t)length, .word = get->partner};
    void *bytes;
    int status = enter_region(endpoint->net, &rest, FROM_PEER, &bytes);
    bool blocked = status == 0 && !endpoint_send(endpoint, frame, bytes);

    guard_leave(&endpoint->net->in_use);
    if (blocked)
        return 0;
    if (status < 0)
        outbox_send_done(endpoint, get->partner, status, NULL, 0);
    if (status < 0 || (get->moved += length) == get->length)
        transfer_end(get, status);
    return sizeof frame + length;
}

void rma_on_get(struct endpoint *endpoint, uint64_t partner, const struct access_body *access)
{
    struct transfer *get = transfer_create(endpoint, NULL, NULL, access->length);

    if (!get) {
        outbox_send_done(endpoint, partner, -ENOMEM, NULL, 0);
        return;
    }
    get->partner = partner;
    get->access.key.generation = access->generation;
    get->access.key.index = access->index & 0x3fffff;
    get->access.offset = access->offset;
    transfer_stream(get, serve_get_step);
}

/* After enter_region, and whatever was to be written. */
static void advance_put(struct endpoint *endpoint, size_t length, int status)
{
    struct access_body *rest = &endpoint->put;
    uint64_t partner = endpoint->put_number;

    guard_leave(&endpoint->net->in_use);
    rest->offset += length;
    rest->length -= length;
    if (status < 0 || !rest->length) {
        endpoint->put_number = 0;
        outbox_send_done(endpoint, partner, status, NULL, 0);
    }
}

bool rma_on_put_data(struct endpoint *endpoint, uint64_t partner, const void *data, size_t length)
{
    void *bytes;

    if (partner != endpoint->put_number)
        return true; /* sent before our refusal arrived */
    if (length > endpoint->put.length)
        return false;

    int status = enter_region(endpoint->net, &endpoint->put, TO_PEER, &bytes);
    if (status == 0)
        copy_bytes(bytes, data, length);
    advance_put(endpoint, length, status);
    return true;
}

void *rma_put_landing(struct endpoint *endpoint, uint64_t partner, size_t length)
{
    void *bytes;

    if (partner != endpoint->put_number || length > endpoint->put.length)
        return NULL;
    enter_region(endpoint->net, &endpoint->put, TO_PEER, &bytes);
    if (!bytes)
        guard_leave(&endpoint->net->in_use);
    return bytes;
}

void rma_put_landed(struct endpoint *endpoint, size_t length)
{
    advance_put(endpoint, length, 0);
}

void rma_on_put(struct endpoint *endpoint, uint64_t partner, const struct access_body *access)
{
    endpoint->put = *access;
    endpoint->put_number = partner;
    if (!access->length)
        rma_on_put_data(endpoint, partner, NULL, 0);
}
