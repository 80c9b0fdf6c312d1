/* How bytes get into and out of a socket. Actor 0 sends. */
#include "tests/net/tcp/fixture.h"

enum { BULK = 4 << 20 };

static void tiny_buffers(void)
{
    fix_socket_buffers(0, 4 * KIB);
    host_run(0, "ip link set lo mtu 1499");
}

TCP_TEST(stream, a_burst_of_short_sends_takes_few_writes, .actors = 2)
{
    enum { BURST = 1000 };
    leat_future *sends = borrow(me, BURST * sizeof *sends);
    uint64_t *numbers = borrow(me, BURST * sizeof *numbers);

    connect_all(me);
    uint64_t writes = counter(me, "tcp.writes");
    for (uint64_t i = 0; i < BURST; i++) {
        if (me->index == 0) {
            numbers[i] = i;
            post_send(me, &sends[i], 1, 1, &numbers[i], 8);
        } else {
            CHECK_EQ(leat_recv(me->loop, 0, 1, &numbers[i], 8), 8);
            CHECK_EQ(numbers[i], i);
        }
    }
    for (int i = 0; me->index == 0 && i < BURST; i++)
        CHECK_OK(leat_await(&sends[i]));
    CHECK_LE(counter(me, "tcp.writes") - writes, BURST / 10);
}

/* A quick exchange would be read straight from the socket, so the receiver sleeps first. */
TCP_TEST(stream, a_message_to_a_sleeper_comes_in_a_provided_buffer_on_io_uring, .actors = 2)
{
    connect_all(me);
    settle(me);

    uint64_t provided = counter(me, "tcp.bytes_provided");
    meet_idle(me);
    if (me->index == 0) {
        send_filled(me, 1, 1, MEDIUM);
        return;
    }
    recv_filled(me, 0, 1, MEDIUM);
    CHECK_EQ(counter(me, "tcp.bytes_provided") - provided >= MEDIUM, on_uring(me));
}

enum way { BY_SEND, BY_GET, BY_PUT, WAYS };

