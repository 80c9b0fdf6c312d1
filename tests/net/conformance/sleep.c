/* No wake-up is lost. Awaits here have no timeout, so a lost one shows as a hang. */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "tests/support/buffers.h"
#include "tests/support/random.h"

/* From nothing to a little more than it takes a peer to fall asleep. */
static void dawdle(uint64_t *random)
{
    if (random_below(random, 4) == 0)
        doze((int64_t)random_below(random, MS / 20));
    for (volatile size_t spin = random_below(random, 3000); spin > 0;)
        spin = spin - 1;
}

CONFORMANCE(sleep, a_token_goes_round_sleepers_with_random_delays, .fewest = 2, .actors = 3,
            .needs = APART, .settings = {"LEAT_SPIN=0"})
{
    uint64_t random = first_seed() + (uint64_t)me->index;
    int next = peer_of(me, (me->index + 1) % me->count);
    char *data = buffer_in(me, me->index % HOMES, LONG);

    check_context("TEST_SEED=%" PRIu64, first_seed());
    for (uint64_t hop = 0; hop < 1000; hop++) {
        size_t length = hop % 7 ? TINY : LONG;
        int holder = (int)(hop % (uint64_t)me->count);
        if (me->index == holder) {
            dawdle(&random);
            CHECK_OK(leat_send(me->loop, next, hop, fill(data, length, hop), length));
        } else if (me->index == (holder + 1) % me->count) {
            CHECK_EQ(leat_recv(me->loop, LEAT_ANY_PEER, hop, data, LONG), length);
            CHECK(holds(data, length, hop));
        }
    }
}

CONFORMANCE(sleep, a_sender_that_sleeps_for_credit_is_woken, .actors = 2, .needs = APART,
            .settings = {"LEAT_SPIN=0", "LEAT_UNEXPECTED_LIMIT=2K", "LEAT_ANNOUNCE_LIMIT=1K"})
{
    uint64_t random = first_seed() + (uint64_t)me->index, number;

    check_context("TEST_SEED=%" PRIu64, first_seed());
    for (uint64_t i = 0; i < 1000; i++) {
        dawdle(&random);
        if (me->index == 0) {
            CHECK_OK(leat_send(me->loop, me->other, 1, &i, sizeof i));
            continue;
        }
        CHECK_EQ(leat_recv(me->loop, me->other, 1, &number, sizeof number), sizeof number);
        CHECK_EQ(number, i);
    }
}

CONFORMANCE(sleep, a_sender_that_sleeps_for_room_on_the_link_is_woken, .actors = 2, .needs = APART,
            .settings = {"LEAT_SPIN=0"})
{
    char data[16 * KIB];

    for (uint64_t i = 0; i < 3000; i++) {
        size_t length = i < 2700 ? 8 : sizeof data;
        if (me->index == 0) {
            CHECK_OK(leat_send(me->loop, me->other, 1, fill(data, length, i), length));
            continue;
        }
        if (i % (length == 8 ? 700 : 50) == 0)
            doze(2 * MS);
        CHECK_EQ(leat_recv(me->loop, me->other, 1, data, sizeof data), length);
        CHECK(holds(data, length, i));
    }
}

CONFORMANCE(sleep, the_descriptor_of_an_armed_loop_wakes_a_foreign_event_loop, .actors = 2,
            .needs = APART)
{
    struct pollfd watch = {.fd = leat_loop_fd(me->loop), .events = POLLIN};
    char *data = borrow(me, HUGE);
    leat_future f;

    for (uint64_t i = 0; i < 2 * LENGTH_OF(protocol_lengths); i++) {
        size_t length = protocol_lengths[i / 2];
        if ((uint64_t)me->index == i % 2) {
            doze(MS);
            post_send(me, &f, me->other, i, fill(data, length, i), length);
        } else {
            post_recv(me, &f, LEAT_ANY_PEER, i, data, length);
        }
        while (leat_test(&f) == LEAT_PENDING) {
            if (leat_arm(me->loop) == 0)
                CHECK_EQ(poll(&watch, 1, -1), 1);
            CHECK_GE(leat_poll(me->loop, 0), 0);
        }
        CHECK_OK(leat_test(&f));
        CHECK(holds(data, length, i));
    }
}

CONFORMANCE(sleep, a_loop_with_work_pending_but_nothing_to_do_stays_asleep, .actors = 2,
            .needs = APART)
{
    leat_future *futures = borrow(me, 2 * sizeof *futures);

    post_send(me, &futures[0], me->other, 1, borrow(me, HUGE), HUGE);
    post_recv(me, &futures[1], me->other, 2, NULL, 0);
    settle(me);

    uint64_t before = counter(me, "loop.sleeps");
    linger(me, 100 * MS);
    CHECK_LE(counter(me, "loop.sleeps") - before, 5);
    CHECK_GE(counter(me, "loop.sleeps"), 1);
}

static void ignore_signal(int number)
{
    (void)number;
}

CONFORMANCE(sleep, a_hail_of_signals_disturbs_neither_first_contact_nor_transfers, .actors = 2,
            .needs = FORKED, .settings = {"LEAT_SPIN=0"})
{
    CHECK_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL));
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL));
    for (uint64_t i = 0; i < 2 * LENGTH_OF(protocol_lengths); i++) {
        if ((uint64_t)me->index == i % 2) {
            doze(MS);
            send_filled(me, me->other, i, protocol_lengths[i / 2]);
        } else {
            recv_filled(me, me->other, i, protocol_lengths[i / 2]);
        }
    }
}

static void *poll_once(void *loop)
{
    CHECK_OK(leat_acquire(loop));
    CHECK_GE(leat_poll(loop, 1), 0);
    CHECK_OK(leat_release(loop));
    return NULL;
}

CONFORMANCE(sleep, a_transfer_survives_its_loop_passing_between_threads_that_exit, .actors = 2,
            .needs = RANKS)
{
    char *data = fill(borrow(me, HUGE), HUGE, (uint64_t)me->index);
    leat_future f;

    if (me->index == 0)
        post_send(me, &f, me->other, 1, data, HUGE);
    else
        post_recv(me, &f, me->other, 1, data, HUGE);
    CHECK_OK(leat_release(me->loop));
    for (int turn = 0; turn < 8; turn++) {
        pthread_t thread;
        CHECK_OK(pthread_create(&thread, NULL, poll_once, me->loop));
        CHECK_OK(pthread_join(thread, NULL));
        meet_idle(me);
    }
    CHECK_OK(leat_acquire(me->loop));
    CHECK_OK(leat_await(&f));
    CHECK(holds(data, HUGE, 0));
}
