/* Timers, in an intrusive pairing heap: starting one cannot fail and takes constant time. */
#ifndef LEAT_RUNTIME_TIMER_H
#define LEAT_RUNTIME_TIMER_H

#include "runtime/clock.h"
#include "runtime/compiler.h"

struct timer {
    int64_t deadline; /* 0 while stopped */
    void (*fire)(struct timer *timer);
    struct timer *child, *sibling;
    struct timer *previous; /* the elder sibling, or else the parent */
};

struct timer_heap {
    struct timer *root;
};

/* The timer must be stopped. */
void timer_start(struct timer_heap *heap, struct timer *timer, int64_t deadline,
                 void (*fire)(struct timer *timer));
void timer_remove(struct timer_heap *heap, struct timer *timer);

/* Fires at most `budget` timers that are due, earliest first, and returns how many. */
int timer_expire(struct timer_heap *heap, int64_t now, int budget);

static inline bool timer_running(const struct timer *timer)
{
    return timer->deadline != 0;
}

static inline void timer_stop(struct timer_heap *heap, struct timer *timer)
{
    if (timer_running(timer))
        timer_remove(heap, timer);
}

static inline int64_t timer_next(const struct timer_heap *heap)
{
    return heap->root ? heap->root->deadline : NEVER;
}

#endif
