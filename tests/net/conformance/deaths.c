/* A peer's death ends what names it, and nothing else. The victim is always actor 1. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/buffers.h"

enum { VICTIM = 1 };

/* After a pause, in which the survivors fall asleep. */
static void victim_dies(struct actor *me)
{
    meet(me);
    if (me->index == VICTIM) {
        doze(5 * MS);
        die(me);
    }
}

CONFORMANCE(death, ends_every_future_that_names_the_peer_while_the_survivor_sleeps, .actors = 2,
            .needs = FORKED)
{
    enum { SENDS = 200 };
    leat_future *sends = borrow(me, SENDS * sizeof *sends), receive, probe;
    char *data = borrow(me, LONG);

    if (me->index == 0) {
        for (int i = 0; i < SENDS; i++)
            post_send(me, &sends[i], VICTIM, 1, data, LONG);
        post_recv(me, &receive, VICTIM, 2, NULL, 0);
        leat_submit(me->loop, leat_prep_probe(&probe, VICTIM, 3, LEAT_EXACT));
    }
    settle(me);
    victim_dies(me);
    CHECK_EQ(leat_await(&receive), -ECONNRESET);
    CHECK_ERROR("rank 1");
    CHECK_EQ(leat_await(&probe), -ECONNRESET);
    for (int i = 0; i < SENDS; i++)
        CHECK_EQ(leat_await(&sends[i]), -ECONNRESET);
    CHECK_EQ(leat_send(me->loop, VICTIM, 1, NULL, 0), -ECONNRESET);
    CHECK_EQ(leat_recv(me->loop, VICTIM, 1, NULL, 0), -ECONNRESET);
    CHECK_EQ(leat_pending(me->loop), 0);
}

/* One victim after another, each a step further into the transfer. */
static void kill_in_mid_transfer(struct actor *me, bool victim_sends)
{
    const size_t length = 4 * MIB;
    char *data = buffer_in(me, me->index % HOMES, length);
    leat_future f;

    connect_all(me);
    for (int victim = 1; victim < me->count; victim++) {
        bool involved = me->index == 0 || me->index == victim;
        int peer = me->index == 0 ? victim : 0;
        if (involved && (me->index == victim) == victim_sends)
            post_send(me, &f, peer, 1, fill(data, length, (uint64_t)victim), length);
        else if (involved)
            post_recv(me, &f, peer, 1, data, length);
        for (int step = 1; step < victim; step++) {
            meet_idle(me);
            if (involved)
                leat_poll(me->loop, 1);
        }
        meet_idle(me);
        if (me->index == victim)
            die(me);
        if (me->index != 0)
            continue;
        int status = leat_await(&f);
        CHECK(status == -ECONNRESET || (status == 0 && victim_sends));
        CHECK(status != 0 || holds(data, length, (uint64_t)victim));
    }
}

CONFORMANCE(death, of_the_sender_in_mid_rendezvous_gives_the_whole_message_or_an_error, .actors = 7,
            .needs = FORKED)
{
    kill_in_mid_transfer(me, true);
}

CONFORMANCE(death, of_the_receiver_in_mid_rendezvous_ends_the_send, .actors = 7, .needs = FORKED)
{
    kill_in_mid_transfer(me, false);
}

CONFORMANCE(death, answers_a_cancel_that_waits_for_the_peer, .actors = 2, .needs = FORKED)
{
    leat_future f;

    connect_all(me);
    if (me->index == VICTIM) {
        meet_idle(me);
        die(me);
    }
    leat_cancel(post_send(me, &f, VICTIM, 1, borrow(me, LONG), LONG));
    meet_idle(me);

    int status = leat_await(&f);
    CHECK(status == -ECANCELED || status == -ECONNRESET);
}

CONFORMANCE(death, before_first_contact_fails_the_first_use, .actors = 4, .needs = FORKED)
{
    char *data = borrow(me, LONG);
    leat_future f;
    leat_key key;

    expose(me, VICTIM, data, LONG, LEAT_REMOTE_READ, &key);
    if (me->index == VICTIM)
        die(me);
    wait_for_death(VICTIM);
    if (me->index == 0)
        CHECK_EQ(leat_send(me->loop, VICTIM, 1, data, TINY), -ECONNRESET);
    else if (me->index == 2)
        CHECK_EQ(leat_recv(me->loop, VICTIM, 1, data, LONG), -ECONNRESET);
    else
        CHECK_EQ(perform(me, leat_prep_get(&f, &key, 0, data, LONG)), -ECONNRESET);
}

