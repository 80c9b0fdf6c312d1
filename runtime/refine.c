/* The calls that refine a prepared future. What they are given is checked when it starts. */
#include "runtime/future.h"

/* NULL for a future that must not be refined. */
static struct future *refinable(leat_future *f, const char *call)
{
    if (unlikely(f && future_status(future_of(f)) == LEAT_PENDING)) {
        log_write(&future_loop(future_of(f))->log, LOG_ERROR,
                  "%s: the future at %p is pending; refine it before submitting", call, (void *)f);
        return NULL;
    }
    return future_of(f);
}

leat_future *leat_then(leat_future *f, leat_callback *callback, void *arg)
{
    struct future *future = refinable(f, "leat_then");

    if (future) {
        future->callback = callback;
        future->callback_arg = arg;
    }
    return f;
}

leat_future *leat_with_timeout(leat_future *f, int64_t timeout)
{
    struct future *future = refinable(f, "leat_with_timeout");

    if (future) {
        future->timeout = timeout;
        future_set_extra(future, FUTURE_TIMEOUT, timeout != LEAT_FOREVER);
    }
    return f;
}

leat_future *leat_with_kind(leat_future *f, leat_memory_kind kind)
{
    struct future *future = refinable(f, "leat_with_kind");

    if (future) {
        future->hint = (uint8_t)(1 + min_size((unsigned)kind, INT8_MAX));
        future_set_extra(future, FUTURE_NOT_HOST, kind != LEAT_HOST);
    }
    return f;
}

leat_future *leat_with_layout(leat_future *f, const leat_layout *layout)
{
    struct future *future = refinable(f, "leat_with_layout");

    if (future) {
        future->layout = layout;
        future_set_extra(future, FUTURE_LAYOUT, layout);
    }
    return f;
}
