/* Transfer records, and the copier: the task that works through those that copy directly. */
#include "net/transfer.h"

#include "net/bytes.h"
#include "net/outbox.h"

struct transfer *transfer_create(struct endpoint *endpoint, struct future *future, void *local,
                                 size_t length)
{
    struct net *net = endpoint->net;
    struct transfer *transfer = pool_alloc(net->station.loop->pool, sizeof *transfer);

    if (!transfer)
        return NULL;

    uint32_t slot = table_add(&net->transfers, transfer);
    if (slot == TABLE_NONE) {
        pool_free(transfer);
        return NULL;
    }
    /* Never 0, and different from the numbers that the slot has had lately. */
    transfer->number = UINT64_C(1) << 63 | ++net->transfer_serial << 32 | slot;
    transfer->endpoint = endpoint;
    transfer->future = future;
    transfer->result = 0;
    transfer->local = local;
    transfer->length = length;
    transfer->moved = 0;
    transfer->nap.deadline = 0;
    transfer->own_ticket = NO_TICKET;
    list_init(&transfer->queue_node);
    list_append(&endpoint->transfers, &transfer->endpoint_node);
    return transfer;
}

void transfer_end(struct transfer *transfer, int status)
{
    struct endpoint *endpoint = transfer->endpoint;
    unsigned ticket = transfer->own_ticket;

    if (ticket != NO_TICKET)
        endpoint->tickets_used[ticket / 64] &= ~(UINT64_C(1) << ticket % 64);
    timer_stop(&endpoint->net->station.loop->timers, &transfer->nap);
    list_remove(&transfer->queue_node);
    list_remove(&transfer->endpoint_node);
    table_remove(&endpoint->net->transfers, (uint32_t)transfer->number);
    if (status == 0)
        status = transfer->result;
    if (transfer->future && endpoint->lender == transfer->number)
        outbox_end(endpoint, transfer->future, status);
    else if (transfer->future)
        future_end(transfer->future, status, NULL);
    pool_free(transfer);
}

struct transfer *transfer_find(const struct endpoint *endpoint, uint64_t number)
{
    struct transfer *transfer = table_get(&endpoint->net->transfers, (uint32_t)number);

    return transfer && transfer->number == number && transfer->endpoint == endpoint ? transfer
                                                                                    : NULL;
}

static struct transfer *first_of(const struct list *queue)
{
    return list_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct transfer, queue_node);
}

static void schedule_copier(struct net *net);

/* About a chunk per round, so that a callback can use what was copied while it is still in cache.
 * The loop helps others only when it has nothing of its own to copy. */
static void run_copier(struct task *task)
{
    struct net *net = CONTAINER_OF(task, struct net, copier);
    size_t quota = net->station.loop->settings->copy_chunk / 2, moved = 0;
    struct transfer *transfer;

    for (int steps = 0; steps < 8 && moved < quota && (transfer = first_of(&net->copies)); steps++)
        moved += transfer->step(transfer);
    if (!moved && (transfer = first_of(&net->helps)))
        transfer->step(transfer);
    net->copier_scheduled = false;
    if (!list_empty(&net->copies) || !list_empty(&net->helps))
        schedule_copier(net);
}

static void schedule_copier(struct net *net)
{
    if (net->copier_scheduled)
        return;
    net->copier_scheduled = true;
    loop_schedule(net->station.loop, &net->copier, run_copier);
}

static void requeue(struct transfer *transfer, struct list *queue,
                    size_t (*step)(struct transfer *transfer))
{
    transfer->step = step;
    list_remove(&transfer->queue_node);
    list_append(queue, &transfer->queue_node);
}

void transfer_copy(struct transfer *transfer, size_t (*step)(struct transfer *transfer))
{
    transfer->state = TRANSFER_COPYING;
    requeue(transfer, &transfer->endpoint->net->copies, step);
    schedule_copier(transfer->endpoint->net);
}

void transfer_help(struct transfer *transfer, size_t (*step)(struct transfer *transfer))
{
    requeue(transfer, &transfer->endpoint->net->helps, step);
    schedule_copier(transfer->endpoint->net);
}

void transfer_stream(struct transfer *transfer, size_t (*step)(struct transfer *transfer))
{
    transfer->state = TRANSFER_STREAMING;
    requeue(transfer, &transfer->endpoint->streams, step);
    endpoint_writable(transfer->endpoint);
}

void transfer_wait(struct transfer *transfer, enum transfer_state state)
{
    transfer->state = state;
    list_remove(&transfer->queue_node);
}

bool transfer_flush(struct endpoint *endpoint)
{
    struct transfer *transfer = first_of(&endpoint->streams);

    return transfer && transfer->step(transfer);
}

size_t transfer_lend(struct transfer *transfer, enum frame_type type, uint64_t word)
{
    struct endpoint *endpoint = transfer->endpoint;
    struct link *link = endpoint->link;
    struct frame frame = {.type = (uint8_t)type,
                          .length =
                              endpoint_stream_length(endpoint, transfer->length - transfer->moved),
                          .word = word};

    if (!(link->ops->lend ? link->ops->lend : link->ops->send)(link, frame,
                                                               transfer->local + transfer->moved))
        return 0;
    endpoint->lender = link->holding ? transfer->number : 0;
    transfer->moved += frame.length;
    return frame.length;
}

void transfer_expect(struct transfer *transfer)
{
    struct link *link = transfer->endpoint->link;

    transfer_wait(transfer, TRANSFER_FILLING);
    if (link->ops->expect)
        link->ops->expect(link, transfer->length - transfer->moved);
}

/* The transfer of that number, if it has room for that many more bytes from the peer. */
static struct transfer *find_filling(const struct endpoint *endpoint, uint64_t number,
                                     size_t length)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    return transfer && transfer->state == TRANSFER_FILLING &&
                   range_fits(transfer->moved, length, transfer->length)
               ? transfer
               : NULL;
}

void *transfer_landing(const struct endpoint *endpoint, uint64_t number, size_t length)
{
    struct transfer *transfer = find_filling(endpoint, number, length);

    return transfer ? transfer->local + transfer->moved : NULL;
}

void transfer_fill(struct transfer *transfer, size_t length)
{
    transfer->moved += length;
    net_count(transfer->endpoint->net, COUNTER_NET_BYTES_STREAMED, length);
    if (transfer->moved == transfer->length)
        transfer_end(transfer, 0);
}

bool transfer_on_data(struct endpoint *endpoint, uint64_t number, const void *bytes, size_t length)
{
    struct transfer *transfer = find_filling(endpoint, number, length);

    if (!transfer)
        return false;
    if (length)
        copy_bytes(transfer->local + transfer->moved, bytes, length);
    transfer_fill(transfer, length);
    return true;
}

bool transfer_on_done(struct endpoint *endpoint, uint64_t number, int status)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    if (!transfer || transfer->state == TRANSFER_COPYING)
        return false;
    if (status == 0 && transfer->state != TRANSFER_OFFERED && transfer->state != TRANSFER_SENT)
        return false;
    transfer_end(transfer, status);
    return true;
}

void transfers_abandon(struct endpoint *endpoint)
{
    LIST_FOR_EACH (node, &endpoint->transfers) {
        struct transfer *transfer = CONTAINER_OF(node, struct transfer, endpoint_node);
        struct future *future = transfer->future;
        /* A peer that leaves in good order has first finished what it had taken. */
        bool started = transfer->state != TRANSFER_OFFERED || endpoint->status == -ESHUTDOWN;

        transfer->future = NULL;
        transfer_end(transfer, 0);
        if (future)
            endpoint_end_future(endpoint, future, started);
    }
}
