/* Connections that are not a peer's. Each rank makes them to its own listener. */
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "net/frame.h"
#include "net/ip/greeting.h"
#include "tests/net/tcp/fixture.h"
#include "world/world.h"

static void check_traffic_goes_on(struct actor *me)
{
    meet(me);
    use_everything(me);
    CHECK_EQ(counter(me, "net.peers"), 1);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

TCP_TEST(strangers, those_that_close_or_reset_at_once_are_forgotten, .actors = 2)
{
    for (int i = 0; i < 20; i++) {
        int visitor = visit(own_port());
        setsockopt(visitor, SOL_SOCKET, SO_LINGER, &(struct linger){i % 2, 0},
                   sizeof(struct linger));
        close(visitor);
    }
    while (counter(me, "tcp.strangers") < 10 || find_sockets(CONNECTED, NULL))
        linger(me, MS);
    check_traffic_goes_on(me);
}

TCP_TEST(strangers, junk_of_any_length_is_dropped_unanswered, .actors = 2, .logged = true)
{
    char junk[2 * KIB];
    uint64_t visits = 0;

    for (size_t length = 1; length < sizeof junk; length += 1 + length / 4, visits++) {
        int visitor = visit(own_port());
        CHECK_EQ(send(visitor, fill(junk, length, length), length, MSG_NOSIGNAL), length);
        if (length < 100)
            shutdown(visitor, SHUT_WR);
        CHECK_EQ(wait_to_be_dropped(me, visitor), 0);
    }
    CHECK_EQ(counter(me, "tcp.strangers"), visits);
    CHECK_EQ(log_count("warning"), 0);
    check_traffic_goes_on(me);
}

TCP_TEST(strangers, a_silent_one_holds_up_neither_traffic_nor_sleep_nor_finalize, .actors = 2)
{
    struct pollfd watch = {.fd = visit(own_port()), .events = POLLRDHUP};

    CHECK_EQ(send(visit(own_port()), "L", 1, MSG_NOSIGNAL), 1);
    check_traffic_goes_on(me);
    check_idles(me);
    meet(me);
    CHECK_OK(finalize(me));
    CHECK_EQ(poll(&watch, 1, 10000), 1);
}

TCP_TEST(strangers, a_crowd_of_silent_ones_takes_few_descriptors_and_keeps_no_peer_out, .actors = 2)
{
    enum { CROWD = 200 };

    for (int i = 0, port = own_port(); i < CROWD; i++) {
        visit(port);
        if (i % 20 == 0)
            linger(me, MS / 10);
    }
    check_traffic_goes_on(me);
    while (counter(me, "tcp.strangers") < CROWD / 2)
        linger(me, MS);
    CHECK_IN(find_sockets(CONNECTED, NULL) - CROWD, 1, CROWD / 2);
}

/* ---- Hellos that are nearly right. Actor 0 makes them in the name of actor 1. ---- */

static struct greeting right_hello(const struct actor *me)
{
    const uint64_t *token = me->world->job.self.identity.token;

    return (struct greeting){.magic = GREETING_MAGIC,
                             .version = WIRE_VERSION,
                             .kind = GREETING_HELLO,
                             .timeout = 30000,
                             .from = 1,
                             .proof = {token[0], token[1]}};
}

TCP_TEST(strangers, a_hello_with_a_wrong_version_or_token_is_dropped_unanswered, .actors = 2)
{
    struct greeting hellos[] = {right_hello(me), right_hello(me), right_hello(me)};

    hellos[0].version++;
    hellos[1].proof[0] ^= 1;
    hellos[2].proof[1] ^= UINT64_C(1) << 63;
    for (size_t i = 0; me->index == 0 && i < LENGTH_OF(hellos); i++) {
        int visitor = visit(own_port());
        CHECK_EQ(send(visitor, &hellos[i], sizeof *hellos, MSG_NOSIGNAL), sizeof *hellos);
        CHECK_EQ(wait_to_be_dropped(me, visitor), 0);
        CHECK_EQ(counter(me, "tcp.strangers"), i + 1);
        CHECK_EQ(counter(me, "net.peers"), 0);
    }
    check_traffic_goes_on(me);
}

static void send_byte_by_byte(struct actor *me, int visitor, const void *bytes, size_t length)
{
    CHECK_OK(setsockopt(visitor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    for (size_t i = 0; i < length; i++) {
        CHECK_EQ(send(visitor, (const char *)bytes + i, 1, MSG_NOSIGNAL), 1);
        linger(me, MS / 20);
    }
}

TCP_TEST(strangers, the_right_hello_is_welcomed_in_pieces_and_a_bad_frame_then_ends_the_link,
         .actors = 2, .logged = true)
{
    struct greeting hello = right_hello(me);
    struct frame good = {.type = FRAME_EAGER, .length = TINY, .word = 5};
    struct frame bad = {.type = FRAME_EAGER, .length = FRAME_MAX_EAGER + 1};
    char body[TINY];
    leat_future f;

    if (me->index == 0) {
        int visitor = visit(own_port());
        send_byte_by_byte(me, visitor, &hello, sizeof hello);
        send_byte_by_byte(me, visitor, &good, sizeof good);
        send_byte_by_byte(me, visitor, fill(body, TINY, 5), TINY);
        recv_filled(me, LEAT_ANY_PEER, 5, TINY);
        post_recv(me, &f, 1, 6, NULL, 0);
        send_byte_by_byte(me, visitor, &bad, sizeof bad);
        CHECK_EQ(leat_await(&f), -EPROTO);
        CHECK_GE(wait_to_be_dropped(me, visitor), sizeof hello);
        CHECK_EQ(counter(me, "tcp.strangers"), 0);
    }
    meet(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

TCP_TEST(strangers, a_hello_that_is_replayed_does_not_displace_the_link, .actors = 2)
{
    struct greeting hello = right_hello(me);

    connect_all(me);
    if (me->index == 0) {
        int visitor = visit(own_port());
        CHECK_EQ(send(visitor, &hello, sizeof hello, MSG_NOSIGNAL), sizeof hello);
        CHECK_EQ(wait_to_be_dropped(me, visitor), sizeof hello);
    }
    check_traffic_goes_on(me);
}
