/* Only its holder may look into a pending future. So a report on another thread's loop is posted
 * there, and the holder follows the future's address only after finding it in the loop's table. */
#include "runtime/stall.h"

#include <stdlib.h>

#include "runtime/dump.h"
#include "runtime/future.h"

enum { REPORTS_PER_PERIOD = 16, FUTURES_PER_REPORT = 32 };

struct request {
    struct task task;
    leat_loop *loop;
    const struct future *address;
    uint64_t serial;
    const char *who;
};

static double seconds_waited(const leat_loop *loop)
{
    return (double)loop->settings->stall_warning / SECOND;
}

static bool may_report(leat_loop *loop)
{
    struct stall_reports *reports = &loop->stall_reports;

    if (clock_now() >= reports->period_end)
        *reports = (struct stall_reports){.period_end =
                                              clock_after((int64_t)loop->settings->stall_warning)};
    if (reports->count++ == REPORTS_PER_PERIOD)
        log_write(&loop->log, LOG_WARN,
                  "more awaits have stalled than are shown; leat_dump lists all that is pending");
    return reports->count <= REPORTS_PER_PERIOD;
}

/* False, after saying so once, when the report is full. */
static bool has_room(const leat_loop *loop, int *shown)
{
    if ((*shown)++ == FUTURES_PER_REPORT)
        log_write(&loop->log, LOG_WARN, "  and more");
    return *shown <= FUTURES_PER_REPORT;
}

/* The future, and below it those of its members that have not ended. */
static void show(leat_loop *loop, const struct future *future, int indent, int *shown)
{
    const struct table *futures = &loop->futures;
    char what[200];

    if (!has_room(loop, shown))
        return;
    future_describe(future, what, sizeof what);
    log_write(&loop->log, LOG_WARN, "%*s%s: waits for %s", indent, "", what,
              dump_waits_for(future));
    if (future->phase == FUTURE_STARTED && future->operation->explain)
        future->operation->explain(future, indent + 2);
    for (uint32_t slot = 0; slot < futures->size; slot++) {
        const struct future *member = table_get(futures, slot);
        if (member && member->group == future)
            show(loop, member, indent + 2, shown);
    }
}

static void explain_loop(leat_loop *loop)
{
    if (loop && loop->explain_stall)
        loop->explain_stall(loop);
}

static void on_request(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    leat_loop *loop = request->loop;
    const struct future *future = future_search(loop, request->address);
    int shown = 0;

    if (future && load_relaxed(&future->serial) == request->serial && may_report(loop)) {
        log_write(&loop->log, LOG_WARN, "%s elsewhere has awaited this for %g s:", request->who,
                  seconds_waited(loop));
        show(loop, future, 2, &shown);
        explain_loop(loop);
    }
    free(request);
}

static void ask_holder(const struct future *future, const char *who)
{
    struct request *request = malloc(sizeof *request);
    leat_loop *loop = future_loop(future);

    if (!request)
        return;
    *request = (struct request){.task.run = on_request,
                                .loop = loop,
                                .address = future,
                                .serial = load_acquire(&future->serial),
                                .who = who};
    inbox_post(&loop->inbox, &request->task);
}

void stall_report(leat_future *const *futures, int count, const char *who)
{
    leat_loop *home = this_thread.held;
    int shown = 0;

    if (futures_first_complete(futures, count) >= 0 || (home && !may_report(home)))
        return;
    for (int i = 0; i < count && shown <= FUTURES_PER_REPORT; i++) {
        const struct future *future = future_of(futures[i]);
        if (!future)
            continue;
        leat_loop *loop = future_loop(future);
        if (!shown)
            log_write(&loop->log, LOG_WARN, "%s has awaited %s for %g s:", who,
                      count == 1 ? "this" : "any of these", seconds_waited(loop));
        if (loop_is_mine(loop)) {
            loop_futures(loop);
            show(loop, future, 2, &shown);
        } else if (has_room(loop, &shown)) {
            /* That nobody polls the loop may be the very cause, so this cannot wait for it. */
            log_write(&loop->log, LOG_WARN,
                      "  %s on a loop that this thread does not hold; more follows if that loop is "
                      "polled",
                      future->operation->name);
            ask_holder(future, who);
        }
    }
    explain_loop(home);
}
