/* Waiting for futures on a loop that someone else polls.
 *
 * A future's status is the library's last access to it, so a waiter is listed on the loop instead.
 * The holder pays for this with a fence per completion, but only once the loop has had a waiter. */
#ifndef LEAT_RUNTIME_WAITER_H
#define LEAT_RUNTIME_WAITER_H

#include <pthread.h>

#include "leat.h"
#include "runtime/list.h"
#include "runtime/task.h"

/* The part in each loop. */
struct waiters {
    _Atomic bool ever;
    _Atomic unsigned count;
    _Atomic unsigned visitors; /* waiters that may still touch the loop, listed or not */
    pthread_mutex_t lock;
    struct list links;
};

struct waiter_link {
    struct list node;
    struct waiter *waiter;
    leat_loop *loop;
};

/* One await, by a thread or by a coroutine. */
struct waiter {
    leat_future *const *futures;
    int count;

    _Atomic uint32_t woken;   /* a futex; 0 only while a wake is wanted */
    _Atomic(leat_loop *) via; /* the loop that it sleeps on, if any */
    struct task *task;        /* for a coroutine: posted to `via` to wake it */

    struct waiter_link *links; /* one for each loop that it visits */
    int link_count;
    bool listed;
    struct waiter_link few[4];
};

void waiters_init(struct waiters *waiters);
void waiters_destroy(struct waiters *waiters);

/* Wakes those that wait for `future`, which is only compared, never read. */
COLD void waiters_notify(struct waiters *waiters, const void *future);

/* Leaves the loop unheld, and wakes one waiting thread to take it over. */
void waiters_hand_over(leat_loop *loop);

/* Begins a wait on the loops of the pending futures. A coroutine passes its loop as `home`, which
 * is left out; a thread passes NULL, and the loops that it holds are left out. */
int waiter_begin(struct waiter *waiter, leat_future *const *futures, int count, leat_loop *home);

/* Asks for a wake through `via`. Look at the futures again after this, before sleeping. */
void waiter_want_wake(struct waiter *waiter, leat_loop *via);

/* No wake comes after this. */
void waiter_end(struct waiter *waiter);

#endif
