/* Cancel requests. One from another thread travels by value, and the holder follows its address
 * only after finding it in the loop's table. */
#include <stdlib.h>

#include "runtime/error.h"
#include "runtime/plain.h"

struct cancel_request {
    struct task task;
    leat_loop *loop;
    const struct future *address;
    uint64_t serial;
    uint32_t slot; /* TABLE_NONE if the future was not in the table yet */
};

int future_cancel(struct future *future, int status)
{
    if (future->phase == FUTURE_ENDED)
        return future->callback && future->result == future->cancel_status && future->result < 0
                   ? 0
                   : -EALREADY;
    if (future->phase == FUTURE_COMMITTED)
        return -EALREADY;
    if (future->phase == FUTURE_CLAIMED && future->operation->withdraw &&
        !future->operation->withdraw(future))
        return -EALREADY;
    if (!future->cancel_status)
        future->cancel_status = status;
    if (future->phase == FUTURE_CLAIMED) {
        /* A member that waits its turn ends when that comes. A hold may never let go. */
        if (future->extras & FUTURE_HELD && future_is_filed(future))
            future_let_start(future, -ECANCELED, NULL);
        return 0;
    }
    return future->operation->cancel ? future->operation->cancel(future) : -EALREADY;
}

/* The search goes on from where the last one ended, since cancels tend to follow submit order. */
struct future *future_search(leat_loop *loop, const struct future *address)
{
    const struct table *futures = loop_futures(loop);

    for (uint32_t step = 0; step < futures->size; step++) {
        uint32_t slot = (loop->search_start + step) % futures->size;
        struct future *future = table_get(futures, slot);
        if (future == address) {
            loop->search_start = slot;
            return future;
        }
    }
    return NULL;
}

static void on_request(struct task *task)
{
    struct cancel_request *request = CONTAINER_OF(task, struct cancel_request, task);
    struct future *future = request->slot == TABLE_NONE
                                ? future_search(request->loop, request->address)
                                : table_get(&request->loop->futures, request->slot);

    if (future && future == request->address && load_relaxed(&future->serial) == request->serial)
        future_cancel(future, -ECANCELED);
    free(request);
}

static int cancel_remotely(struct future *future)
{
    struct cancel_request *request = malloc(sizeof *request);

    if (!request)
        return error_set(-ENOMEM, "leat_cancel: no memory for the request");
    /* The serial first: if a callback resubmits meanwhile, the request finds nothing. */
    uint64_t serial = load_acquire(&future->serial);
    leat_loop *loop = future_loop(future);
    *request = (struct cancel_request){.task.run = on_request,
                                       .loop = loop,
                                       .address = future,
                                       .serial = serial,
                                       .slot = load_relaxed(&future->slot)};
    if (!loop) {
        free(request);
        return -EALREADY;
    }
    inbox_post(&loop->inbox, &request->task);
    return LEAT_PENDING;
}

int leat_cancel(leat_future *f)
{
    struct future *future = future_of(f);

    if (!future)
        return error_set(-EINVAL, "leat_cancel: the future is NULL");

    bool pending = future_status(future) == LEAT_PENDING;
    leat_loop *loop = future_loop(future);
    if (!loop)
        return error_set(-EINVAL, "leat_cancel: the future was not submitted");
    if (!pending)
        return -EALREADY;
    if (!loop_is_mine(loop))
        return cancel_remotely(future);
    loop_enter(loop);
    return future_status(future) == LEAT_PENDING ? future_cancel(future, -ECANCELED) : -EALREADY;
}

void futures_close(leat_loop *loop)
{
    atomic_store(&loop->closing, true);
    store_relaxed(&loop->submitter, NULL);
    loop_enter(loop);
    const struct table *futures = loop_futures(loop);
    for (uint32_t slot = 0; slot < futures->size; slot++) {
        struct future *future = table_get(futures, slot);
        if (future)
            future_cancel(future, -ECANCELED);
    }
}
