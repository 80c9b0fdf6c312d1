/* A cancelled message was neither consumed nor delivered, at whatever step the cancel comes.
 * Actor 0 sends and actor 1 receives. */
#include <pthread.h>

#include "tests/support/buffers.h"

enum { SENDER, RECEIVER };
enum { STEPS = 9, LENGTH = 300000 };

struct attempt {
    int quitter;
    int step;
    bool by_timeout;
    uint64_t tag;
    char *data;
};

/* In turns, each side first submits and then polls once a turn. Returns what the cancel said. */
static int step_and_cancel(struct actor *me, const struct attempt *trial, struct counted *mine)
{
    int answer = LEAT_PENDING;

    for (int turn = 0; turn < trial->step + 2; turn++) {
        /* The one that will quit goes first, so that it can do so before the other has begun. */
        bool my_turn = (turn % 2 == 0) == (me->index == trial->quitter);
        if (my_turn && turn < 2)
            submit_counted(me, mine);
        else if (my_turn)
            leat_yield(me->loop);
        if (turn == trial->step && me->index == trial->quitter) {
            if (trial->by_timeout)
                doze(MS);
            else
                answer = leat_cancel(&mine->future);
        }
        meet_idle(me);
    }
    return answer;
}

static void check_nothing_is_left(struct actor *me)
{
    leat_future probe;

    leat_submit(me->loop, leat_prep_probe(&probe, LEAT_ANY_PEER, 0, 0));
    leat_cancel(&probe);
    CHECK_EQ(leat_await(&probe), -ECANCELED);
}

/* The other side's future is still good, so the quitter tries again with other bytes. */
static void try_again(struct actor *me, const struct attempt *trial)
{
    if (me->index == SENDER)
        send_filled(me, me->other, trial->tag, LENGTH - 1);
    else
        recv_filled(me, me->other, trial->tag, LENGTH);
}

static void run_trial(struct actor *me, const struct attempt *trial)
{
    int given_up = trial->by_timeout ? -ETIMEDOUT : -ECANCELED, status = 0;
    struct counted mine;

    check_context("step %d, tag %d", trial->step, (int)trial->tag);
    if (me->index == SENDER)
        leat_prep_send(&mine.future, me->other, trial->tag, fill(trial->data, LENGTH, trial->tag),
                       LENGTH);
    else
        leat_prep_recv(&mine.future, me->other, trial->tag, LEAT_EXACT, blank(trial->data, LENGTH),
                       LENGTH);
    if (trial->by_timeout && me->index == trial->quitter)
        leat_with_timeout(&mine.future, MS);

    int answer = step_and_cancel(me, trial, &mine);
    if (me->index == trial->quitter) {
        status = await_counted(me, &mine);
        CHECK(status == 0 || status == given_up);
        CHECK(answer == LEAT_PENDING || answer == (status ? 0 : -EALREADY));
        if (me->index == RECEIVER)
            CHECK(status ? is_blank(trial->data, LENGTH) : holds(trial->data, LENGTH, trial->tag));
        blank(trial->data, LENGTH);
        if (status)
            try_again(me, trial);
    } else {
        CHECK_OK(await_counted(me, &mine));
    }
    share(me, trial->quitter, &status, sizeof status);
    if (me->index == trial->quitter) {
        CHECK(is_blank(trial->data, LENGTH));
    } else if (me->index == RECEIVER) {
        CHECK_EQ(mine.future.length, status ? LENGTH - 1 : LENGTH);
        CHECK(holds(trial->data, mine.future.length, trial->tag));
    }
    CHECK_EQ(mine.completions, 1);
    check_nothing_is_left(me);
    meet(me);
}

static void run_trials(struct actor *me, int quitter, bool by_timeout)
{
    struct attempt trial = {.quitter = quitter, .by_timeout = by_timeout};

    for (enum home home = HEAP; home < HOMES; home++) {
        trial.data = buffer_in(me, home, LENGTH);
        for (trial.step = 0; trial.step < STEPS; trial.step++, trial.tag++)
            run_trial(me, &trial);
    }
}

CONFORMANCE(cancel, a_send_at_every_step_is_either_delivered_or_not, .actors = 2)
{
    run_trials(me, SENDER, false);
}

CONFORMANCE(cancel, a_receive_at_every_step_either_consumes_or_does_not, .actors = 2)
{
    run_trials(me, RECEIVER, false);
}

CONFORMANCE(timeout, a_send_at_every_step_is_either_delivered_or_not, .actors = 2)
{
    run_trials(me, SENDER, true);
}

CONFORMANCE(timeout, a_receive_at_every_step_either_consumes_or_does_not, .actors = 2)
{
    run_trials(me, RECEIVER, true);
}

CONFORMANCE(cancel, a_send_that_a_probe_has_seen_can_still_be_withdrawn, .actors = 2)
{
    leat_future f;

    if (me->index == SENDER)
        post_send(me, &f, me->other, 1, borrow(me, LONG), LONG);
    else
        CHECK_OK(perform(me, leat_prep_probe(&f, me->other, 1, LEAT_EXACT)));
    meet(me);
    if (me->index == SENDER) {
        CHECK_IN(leat_cancel(&f), 0, LEAT_PENDING);
        CHECK_EQ(leat_await(&f), -ECANCELED);
    }
    meet(me);
    check_nothing_is_left(me);
}

