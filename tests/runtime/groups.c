/* All, chain and race. */
#include "tests/runtime/fixture.h"

typedef leat_future *group_preparer(leat_future *f, leat_future *const *members, int count);

static group_preparer *const preparers[] = {leat_prep_all, leat_prep_chain, leat_prep_race};

WorldTest(all, starts_every_member_at_once_in_array_order)
{
    leat_future group, a, gate, b;

    leat_prep_promise(&gate);
    leat_submit(loop,
                leat_prep_all(&group, MEMBERS(call_noting(&a, 'a'), &gate, call_noting(&b, 'b'))));
    settle();
    require_text(trace, "ab");
    require_eq(leat_test(&group), LEAT_PENDING);
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&group), 0);
}

WorldTest(all, reports_the_first_error_but_waits_for_every_member)
{
    leat_future group, a, b, c;

    leat_submit(loop, leat_prep_all(&group, MEMBERS(leat_prep_promise(&a), leat_prep_promise(&b),
                                                    leat_prep_promise(&c))));
    leat_fulfil(&b, -EIO);
    leat_fulfil(&a, -EPIPE);
    require_eq(leat_await_for(&group, MS), LEAT_PENDING);
    require_eq(leat_fulfil(&c, 0), 0);
    require_eq(leat_await(&group), -EIO);
    require_eq(leat_test(&a), -EPIPE);
    require_eq(leat_test(&c), 0);
}

WorldTest(all, names_the_member_that_failed_and_its_peer)
{
    leat_future group, call, receive, send;
    char out[8] = "", in[2];

    leat_prep_recv(&receive, 0, 1, LEAT_EXACT, in, sizeof in);
    leat_prep_send(&send, 0, 1, out, sizeof out);
    require_eq(run(leat_prep_all(&group, MEMBERS(call_returning(&call, 0), &receive, &send))),
               -EMSGSIZE);
    require_error("member 1, with rank 0");
}

WorldTest(chain, starts_a_member_only_after_the_callback_of_the_one_before)
{
    leat_future group, a, gate, b;

    then_note(call_noting(&a, 'a'), 'A');
    then_note(leat_prep_promise(&gate), 'G');
    then_note(call_noting(&b, 'b'), 'B');
    leat_submit(loop, then_note(leat_prep_chain(&group, MEMBERS(&a, &gate, &b)), '.'));
    settle();
    require_text(trace, "aA");
    require_eq(leat_test(&b), LEAT_PENDING);
    leat_fulfil(&gate, 0);
    settle();
    require_text(trace, "aAGbB.");
}

WorldTest(chain, an_error_cancels_the_rest)
{
    leat_future group, a, bad, b;
    struct tally tally;

    tallied(call_noting(&b, 'b'), &tally);
    require_eq(
        run(leat_prep_chain(&group, MEMBERS(call_noting(&a, 'a'), call_returning(&bad, -EIO), &b))),
        -EIO);
    require_text(trace, "a");
    require_eq(tally.calls, 1);
    require_eq(tally.status, -ECANCELED);
}

WorldTest(chain, a_cancelled_member_that_waits_its_turn_never_runs)
{
    leat_future group, gate, a;

    leat_prep_promise(&gate);
    leat_submit(loop, leat_prep_chain(&group, MEMBERS(&gate, call_noting(&a, 'a'))));
    require_eq(leat_cancel(&a), 0);
    require_eq(leat_fulfil(&gate, 0), 0);
    require_eq(leat_await(&group), -ECANCELED);
    require_eq(leat_test(&gate), 0);
    require_text(trace, "");
}

WorldTest(race, reports_its_winner_and_cancels_the_losers)
{
    leat_future group, slow, winner, never;

    leat_prep_timer(&slow, HOUR);
    leat_prep_promise(&never);
    require_eq(run(leat_prep_race(&group, MEMBERS(&slow, &never, leat_prep_timer(&winner, MS)))),
               0);
    require_eq(group.tag, 2);
    require_eq(leat_test(&slow), -ECANCELED);
    require_eq(leat_test(&never), -ECANCELED);
}

WorldTest(race, a_failure_can_win)
{
    leat_future group, never, bad;

    leat_prep_promise(&never);
    require_eq(run(leat_prep_race(&group, MEMBERS(&never, call_returning(&bad, -EIO)))), -EIO);
    require_eq(group.tag, 1);
}

