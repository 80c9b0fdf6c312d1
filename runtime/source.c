/* A loop's list of sources and its set of watched descriptors. */
#include "runtime/source.h"

#include <errno.h>
#include <sys/epoll.h>

#include "runtime/loop.h"

static struct source *first_alert(struct source *source)
{
    while (source && source->resting)
        source = source->next;
    return source;
}

/* A resting source has its link too, since a round may be passing through it. */
static void chain_alert_sources(leat_loop *loop)
{
    loop->alert_sources = first_alert(loop->sources);
    for (struct source *source = loop->sources; source; source = source->next)
        source->next_alert = first_alert(source->next);
}

void source_rest(leat_loop *loop, struct source *source, bool resting)
{
    if (source->resting == resting)
        return;
    source->resting = resting;
    chain_alert_sources(loop);
}

void source_add(leat_loop *loop, struct source *source, const struct source_ops *ops)
{
    struct source **link = &loop->sources;

    while (*link)
        link = &(*link)->next;
    *source = (struct source){.ops = ops};
    *link = source;
    chain_alert_sources(loop);
}

struct source *source_find(const leat_loop *loop, const struct source_ops *ops)
{
    struct source *source = loop->sources;

    while (source && source->ops != ops)
        source = source->next;
    return source;
}

void source_remove(leat_loop *loop, struct source *source)
{
    struct source **link = &loop->sources;

    while (*link != source)
        link = &(*link)->next;
    *link = source->next;
    chain_alert_sources(loop);
}

struct watch_batch {
    int count;
    struct epoll_event events[64];
};

static int add(leat_loop *loop, int fd, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int watch_add(leat_loop *loop, int fd, struct watch *watch)
{
    return add(loop, fd, watch, EPOLLIN);
}

int watch_add_writable(leat_loop *loop, int fd, struct watch *watch)
{
    return add(loop, fd, watch, EPOLLIN | EPOLLOUT);
}

void watch_input_only(leat_loop *loop, int fd, struct watch *watch)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, fd,
              &(struct epoll_event){.events = EPOLLIN, .data.ptr = watch});
}

void watch_remove(leat_loop *loop, int fd, const struct watch *watch)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    for (int i = 0; loop->batch && i < loop->batch->count; i++)
        if (loop->batch->events[i].data.ptr == watch)
            loop->batch->events[i].data.ptr = NULL;
}

NOINLINE int watch_poll(leat_loop *loop)
{
    struct watch_batch batch;
    int ran = 0;

    batch.count = epoll_wait(loop->epoll_fd, batch.events, COUNT_OF(batch.events), 0);
    loop->counters[COUNTER_LOOP_KERNEL_POLLS]++;
    loop->batch = &batch;
    for (int i = 0; i < batch.count; i++) {
        struct watch *watch = batch.events[i].data.ptr;
        if (watch) {
            watch->ready(watch);
            ran++;
        }
    }
    loop->batch = NULL;
    return ran;
}