CONFORMANCE(timeout, a_send_that_nobody_receives_ends_and_is_forgotten, .actors = 2)
{
    leat_future f;

    if (me->index == SENDER) {
        leat_with_timeout(leat_prep_send(&f, me->other, 1, borrow(me, LONG), LONG), 2 * MS);
        CHECK_EQ(perform(me, &f), -ETIMEDOUT);
    }
    settle(me);
    CHECK_EQ(counter(me, "net.announced_bytes"), 0);
    check_nothing_is_left(me);
}

/* With more of them than tickets, and more than a tiny budget lets be announced. */
CONFORMANCE(cancel, withdrawing_every_other_send_leaves_the_rest_in_order, .actors = 2)
{
    enum { COUNT = 400, EACH = LONG };
    leat_future *futures = borrow(me, COUNT * sizeof *futures);
    char *data = fill(buffer_in(me, POOL, EACH), EACH, (uint64_t)me->index);

    for (size_t i = 0; me->index == SENDER && i < COUNT; i++)
        post_send(me, &futures[i], me->other, i, data, EACH);
    settle(me);
    for (size_t i = 0; me->index == SENDER && i < COUNT; i += 2)
        CHECK_IN(leat_cancel(&futures[i]), 0, LEAT_PENDING);
    for (size_t i = 0; me->index == SENDER && i < COUNT; i += 2)
        CHECK_EQ(leat_await(&futures[i]), -ECANCELED);
    meet(me);
    for (size_t i = 1; i < COUNT; i += 2) {
        if (me->index == RECEIVER)
            leat_submit(me->loop, leat_prep_recv(&futures[i], me->other, 0, 0, data, EACH));
        CHECK_OK(leat_await(&futures[i]));
        CHECK(me->index == SENDER || futures[i].tag == i);
        CHECK(holds(data, EACH, SENDER));
    }
    meet(me);
    check_nothing_is_left(me);
}

CONFORMANCE(cancel, withdrawn_sends_give_their_credit_back, .actors = 2,
            .settings = {"LEAT_ANNOUNCE_LIMIT=4K"})
{
    char *data = borrow(me, LONG);
    leat_future f;

    for (int i = 0; me->index == SENDER && i < 200; i++) {
        leat_cancel(post_send(me, &f, me->other, 1, data, LONG));
        CHECK_EQ(leat_await(&f), -ECANCELED);
    }
    settle(me);
    if (me->index == SENDER)
        post_send(me, &f, me->other, 2, fill(data, LONG, 2), LONG);
    while (me->index == RECEIVER && !counter(me, "net.announced_bytes"))
        linger(me, MS / 10);
    if (me->index == SENDER)
        CHECK_OK(leat_await(&f));
    else
        recv_filled(me, me->other, 2, LONG);
}

CONFORMANCE(cancel, racing_a_busy_receiver_delivers_exactly_the_sends_that_succeed, .actors = 2)
{
    enum { COUNT = 400, END = COUNT };
    char *data = buffer_in(me, POOL, LONG);
    bool arrived[COUNT] = {0}, sent[COUNT] = {0};
    leat_future f;

    for (uint64_t i = 0; me->index == SENDER && i < COUNT; i++) {
        post_send(me, &f, me->other, i, fill(data, LONG, i), LONG);
        for (uint64_t polls = i % 40; polls > 0; polls--)
            leat_yield(me->loop);
        leat_cancel(&f);
        sent[i] = leat_await(&f) == 0;
        CHECK(sent[i] || f.status == -ECANCELED);
    }
    if (me->index == SENDER)
        send_filled(me, me->other, END, 0);
    while (me->index == RECEIVER) {
        CHECK_OK(perform(me, leat_prep_recv(&f, me->other, 0, 0, data, LONG)));
        if (f.tag >= END)
            break;
        CHECK(!arrived[f.tag] && holds(data, LONG, f.tag));
        arrived[f.tag] = true;
    }
    share(me, SENDER, sent, sizeof sent);
    CHECK(me->index == SENDER || memcmp(sent, arrived, sizeof sent) == 0);
}

CONFORMANCE(cancel, the_receive_that_loses_a_race_consumes_nothing, .actors = 2)
{
    leat_future loser, winner, race, *members[] = {&loser, &winner};
    char *data = borrow(me, HUGE);

    if (me->index == SENDER) {
        send_filled(me, me->other, 2, HUGE);
        meet(me);
        send_filled(me, me->other, 1, TINY);
        return;
    }
    leat_prep_recv(&loser, me->other, 1, LEAT_EXACT, NULL, 0);
    leat_prep_recv(&winner, me->other, 2, LEAT_EXACT, data, HUGE);
    CHECK_OK(perform(me, leat_prep_race(&race, members, 2)));
    CHECK_EQ(race.tag, 1);
    CHECK_EQ(loser.status, -ECANCELED);
    CHECK(holds(data, HUGE, 2));
    meet(me);
    recv_filled(me, me->other, 1, TINY);
}

static void *cancel_elsewhere(void *future)
{
    CHECK_IN(leat_cancel(future), 0, LEAT_PENDING);
    return NULL;
}

CONFORMANCE(cancel, by_another_thread_reaches_a_send_and_a_receive, .actors = 2)
{
    char *data = borrow(me, LONG);
    pthread_t thread;
    leat_future f;

    if (me->index == SENDER)
        post_send(me, &f, me->other, 1, data, LONG);
    else
        post_recv(me, &f, me->other, 2, data, LONG);
    CHECK_OK(pthread_create(&thread, NULL, cancel_elsewhere, &f));
    CHECK_EQ(leat_await(&f), -ECANCELED);
    CHECK_OK(pthread_join(thread, NULL));
    meet(me);
    check_nothing_is_left(me);
}