WorldTest(race, a_loser_keeps_a_result_that_it_had_already)
{
    leat_future group, a, b;

    leat_submit(loop,
                leat_prep_race(&group, MEMBERS(leat_prep_promise(&a), leat_prep_promise(&b))));
    require_eq(leat_fulfil(&b, 0), 0);
    int late = leat_fulfil(&a, 0);
    require_eq(leat_await(&group), 0);
    require_eq(group.tag, 1);
    require_eq(leat_test(&a), late == 0 ? 0 : -ECANCELED);
}

WorldTest(race, a_winner_at_the_start_leaves_no_member_pending)
{
    leat_future group, winner, never;

    leat_fulfil(leat_prep_promise(&winner), 0);
    require_eq(run(leat_prep_race(&group, MEMBERS(&winner, leat_prep_promise(&never)))), 0);
    require_eq(group.tag, 0);
    require_eq(leat_test(&never), -ECANCELED);
}

static int outlast_cancel(leat_loop *own, void *promise)
{
    require_eq(leat_await(leat_submit(own, leat_prep_promise(promise))), -ECANCELED);
    for (int i = 0; i < 5; i++)
        leat_yield(own);
    note('l');
    return 0;
}

WorldTest(race, waits_for_a_loser_that_is_slow_to_end)
{
    leat_future group, loser, inner, winner;

    leat_prep_coroutine(&loser, outlast_cancel, &inner);
    require_eq(run(leat_prep_race(&group, MEMBERS(&loser, call_returning(&winner, 0)))), 0);
    require_eq(group.tag, 1);
    require_text(trace, "l");
}

WorldTest(race, is_not_reported_cancelled_when_a_member_took_effect)
{
    leat_future group, never, stubborn, inner;

    leat_prep_coroutine(&stubborn, outlast_cancel, &inner);
    leat_submit(loop, leat_prep_race(&group, MEMBERS(leat_prep_promise(&never), &stubborn)));
    settle();
    require_eq(leat_cancel(&group), LEAT_PENDING);
    require_eq(leat_await(&group), 0);
    require_eq(group.tag, 1);
}

WorldTest(group, an_empty_all_or_chain_succeeds_and_an_empty_race_is_invalid)
{
    leat_future group;

    require_eq(run(leat_prep_all(&group, NULL, 0)), 0);
    require_eq(run(leat_prep_chain(&group, NULL, 0)), 0);
    require_eq(run(leat_prep_race(&group, NULL, 0)), -EINVAL);
}

WorldTest(group, members_callbacks_run_before_its_own)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, a, b;
        memset(trace, 0, sizeof trace);
        then_note(call_returning(&a, 0), 'm');
        then_note(call_returning(&b, 0), 'm');
        leat_submit(loop, then_note(preparers[i](&group, MEMBERS(&a, &b)), 'G'));
        settle();
        require_text(trace, "mmG");
    }
}

WorldTest(group, a_cancel_reaches_started_and_unstarted_members)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, a, b;
        leat_prep_timer(&a, HOUR);
        leat_submit(loop, preparers[i](&group, MEMBERS(&a, leat_prep_promise(&b))));
        require_eq(leat_cancel(&group), 0);
        require_eq(leat_await(&group), -ECANCELED);
        require_eq(leat_test(&a), -ECANCELED);
        require_eq(leat_test(&b), -ECANCELED);
    }
}

WorldTest(group, a_timeout_ends_it_and_its_members)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, a, b;
        leat_prep_timer(&a, HOUR);
        leat_prep_promise(&b);
        require_eq(run(leat_with_timeout(preparers[i](&group, MEMBERS(&a, &b)), MS)), -ETIMEDOUT);
        require(leat_test(&a) < 0 && leat_test(&b) < 0);
    }
}

WorldTest(group, a_members_timeout_is_its_error)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, a;
        leat_with_timeout(leat_prep_promise(&a), MS);
        require_eq(run(preparers[i](&group, MEMBERS(&a))), -ETIMEDOUT);
    }
}

WorldTest(group, bad_arrays_and_members_make_it_invalid)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, good, zeroed = {0};
        set_context("preparer %d", i);
        call_noting(&good, 'g');
        require_eq(run(preparers[i](&group, NULL, 2)), -EINVAL);
        require_eq(run(preparers[i](&group, (leat_future *[]){&good}, -1)), -EINVAL);
        require_eq(run(preparers[i](&group, MEMBERS(&good, NULL))), -EINVAL);
        require_error("NULL");
        require_eq(run(preparers[i](&group, MEMBERS(&good, &zeroed))), -EINVAL);
        require_eq(run(preparers[i](&group, MEMBERS(&good, &group))), -EINVAL);
        require_eq(run(preparers[i](&group, MEMBERS(&good, &good))), -EINVAL);
        require_error("twice");
        require_eq(leat_pending(loop), 0);
        require_text(trace, "");
    }
}

