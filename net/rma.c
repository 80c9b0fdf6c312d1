/* The initiator of a get or a put. It hauls the bytes itself where it can, and has the loop that
 * owns the key serve whatever is left. */
#include "net/rma.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/direct.h"
#include "net/haul.h"
#include "net/intake.h"
#include "net/outbox.h"
#include "net/supply.h"
#include "runtime/plain.h"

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

static struct access_body rest_of(const struct transfer *transfer)
{
    return (struct access_body){transfer->access.key.generation, transfer->access.key.index,
                                transfer->access.offset + transfer->moved,
                                transfer->length - transfer->moved};
}

/* The owner forgets a put that is left unfinished when the next is opened. */
static size_t put_data_step(struct transfer *put)
{
    size_t length = supply_frame(put, FRAME_PUT_DATA, put->number);

    net_count(put->endpoint->net, COUNTER_NET_BYTES_STREAMED, length);
    if (put->moved == put->length) {
        transfer_wait(put, TRANSFER_SENT);
    } else if (put->failed) {
        transfer_end(put, 0);
        return 1;
    }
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
    struct frame frame = {.type = FRAME_GET, .length = sizeof rest, .word = transfer->number};
    bool is_host = transfer->access.key.kind == LEAT_HOST || !rest.length;

    transfer->future->reason = "the loop that registered the region to be polled";
    if (transfer->access.direction == FROM_PEER) {
        intake_expect(transfer, BY_GRANT);
    } else if (is_host) {
        transfer_stream(transfer, put_open_step);
        return;
    } else {
        frame.type = FRAME_PUT_OFFER;
        transfer->is_put = true;
        transfer->step = NULL;
        transfer_wait(transfer, TRANSFER_OFFERED);
    }
    outbox_send(transfer->endpoint, frame, &rest);
}

/* An owner that supplies or pulls a device's region counts positions from the start. */
static void on_hauled(struct transfer *transfer, int outcome)
{
    if (outcome != HAUL_REFUSED || transfer->failed) {
        transfer_end(transfer, outcome < 0 ? outcome : 0);
        return;
    }
    if (transfer->access.key.kind != LEAT_HOST)
        transfer->moved = transfer->issued = 0;
    ask_owner(transfer);
}

/* Reads the key and checks the request against it. On failure it has ended the future. */
static bool check_request(struct future *future, struct key *key)
{
    struct access *access = access_of(future);

    access->key_read = false;
    if (!buffer_check(future, access->data, access->length))
        return false;
    access->key_read =
        access->key && key_decode(access->key, future_loop(future)->pool->memory->key_salt, key);
    if (unlikely(!access->key_read)) {
        future_end(future, -EINVAL, BAD_KEY);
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
        (unlikely(loop->detects_kinds) && !buffer_proves_host(loop, future, access->data)) ||
        direct_access(recent->endpoint, &key, access->direction, access->offset, access->data,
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

    bool quick = endpoint->link->direct && buffer_of_is_simple(future) &&
                 rma_is_quick(net, access->length, endpoint->peer);
    int status = quick ? direct_access(endpoint, &key, access->direction, access->offset,
                                       access->data, access->length)
                       : NOT_DIRECTLY;
    struct transfer *transfer = NULL;
    if (status == NOT_DIRECTLY) {
        transfer =
            transfer_create(endpoint, future, buffer_of(future, access->data), access->length);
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
    transfer->hauled = on_hauled;
    if (quick || !access->length || !haul_region(transfer))
        ask_owner(transfer);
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
                   .accepts = FUTURE_NOT_SIMPLE,
                   .start = access_start,
                   .submit = access_submit,
                   .describe = access_describe},
    [TO_PEER] = {.name = "put",
                 .waits_for = "its bytes to be copied",
                 .accepts = FUTURE_NOT_SIMPLE,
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
