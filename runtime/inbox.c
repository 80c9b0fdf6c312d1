/* A stack that the holder takes whole and reverses. */
#include "runtime/inbox.h"

#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "runtime/descriptor.h"

#define ASLEEP ((struct task *)1)

enum { STEPS_AHEAD = 8 };

int inbox_open(struct inbox *inbox)
{
    descriptor_begin();
    inbox->event_fd = descriptor_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return inbox->event_fd < 0 ? inbox->event_fd : 0;
}

void inbox_close(struct inbox *inbox)
{
    while (load_acquire(&inbox->wakes_done) != inbox->wakes_owed)
        sched_yield();
    descriptor_close(inbox->event_fd);
}

void inbox_ring(struct inbox *inbox)
{
    int saved_errno = errno;

    eventfd_write(inbox->event_fd, 1);
    errno = saved_errno;
}

void inbox_post(struct inbox *inbox, struct task *task)
{
    struct task *head = load_relaxed(&inbox->head);

    /* The release pairs with the exchange in inbox_drain. */
    do
        task->next = head == ASLEEP ? NULL : head;
    while (!atomic_compare_exchange_weak_explicit(&inbox->head, &head, task, memory_order_acq_rel,
                                                  memory_order_relaxed));
    if (head == ASLEEP) {
        inbox_ring(inbox);
        atomic_fetch_add_explicit(&inbox->wakes_done, 1, memory_order_release);
    }
}

/* Each step along the stack waits for a line that the poster has. But a burst tends to come from an
 * array, so two equal steps say where later ones will lead. Returns this step. */
static uintptr_t look_ahead(const struct task *task, uintptr_t last_step)
{
    uintptr_t step = (uintptr_t)task->next - (uintptr_t)task;

    if (step == last_step) {
        uintptr_t ahead = (uintptr_t)task + STEPS_AHEAD * step;
        prefetch_for_write((const void *)ahead);
        prefetch_for_write((const void *)(ahead + CACHE_LINE));
    }
    return step;
}

int inbox_drain(struct inbox *inbox)
{
    struct task *newest = atomic_exchange_explicit(&inbox->head, NULL, memory_order_acquire);
    struct task *oldest = NULL;
    int count = 0;

    for (uintptr_t step = 0; newest;) {
        struct task *task = newest;
        step = look_ahead(task, step);
        newest = task->next;
        task->next = oldest;
        oldest = task;
    }
    for (; oldest; count++) {
        struct task *task = oldest;
        oldest = task->next;
        task->run(task);
    }
    return count;
}

bool inbox_arm(struct inbox *inbox)
{
    struct task *expected = NULL;

    return atomic_compare_exchange_strong(&inbox->head, &expected, ASLEEP);
}

void inbox_disarm(struct inbox *inbox)
{
    struct task *expected = ASLEEP;

    if (!atomic_compare_exchange_strong(&inbox->head, &expected, NULL))
        inbox->wakes_owed++;
}