CONFORMANCE(death, of_a_peer_that_never_answered_the_dial_is_noticed, .actors = 2, .needs = FORKED)
{
    leat_future f;

    if (me->index == VICTIM) {
        meet_idle(me);
        die(me);
    }
    post_recv(me, &f, VICTIM, 1, NULL, 0);
    meet_idle(me);
    CHECK_EQ(leat_await(&f), -ECONNRESET);
}

CONFORMANCE(death, leaves_completed_sends_matchable_but_not_announced_ones, .actors = 2,
            .needs = FORKED | ROOMY)
{
    leat_future f;

    connect_all(me);
    if (me->index == VICTIM) {
        post_send(me, &f, 0, 100, borrow(me, HUGE), HUGE);
        for (uint64_t tag = 0; tag < 20; tag++)
            send_filled(me, 0, tag, tag * 100);
        die(me);
    }
    CHECK_EQ(leat_recv(me->loop, VICTIM, 99, NULL, 0), -ECONNRESET);
    for (uint64_t tag = 0; tag < 20; tag++)
        recv_filled(me, tag % 2 ? VICTIM : LEAT_ANY_PEER, tag, tag * 100);
    CHECK_EQ(leat_recv(me->loop, VICTIM, 100, borrow(me, HUGE), HUGE), -ECONNRESET);
}

CONFORMANCE(death, lets_no_later_message_take_the_place_of_an_announced_one, .actors = 2,
            .needs = FORKED | ROOMY)
{
    char *data = borrow(me, HUGE);
    leat_future f;

    connect_all(me);
    if (me->index == VICTIM) {
        post_send(me, &f, 0, 1, data, HUGE);
        send_filled(me, 0, 1, TINY);
        die(me);
    }
    CHECK_EQ(leat_recv(me->loop, VICTIM, 2, NULL, 0), -ECONNRESET);
    CHECK_EQ(leat_recv(me->loop, VICTIM, 1, data, HUGE), -ECONNRESET);
    recv_filled(me, VICTIM, 1, TINY);
    CHECK_EQ(counter(me, "net.announced_bytes"), 0);
}

CONFORMANCE(death, frees_the_announcements_of_the_peer, .actors = 2, .needs = FORKED)
{
    leat_future f;

    if (me->index == VICTIM)
        post_send(me, &f, 0, 1, borrow(me, LONG), LONG);
    else
        CHECK_OK(perform(me, leat_prep_probe(&f, VICTIM, 1, LEAT_EXACT)));
    victim_dies(me);
    CHECK_EQ(leat_recv(me->loop, VICTIM, 2, NULL, 0), -ECONNRESET);
    CHECK_EQ(counter(me, "net.announced_bytes"), 0);
}

CONFORMANCE(death, does_not_overtake_a_backlog_of_messages, .actors = 2, .needs = FORKED | ROOMY)
{
    leat_future last;

    connect_all(me);
    /* It must fit the link, and verbs has only so many buffers posted. */
    uint64_t backlog = counter(me, "verbs.control_packets") ? 100 : 400;
    if (me->index == 0)
        post_recv(me, &last, VICTIM, backlog, NULL, 0);
    meet_idle(me);
    if (me->index == VICTIM) {
        for (uint64_t tag = 1; tag <= backlog; tag++)
            send_filled(me, 0, tag, 0);
        die(me);
    }
    wait_for_death(VICTIM);
    /* Slowly, so that the news has time to come while most of the backlog is still unread. */
    for (int polls = 0; polls < 20; polls++) {
        doze(MS);
        leat_poll(me->loop, 1);
    }
    CHECK_OK(leat_await(&last));
}

CONFORMANCE(death, loses_no_completed_send_to_a_loop_that_had_not_yet_polled, .actors = 3,
            .needs = FORKED | ROOMY)
{
    if (me->index == VICTIM) {
        send_filled(me, 0, 1, MEDIUM);
        send_filled(me, 2, 1, MEDIUM);
        die(me);
    }
    /* A transport may need the receiver to poll for first contact, so the wait is bounded. */
    doze(20 * MS);
    recv_filled(me, me->index ? LEAT_ANY_PEER : VICTIM, 1, MEDIUM);
    wait_for_death(VICTIM);
}

struct obituaries {
    int count, peer, status;
};

static void on_lost(void *arg, int peer, int status)
{
    struct obituaries *obituaries = arg;

    *obituaries = (struct obituaries){obituaries->count + 1, peer, status};
}

