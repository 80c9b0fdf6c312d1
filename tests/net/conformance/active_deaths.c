/* Active messages when one end dies. */
#include "tests/support/buffers.h"

enum { SURVIVOR, VICTIM };

static void count_whole(void *count, int peer, const void *data, size_t length)
{
    CHECK_EQ(peer, VICTIM);
    CHECK(holds(data, length, length));
    *(size_t *)count += length;
}

static void note_loss(void *lost, int peer, int status)
{
    *(bool *)lost = peer == VICTIM && status == -ECONNRESET;
}

/* With `polls`, the survivor has begun to fetch the long one. */
static void outlive_sender(struct actor *me, int polls)
{
    static const size_t lengths[] = {TINY, HUGE, MEDIUM};
    leat_future futures[LENGTH_OF(lengths)];
    size_t bytes = 0;
    bool lost = false;

    connect_all(me);
    leat_on_peer_lost(me->loop, note_loss, &lost);
    for (size_t i = 0; me->index == VICTIM && i < LENGTH_OF(lengths); i++) {
        void *data = fill(borrow(me, lengths[i]), lengths[i], lengths[i]);
        leat_submit(me->loop, leat_prep_message(&futures[i], SURVIVOR, 0, data, lengths[i]));
    }
    if (me->index == VICTIM)
        CHECK_OK(leat_await(&futures[2]));
    settle(me);
    meet_idle(me);
    for (int i = 0; me->index == SURVIVOR && i < polls; i++) {
        CHECK_OK(leat_on_message(me->loop, 0, count_whole, &bytes));
        leat_poll(me->loop, 1);
    }
    meet_idle(me);
    if (me->index == VICTIM)
        die(me);
    while (!lost)
        linger(me, MS);
    CHECK_OK(leat_on_message(me->loop, 0, count_whole, &bytes));
    while (bytes < TINY + MEDIUM)
        linger(me, MS);
    CHECK(bytes == TINY + MEDIUM || (polls && bytes > HUGE));
    CHECK_OK(leat_on_message(me->loop, 0, NULL, NULL));
}

CONFORMANCE(death, of_a_sender_leaves_its_whole_active_messages_to_be_handled, .actors = 2,
            .needs = FORKED | ROOMY)
{
    outlive_sender(me, 0);
}

CONFORMANCE(death, of_a_sender_in_mid_fetch_gives_the_handler_no_torn_message, .actors = 2,
            .needs = FORKED | ROOMY)
{
    outlive_sender(me, 3);
}

CONFORMANCE(death, of_the_receiver_ends_active_messages_that_wait, .actors = 2, .needs = FORKED)
{
    enum { COUNT = 100 };
    leat_future *futures = borrow(me, COUNT * sizeof *futures);
    char *data = borrow(me, LONG);

    for (int i = 0; me->index == SURVIVOR && i < COUNT; i++)
        leat_submit(me->loop, leat_prep_message(&futures[i], VICTIM, 0, data, LONG));
    settle(me);
    if (me->index == VICTIM)
        die(me);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(leat_await(&futures[i]), -ECONNRESET);
    CHECK_EQ(perform(me, leat_prep_message(futures, VICTIM, 0, NULL, 0)), -ECONNRESET);
}
