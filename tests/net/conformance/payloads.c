/* Any length arrives intact, from and to any memory. Actor 0 sends and actor 1 receives. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/buffers.h"

enum { MARGIN = 64 };
enum first { RECEIVE_FIRST, SEND_FIRST };

static void send_in_turn(struct actor *me, enum first first, const char *data, size_t length,
                         uint64_t tag)
{
    leat_future f;

    if (first == RECEIVE_FIRST)
        meet(me);
    CHECK_OK(leat_await(post_send(me, &f, me->other, tag, data, length)));
    CHECK_EQ(f.length, length);
}

static void receive_in_turn(struct actor *me, enum first first, char *data, size_t capacity,
                            size_t length, uint64_t tag)
{
    size_t taken = length < capacity ? length : capacity;
    leat_future f;

    blank(data - MARGIN, taken + 2 * (size_t)MARGIN);
    if (first == SEND_FIRST)
        CHECK_OK(perform(me, leat_prep_probe(&f, me->other, tag, LEAT_EXACT)));
    post_recv(me, &f, me->other, tag, data, capacity);
    if (first == RECEIVE_FIRST)
        meet(me);
    CHECK_EQ(leat_await(&f), length > capacity ? -EMSGSIZE : 0);
    CHECK_EQ(f.length, length);
    CHECK_EQ(f.peer, me->other);
    CHECK_EQ(f.tag, tag);
    CHECK(holds(data, taken, tag));
    CHECK(is_blank(data - MARGIN, MARGIN) && is_blank(data + taken, MARGIN));
}

/* Passes a message twice: once expected and once not. The receiver needs a margin on each side. */
static void pass(struct actor *me, char *data, size_t length, size_t capacity, uint64_t *round)
{
    for (enum first first = RECEIVE_FIRST; first <= SEND_FIRST; first++) {
        uint64_t tag = ++*round;
        check_context("round %d, %zu bytes into %zu", (int)tag, length, capacity);
        if (me->index == 0)
            send_in_turn(me, first, fill(data, length, tag), length, tag);
        else
            receive_in_turn(me, first, data, capacity, length, tag);
    }
}

/* Over the pairings from 0 to 3, each home meets each. */
static char *paired_buffer(struct actor *me, int pairing, size_t size)
{
    return buffer_in(me, pairing >> me->index & 1, size + 2 * (size_t)MARGIN) + MARGIN;
}

CONFORMANCE(payloads, every_short_length_arrives, .actors = 2)
{
    char *data = paired_buffer(me, 0, 256);
    uint64_t round = 0;

    for (size_t length = 0; length <= 130; length++)
        pass(me, data, length, 256, &round);
}

CONFORMANCE(payloads, lengths_around_each_threshold_arrive_between_heap_and_pool, .actors = 2)
{
    static const size_t thresholds[] = {KIB,      8 * KIB,   16 * KIB, 32 * KIB,
                                        64 * KIB, 128 * KIB, 256 * KIB};
    uint64_t round = 0;

    for (int pairing = 0; pairing < 4; pairing++) {
        char *data = paired_buffer(me, pairing, 257 * KIB);
        for (size_t i = 0; i < LENGTH_OF(thresholds); i++)
            for (size_t length = thresholds[i] - 1; length <= thresholds[i] + 1; length++)
                pass(me, data, length, length, &round);
    }
}

CONFORMANCE(payloads, the_longest_frames_of_a_ring_fit_the_smallest, .actors = 2,
            .settings = {"LEAT_EAGER_LIMIT=32K", "LEAT_POOL_EAGER_LIMIT=32K",
                         "LEAT_SHM_RING_SIZE=128K"})
{
    char *data = paired_buffer(me, 3, 33 * KIB);
    uint64_t round = 0;

    for (size_t length = 32 * KIB - 8; length <= 32 * KIB + 1; length++)
        pass(me, data, length, length, &round);
}

CONFORMANCE(payloads, an_eager_limit_of_zero_works, .actors = 2, .settings = {"LEAT_EAGER_LIMIT=0"})
{
    char *data = paired_buffer(me, 1, 8);
    uint64_t round = 0;

    for (size_t length = 0; length <= 8; length++)
        pass(me, data, length, 8, &round);
}

