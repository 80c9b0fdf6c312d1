/* A user's libuv loop drives a Leat loop. Invariant: whenever libuv may sleep, either the Leat loop
 * is armed, so that its descriptor fires for any work, or the idle handle forbids the sleep. */
#include <errno.h>
#include <stdlib.h>

#include "leat/uv.h"
#include "runtime/error.h"
#include "runtime/loop.h"

/* A source, only so that the loop's end detaches it. */
struct attachment {
    struct source source;
    leat_loop *loop;
    int unclosed;
    uv_poll_t poll;
    uv_idle_t idle;
    uv_prepare_t prepare;
};

/* Also true once the application has closed the handles itself, by uv_walk. */
static bool is_closing(const struct attachment *attachment)
{
    return uv_is_closing((const uv_handle_t *)&attachment->poll) ||
           uv_is_closing((const uv_handle_t *)&attachment->idle);
}

static bool may_drive(struct attachment *attachment)
{
    if (likely(loop_is_mine(attachment->loop) && !this_thread.polling))
        return true;
    log_write(&attachment->loop->log, LOG_ERROR,
              "uv_run no longer drives this loop, since it was called %s; detach and attach again",
              this_thread.polling ? "inside a Leat callback or coroutine"
                                  : "by a thread that does not hold the loop");
    uv_poll_stop(&attachment->poll);
    uv_idle_stop(&attachment->idle);
    uv_prepare_stop(&attachment->prepare);
    return false;
}

static void on_idle(uv_idle_t *idle);

static void arm(struct attachment *attachment)
{
    if (is_closing(attachment))
        return;
    if (attachment->loop->armed || loop_arm(attachment->loop))
        uv_idle_stop(&attachment->idle);
    else
        uv_idle_start(&attachment->idle, on_idle);
}

/* Arming at once serves those who sleep on uv_backend_fd after uv_run has returned. */
static void drive(struct attachment *attachment)
{
    if (!may_drive(attachment))
        return;
    loop_poll(attachment->loop, LOOP_BUDGET);
    arm(attachment);
}

static void on_idle(uv_idle_t *idle)
{
    drive(CONTAINER_OF(idle, struct attachment, idle));
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    drive(CONTAINER_OF(poll, struct attachment, poll));
}

/* The application may have polled or awaited since the loop was armed. */
static void on_prepare(uv_prepare_t *prepare)
{
    struct attachment *attachment = CONTAINER_OF(prepare, struct attachment, prepare);

    if (may_drive(attachment))
        arm(attachment);
}

static void on_closed(uv_handle_t *handle)
{
    struct attachment *attachment = handle->data;

    if (--attachment->unclosed == 0)
        free(attachment);
}

/* If the application has closed a handle, there is no telling when libuv is done with it, and the
 * attachment is never freed. */
static void close_handles(struct source *source)
{
    struct attachment *attachment = CONTAINER_OF(source, struct attachment, source);
    uv_handle_t *handles[] = {(uv_handle_t *)&attachment->poll, (uv_handle_t *)&attachment->idle,
                              (uv_handle_t *)&attachment->prepare};

    attachment->unclosed = COUNT_OF(handles);
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        if (uv_is_closing(handles[i]))
            continue;
        handles[i]->data = attachment;
        uv_close(handles[i], on_closed);
    }
}

static int attachment_poll(struct source *source, int budget)
{
    (void)source;
    (void)budget;
    return 0;
}

static bool attachment_arm(struct source *source)
{
    (void)source;
    return true;
}

static const struct source_ops attachment_ops = {
    .poll = attachment_poll,
    .arm = attachment_arm,
    .destroy = close_handles,
};

int leat_uv_attach(leat_loop *loop, uv_loop_t *uv)
{
    int status = loop_check_holder(loop, "leat_uv_attach");

    if (status < 0)
        return status;
    if (!uv)
        return error_set(-EINVAL, "leat_uv_attach: the libuv loop is NULL");
    if (source_find(loop, &attachment_ops))
        return error_set(-EALREADY, "leat_uv_attach: the loop is attached already");

    struct attachment *attachment = calloc(1, sizeof *attachment);
    status = attachment ? uv_poll_init(uv, &attachment->poll, loop->epoll_fd) : -ENOMEM;
    if (status < 0) {
        free(attachment);
        return error_set(status, "leat_uv_attach: libuv cannot watch the loop's descriptor: %s",
                         status == -EEXIST ? "it does already" : leat_strerror(status));
    }
    attachment->loop = loop;
    uv_idle_init(uv, &attachment->idle);
    uv_prepare_init(uv, &attachment->prepare);
    uv_poll_start(&attachment->poll, UV_READABLE, on_readable);
    uv_idle_start(&attachment->idle, on_idle);
    uv_prepare_start(&attachment->prepare, on_prepare);
    source_add(loop, &attachment->source, &attachment_ops);
    return 0;
}

int leat_uv_detach(leat_loop *loop)
{
    int status = loop_check_holder(loop, "leat_uv_detach");

    if (status < 0)
        return status;

    struct source *source = source_find(loop, &attachment_ops);
    if (!source)
        return error_set(-EINVAL, "leat_uv_detach: the loop is not attached");
    source_remove(loop, source);
    close_handles(source);
    return 0;
}
