/* Makes and undoes pins: short ones at once, and the rest on a helper thread, in order.
 *
 * Loops wait for a pending pin through their inboxes, so none depends on another being polled. The
 * first waiter's buffer is the one being pinned, and it stays until the work has stopped.
 *
 * Until the domain has been called, a wider pin can take over the work. The narrower one then ends
 * -ECANCELED, and its waiters find the other in the cache. */
#ifndef LEAT_MEM_PINNER_H
#define LEAT_MEM_PINNER_H

#include <pthread.h>

#include "leat.h"
#include "mem/pin.h"
#include "runtime/task.h"

struct pinner {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_t thread;
    bool running, stopping;
    bool roams; /* the thread runs on any core but `avoided` */
    int avoided;
    struct list jobs;
    struct pin *undone;
    _Atomic unsigned unfinished; /* jobs, the one in hand included */
    _Atomic unsigned undoing;    /* pins, likewise */
};

struct pin_waiter {
    leat_loop *loop;
    struct task task; /* posted once the pin is no longer pending */
    struct list node;
    bool leads;
};

/* What a pending pin has. It lies in the first waiter. */
struct pin_job {
    struct list node; /* while queued */
    struct pin *pin;
    struct range fresh; /* the part of the pin that may have no pages yet */
    struct list waiters;
    _Atomic unsigned wanted; /* by this many of them */
    unsigned numa_node;
    bool yields; /* it can still be taken over */
    _Atomic bool taken_over;
};

void pinner_init(struct pinner *pinner);

/* Finishes the work in hand and ends the thread. Later pins are undone at once. */
void pinner_stop(struct pinner *pinner);
void pinner_destroy(struct pinner *pinner);

/* A pending copy of the draft, which others may wait for from now on. NULL when memory is out. */
struct pin *pin_create(const struct pin *draft, struct pin_job *job);

/* Whether `pin`, which is yet to be made, is to do the work of a pending pin that it overlaps. */
bool pinner_take_over(struct pinner *pinner, struct pin *pin, struct pin *other);

/* Each returns the pin's status. After LEAT_PENDING, the waiter's task will be posted. `in_turn`
 * has even a short pin wait for those that are being undone, and keeps it from being taken over. */
int pinner_make(struct pinner *pinner, struct pin *pin, struct pin_waiter *waiter, bool in_turn);
int pinner_join(struct pinner *pinner, struct pin *pin, struct pin_waiter *waiter);

/* The waiter no longer wants the pin, which ends -ECANCELED if nobody does. True if it has left;
 * otherwise its task is still posted. */
bool pinner_leave(struct pinner *pinner, struct pin *pin, struct pin_waiter *waiter);

/* Frees the pin too. */
void pinner_undo(struct pinner *pinner, struct pin *pin);

/* Blocks until what was given to pinner_undo has made its room, but for half a second at most. */
void pinner_await_room(const struct pinner *pinner);

static inline bool pinner_is_busy(const struct pinner *pinner)
{
    return load_relaxed(&pinner->unfinished);
}

#endif
