/* Polling, running, stopping and holding a loop, and sources of the user's own. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

WorldTest(poll, an_idle_loop_does_nothing_and_never_blocks)
{
    leat_future f;

    leat_submit(loop, leat_prep_timer(&f, HOUR));
    for (int i = 0; i < 5000; i++)
        require_eq(leat_poll(loop, 0), 0);
    require_eq(counter("loop.sleeps"), 0);
    leat_cancel(&f);
}

WorldTest(poll, runs_no_more_continuations_than_its_budget)
{
    leat_future f[7];

    for (int i = 0; i < LENGTH(f); i++)
        leat_submit(loop, call_noting(&f[i], (char)('a' + i)));
    require_eq(leat_poll(loop, 1), 1);
    require_text(trace, "a");
    require_eq(leat_poll(loop, 4), 4);
    require_text(trace, "abcde");
    require_eq(leat_poll(loop, INT32_MAX), 2);
}

WorldTest(poll, fires_no_more_timers_than_its_budget)
{
    leat_future f[5];

    for (int i = 0; i < LENGTH(f); i++)
        leat_submit(loop, leat_prep_timer(&f[i], 0));
    require_eq(leat_poll(loop, 2), 2);
    require_eq(leat_pending(loop), 3);
    settle();
}

WorldTest(poll, a_yield_on_the_holder_polls_once)
{
    leat_future f;

    leat_submit(loop, call_noting(&f, 'a'));
    leat_yield(loop);
    require_text(trace, "a");
}

static void run_for(int64_t time)
{
    leat_future timer;

    leat_submit(loop, leat_then(leat_prep_timer(&timer, time), stop_loop, loop));
    require_eq(leat_run(loop), 0);
    require_eq(leat_test(&timer), 0);
}

WorldTest(run, a_stop_ends_the_next_run_and_only_that)
{
    leat_stop(loop);
    leat_stop(loop);
    settle();
    require_eq(leat_run(loop), 0);
    run_for(2 * MS);
    run_for(2 * MS);
}

WorldTest(run, a_stop_does_not_end_an_await)
{
    leat_future f;

    leat_stop(loop);
    require_eq(run(leat_prep_timer(&f, MS)), 0);
    require_eq(leat_run(loop), 0);
}

WorldTest(run, polls_every_loop_that_the_thread_holds, .loops = 2)
{
    leat_future f;

    require_eq(leat_acquire(spare), 0);
    leat_submit(spare, leat_then(leat_prep_timer(&f, 3 * MS), stop_loop, loop));
    require_eq(leat_run(loop), 0);
    require_eq(leat_test(&f), 0);
}

static void stop_on_signal(int signal)
{
    (void)signal;
    leat_stop(loop);
}

WorldTest(run, a_signal_handler_may_stop_it)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = stop_on_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
    require_eq(leat_run(loop), 0);
}

static int64_t processor_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void require_sleep_during(void (*wait)(int64_t time))
{
    uint64_t sleeps = counter("loop.sleeps");
    int64_t before = processor_time();

    wait(200 * MS);
    require(processor_time() - before < 100 * MS);
    require(counter("loop.sleeps") - sleeps < 20);
}

static void await_timer(int64_t time)
{
    leat_future f;

    require_eq(run(leat_prep_timer(&f, time)), 0);
}

WorldTest(idle, a_run_sleeps_and_stays_asleep)
{
    require_sleep_during(run_for);
}

WorldTest(idle, an_await_sleeps_and_stays_asleep)
{
    require_sleep_during(await_timer);
}

WorldTest(holder, the_caller_of_init_holds_only_loop_zero, .loops = 2)
{
    require_eq(leat_acquire(loop), -EALREADY);
    require_eq(leat_release(spare), -EPERM);
    require_eq(leat_acquire(spare), 0);
    require_eq(leat_acquire(spare), -EALREADY);
}

WorldTest(holder, may_release_its_loops_in_any_order, .loops = 4)
{
    const int order[] = {2, 0, 3, 1};
    leat_future f;

    for (int i = 1; i < 4; i++)
        require_eq(leat_acquire(leat_get_loop(world, i)), 0);
    for (int i = 0; i < LENGTH(order); i++) {
        leat_loop *each = leat_get_loop(world, order[i]);
        require_eq(leat_await(leat_submit(each, call_returning(&f, 0))), 0);
        require_eq(leat_release(each), 0);
        require_eq(leat_poll(each, 0), -EPERM);
    }
}

struct feed {
    int number, polls, budget, result;
    int fd, drained;
    struct feed *removes[2];
};

static int poll_feed(void *arg, int budget)
{
    struct feed *feed = arg;
    eventfd_t count;

    feed->polls++;
    feed->budget = budget;
    for (int i = 0; i < LENGTH(feed->removes) && feed->removes[i]; i++)
        leat_remove_source(loop, feed->removes[i]->number);
    if (feed->fd >= 0 && eventfd_read(feed->fd, &count) == 0)
        feed->drained++;
    return feed->result;
}

static void add_feed(struct feed *feed, int fd)
{
    *feed = (struct feed){.fd = fd};
    feed->number = leat_add_source(loop, poll_feed, feed, fd);
    require(feed->number >= 0);
}

WorldTest(source, is_polled_in_every_round_with_the_budget_until_removed)
{
    struct feed a, b;

    add_feed(&a, -1);
    add_feed(&b, -1);
    leat_poll(loop, 0);
    require(a.budget > 0);
    leat_poll(loop, 9);
    require_eq(a.budget, 9);
    leat_remove_source(loop, a.number);
    leat_poll(loop, 0);
    require_eq(a.polls, 2);
    require_eq(b.polls, 3);
    leat_remove_source(loop, b.number);
}

WorldTest(source, what_it_did_is_counted_within_the_budget)
{
    const int claimed[] = {2, INT32_MAX, -EIO}, counted[] = {4, 10, 0};
    struct feed a, b;

    add_feed(&a, -1);
    add_feed(&b, -1);
    for (int i = 0; i < LENGTH(claimed); i++) {
        a.result = b.result = claimed[i];
        require_eq(leat_poll(loop, 10), counted[i]);
    }
    leat_remove_source(loop, a.number);
    leat_remove_source(loop, b.number);
}

WorldTest(source, may_remove_itself_and_the_next_while_it_is_polled)
{
    struct feed a, b, c;

    add_feed(&a, -1);
    add_feed(&b, -1);
    add_feed(&c, -1);
    a.removes[0] = &a;
    a.removes[1] = &b;
    leat_poll(loop, 0);
    leat_poll(loop, 0);
    require_eq(a.polls, 1);
    require_eq(b.polls, 0);
    require_eq(c.polls, 2);
    leat_remove_source(loop, c.number);
}

WorldTest(source, removing_one_twice_is_logged_and_spares_the_others)
{
    struct feed a, b;

    add_feed(&a, -1);
    leat_remove_source(loop, a.number);
    add_feed(&b, -1);
    capture_log();
    leat_remove_source(loop, a.number);
    leat_remove_source(loop, -1);
    require_in(captured_log(), "no source");
    leat_poll(loop, 0);
    require_eq(b.polls, 1);
    leat_remove_source(loop, b.number);
}

WorldTest(source, without_a_descriptor_the_loop_never_sleeps, .setting = "LEAT_SPIN=0")
{
    static struct feed feed;

    add_feed(&feed, -1);
    await_timer(5 * MS);
    require_eq(counter("loop.sleeps"), 0);
    require_eq(leat_arm(loop), -EAGAIN);
}

WorldTest(source, with_a_drained_descriptor_the_loop_sleeps)
{
    static struct feed feed;

    add_feed(&feed, eventfd(1, EFD_NONBLOCK));
    require_sleep_during(await_timer);
    require_eq(feed.drained, 1);
}

WorldTest(source, a_removed_descriptor_no_longer_wakes_the_loop)
{
    struct feed feed;

    add_feed(&feed, eventfd(1, EFD_NONBLOCK));
    leat_remove_source(loop, feed.number);
    require_sleep_during(await_timer);
    require_eq(close(feed.fd), 0);
}

WorldTest(source, a_bad_one_is_refused)
{
    struct feed feed;

    require_eq(leat_add_source(loop, NULL, NULL, -1), -EINVAL);
    require_eq(leat_add_source(loop, poll_feed, &feed, 1 << 20), -EBADF);
    require_error("1048576");
    require_eq(leat_arm(loop), 0);
}