CONFORMANCE(payloads, tens_of_mebibytes_arrive, .actors = 2)
{
    const size_t length = 20 * MIB + 13;

    for (uint64_t tag = 1; tag <= 2; tag++) {
        char *data = paired_buffer(me, (int)tag, length);
        if (me->index == 0)
            send_in_turn(me, SEND_FIRST, fill(data, length, tag), length, tag);
        else
            receive_in_turn(me, SEND_FIRST, data, length, length, tag);
    }
}

CONFORMANCE(payloads, buffers_need_no_alignment, .actors = 2)
{
    uint64_t round = 0;

    for (int pairing = 0; pairing < 4; pairing++) {
        char *data = paired_buffer(me, pairing, HUGE + 64) + 1 + 2 * pairing + 4 * me->index;
        for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++)
            pass(me, data, protocol_lengths[i] + 3, protocol_lengths[i] + 3, &round);
    }
}

CONFORMANCE(payloads, stack_memory_is_sent_and_filled, .actors = 2)
{
    char data[300 * KIB];
    uint64_t round = 0;

    for (size_t length = 9; length < 290 * KIB; length *= 13)
        pass(me, data + MARGIN, length, length, &round);
}

static char *map_file(size_t size, int sharing)
{
    int fd = memfd_create("payload", MFD_CLOEXEC);

    CHECK(fd >= 0);
    CHECK_OK(ftruncate(fd, (off_t)size));
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing, fd, 0);
    CHECK(data != MAP_FAILED);
    close(fd);
    return data;
}

CONFORMANCE(payloads, read_only_and_file_mapped_memory_is_sent, .actors = 2)
{
    const size_t size = 2 * MIB;

    for (uint64_t round = 0; round < 2 * LENGTH_OF(protocol_lengths); round++) {
        size_t length = protocol_lengths[round / 2];
        char *data = map_file(size, round % 2 ? MAP_SHARED : MAP_PRIVATE);
        if (me->index == 0) {
            CHECK_OK(mprotect(fill(data, length, round), size, PROT_READ));
            send_in_turn(me, RECEIVE_FIRST, data, length, round);
        } else {
            receive_in_turn(me, RECEIVE_FIRST, data + MARGIN, length, length, round);
        }
        munmap(data, size);
    }
}

CONFORMANCE(payloads, a_buffer_that_ends_at_a_guard_page_is_not_overrun, .actors = 2)
{
    static const size_t lengths[] = {1,  3,   7,   9,   17,  33,   39,   41,       63,
                                     65, 104, 105, 127, 129, 1025, 4097, LONG + 1, HUGE + 1};
    char *area = map_file(4 * MIB, MAP_PRIVATE), *end = area + 2 * MIB;

    CHECK_OK(mprotect(end, 2 * MIB, PROT_NONE));
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        size_t length = lengths[i];
        if (me->index == 0)
            CHECK_OK(leat_send(me->loop, me->other, i, fill(end - length, length, i), length));
        else
            CHECK_EQ(leat_recv(me->loop, me->other, i, end - length, length), length);
        CHECK(holds(end - length, length, i));
    }
    munmap(area, 4 * MIB);
}

CONFORMANCE(payloads, new_pages_at_an_old_address_send_their_own_bytes, .actors = 2)
{
    char *data = map_file(2 * MIB, MAP_PRIVATE);
    uint64_t round = 0;

    for (int i = 0; i < 3; i++) {
        pass(me, data + MARGIN, HUGE, HUGE, &round);
        CHECK(mmap(data, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0) == data);
    }
    munmap(data, 2 * MIB);
}

CONFORMANCE(payloads, pool_memory_that_is_released_and_regrown_sends_its_own_bytes, .actors = 2,
            .settings = {"LEAT_HEAP_IDLE_LIMIT=0"})
{
    uint64_t round = 0;

    for (size_t i = 0; i < 4; i++) {
        size_t length = (1 + i % 2 * 4) * MIB;
        char *data = paired_buffer(me, 3, length);
        pass(me, data, length, length, &round);
        leat_free(data - MARGIN);
    }
}

