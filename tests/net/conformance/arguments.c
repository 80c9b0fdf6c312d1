/* Bad arguments end one future, name their cause, and harm nothing else. */
#include <limits.h>

#include "tests/support/buffers.h"

CONFORMANCE(arguments, a_peer_outside_the_job_gives_einval, .actors = 2)
{
    const int peers[] = {leat_ranks(me->world),
                         leat_peer(0, leat_loops(me->world)),
                         leat_peer(-5, 0),
                         leat_peer(0, LEAT_MAX_LOOPS),
                         leat_peer(LEAT_MAX_RANKS, 0),
                         -2,
                         INT_MAX,
                         INT_MIN};
    leat_future f;

    for (size_t i = 0; i < LENGTH_OF(peers); i++) {
        check_context("peer %d", peers[i]);
        CHECK_EQ(leat_send(me->loop, peers[i], 1, NULL, 0), -EINVAL);
        CHECK_ERROR("no such peer");
        CHECK_EQ(leat_recv(me->loop, peers[i], 1, NULL, 0), -EINVAL);
        CHECK_ERROR("no such peer");
        CHECK_EQ(perform(me, leat_prep_probe(&f, peers[i], 1, 0)), -EINVAL);
    }
    connect_all(me);
}

CONFORMANCE(arguments, a_send_to_any_peer_gives_einval, .actors = 2)
{
    CHECK_EQ(leat_send(me->loop, LEAT_ANY_PEER, 1, NULL, 0), -EINVAL);
    CHECK_ERROR("LEAT_ANY_PEER");
}

CONFORMANCE(arguments, null_with_a_length_gives_einval_and_consumes_nothing, .actors = 2)
{
    leat_future f;
    leat_key key;

    expose(me, 1, borrow(me, 8), 8, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
    if (me->index == 0) {
        CHECK_EQ(leat_send(me->loop, me->other, 1, NULL, 8), -EINVAL);
        CHECK_ERROR("NULL");
        CHECK_EQ(perform(me, leat_prep_get(&f, &key, 0, NULL, 8)), -EINVAL);
        CHECK_ERROR("NULL");
        CHECK_EQ(perform(me, leat_prep_put(&f, &key, 0, NULL, 8)), -EINVAL);
        CHECK_ERROR("NULL");
        send_filled(me, me->other, 1, TINY);
        return;
    }
    CHECK_OK(perform(me, leat_prep_probe(&f, me->other, 1, LEAT_EXACT)));
    CHECK_EQ(leat_recv(me->loop, me->other, 1, NULL, TINY), -EINVAL);
    CHECK_ERROR("NULL");
    recv_filled(me, me->other, 1, TINY);
}

CONFORMANCE(arguments, a_negative_length_gives_einval, .actors = 2)
{
    char data[8] = {0};

    CHECK_EQ(leat_send(me->loop, me->other, 1, data, (size_t)-8), -EINVAL);
    CHECK_ERROR("length");
    CHECK_EQ(leat_recv(me->loop, me->other, 1, data, (size_t)-8), -EINVAL);
    CHECK_ERROR("length");
}

CONFORMANCE(arguments, the_error_for_too_long_a_message_gives_both_lengths, .actors = 2)
{
    char data[77];

    if (me->index == 0) {
        send_filled(me, me->other, 1, 1234);
        return;
    }
    CHECK_EQ(leat_recv(me->loop, me->other, 1, data, sizeof data), -EMSGSIZE);
    CHECK_ERROR("77");
    CHECK_ERROR("1234");
}