CONFORMANCE(death, is_reported_once_and_spares_any_peer_receives_and_other_peers, .actors = 3,
            .needs = FORKED)
{
    struct obituaries *obituaries = borrow(me, sizeof *obituaries);
    char *data = borrow(me, HUGE);
    leat_future anyone, send;

    leat_on_peer_lost(me->loop, on_lost, obituaries);
    connect_all(me);
    post_recv(me, &anyone, LEAT_ANY_PEER, 1, data, HUGE);
    victim_dies(me);
    while (!obituaries->count)
        linger(me, MS);
    CHECK_EQ(leat_send(me->loop, VICTIM, 1, NULL, 0), -ECONNRESET);
    settle(me);
    CHECK_EQ(leat_test(&anyone), LEAT_PENDING);
    meet(me);
    post_send(me, &send, 2 - me->index, 1, fill(borrow(me, HUGE), HUGE, 1), HUGE);
    CHECK_OK(leat_await(&anyone));
    CHECK_OK(leat_await(&send));
    CHECK(holds(data, HUGE, 1));
    CHECK_EQ(obituaries->count, 1);
    CHECK_EQ(obituaries->peer, VICTIM);
    CHECK_EQ(obituaries->status, -ECONNRESET);
    CHECK_EQ(counter(me, "net.peers_lost"), 1);
}

CONFORMANCE(death, ends_gets_and_puts_and_holds_up_no_deregistration, .actors = 2, .needs = FORKED)
{
    char *memory = buffer_in(me, POOL, HUGE), *data = borrow(me, HUGE);
    unsigned access = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE;
    _Atomic int *puts_done = me->shared;
    leat_key keys[2];
    leat_future f;
    leat_region *region = expose(me, 0, memory, HUGE, access, &keys[0]);
    pid_t victim = getpid();
    int status;

    expose(me, VICTIM, memory, HUGE, access, &keys[VICTIM]);
    share(me, VICTIM, &victim, sizeof victim);
    if (me->index == VICTIM)
        expect_to_be_killed(me);
    for (; me->index == VICTIM; ++*puts_done)
        CHECK_OK(perform(me, leat_prep_put(&f, &keys[0], 0, data, HUGE)));
    while (*puts_done < 3)
        linger(me, MS / 10);
    CHECK_OK(kill(victim, SIGKILL));
    CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    while ((status = perform(me, leat_prep_get(&f, &keys[VICTIM], 0, data, HUGE))) == 0)
        continue;
    CHECK_EQ(status, -ECONNRESET);
    CHECK_EQ(perform(me, leat_prep_put(&f, &keys[VICTIM], 0, data, 8)), -ECONNRESET);
}

CONFORMANCE(death, is_noticed_by_a_loop_that_only_ever_puts, .actors = 2, .needs = FORKED)
{
    char *memory = buffer_in(me, POOL, 8);
    leat_future f;
    leat_key key;
    int status;

    expose(me, VICTIM, memory, 8, LEAT_REMOTE_WRITE, &key);
    CHECK_OK(perform(me, leat_prep_put(&f, &key, 0, memory, 8)));
    victim_dies(me);
    wait_for_death(VICTIM);
    while ((status = perform(me, leat_prep_put(&f, &key, 0, memory, 8))) == 0)
        leat_poll(me->loop, 0);
    CHECK_EQ(status, -ECONNRESET);
}

CONFORMANCE(death, is_noticed_by_short_gets_that_are_only_ever_awaited, .actors = 2,
            .needs = FORKED)
{
    char *memory = buffer_in(me, POOL, 8), data[8];
    leat_future f;
    leat_key key;
    int status;

    connect_all(me);
    expose(me, VICTIM, memory, 8, LEAT_REMOTE_READ, &key);
    CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, 8)));
    meet(me);
    /* The survivor must not be polling when the victim dies. */
    meet_idle(me);
    if (me->index == VICTIM)
        die(me);
    wait_for_death(VICTIM);
    while ((status = perform(me, leat_prep_get(&f, &key, 0, data, 8))) == 0)
        continue;
    CHECK_EQ(status, -ECONNRESET);
}

