/* The system calls that the linker leads here, but for those about memory. */
#include "tests/sim/machine/kernel.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "runtime/descriptor.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"

/* The signatures are the system's, and say more than a simulation needs. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum { FIRST_DESCRIPTOR = 1024 };
#define TICK (4 * MILLISECOND)
#define YIELD_TIME (50 * MICROSECOND)

struct file {
    struct process *owner; /* NULL once closed */
    bool readable, hung_up;
    struct timer alarm;       /* of a timerfd */
    struct list watched;      /* of an epoll descriptor */
    struct list watched_node; /* in such a list */
    struct epoll_event event;
};

static struct file *files;
static int file_count, most_files;

void kernel_boot(int most_descriptors)
{
    most_files = most_descriptors;
    files = space_take((size_t)most_files * sizeof *files);
    /* Leat's set of descriptors belongs to no world, so it grows before there is one to blame. */
    descriptor_begin();
    descriptor_disown(descriptor_adopt(FIRST_DESCRIPTOR + most_files));
}

static struct file *file_of(int fd)
{
    int index = fd - FIRST_DESCRIPTOR;

    CHECK(index >= 0 && index < file_count && files[index].owner, "descriptors", "%d is not open",
          fd);
    return &files[index];
}

int kernel_open(void)
{
    struct file *file = &files[file_count];

    CHECK(file_count < most_files, "the simulator", "out of descriptors");
    file->owner = running;
    list_init(&file->watched);
    list_init(&file->watched_node);
    running->descriptors++;
    return FIRST_DESCRIPTOR + file_count++;
}

int __wrap_close(int fd)
{
    struct file *file = file_of(fd);

    sim_cancel(&file->alarm);
    list_remove(&file->watched_node);
    file->owner->descriptors--;
    file->owner = NULL;
    return 0;
}

static void make_readable(struct file *file)
{
    file->readable = true;
    process_wake(file->owner);
}

void kernel_set_readable(int fd, bool readable)
{
    if (readable)
        make_readable(file_of(fd));
    else
        file_of(fd)->readable = false;
}

void kernel_hang_up(int fd)
{
    file_of(fd)->hung_up = true;
}

/* ---- Time ---- */

static int64_t nanoseconds(const struct timespec *time)
{
    return time->tv_sec * SECOND + time->tv_nsec;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = clock_timespec(sim_now() - (clock == CLOCK_MONOTONIC_COARSE ? sim_now() % TICK : 0));
    return 0;
}

int __wrap_timerfd_create(int clock, int flags)
{
    return kernel_open();
}

static void on_alarm(struct timer *alarm)
{
    make_readable(CONTAINER_OF(alarm, struct file, alarm));
}

int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *setting,
                           struct itimerspec *old)
{
    int64_t deadline = nanoseconds(&setting->it_value);

    file_of(fd)->readable = false;
    sim_at(&file_of(fd)->alarm, deadline ? deadline : NEVER, on_alarm);
    return 0;
}

int __wrap_sched_yield(void)
{
    process_pause((int64_t)chance_spread(YIELD_TIME) + MICROSECOND);
    return 0;
}

int __wrap_getrusage(int who, struct rusage *usage)
{
    *usage = (struct rusage){0};
    return 0;
}

/* ---- Waiting ---- */

int __wrap_eventfd(unsigned count, int flags)
{
    return kernel_open();
}

int __wrap_eventfd_write(int fd, eventfd_t count)
{
    make_readable(file_of(fd));
    return 0;
}

int __wrap_epoll_create1(int flags)
{
    return kernel_open();
}

int __wrap_epoll_ctl(int epoll_fd, int change, int fd, const struct epoll_event *event)
{
    struct file *file = file_of(fd);

    list_remove(&file->watched_node);
    if (change != EPOLL_CTL_DEL) {
        file->event = *event;
        list_append(&file_of(epoll_fd)->watched, &file->watched_node);
    }
    return 0;
}

int __wrap_epoll_wait(int epoll_fd, struct epoll_event *events, int most, int timeout)
{
    int count = 0;

    LIST_FOR_EACH (node, &file_of(epoll_fd)->watched) {
        struct file *file = CONTAINER_OF(node, struct file, watched_node);
        if (!file->readable || count == most)
            continue;
        events[count++] = file->event;
        file->readable = !(file->event.events & EPOLLET);
    }
    return count;
}

static bool is_readable(const struct file *file)
{
    LIST_FOR_EACH (node, &file->watched)
        if (CONTAINER_OF(node, struct file, watched_node)->readable)
            return true;
    return file->readable;
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    int ready = 0;

    for (nfds_t i = 0; i < count; i++) {
        const struct file *file = fds[i].fd < 0 ? NULL : file_of(fds[i].fd);
        fds[i].revents = (short)(!file ? 0 : file->hung_up * POLLHUP | is_readable(file) * POLLIN);
        ready += fds[i].revents != 0;
    }
    return ready;
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                 const sigset_t *signals)
{
    int64_t deadline = timeout ? sim_now() + nanoseconds(timeout) : NEVER;
    int ready;

    process_preempt();
    while (!(ready = __wrap_poll(fds, count, 0)) && sim_now() < deadline)
        process_sleep(deadline);
    process_preempt();
    return ready;
}

/* What ppoll becomes under _FORTIFY_SOURCE. */
int __wrap___ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                       const sigset_t *signals, size_t size)
{
    return __wrap_ppoll(fds, count, timeout, signals);
}

/* ---- The arena's file, whose pages space.c keeps ---- */

int __wrap_memfd_create(const char *name, unsigned flags)
{
    return kernel_open();
}

int __wrap_ftruncate(int fd, off_t size)
{
    return 0;
}

int __wrap_fcntl(int fd, int command, ...)
{
    return 0;
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t size)
{
    return 0;
}

/* ---- What this machine lacks: NUMA, userfaultfd, and a second thread ---- */

long __wrap_syscall(long number, ...)
{
    errno = ENOSYS;
    return -1;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *arg), void *arg)
{
    return EAGAIN;
}

/* NOLINTEND(misc-unused-parameters) */
