/* A feed's source and watch. Invariant: its bell is readable while there is an event to run, if it
 * is armed or not polled. */
#include "tests/sim/machine/feed.h"

#include <limits.h>
#include <unistd.h>

#include "tests/sim/machine/kernel.h"
#include "tests/sim/machine/process.h"

static void set_bell(const struct feed *feed)
{
    if (feed->loop)
        kernel_set_readable(feed->bell, (feed->armed || !feed->polled) && !list_empty(&feed->due));
}

/* Events that these events raise wait for the next round. */
static int run_due(struct feed *feed, int budget)
{
    int count = 0, did = 0;

    LIST_FOR_EACH (node, &feed->due)
        count++;
    for (; did < count && did < budget && !list_empty(&feed->due); did++) {
        struct event *event = CONTAINER_OF(list_pop(&feed->due), struct event, node);
        event->run(event);
        process_preempt();
    }
    set_bell(feed);
    return did;
}

static void on_bell(struct watch *watch)
{
    run_due(CONTAINER_OF(watch, struct feed, watch), INT_MAX);
}

static int feed_poll(struct source *source, int budget)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);

    process_spin();
    return list_empty(&feed->due) ? 0 : run_due(feed, budget);
}

static bool feed_arm(struct source *source)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);

    return feed->armed = list_empty(&feed->due);
}

static void feed_disarm(struct source *source)
{
    struct feed *feed = CONTAINER_OF(source, struct feed, source);

    feed->armed = false;
    set_bell(feed);
}

static const struct source_ops source_ops = {
    .poll = feed_poll, .arm = feed_arm, .disarm = feed_disarm};

void feed_init(struct feed *feed, bool polled)
{
    *feed = (struct feed){.polled = polled, .watch.ready = on_bell};
    list_init(&feed->due);
}

void feed_open(struct feed *feed, leat_loop *loop)
{
    feed->loop = loop;
    feed->bell = kernel_open();
    watch_add(loop, feed->bell, feed->polled ? NULL : &feed->watch);
    if (feed->polled)
        source_add(loop, &feed->source, &source_ops);
    set_bell(feed);
}

void feed_close(struct feed *feed)
{
    if (feed->polled)
        source_remove(feed->loop, &feed->source);
    close(feed->bell);
    feed->loop = NULL;
}

void event_init(struct event *event, struct feed *feed, void (*run)(struct event *event))
{
    *event = (struct event){.feed = feed, .run = run};
    list_init(&event->node);
}

bool event_is_pending(const struct event *event)
{
    return timer_running(&event->timer) || !list_empty(&event->node);
}

static void fall_due(struct timer *timer)
{
    struct event *event = CONTAINER_OF(timer, struct event, timer);

    sim_cancel(timer);
    list_append(&event->feed->due, &event->node);
    set_bell(event->feed);
}

void event_post(struct event *event, int64_t delay)
{
    if (!list_empty(&event->node))
        return;
    if (delay <= 0)
        fall_due(&event->timer);
    else if (!timer_running(&event->timer) || sim_now() + delay < event->timer.deadline)
        sim_at(&event->timer, sim_now() + delay, fall_due);
}

void event_withdraw(struct event *event)
{
    sim_cancel(&event->timer);
    list_remove(&event->node);
}
