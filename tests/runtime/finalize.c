/* What finalize does to the work that is left on one rank. */
#include <dirent.h>

#include "tests/runtime/fixture.h"

static void finalize(void)
{
    require_eq(leat_finalize(world), 0);
}

Test(finalize, cancels_what_is_pending_on_held_and_unheld_loops)
{
    leat_future timer[2], promise[2], receive[2];
    struct tally tally[2];

    open_world((struct shape){.loops = 2});
    for (int i = 0; i < 2; i++) {
        leat_loop *each = leat_get_loop(world, i);
        leat_submit(each, leat_prep_timer(&timer[i], HOUR));
        leat_submit(each, tallied(leat_prep_promise(&promise[i]), &tally[i]));
        leat_submit(each, leat_prep_recv(&receive[i], LEAT_ANY_PEER, 7, LEAT_EXACT, NULL, 0));
    }
    finalize();
    for (int i = 0; i < 2; i++) {
        require_eq(leat_test(&timer[i]), -ECANCELED);
        require_eq(leat_test(&receive[i]), -ECANCELED);
        require_eq(tally[i].calls, 1);
        require_eq(tally[i].status, -ECANCELED);
    }
}

Test(finalize, leaves_futures_that_can_still_be_asked)
{
    leat_future f;

    open_world((struct shape){0});
    new_promise(&f);
    finalize();
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(leat_cancel(&f), -EALREADY);
    require_eq(leat_fulfil(&f, 0), -EALREADY);
}

Test(finalize, cancels_groups_with_their_unstarted_members)
{
    leat_future chain, race, never, call;

    open_world((struct shape){0});
    leat_prep_race(&race, MEMBERS(then_note(call_noting(&call, '!'), 'c')));
    leat_prep_chain(&chain, MEMBERS(leat_prep_promise(&never), then_note(&race, 'r')));
    leat_submit(loop, then_note(&chain, '.'));
    finalize();
    require_text(trace, "cr.");
    require_eq(leat_test(&chain), -ECANCELED);
}

static void resubmit(leat_future *f, void *calls)
{
    ++*(int *)calls;
    leat_submit(loop, f);
}

Test(finalize, a_submit_after_the_cancels_ends_shutdown_without_its_callback)
{
    leat_future f;
    int calls = 0;

    open_world((struct shape){0});
    leat_submit(loop, leat_then(leat_prep_promise(&f), resubmit, &calls));
    finalize();
    require_eq(calls, 1);
    require_eq(leat_test(&f), -ESHUTDOWN);
}

Test(finalize, ends_a_callback_that_keeps_resubmitting)
{
    leat_future f;
    int calls = 0;

    open_world((struct shape){0});
    leat_submit(loop, leat_then(call_returning(&f, 0), resubmit, &calls));
    finalize();
    require_eq(leat_test(&f), -ESHUTDOWN);
}

static int clean_up_after_cancel(leat_loop *own, void *arg)
{
    leat_future f;

    (void)arg;
    require_eq(leat_await(leat_submit(own, leat_prep_timer(&f, HOUR))), -ECANCELED);
    leat_yield(own);
    require_eq(leat_await(leat_submit(own, leat_prep_promise(&f))), -ESHUTDOWN);
    require_eq(leat_fulfil(&f, 0), -EALREADY);
    require_eq(leat_send(own, 0, 7, NULL, 0), -ESHUTDOWN);
    return -EIO;
}

Test(finalize, lets_a_cancelled_coroutine_run_to_its_end)
{
    leat_future f;

    open_world((struct shape){0});
    leat_submit(loop, leat_prep_coroutine(&f, clean_up_after_cancel, NULL));
    settle();
    finalize();
    require_eq(leat_test(&f), -EIO);
}

static int yield_for_ever(leat_loop *own, void *arg)
{
    while (!arg)
        leat_yield(own);
    return 0;
}

/* Takes the whole of the grace that finalize gives, which is some seconds. */
Test(finalize, gives_up_on_a_coroutine_that_only_yields)
{
    leat_future f;

    open_world((struct shape){0});
    leat_submit(loop, leat_prep_coroutine(&f, yield_for_ever, NULL));
    leat_poll(loop, 0);
    capture_log();
    finalize();
    require_in(captured_log(), "coroutine");
    require_eq(leat_test(&f), -ECANCELED);
}

Test(finalize, leaves_another_world_running)
{
    leat_future doomed, survivor;
    leat_world *second;

    open_world((struct shape){0});
    require_eq(leat_init(&second, NULL), 0);
    leat_submit(leat_get_loop(second, 0), leat_prep_promise(&doomed));
    leat_submit(loop, leat_prep_coroutine(&survivor, await_body, &doomed));
    settle();
    require_eq(leat_finalize(second), 0);
    require_eq(leat_await(&survivor), -ECANCELED);
    close_world();
}

static int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    require(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

Test(finalize, closes_every_descriptor)
{
    int before = open_descriptors();

    open_world((struct shape){.loops = 3});
    leat_stop(spare);
    require_eq(leat_arm(loop), 0);
    finalize();
    require_eq(open_descriptors(), before);
}