/* Otherwise a callback that frees its member would leak it, depending on its place in the array. */
WorldTest(group, with_a_bad_member_submits_none)
{
    for (int i = 0; i < LENGTH(preparers); i++) {
        leat_future group, before, after;
        struct tally first, last;
        tallied(leat_prep_promise(&before), &first);
        tallied(leat_prep_promise(&after), &last);
        require_eq(run(preparers[i](&group, MEMBERS(&before, NULL, &after))), -EINVAL);
        require_eq(first.calls + last.calls, 0);
        require_eq(leat_test(&before), -EINVAL);
        require_eq(leat_test(&after), -EINVAL);
        require_eq(leat_pending(loop), 0);
    }
}

WorldTest(group, a_member_that_is_pending_elsewhere_is_left_alone)
{
    leat_future group, busy;

    new_promise(&busy);
    for (int i = 0; i < LENGTH(preparers); i++)
        require_eq(run(preparers[i](&group, MEMBERS(&busy))), -EINVAL);
    require_eq(leat_fulfil(&busy, 0), 0);
    require_eq(leat_await(&busy), 0);
}

WorldTest(group, a_cycle_of_groups_is_invalid)
{
    leat_future outer, inner;

    leat_prep_chain(&inner, MEMBERS(&outer));
    require_eq(run(leat_prep_all(&outer, MEMBERS(&inner))), -EINVAL);
}

static int run_nested(int depth)
{
    leat_future *f = malloc((size_t)(depth + 1) * sizeof *f);
    leat_future **members = malloc((size_t)depth * sizeof(leat_future *));

    require(f && members);
    call_returning(&f[depth], 0);
    for (int i = 0; i < depth; i++) {
        members[i] = &f[i + 1];
        preparers[i % LENGTH(preparers)](&f[i], &members[i], 1);
    }

    int status = run(&f[0]);
    free(members);
    free(f);
    return status;
}

WorldTest(group, deep_nesting_works_and_absurd_nesting_is_refused)
{
    require_eq(run_nested(60), 0);
    require_eq(run_nested(100000), -EINVAL);
    require_error("nest");
}

WorldTest(group, may_have_very_many_members_that_end_at_once)
{
    enum { COUNT = 50000 };
    static leat_future f[COUNT], *members[COUNT];
    leat_future group;

    for (int i = 0; i < COUNT; i++)
        members[i] = leat_prep_all(&f[i], NULL, 0);
    for (int i = 0; i < LENGTH(preparers); i++)
        require_eq(run(preparers[i](&group, members, COUNT)), 0);
}

static void resubmit_twice(leat_future *f, void *rounds)
{
    note('.');
    if (++*(int *)rounds < 3)
        leat_submit(loop, f);
}

WorldTest(group, its_callback_may_resubmit_it_with_its_members)
{
    leat_future group, a, b;
    int rounds = 0;

    leat_prep_chain(&group, MEMBERS(call_noting(&a, 'a'), then_note(call_noting(&b, 'b'), 'B')));
    leat_submit(loop, leat_then(&group, resubmit_twice, &rounds));
    settle();
    require_text(trace, "abB.abB.abB.");
}

WorldTest(group, a_member_is_free_again_once_it_completes)
{
    leat_future group, a;

    require_eq(run(leat_prep_race(&group, MEMBERS(call_noting(&a, 'a')))), 0);
    memset(&group, 0xa5, sizeof group);
    require_eq(run(&a), 0);
    require_text(trace, "aa");
}

WorldTest(group, a_member_can_be_awaited_before_it)
{
    leat_future group, first, second, never;

    leat_prep_timer(&first, MS);
    leat_prep_promise(&never);
    leat_submit(loop, leat_prep_chain(&group, MEMBERS(&first, call_returning(&second, 0), &never)));
    require_eq(leat_await(&second), 0);
    require_eq(leat_test(&group), LEAT_PENDING);
    leat_fulfil(&never, 0);
    require_eq(leat_await(&group), 0);
}
