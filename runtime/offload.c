/* The future that runs a user's function on the pool of threads. */
#include <stdlib.h>

#include "runtime/future.h"
#include "runtime/thread_pool.h"

struct offload {
    int (*body)(void *arg);
    void *arg;
    struct errand *errand;
};

FUTURE_ARGUMENTS(offload_of, struct offload);

struct errand {
    struct work work;
    struct future *future;
};

static int run_errand(struct work *work)
{
    const struct offload *offload = offload_of(CONTAINER_OF(work, struct errand, work)->future);

    return offload->body(offload->arg);
}

static void on_errand_done(struct work *work, int result)
{
    struct errand *errand = CONTAINER_OF(work, struct errand, work);

    future_return(errand->future, result);
    free(errand);
}

static void offload_start(struct future *future)
{
    struct offload *offload = offload_of(future);

    if (!offload->body) {
        future_end(future, -EINVAL, "the function is NULL");
        return;
    }
    offload->errand = malloc(sizeof *offload->errand);
    if (!offload->errand) {
        future_end(future, -ENOMEM, NULL);
        return;
    }
    *offload->errand =
        (struct errand){.work = {.run = run_errand, .done = on_errand_done}, .future = future};

    int status = work_queue(future_loop(future), &offload->errand->work);
    if (status < 0) {
        free(offload->errand);
        future_end(future, status, work_refusal(status));
    }
}

static int offload_cancel(struct future *future)
{
    return work_cancel(&offload_of(future)->errand->work) ? 0 : -EALREADY;
}

static const struct operation offload_operation = {
    .name = "offload",
    .waits_for = "a thread of the pool to run it",
    .start = offload_start,
    .cancel = offload_cancel,
};

leat_future *leat_prep_offload(leat_future *f, int (*work)(void *arg), void *arg)
{
    struct future *future = future_prepare(f, &offload_operation);

    if (future)
        *offload_of(future) = (struct offload){.body = work, .arg = arg};
    return f;
}
