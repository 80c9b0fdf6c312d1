/* Sleeping in another event loop: the descriptor fires for every cause of work, and only then. */
#include <sys/eventfd.h>

#include "tests/runtime/fixture.h"

#define PATIENCE (10000 * MS)

/* Leaves the loop armed and its descriptor quiet, which takes a few rounds at most. */
static void arm(void)
{
    for (int tries = 0; tries < 100; tries++) {
        settle();
        if (leat_arm(loop) == 0 && !readable(leat_loop_fd(loop), 0))
            return;
    }
    require(!"the loop never became quiet");
}

static void require_fired(void)
{
    require(readable(leat_loop_fd(loop), PATIENCE));
}

/* Drives the loop as a foreign event loop would, starting from its sleep. */
static int drive_until_done(leat_future *f)
{
    for (;;) {
        require_fired();
        do
            require(leat_poll(loop, 0) >= 0);
        while (leat_arm(loop) == -EAGAIN);
        if (leat_test(f) != LEAT_PENDING)
            return leat_test(f);
    }
}

WorldTest(arm, the_descriptor_of_an_idle_loop_stays_quiet)
{
    leat_future f;

    leat_submit(loop, leat_prep_timer(&f, HOUR));
    arm();
    require_eq(leat_arm(loop), 0);
    require(!readable(leat_loop_fd(loop), 20 * MS));
    leat_cancel(&f);
}

WorldTest(arm, is_refused_while_there_is_work)
{
    leat_future f;

    leat_submit(loop, call_returning(&f, 0));
    require_eq(leat_arm(loop), -EAGAIN);
    settle();
    leat_submit(loop, leat_prep_timer(&f, 0));
    require_eq(leat_arm(loop), -EAGAIN);
    settle();
    require_eq(leat_arm(loop), 0);
}

WorldTest(arm, fires_for_timers_and_timeouts_and_goes_quiet_again)
{
    leat_future f;

    for (int i = 0; i < 4; i++) {
        leat_submit(loop, i % 2 ? leat_with_timeout(leat_prep_promise(&f), 2 * MS)
                                : leat_prep_timer(&f, 2 * MS));
        int status = leat_arm(loop) == 0 ? drive_until_done(&f) : poll_until_done(&f);
        require_eq(status, i % 2 ? -ETIMEDOUT : 0);
        arm();
    }
}

WorldTest(arm, does_not_fire_for_a_cancelled_timer)
{
    leat_future f;

    leat_submit(loop, leat_prep_timer(&f, 20 * MS));
    leat_arm(loop);
    leat_cancel(&f);
    arm();
    require(!readable(leat_loop_fd(loop), 30 * MS));
}

static void submit(void *f)
{
    leat_submit(loop, f);
}

static void cancel(void *f)
{
    leat_cancel(f);
}

static void fulfil(void *f)
{
    leat_fulfil(f, 0);
}

static void stop(void *arg)
{
    (void)arg;
    leat_stop(loop);
}

static void on_this_thread(void (*body)(void *arg), void *arg)
{
    body(arg);
}

static void require_each_call_fires(void (*on_some_thread)(void (*body)(void *arg), void *arg))
{
    leat_future f;

    arm();
    on_some_thread(submit, call_returning(&f, 0));
    require_eq(drive_until_done(&f), 0);

    arm();
    on_some_thread(submit, leat_prep_timer(&f, 2 * MS));
    require_eq(drive_until_done(&f), 0);

    leat_submit(loop, then_note(leat_prep_promise(&f), 'p'));
    arm();
    on_some_thread(fulfil, &f);
    require_eq(drive_until_done(&f), 0);

    leat_submit(loop, &f);
    arm();
    on_some_thread(cancel, &f);
    require_eq(drive_until_done(&f), -ECANCELED);

    arm();
    on_some_thread(stop, NULL);
    require_fired();
    arm();
}

WorldTest(arm, fires_for_the_holders_own_submit_fulfil_cancel_and_stop)
{
    require_each_call_fires(on_this_thread);
}

WorldTest(arm, fires_for_another_threads_submit_fulfil_cancel_and_stop)
{
    require_each_call_fires(on_another_thread);
}

static int drain(void *fd, int budget)
{
    eventfd_t count;

    (void)budget;
    return eventfd_read((int)(intptr_t)fd, &count) == 0;
}

WorldTest(arm, fires_for_a_new_source_and_for_its_descriptor)
{
    int fd = eventfd(0, EFD_NONBLOCK);

    arm();
    require(leat_add_source(loop, drain, NUMBER(fd), fd) >= 0);
    require_fired();
    arm();
    eventfd_write(fd, 1);
    require_fired();
    arm();
}

static void send_from_spare(void *arg)
{
    (void)arg;
    require_eq(leat_send(spare, 0, 7, "x", 1), 0);
}

WorldTest(arm, fires_for_a_first_message_and_for_later_ones, .loops = 2)
{
    for (int i = 0; i < 3; i++) {
        leat_future f;
        char byte = 0;
        leat_submit(loop, leat_prep_recv(&f, LEAT_ANY_PEER, 7, LEAT_EXACT, &byte, 1));
        arm();
        pthread_t sender = start_thread(send_from_spare, NULL);
        require_eq(drive_until_done(&f), 0);
        join(sender);
        require_eq(byte, 'x');
    }
}

WorldTest(arm, fires_for_a_coroutine_whose_future_ends_on_another_loop, .loops = 2)
{
    leat_future f, far;

    require_eq(leat_acquire(spare), 0);
    leat_submit(spare, leat_prep_promise(&far));
    leat_submit(loop, leat_prep_coroutine(&f, await_body, &far));
    arm();
    leat_fulfil(&far, 0);
    require_eq(drive_until_done(&f), 0);
}
