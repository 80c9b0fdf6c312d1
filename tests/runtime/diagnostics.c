/* Bad arguments, and the words and numbers that explain what a loop is doing. */
#include <stdio.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

static int idle_source(void *arg, int budget)
{
    (void)arg, (void)budget;
    return 0;
}

Test(bad_input, a_null_loop_or_world_is_invalid)
{
    uint64_t value;

    capture_log();
    require_eq(leat_poll(NULL, 0), -EINVAL);
    require_error("NULL");
    require_eq(leat_run(NULL), -EINVAL);
    require_eq(leat_arm(NULL), -EINVAL);
    require_eq(leat_loop_fd(NULL), -EINVAL);
    require_eq(leat_loop_index(NULL), -EINVAL);
    require_eq(leat_acquire(NULL), -EINVAL);
    require_eq(leat_release(NULL), -EINVAL);
    require_eq(leat_add_source(NULL, idle_source, NULL, -1), -EINVAL);
    require_eq(leat_counter(NULL, "loop.callbacks", &value), -EINVAL);
    require_eq(leat_send(NULL, 0, 0, NULL, 0), -EINVAL);
    require_eq(leat_recv(NULL, 0, 0, NULL, 0), -EINVAL);
    require_eq(leat_pending(NULL), 0);
    require_eq(leat_init(NULL, NULL), -EINVAL);
    require_eq(leat_finalize(NULL), -EINVAL);
    require_eq(leat_rank(NULL), -EINVAL);
    require_eq(leat_ranks(NULL), -EINVAL);
    require_eq(leat_local_rank(NULL), -EINVAL);
    require_eq(leat_loops(NULL), -EINVAL);
    require(!leat_get_loop(NULL, 0));
    leat_stop(NULL);
    leat_yield(NULL);
    leat_on_peer_lost(NULL, NULL, NULL);
    leat_dump(NULL, STDERR_FILENO);
    leat_remove_source(NULL, 0);
    require_in(captured_log(), "leat_remove_source");
}

WorldTest(bad_input, a_null_future_passes_through_every_call)
{
    require(!leat_prep_timer(NULL, 0) && !leat_prep_promise(NULL));
    require(!leat_prep_call(NULL, await_body, NULL));
    require(!leat_prep_coroutine(NULL, await_body, NULL));
    require(!leat_prep_all(NULL, NULL, 0) && !leat_prep_chain(NULL, NULL, 0));
    require(!leat_prep_race(NULL, NULL, 0));
    require(!leat_prep_register(NULL, NULL, 0, 0, NULL) && !leat_prep_deregister(NULL, NULL));
    require(!leat_then(NULL, stop_loop, NULL) && !leat_with_timeout(NULL, 0));
    require(!leat_with_kind(NULL, LEAT_HOST));
    capture_log();
    require(!leat_submit(loop, NULL));
    require_in(captured_log(), "NULL");
    require_eq(leat_test(NULL), -EINVAL);
    require_eq(leat_await(NULL), -EINVAL);
    require_eq(leat_cancel(NULL), -EINVAL);
    require_eq(leat_fulfil(NULL, 0), -EINVAL);
}

WorldTest(bad_input, a_submit_to_a_null_loop_ends_invalid)
{
    leat_future f;

    require_eq(run(leat_prep_timer(&f, 0)), 0);
    require_eq(leat_await(leat_submit(NULL, &f)), -EINVAL);
    require_error("NULL loop");
    require_eq(run(&f), 0);
}

WorldTest(bad_input, a_zeroed_future_that_was_never_prepared_ends_invalid)
{
    leat_future f = {0};

    capture_log();
    require_eq(run(&f), -EINVAL);
    require_in(captured_log(), "prepared");
    require_eq(leat_cancel(&f), -EINVAL);
    require_eq(leat_fulfil(&f, 0), -EINVAL);
}

WorldTest(bad_input, a_null_body_ends_invalid)
{
    leat_future f;

    require_eq(run(leat_prep_call(&f, NULL, NULL)), -EINVAL);
    require_error("body");
    require_eq(run(leat_prep_coroutine(&f, NULL, NULL)), -EINVAL);
    require_error("body");
}

WorldTest(bad_input, an_unknown_kind_ends_invalid)
{
    const int kinds[] = {3, 256, -1};
    leat_future f;

    for (int i = 0; i < LENGTH(kinds); i++) {
        leat_prep_send(&f, 0, 7, "x", 1);
        require_eq(run(leat_with_kind(&f, (leat_memory_kind)kinds[i])), -EINVAL);
        require_error("kind");
    }
}

WorldTest(bad_input, cancel_needs_a_submission_and_fulfil_a_promise)
{
    leat_future f;

    require_eq(leat_cancel(leat_prep_timer(&f, HOUR)), -EINVAL);
    require_eq(leat_fulfil(leat_submit(loop, &f), 0), -EINVAL);
    require_error("promise");
    require_eq(leat_cancel(&f), 0);
}