CONFORMANCE(payloads, zero_bytes_with_null_complete_once_on_each_side, .actors = 2)
{
    struct counted empty;

    if (me->index == 0)
        leat_prep_send(&empty.future, me->other, 5, NULL, 0);
    else
        leat_prep_recv(&empty.future, me->other, 5, LEAT_EXACT, NULL, 0);
    submit_counted(me, &empty);
    CHECK_OK(await_counted(me, &empty));
    settle(me);
    CHECK_EQ(empty.completions, 1);
    CHECK_EQ(empty.future.length, 0);
}

CONFORMANCE(payloads, too_long_a_message_fills_the_buffer_and_is_consumed, .actors = 2)
{
    uint64_t round = 0;
    leat_future probe;

    for (int pairing = 0; pairing < 4; pairing += 3) {
        char *data = paired_buffer(me, pairing, HUGE);
        for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++) {
            size_t length = protocol_lengths[i], capacities[] = {0, 1, length / 2, length - 1};
            for (size_t k = 0; k < LENGTH_OF(capacities); k++)
                pass(me, data, length, capacities[k], &round);
        }
    }
    meet(me);
    leat_with_timeout(leat_prep_probe(&probe, LEAT_ANY_PEER, 0, 0), MS);
    CHECK_EQ(perform(me, &probe), -ETIMEDOUT);
}

CONFORMANCE(payloads, a_completed_send_needs_no_more_polling_nor_its_buffer, .actors = 2,
            .needs = APART)
{
    char *data = borrow(me, HUGE);

    for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++) {
        size_t length = protocol_lengths[i];
        if (me->index == 0) {
            CHECK_OK(leat_send(me->loop, me->other, i, fill(data, length, i), length));
            blank(data, length);
        } else {
            recv_filled(me, me->other, i, length);
        }
        meet_idle(me);
    }
}

CONFORMANCE(payloads, a_completed_receive_owes_its_sender_no_more_polling, .actors = 2,
            .needs = APART | ROOMY)
{
    enum { CHATTER = 1500 };
    leat_future *chatter = borrow(me, CHATTER * sizeof *chatter), f;
    char *data = fill(buffer_in(me, POOL, LONG), LONG, (uint64_t)me->index);

    /* The receiver's own sends fill the way back, so its answer has to wait for room. */
    connect_all(me);
    if (me->index == 0)
        post_send(me, &f, me->other, 1, data, LONG);
    meet_idle(me);
    if (me->index == 1) {
        for (int i = 0; i < CHATTER; i++)
            post_send(me, &chatter[i], me->other, 2, NULL, 0);
        post_recv(me, &f, me->other, 1, data, LONG);
        linger(me, 2 * MS);
    }
    meet_idle(me);
    CHECK_OK(leat_await(&f));
    CHECK(holds(data, LONG, 0));
    meet_idle(me);
}

CONFORMANCE(payloads, a_long_send_stays_pending_until_it_is_received, .actors = 2)
{
    leat_future send;

    if (me->index == 0)
        post_send(me, &send, me->other, 1, fill(borrow(me, HUGE), HUGE, 1), HUGE);
    settle(me);
    CHECK(me->index != 0 || leat_test(&send) == LEAT_PENDING);
    meet(me);
    if (me->index == 0)
        CHECK_OK(leat_await(&send));
    else
        recv_filled(me, me->other, 1, HUGE);
}

CONFORMANCE(payloads, all_send_to_all_at_once_from_first_contact, .actors = 4)
{
    char *out = buffer_in(me, me->index % HOMES, HUGE);
    char *in = buffer_in(me, me->index / 2, 4 * (size_t)HUGE);
    leat_future sends[4], receives[4];

    for (size_t round = 0; round < LENGTH_OF(protocol_lengths); round++) {
        size_t length = protocol_lengths[LENGTH_OF(protocol_lengths) - 1 - round];
        fill(out, length, 4 * round + me->index);
        for (int i = 0; i < 4; i++) {
            post_send(me, &sends[i], peer_of(me, i), 4 * me->index + i, out, length);
            post_recv(me, &receives[i], peer_of(me, i), 4 * i + me->index, in + i * length, length);
        }
        for (int i = 0; i < 4; i++) {
            CHECK_OK(leat_await(&sends[i]));
            CHECK_OK(leat_await(&receives[i]));
            CHECK(holds(in + i * length, length, 4 * round + i));
        }
    }
}
