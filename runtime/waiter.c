/* The list of waiters on a loop. A listed waiter stays alive for as long as the lock is held. */
#include "runtime/waiter.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/future.h"

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void waiters_init(struct waiters *waiters)
{
    long commands = membarrier(MEMBARRIER_CMD_QUERY);

    /* With no way to fence the holder from outside, it has to fence from the start. */
    store_relaxed(&waiters->ever, commands < 0 || !(commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED));
    pthread_mutex_init(&waiters->lock, NULL);
    list_init(&waiters->links);
}

void waiters_destroy(struct waiters *waiters)
{
    while (load_acquire(&waiters->visitors))
        sched_yield();
    /* The last thread to hand the loop over may not have unlocked yet. */
    pthread_mutex_lock(&waiters->lock);
    pthread_mutex_unlock(&waiters->lock);
    pthread_mutex_destroy(&waiters->lock);
}

static void wake(struct waiter *waiter)
{
    if (atomic_exchange(&waiter->woken, 1))
        return;

    leat_loop *via = atomic_load(&waiter->via);
    if (waiter->task)
        inbox_post(&via->inbox, waiter->task);
    else if (via)
        inbox_ring(&via->inbox);
    else
        syscall(SYS_futex, &waiter->woken, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void waiters_notify(struct waiters *waiters, const void *future)
{
    /* Pairs with the fence in waiter_want_wake: it sees the status, or we see the waiter. */
    full_fence();
    if (!load_relaxed(&waiters->count))
        return;
    pthread_mutex_lock(&waiters->lock);
    LIST_FOR_EACH (node, &waiters->links) {
        struct waiter *waiter = CONTAINER_OF(node, struct waiter_link, node)->waiter;
        for (int i = 0; i < waiter->count; i++)
            if (waiter->futures[i] == future)
                wake(waiter);
    }
    pthread_mutex_unlock(&waiters->lock);
}

static void wake_a_thread(struct waiters *waiters)
{
    LIST_FOR_EACH (node, &waiters->links) {
        struct waiter *waiter = CONTAINER_OF(node, struct waiter_link, node)->waiter;
        if (!waiter->task) {
            wake(waiter);
            return;
        }
    }
}

void waiters_hand_over(leat_loop *loop)
{
    pthread_mutex_lock(&loop->waiters.lock);
    atomic_store(&loop->holder, NULL);
    wake_a_thread(&loop->waiters);
    pthread_mutex_unlock(&loop->waiters.lock);
}

static bool visit(struct waiter *waiter, leat_loop *loop)
{
    for (int i = 0; i < waiter->link_count; i++)
        if (waiter->links[i].loop == loop)
            return true;
    if (waiter->link_count == COUNT_OF(waiter->few)) {
        struct waiter_link *links = malloc((size_t)waiter->count * sizeof *links);
        if (!links)
            return false;
        for (int i = 0; i < waiter->link_count; i++)
            links[i] = waiter->few[i];
        waiter->links = links;
    }
    atomic_fetch_add(&loop->waiters.visitors, 1);
    waiter->links[waiter->link_count++] = (struct waiter_link){.waiter = waiter, .loop = loop};
    return true;
}

int waiter_begin(struct waiter *waiter, leat_future *const *futures, int count, leat_loop *home)
{
    waiter->futures = futures;
    waiter->count = count;
    atomic_init(&waiter->woken, 1);
    waiter->task = NULL;
    waiter->links = waiter->few;
    waiter->link_count = 0;
    waiter->listed = false;
    for (int i = 0; i < count; i++) {
        const struct future *future = future_of(futures[i]);
        if (!future || future_status(future) != LEAT_PENDING)
            continue;
        leat_loop *loop = future_loop(future);
        if ((home ? loop != home : !loop_is_mine(loop)) && !visit(waiter, loop)) {
            waiter_end(waiter);
            return -ENOMEM;
        }
    }
    return 0;
}

static void list_link(struct waiter_link *link)
{
    struct waiters *waiters = &link->loop->waiters;

    pthread_mutex_lock(&waiters->lock);
    if (!load_relaxed(&waiters->ever)) {
        /* Stands in for the fence of any completion that did not see the flag. */
        atomic_store(&waiters->ever, true);
        membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    }
    list_append(&waiters->links, &link->node);
    atomic_fetch_add(&waiters->count, 1);
    pthread_mutex_unlock(&waiters->lock);
}

void waiter_want_wake(struct waiter *waiter, leat_loop *via)
{
    if (!waiter->link_count)
        return;
    atomic_store(&waiter->via, via);
    atomic_store(&waiter->woken, 0);
    for (int i = 0; !waiter->listed && i < waiter->link_count; i++)
        list_link(&waiter->links[i]);
    waiter->listed = true;
    full_fence();
}

static void unlist_link(struct waiter_link *link)
{
    struct waiters *waiters = &link->loop->waiters;

    pthread_mutex_lock(&waiters->lock);
    list_remove(&link->node);
    atomic_fetch_sub(&waiters->count, 1);
    /* This waiter may have been the one woken to take the loop over. */
    if (!atomic_load(&link->loop->holder))
        wake_a_thread(waiters);
    pthread_mutex_unlock(&waiters->lock);
}

void waiter_end(struct waiter *waiter)
{
    for (int i = 0; i < waiter->link_count; i++) {
        if (waiter->listed)
            unlist_link(&waiter->links[i]);
        atomic_fetch_sub(&waiter->links[i].loop->waiters.visitors, 1);
    }
    if (waiter->links != waiter->few)
        free(waiter->links);
}