WorldTest(bad_input, numbers_out_of_range_are_refused)
{
    require_eq(leat_poll(loop, -1), -EINVAL);
    require(!leat_get_loop(world, -1) && !leat_get_loop(world, 1));
    require(leat_peer(-1, 0) < LEAT_ANY_PEER && leat_peer(LEAT_MAX_RANKS, 0) < LEAT_ANY_PEER);
    require(leat_peer(0, -1) < LEAT_ANY_PEER && leat_peer(0, LEAT_MAX_LOOPS) < LEAT_ANY_PEER);
}

Test(peer, splits_into_the_rank_and_loop_that_made_it)
{
    int last = leat_peer(LEAT_MAX_RANKS - 1, LEAT_MAX_LOOPS - 1);

    require_eq(leat_peer(5, 0), 5);
    require_eq(leat_peer_rank(last), LEAT_MAX_RANKS - 1);
    require_eq(leat_peer_loop(last), LEAT_MAX_LOOPS - 1);
}

Test(error, every_status_has_words)
{
    require(leat_last_error());
    require(*leat_strerror(INT32_MIN) && *leat_strerror(INT32_MAX));
    for (int status = -5000; status <= 2; status++)
        require(*leat_strerror(status));
    require_in(leat_strerror(LEAT_PENDING), "pending");
    require_text(leat_strerror(-ENOENT), strerror(ENOENT));
}

WorldTest(error, the_last_one_outlives_later_successes)
{
    leat_future f;

    require_eq(leat_poll(loop, -7), -EINVAL);
    require_eq(run(leat_prep_timer(&f, 0)), 0);
    require_error("leat_poll");
    require_error("-7");
}

WorldTest(error, a_failed_group_gives_its_members_cause)
{
    leat_future group, bad;

    require_eq(run(leat_prep_all(&group, MEMBERS(leat_prep_call(&bad, NULL, NULL)))), -EINVAL);
    require_error("body");
}

WorldTest(counter, counts_callbacks_and_remote_submits_for_each_loop, .loops = 2)
{
    uint64_t value;
    leat_future f;

    run(call_returning(&f, 0));
    leat_await(leat_submit(spare, &f));
    poll_until_done(leat_submit(loop, then_note(&f, 'a')));
    require_eq(counter("loop.callbacks"), 1);
    require_eq(counter("loop.remote_submits"), 0);
    require_eq(leat_acquire(spare), 0);
    require_eq(leat_counter(spare, "loop.remote_submits", &value), 0);
    require_eq(value, 1);
}

WorldTest(counter, an_unknown_name_is_refused_and_named)
{
    uint64_t value;

    require_eq(leat_counter(loop, "loop.submit", &value), -ENOENT);
    require_error("loop.submit");
    require_eq(leat_counter(loop, NULL, &value), -EINVAL);
    require_eq(leat_counter(loop, "loop.callbacks", NULL), -EINVAL);
}

static const char *dump(void)
{
    capture_log();
    leat_dump(loop, STDERR_FILENO);
    return captured_log();
}

WorldTest(dump, shows_what_is_pending_and_why)
{
    leat_future chain, promise, timer;

    leat_prep_timer(&timer, 12345);
    leat_submit(loop, leat_prep_chain(&chain, MEMBERS(leat_prep_promise(&promise), &timer)));

    const char *text = dump();
    require_in(text, "chain");
    require_in(text, "promise: waits for leat_fulfil");
    require_in(text, "timer of 12345 ns: waits for its turn");
    leat_cancel(&chain);
    require_eq(leat_await(&chain), -ECANCELED);
    require(!strstr(dump(), "promise"));
}

WorldTest(dump, lists_counters_that_can_be_read_by_name)
{
    const char *text = strstr(dump(), "counters:");
    unsigned long long value;
    char name[64];
    int count = 0, used;

    require(text);
    for (text += strlen("counters:"); sscanf(text, "%63s %llu%n", name, &value, &used) == 2;
         text += used, count++)
        require_eq(counter(name), value);
    require(count >= 9);
}

WorldTest(dump, to_a_bad_descriptor_is_harmless_and_leaks_nothing)
{
    leat_future f;

    new_promise(&f);
    leat_dump(loop, -1);
    require_eq(leat_fulfil(&f, 0), 0);
}

WorldTest(dump, stays_short_however_much_is_pending)
{
    static leat_future f[10000];

    for (int i = 0; i < LENGTH(f); i++)
        new_promise(&f[i]);

    const char *text = dump();
    require_in(text, "10000");
    require_in(text, "loop.callbacks");
    for (int i = 0; i < LENGTH(f); i++)
        leat_cancel(&f[i]);
}
