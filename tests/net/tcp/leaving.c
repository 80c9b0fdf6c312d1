/* Finalize while the sockets are full. */
#include "runtime/clock.h"
#include "tests/net/tcp/fixture.h"

enum { SENDS = 2000, ROUNDS = 30 };

static void plug_with_small_buffers(void)
{
    hosts_plug_all();
    fix_socket_buffers(0, 16 * KIB);
    fix_socket_buffers(1, 16 * KIB);
}

/* Bit n of `senders` says whether rank n leaves sends behind that nobody receives. */
static void leave_sends_behind(struct actor *me, unsigned senders)
{
    leat_future *sends = borrow(me, SENDS * sizeof *sends);
    char *data = borrow(me, MEDIUM);

    for (int round = 0; round < ROUNDS; round++) {
        check_context("round %d", round);
        join(me);
        connect_all(me);
        meet_idle(me);
        for (int i = 0; senders >> me->index & 1 && i < SENDS; i++)
            post_send(me, &sends[i], me->other, 1, data, MEDIUM);

        int64_t start = clock_now();
        CHECK_OK(finalize(me));
        CHECK_LE(clock_now() - start, 3 * SECOND);
        meet_idle(me);
    }
}

/* The barrier's frame leaves at the front of a batch that the socket takes only in part. */
TCP_TEST(leaving, with_a_full_socket_is_no_failure, .actors = 2, .hosts = 2,
         .network = plug_with_small_buffers, .bare = true)
{
    leave_sends_behind(me, 1);
}

TCP_TEST(leaving, with_unread_bytes_both_ways_is_prompt, .actors = 2, .hosts = 2, .bare = true)
{
    leave_sends_behind(me, 3);
}
