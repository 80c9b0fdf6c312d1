/* Control frames, and the task that flushes an endpoint. */
#include "net/outbox.h"

#include <string.h>

#include "net/send.h"
#include "net/transfer.h"

struct control {
    struct list node;
    struct frame frame;
    union frame_fields fields;
    struct future *future;
    int result;
};

void outbox_end(struct endpoint *endpoint, struct future *future, int result)
{
    if (likely(!endpoint->link->holding)) {
        future_end(future, result, NULL);
        return;
    }
    future->phase = FUTURE_COMMITTED;
    future->result = result;
    future->reason = "its bytes to leave, which takes a poll and room on the link";
    task_queue_push(&endpoint->leaving, &future->task);
}

static struct future *pop_leaving(struct endpoint *endpoint)
{
    return endpoint->leaving.count
               ? CONTAINER_OF(task_queue_pop(&endpoint->leaving), struct future, task)
               : NULL;
}

void endpoint_drained(struct endpoint *endpoint)
{
    endpoint->lender = 0;
    for (struct future *future; (future = pop_leaving(endpoint));)
        future_end(future, future->result, NULL);
}

static bool enqueue(struct endpoint *endpoint, struct frame frame, const void *fields,
                    struct future *future, int result)
{
    struct control *control = pool_alloc(endpoint->net->station.loop->pool, sizeof *control);

    if (!control) {
        endpoint_fail(endpoint, -ENOMEM, NULL);
        return false;
    }
    *control = (struct control){.frame = frame, .future = future, .result = result};
    if (fields)
        memcpy(&control->fields, fields, frame.length);
    list_append(&endpoint->controls, &control->node);
    if (future)
        future->reason = "room to tell the sender that the message has been taken";
    return true;
}

/* The future has its result, whether or not the peer gets to hear of it. */
static void conclude(struct endpoint *endpoint, struct future *future, int result)
{
    if (future && endpoint->status)
        future_end(future, result, NULL);
    else if (future)
        outbox_end(endpoint, future, result);
}

static void send_then_end(struct endpoint *endpoint, struct frame frame, const void *fields,
                          struct future *future, int result)
{
    bool over = endpoint->status ||
                (list_empty(&endpoint->controls) && endpoint_send(endpoint, frame, fields)) ||
                !enqueue(endpoint, frame, fields, future, result);

    if (over)
        conclude(endpoint, future, result);
}

void outbox_send(struct endpoint *endpoint, struct frame frame, const void *fields)
{
    send_then_end(endpoint, frame, fields, NULL, 0);
}

void outbox_send_done(struct endpoint *endpoint, uint64_t transfer, int status,
                      struct future *future, int result)
{
    struct done_body done = {status};
    struct frame frame = {.type = FRAME_DONE, .length = sizeof done, .word = transfer};

    send_then_end(endpoint, frame, &done, future, result);
}

static void retire(struct endpoint *endpoint, struct control *control)
{
    list_remove(&control->node);
    conclude(endpoint, control->future, control->result);
    pool_free(control);
}

static bool flush_control(struct endpoint *endpoint)
{
    if (list_empty(&endpoint->controls))
        return false;

    struct control *control = CONTAINER_OF(endpoint->controls.next, struct control, node);
    if (!endpoint_send(endpoint, control->frame, &control->fields))
        return false;
    retire(endpoint, control);
    return true;
}

/* Each kind gets a turn, so that none can keep the link to itself. */
static bool flush_pass(struct endpoint *endpoint)
{
    bool moved = flush_control(endpoint);

    for (int lane = LANES - 1; lane >= 0; lane--)
        moved |= send_flush(endpoint, (enum lane)lane);
    return transfer_flush(endpoint) || moved;
}

static void flush(struct task *task)
{
    struct endpoint *endpoint = CONTAINER_OF(task, struct endpoint, flush);
    struct link *link = endpoint->link;
    int passes = 0;

    endpoint->flush_scheduled = false;
    if (endpoint->status)
        return;
    link->batching = true;
    while (passes < LOOP_BUDGET && !endpoint->status && flush_pass(endpoint))
        passes++;
    link->batching = false;
    if (link->holding)
        link->ops->push(link);
    if (passes == LOOP_BUDGET)
        endpoint_writable(endpoint);
}

void endpoint_writable(struct endpoint *endpoint)
{
    if (endpoint->flush_scheduled || endpoint->status)
        return;
    endpoint->flush_scheduled = true;
    loop_schedule(endpoint->net->station.loop, &endpoint->flush, flush);
}

void outbox_abandon(struct endpoint *endpoint)
{
    LIST_FOR_EACH (node, &endpoint->controls)
        retire(endpoint, CONTAINER_OF(node, struct control, node));
    for (struct future *future; (future = pop_leaving(endpoint));) {
        if (endpoint->departed) /* it took all that it wanted before it left */
            future_end(future, future->result, NULL);
        else
            endpoint_end_future(endpoint, future, true);
    }
}
