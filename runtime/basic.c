/* The two simplest futures: timers and calls. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/future.h"

struct delay {
    int64_t length;
    struct timer timer;
};

FUTURE_ARGUMENTS(delay_of, struct delay);

static void on_delay_over(struct timer *timer)
{
    future_end(future_of_arguments(CONTAINER_OF(timer, struct delay, timer)), 0, NULL);
}

static void delay_start(struct future *future)
{
    struct delay *delay = delay_of(future);

    timer_start(&future_loop(future)->timers, &delay->timer, clock_after(delay->length),
                on_delay_over);
}

static int delay_cancel(struct future *future)
{
    timer_stop(&future_loop(future)->timers, &delay_of(future)->timer);
    future_end(future, -ECANCELED, NULL);
    return 0;
}

static void delay_describe(const struct future *future, char *text, size_t size)
{
    snprintf(text, size, "of %" PRId64 " ns", delay_of(future)->length);
}

static const struct operation delay_operation = {
    .name = "timer",
    .waits_for = "its time",
    .start = delay_start,
    .cancel = delay_cancel,
    .describe = delay_describe,
};

leat_future *leat_prep_timer(leat_future *f, int64_t delay)
{
    struct future *future = future_prepare(f, &delay_operation);

    if (future)
        delay_of(future)->length = delay;
    return f;
}

struct call {
    leat_body *body;
    void *arg;
    bool running;
};

FUTURE_ARGUMENTS(call_of, struct call);

static void on_call(struct task *task)
{
    struct future *future = CONTAINER_OF(task, struct future, task);
    struct call *call = call_of(future);

    call->running = true;
    future_return(future,
                  future->cancel_status ? -ECANCELED : call->body(future_loop(future), call->arg));
}

static void call_start(struct future *future)
{
    call_of(future)->running = false;
    if (call_of(future)->body)
        loop_schedule(future_loop(future), &future->task, on_call);
    else
        future_end(future, -EINVAL, "the body is NULL");
}

static int call_cancel(struct future *future)
{
    return call_of(future)->running ? -EALREADY : 0;
}

static const struct operation call_operation = {
    .name = "call",
    .waits_for = "its turn",
    .start = call_start,
    .cancel = call_cancel,
};

leat_future *leat_prep_call(leat_future *f, leat_body *body, void *arg)
{
    struct future *future = future_prepare(f, &call_operation);

    if (future)
        *call_of(future) = (struct call){.body = body, .arg = arg};
    return f;
}
