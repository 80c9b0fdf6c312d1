/* The scheduler of one core. A round drains the inbox, polls the sources, fires timers, and then
 * runs the tasks that are ready. Users' code runs only in sources and tasks, so never nested. */
#ifndef LEAT_RUNTIME_LOOP_H
#define LEAT_RUNTIME_LOOP_H

#include <stdalign.h>

#include "leat.h"
#include "runtime/counter.h"
#include "runtime/inbox.h"
#include "runtime/list.h"
#include "runtime/log.h"
#include "runtime/source.h"
#include "runtime/stack.h"
#include "runtime/stall.h"
#include "runtime/table.h"
#include "runtime/thread.h"
#include "runtime/timer.h"
#include "runtime/waiter.h"

enum { LOOP_BUDGET = 64, QUICK_ROUNDS = 32 };

struct leat_loop {
    /* Read by any thread and seldom written. */
    _Atomic(struct thread *) holder;
    _Atomic(struct thread *) submitter; /* the holder, but NULL once closing or if traced */
    _Atomic bool closing;               /* finalize has begun to cancel */
    bool detects_kinds;                 /* a buffer with no hint need not be host memory */
    const struct settings *settings;
    struct log log;
    struct pool *pool; /* the parts that higher layers attach */
    struct net *net;
    struct trace *trace;  /* NULL without LEAT_TRACE */
    struct gpu_loop *gpu; /* NULL without a CUDA driver */

    /* The holder's own. */
    alignas(CACHE_LINE) struct task_queue ready;
    struct source *alert_sources, *sources;
    struct timer_heap timers;
    int64_t tick;         /* the coarse clock when descriptors were last looked at */
    unsigned idle_rounds; /* since then, with no work between */
    uint32_t round;       /* an even number that changes with each round */
    bool armed, borrowed, stopped;
    bool spinning;         /* its thread has nothing to do but wait for it */
    bool sheds_coroutines; /* its holder is leaving, so none may begin */
    leat_loop *next_held;
    struct table futures; /* those adopted and not ended; read it through loop_futures */

    /* Futures that the holder has adopted, which numbers them, and has published. One that came
     * through the inbox, or is a part of another, counts as published once more when adopted. */
    _Atomic uint64_t adopted, published;
    void (*file_stragglers)(leat_loop *loop); /* completes the table; see future_submit_unfiled */
    uint32_t search_start;
    uint32_t sources_added;
    struct list coroutines;
    struct stack_cache stacks;
    struct uring *uring; /* these two are made on first use */
    struct uv_source *uv;
    bool uring_denied;
    struct watch_batch *batch; /* while watches run */
    struct {                   /* for the memory layer */
        const struct buffer_lender *lender;
        struct domain *fixed;
        const char *why_not_fixed;
        struct timer sweep;
    } pinning;
    int epoll_fd, timer_fd;
    int64_t timer_fd_deadline;
    uint64_t counters[COUNTER_COUNT];
    struct stall_reports stall_reports;
    void (*explain_stall)(leat_loop *loop); /* logs causes that belong to no one future */

    /* Written by other threads. */
    alignas(CACHE_LINE) struct inbox inbox;
    _Atomic uint64_t posted;
    _Atomic bool stop_posted;
    struct task stop;
    alignas(CACHE_LINE) struct waiters waiters;
};

/* The loop starts unheld. On failure the last error is set. */
int loop_create(leat_loop **created, const struct settings *settings, int rank, int index);

/* By the holder, once nothing is pending. */
void loop_destroy(leat_loop *loop);

/* One round, by the holder and from outside any other. */
int loop_poll(leat_loop *loop, int budget);

/* Rounds in quick succession, which need not read the clock, until one does something or there
 * have been `rounds` of them. Returns how much the last did. */
int loop_spin(leat_loop *loop, int rounds);

/* For a coroutine that is about to park until `status` changes. While the loop would do nothing but
 * poll one light source, this does so in its place, which saves two switches. */
void loop_linger(leat_loop *loop, const _Atomic int32_t *status);

/* True if it is safe to sleep on the loop's descriptor. */
bool loop_arm(leat_loop *loop);

COLD void loop_catch_up(leat_loop *loop);
COLD int loop_refuse(const leat_loop *loop, const char *call);

static inline bool loop_is_mine(const leat_loop *loop)
{
    return load_relaxed(&loop->holder) == &this_thread;
}

/* For the public calls that belong to the holder. */
static inline int loop_check_holder(const leat_loop *loop, const char *call)
{
    return likely(loop && loop_is_mine(loop)) ? 0 : loop_refuse(loop, call);
}

/* Comes before the holder gives the loop work from a public call. What other threads submitted
 * earlier goes first, and an armed loop's descriptor fires. */
static inline void loop_enter(leat_loop *loop)
{
    if (unlikely(!inbox_quiet(&loop->inbox)))
        loop_catch_up(loop);
}

/* The table of futures, with none left out. */
static inline const struct table *loop_futures(leat_loop *loop)
{
    if (loop->file_stragglers)
        loop->file_stragglers(loop);
    return &loop->futures;
}

static inline void loop_schedule(leat_loop *loop, struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    task_queue_push(&loop->ready, task);
}

#endif
