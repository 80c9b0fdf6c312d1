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

static bool enqueue(struct endpoint *endpoint, struct frame frame, const void *fields,
                    struct future *future, int result)
{
    struct control *control = pool_alloc(endpoint->net->station.loop->pool, sizeof *control);

    if (!control) {
        endpoint_fail(endpoint, -ENOMEM);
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

static void send_then_end(struct endpoint *endpoint, struct frame frame, const void *fields,
                          struct future *future, int result)
{
    bool over = endpoint->status ||
                (list_empty(&endpoint->controls) && endpoint_send(endpoint, frame, fields)) ||
                !enqueue(endpoint, frame, fields, future, result);

    if (over && future)
        future_end(future, result, NULL);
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

static void retire(struct control *control)
{
    list_remove(&control->node);
    if (control->future)
        future_end(control->future, control->result, NULL);
    pool_free(control);
}

static bool flush_control(struct endpoint *endpoint)
{
    if (list_empty(&endpoint->controls))
        return false;

    struct control *control = CONTAINER_OF(endpoint->controls.next, struct control, node);
    if (!endpoint_send(endpoint, control->frame, &control->fields))
        return false;
    retire(control);
    return true;
}

/* Each kind gets a turn in each pass, so that none can keep the link to itself. */
static void flush(struct task *task)
{
    struct endpoint *endpoint = CONTAINER_OF(task, struct endpoint, flush);

    endpoint->flush_scheduled = false;
    for (int pass = 0; pass < LOOP_BUDGET; pass++) {
        if (endpoint->status)
            return;
        bool moved = flush_control(endpoint);
        for (int lane = LANES - 1; lane >= 0; lane--)
            moved |= send_flush(endpoint, (enum lane)lane);
        moved |= transfer_flush(endpoint);
        if (!moved)
            return;
    }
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
        retire(CONTAINER_OF(node, struct control, node));
}
