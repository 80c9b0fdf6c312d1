/* How simulated hardware reaches a loop: events that fall due at some time, and then run in one of
 * its rounds. */
#ifndef LEAT_TESTS_SIM_FEED_H
#define LEAT_TESTS_SIM_FEED_H

#include "runtime/list.h"
#include "runtime/source.h"
#include "runtime/timer.h"

struct feed {
    leat_loop *loop; /* NULL unless it is open; events then wait */
    struct list due;
    int bell;
    bool polled; /* in every round, as a ring is; or else watched, as a listener is */
    bool armed;
    struct source source;
    struct watch watch;
};

struct event {
    struct feed *feed;
    void (*run)(struct event *event);
    struct timer timer;
    struct list node;
};

void feed_init(struct feed *feed, bool polled);
void feed_open(struct feed *feed, leat_loop *loop);
void feed_close(struct feed *feed);

void event_init(struct event *event, struct feed *feed, void (*run)(struct event *event));
bool event_is_pending(const struct event *event);
/* One that is pending keeps the earlier time. */
void event_post(struct event *event, int64_t delay);
void event_withdraw(struct event *event);

#endif