CONFORMANCE(death, aborts_collectives_on_every_rank, .fewest = 2, .actors = 9, .needs = FORKED)
{
    int64_t *data = borrow(me, LONG * sizeof *data);
    size_t count = me->count % 2 ? 1 : LONG;
    leat_future first, second;

    if (me->count % 3 == 0)
        CHECK_OK(perform(me, leat_prep_barrier(&first)));
    victim_dies(me);
    leat_submit(me->loop, leat_prep_allreduce(&first, data, data, count, LEAT_INT64, LEAT_SUM));
    leat_submit(me->loop, leat_prep_barrier(&second));
    CHECK_EQ(leat_await(&first), -ECONNABORTED);
    CHECK_EQ(leat_await(&second), -ECONNABORTED);
    CHECK_EQ(perform(me, leat_prep_broadcast(&first, 0, data, 8)), -ECONNABORTED);
}

CONFORMANCE(death, spoils_no_collective_that_the_victim_had_finished, .fewest = 3, .actors = 8,
            .needs = FORKED)
{
    int64_t *data = borrow(me, LONG * sizeof *data);
    size_t count = me->count % 2 ? 1 : LONG;
    leat_future f;

    data[0] = 1;
    CHECK_OK(perform(me, leat_prep_allreduce(&f, data, data, count, LEAT_INT64, LEAT_SUM)));
    CHECK_EQ(data[0], me->count);
    if (me->index == VICTIM)
        die(me);
    CHECK_EQ(perform(me, leat_prep_barrier(&f)), -ECONNABORTED);
}

CONFORMANCE(death, of_the_root_aborts_a_broadcast_on_every_rank, .actors = 7, .needs = FORKED)
{
    leat_future f;
    int value;

    victim_dies(me);
    CHECK_EQ(perform(me, leat_prep_broadcast(&f, VICTIM, &value, sizeof value)), -ECONNABORTED);
}

CONFORMANCE(death, lets_every_finalize_return, .fewest = 2, .actors = 7, .needs = FORKED)
{
    leat_future leftover;

    post_recv(me, &leftover, LEAT_ANY_PEER, 1, NULL, 0);
    victim_dies(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
    CHECK_EQ(leat_test(&leftover), -ECANCELED);
}

static void raise_flag(leat_future *future, void *flag)
{
    (void)future;
    *(_Atomic bool *)flag = true;
}

/* In the barrier's first step actor 0 only sends to the victim, which never polls, and waits for
 * actor 2, which stays away. */
CONFORMANCE(death, of_a_barrier_partner_that_never_answered_ends_finalize, .actors = 3,
            .needs = FORKED)
{
    _Atomic bool *finalizing = me->shared;
    leat_future timer;

    if (me->index == VICTIM) {
        while (!*finalizing)
            doze(MS);
        die(me);
    }
    if (me->index == 0) {
        leat_submit(me->loop, leat_then(leat_prep_timer(&timer, MS), raise_flag, me->shared));
        CHECK_EQ(finalize(me), -ECONNABORTED);
    }
    meet(me);
}

CONFORMANCE(death, is_not_declared_of_a_peer_that_is_only_busy, .actors = 2, .needs = FORKED)
{
    if (me->index == VICTIM) {
        doze(150 * MS);
        recv_filled(me, 0, 1, HUGE);
    } else {
        send_filled(me, VICTIM, 1, HUGE);
    }
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

CONFORMANCE(death, is_not_hidden_by_a_forked_child, .actors = 3, .needs = FORKED)
{
    _Atomic bool *noticed = me->shared;

    /* Actor 0 is connected, and actor 2 will find only the listener. */
    if (me->index == 0)
        send_filled(me, VICTIM, 1, LONG);
    if (me->index == VICTIM)
        recv_filled(me, 0, 1, LONG);
    meet(me);
    if (me->index == VICTIM) {
        pid_t child = fork();
        CHECK_GE(child, 0);
        if (child > 0)
            die(me);
        alarm(45);
        while (!noticed[0] || !noticed[2])
            doze(MS);
        _exit(0);
    }
    wait_for_death(VICTIM);
    CHECK_EQ(leat_recv(me->loop, VICTIM, 2, NULL, 0), -ECONNRESET);
    noticed[me->index] = true;
}

CONFORMANCE(death, of_a_forked_child_is_not_its_parents, .actors = 2, .needs = FORKED)
{
    char *page = fill(borrow(me, 4096), 4096, 1);
    int status = -1;
    leat_key key;

    expose(me, VICTIM, page, 2048, LEAT_REMOTE_READ, &key);
    connect_all(me);

    pid_t child = fork();
    if (child == 0)
        _exit(!holds(page, 4096, 1));
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    settle(me);
    connect_all(me);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}
