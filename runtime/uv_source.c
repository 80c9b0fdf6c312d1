/* Running libuv costs a system call, so it is run ever less often while it finds nothing to do, or
 * when the loop sees its descriptor fire. */
#include "runtime/uv_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Each run that finds nothing waits one more poll than the last. At this many, the source rests. */
enum { LONGEST_GAP = 256 };
/* What uv_loop_init opens. It aborts if the first two of them cannot be had. */
enum { UV_DESCRIPTORS = 6 };

struct uv_source {
    struct source source;
    unsigned gap, skipped;
    bool due;
    _Atomic bool nudged;
    int did;
    leat_loop *loop;
    struct watch watch;
    uv_loop_t uv;
    /* Without an active handle uv_run does nothing, and would leave a late wake-up from the pool
     * unread and the descriptor firing for ever. */
    uv_check_t keep_alive;
};

static struct uv_source *source_of(uv_loop_t *uv)
{
    return CONTAINER_OF(uv, struct uv_source, uv);
}

static void make_due(struct uv_source *source)
{
    source->due = true;
    source_rest(source->loop, &source->source, false);
}

void uv_source_touch(uv_loop_t *uv)
{
    make_due(source_of(uv));
    source_of(uv)->gap = 0;
}

void uv_source_nudge(uv_loop_t *uv)
{
    store_relaxed(&source_of(uv)->nudged, true);
}

void uv_source_count(uv_loop_t *uv)
{
    source_of(uv)->did++;
    source_of(uv)->gap = 0;
}

static void on_backend(struct watch *watch)
{
    make_due(CONTAINER_OF(watch, struct uv_source, watch));
}

static void do_nothing(uv_check_t *check)
{
    (void)check;
}

static int uv_source_poll(struct source *base, int budget)
{
    struct uv_source *source = CONTAINER_OF(base, struct uv_source, source);

    if (unlikely(load_relaxed(&source->nudged))) {
        store_relaxed(&source->nudged, false);
        source->gap = 0;
    }
    if (likely(!source->due && source->skipped++ < source->gap))
        return 0;
    source->due = false;
    source->skipped = 0;
    source->did = 0;
    source->gap += source->gap < LONGEST_GAP;
    uv_run(&source->uv, UV_RUN_NOWAIT);
    source_rest(source->loop, base, !source->due && source->gap >= LONGEST_GAP);
    return source->did < budget ? source->did : budget;
}

static bool uv_source_arm(struct source *base)
{
    return !CONTAINER_OF(base, struct uv_source, source)->due;
}

static void uv_source_destroy(struct source *base)
{
    struct uv_source *source = CONTAINER_OF(base, struct uv_source, source);

    uv_close((uv_handle_t *)&source->keep_alive, NULL);
    uv_run(&source->uv, UV_RUN_NOWAIT); /* for the callbacks of closed handles */
    if (uv_loop_close(&source->uv) == 0)
        free(source);
}

static const struct source_ops uv_source_ops = {
    .poll = uv_source_poll,
    .arm = uv_source_arm,
    .destroy = uv_source_destroy,
};

static int check_descriptors(const leat_loop *loop)
{
    int fds[UV_DESCRIPTORS], count = 0;

    while (count < UV_DESCRIPTORS && (fds[count] = fcntl(loop->epoll_fd, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;

    int status = count < UV_DESCRIPTORS ? -EMFILE : 0;
    while (count)
        close(fds[--count]);
    return status;
}

static int create(leat_loop *loop)
{
    struct uv_source *source = calloc(1, sizeof *source);
    int status = source ? check_descriptors(loop) : -ENOMEM;

    if (status < 0 || (status = uv_loop_init(&source->uv)) < 0)
        goto free_source;
    source->loop = loop;
    source->watch.ready = on_backend;
    status = watch_add(loop, uv_backend_fd(&source->uv), &source->watch);
    if (status < 0)
        goto close_uv;
    uv_check_init(&source->uv, &source->keep_alive);
    uv_check_start(&source->keep_alive, do_nothing);
    source_add(loop, &source->source, &uv_source_ops);
    loop->uv = source;
    return 0;

close_uv:
    uv_loop_close(&source->uv);
free_source:
    free(source);
    return status;
}

int uv_source_get(leat_loop *loop, uv_loop_t **uv)
{
    int status = loop->uv ? 0 : create(loop);

    *uv = status == 0 ? &loop->uv->uv : NULL;
    return status;
}