/* Moves the bytes of actor 0 into those of actor 1. */
static void move(struct actor *me, enum way way, char *data, size_t length)
{
    int owner = way == BY_PUT;
    leat_future f;
    leat_key key;

    check_context("way %d, %zu bytes", way, length);
    fill(data, length, me->index == 0 ? length + way : 0);
    expose(me, owner, data, length, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
    if (way == BY_SEND && me->index == 0)
        CHECK_OK(leat_send(me->loop, 1, 1, data, length));
    else if (way == BY_SEND)
        CHECK_EQ(leat_recv(me->loop, 0, 1, data, length), length);
    else if (me->index != owner)
        CHECK_OK(perform(me, way == BY_GET ? leat_prep_get(&f, &key, 0, data, length)
                                           : leat_prep_put(&f, &key, 0, data, length)));
    meet(me);
    CHECK(holds(data, length, length + way));
}

TCP_TEST(stream, long_payloads_go_from_the_users_buffer_into_the_users_buffer, .actors = 2)
{
    char *data = borrow(me, BULK);

    connect_all(me);
    for (enum way way = BY_SEND; way < WAYS; way++) {
        uint64_t copied = counter(me, "tcp.bytes_sent_copied");
        uint64_t landed = counter(me, "tcp.bytes_landed");
        move(me, way, data, BULK);
        /* A region may end at any time, so a frame of it that a full socket cuts short is copied.
         */
        CHECK_LE(counter(me, "tcp.bytes_sent_copied") - copied, BULK / (way == BY_GET ? 2 : 50));
        if (me->index == 1)
            CHECK_IN(counter(me, "tcp.bytes_landed") - landed, BULK / 10 * 9, BULK);
    }
}

/* The kernel fills a buffer for each arrival while the receiver is in any system call, and none is
 * given back until it polls. */
TCP_TEST(stream, more_arrivals_than_there_are_buffers_lose_nothing, .actors = 2)
{
    enum { ARRIVALS = 200, LENGTH = 500 };

    connect_all(me);
    for (int round = 0; round < 2; round++) {
        settle(me);
        uint64_t provided = counter(me, "tcp.bytes_provided");
        for (uint64_t tag = 0; tag < ARRIVALS; tag++) {
            meet_idle(me);
            if (me->index == 0)
                send_filled(me, 1, tag, LENGTH);
            meet_idle(me);
        }
        for (uint64_t tag = 0; me->index == 1 && tag < ARRIVALS; tag++)
            recv_filled(me, 0, tag, LENGTH);
        if (me->index == 1 && on_uring(me))
            CHECK_IN(counter(me, "tcp.bytes_provided") - provided, 1, ARRIVALS * LENGTH);
    }
}

/* The sender stops polling the moment its sends have completed, and spoils their bytes. */
TCP_TEST(short_writes, a_completed_send_needs_no_more_polling, .actors = 2, .hosts = 1,
         .network = tiny_buffers)
{
    enum { SENDS = 12 };
    static const size_t lengths[] = {0, TINY, MEDIUM, 32 * KIB, LONG};
    char *data = borrow(me, SENDS * LONG);
    leat_future sends[SENDS];

    for (size_t i = 0; i < 2 * LENGTH_OF(lengths); i++) {
        size_t length = lengths[i / 2], count = i % 2 ? SENDS : 1;
        check_context("%zu of %zu bytes", count, length);
        for (size_t n = 0; n < count; n++) {
            if (me->index == 0)
                post_send(me, &sends[n], 1, n, fill(data + n * LONG, length, n), length);
            else
                recv_filled(me, 0, n, length);
        }
        for (size_t n = 0; me->index == 0 && n < count; n++) {
            CHECK_OK(leat_await(&sends[n]));
            blank(data + n * LONG, length);
        }
        meet_idle(me);
    }
}

TCP_TEST(short_writes, nor_does_one_that_was_packed, .actors = 2, .hosts = 1,
         .network = tiny_buffers)
{
    char *data = borrow(me, 2 * LONG);
    leat_layout *every_other;
    leat_future f;

    CHECK_OK(leat_layout_strided(&every_other, 1, 1, (size_t[]){LONG}, (ptrdiff_t[]){2}));
    for (size_t length = MEDIUM; length <= LONG; length += LONG / 4) {
        check_context("%zu bytes", length);
        if (me->index == 0)
            CHECK_OK(
                perform(me, leat_with_layout(leat_prep_send(&f, 1, 1, data, length), every_other)));
        else
            CHECK_EQ(leat_recv(me->loop, 0, 1, data, length), length);
        meet_idle(me);
    }
    leat_layout_free(every_other);
}

TCP_TEST(short_writes, sends_gets_and_puts_of_any_length_arrive, .actors = 2, .hosts = 1,
         .network = tiny_buffers)
{
    char *data = borrow(me, HUGE);

    for (size_t length = 1; length < 300 * KIB; length = 3 * length + 1)
        for (enum way way = BY_SEND; way < WAYS; way++)
            move(me, way, data, length);
}

TCP_TEST(short_writes, long_and_short_traffic_mixes_in_both_directions, .actors = 2, .hosts = 1,
         .network = tiny_buffers)
{
    enum { ROUNDS = 6, KINDS = 5 };
    char *mine = fill(borrow(me, 2 * LONG), LONG, 7), *out = fill(borrow(me, LONG), LONG, 1);
    char *got = borrow(me, ROUNDS * LONG);
    leat_future futures[ROUNDS][KINDS];
    leat_key keys[2];

    for (int owner = 0; owner < 2; owner++)
        expose(me, owner, mine, 2 * LONG, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &keys[owner]);
    for (size_t round = 0; round < ROUNDS; round++) {
        leat_future *f = futures[round];
        leat_submit(me->loop, leat_prep_put(f++, &keys[me->other], LONG, out, LONG));
        post_send(me, f++, me->other, 1, out, TINY);
        leat_submit(me->loop, leat_prep_get(f++, &keys[me->other], 0, got + round * LONG, LONG));
        post_send(me, f++, me->other, 1, out, LONG);
        post_send(me, f, me->other, 1, out, MEDIUM);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        recv_filled(me, me->other, 1, TINY);
        recv_filled(me, me->other, 1, LONG);
        recv_filled(me, me->other, 1, MEDIUM);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        for (int kind = 0; kind < KINDS; kind++)
            CHECK_OK(leat_await(&futures[round][kind]));
        CHECK(holds(got + round * LONG, LONG, 7));
    }
    meet(me);
    CHECK(holds(mine + LONG, LONG, 1));
}

TCP_TEST(short_writes, a_refused_put_leaves_the_memory_and_the_stream_intact, .actors = 2,
         .hosts = 1, .network = tiny_buffers)
{
    const size_t length = 200 * KIB;
    char *data = blank(borrow(me, length), length);
    leat_future denied, outside;
    leat_key key, narrow;

    expose(me, 1, data, length, LEAT_REMOTE_READ, &key);
    expose(me, 1, data, length - 1, LEAT_REMOTE_WRITE, &narrow);
    if (me->index == 0) {
        leat_submit(me->loop, leat_prep_put(&denied, &key, 0, fill(data, length, 1), length));
        leat_submit(me->loop, leat_prep_put(&outside, &narrow, 0, data, length));
        send_filled(me, 1, 1, LONG);
        CHECK_EQ(leat_await(&denied), -EACCES);
        CHECK_EQ(leat_await(&outside), -ERANGE);
    } else {
        recv_filled(me, 0, 1, LONG);
    }
    meet(me);
    CHECK(me->index == 0 || is_blank(data, length));
}

/* The region ends with a frame half in the socket. Its memory is then blanked: a put must leave it
 * so, and a get must bring none of that. */
static void deregister_midway(struct actor *me, enum way way)
{
    const size_t length = 600 * KIB;
    int owner = way == BY_PUT;
    char *data = fill(borrow(me, length), length, 1);
    leat_future f;
    leat_key key;

    if (me->index == 1)
        memset(data, 0, length);
    leat_region *region =
        expose(me, owner, data, length, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
    if (me->index != owner)
        leat_submit(me->loop, way == BY_GET ? leat_prep_get(&f, &key, 0, data, length)
                                            : leat_prep_put(&f, &key, 0, data, length));
    for (bool begun = false; !begun;) {
        linger(me, MS / 20);
        if (me->index == 1)
            *(_Atomic bool *)me->shared = holds(data, 8, 1);
        meet_idle(me);
        begun = *(_Atomic bool *)me->shared;
        meet_idle(me);
    }
    if (me->index == owner) {
        CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
        blank(data, length);
    } else {
        int status = leat_await(&f);
        CHECK(status == -ESTALE || (status == 0 && holds(data, length, 1)));
    }
    meet(me);
    if (me->index == owner)
        CHECK(is_blank(data, length));
    else
        CHECK(!memmem(data, length, blank((char[16]){0}, 16), 16));
    move(me, BY_SEND, data, LONG);
}

TCP_TEST(short_writes, a_deregistration_in_mid_transfer_ends_all_access, .actors = 2, .hosts = 1,
         .network = tiny_buffers)
{
    deregister_midway(me, BY_GET);
    deregister_midway(me, BY_PUT);
}
