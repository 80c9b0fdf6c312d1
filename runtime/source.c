/* A loop's list of sources and its set of watched descriptors. */
#include "runtime/source.h"

#include <errno.h>
#include <sys/epoll.h>

#include "runtime/loop.h"

void source_add(leat_loop *loop, struct source *source, const struct source_ops *ops)
{
    struct source **link = &loop->sources;

    while (*link)
        link = &(*link)->next;
    *source = (struct source){.ops = ops};
    *link = source;
}

void source_remove(leat_loop *loop, struct source *source)
{
    struct source **link = &loop->sources;

    while (*link != source)
        link = &(*link)->next;
    *link = source->next;
}

int watch_add(leat_loop *loop, int fd, struct watch *watch)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void watch_remove(leat_loop *loop, int fd)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

NOINLINE int watch_poll(leat_loop *loop)
{
    struct epoll_event events[64];
    int count = epoll_wait(loop->epoll_fd, events, COUNT_OF(events), 0), ran = 0;

    loop->counters[COUNTER_LOOP_KERNEL_POLLS]++;
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        if (watch) {
            watch->ready(watch);
            ran++;
        }
    }
    return ran;
}
