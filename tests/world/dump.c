/* What leat_dump says of the network. */
#include <unistd.h>

#include "tests/support/buffers.h"

JOB_TEST(dump, shows_both_ends_of_a_message_with_the_wrong_tag, .actors = 2, .logged = true)
{
    leat_future *f = borrow(me, sizeof *f);

    if (me->index == 0)
        post_send(me, f, 1, 0xabc, borrow(me, LONG), LONG);
    else
        post_recv(me, f, 0, 0xdef, NULL, 0);
    settle(me);
    for (int rank = 0; rank < 2; rank++) {
        if (me->index == rank)
            leat_dump(me->loop, STDERR_FILENO);
        meet(me);
    }
    CHECK_EQ(log_count("135000 bytes to rank 1, tag 0xabc"), 1);
    CHECK_EQ(log_count("135000 bytes from rank 0, tag 0xabc"), 1);
    CHECK_EQ(log_count("from rank 0, tag 0xdef"), 1);
    CHECK_EQ(log_count("over shm"), 2);
}

JOB_TEST(dump, names_the_setting_that_a_send_waits_for, .actors = 2, .logged = true,
         .settings = {"LEAT_UNEXPECTED_LIMIT=0", "LEAT_ANNOUNCE_LIMIT=0"})
{
    if (me->index != 0)
        return;
    post_send(me, borrow(me, sizeof(leat_future)), 1, 1, NULL, 0);
    leat_dump(me->loop, STDERR_FILENO);
    CHECK_GE(log_count("LEAT_ANNOUNCE_LIMIT"), 1);
}

JOB_TEST(dump, shows_a_lost_peer, .actors = 2, .needs = FORKED, .logged = true)
{
    if (me->index == 1)
        die(me);
    CHECK_EQ(leat_recv(me->loop, 1, 1, NULL, 0), -ECONNRESET);
    leat_dump(me->loop, STDERR_FILENO);
    CHECK_EQ(log_count("rank 1: lost"), 1);
}
