/* Everything at once and nobody in step, so that the protocols compete for the same links. */
#include <inttypes.h>

#include "tests/support/buffers.h"
#include "tests/support/random.h"

enum { ACTORS = 3, WINDOW = 12, MESSAGES = 240, LONGEST = 270000 };

/* Both ends work out the same length. */
static size_t length_of(uint64_t number)
{
    uint64_t random = first_seed() * 1000 + number;
    static const size_t limits[] = {50, 50, 5000, 40000, LONGEST};

    return random_below(&random, limits[random_below(&random, LENGTH_OF(limits))]);
}

struct stream {
    struct actor *me;
    int partner;
    bool sending;
    leat_key key; /* of the partner's window */
    char *slots[WINDOW];
    leat_future coroutine;
};

static uint64_t tag_of(const struct stream *stream)
{
    int self = stream->me->index;

    return (uint64_t)(stream->sending ? self * ACTORS + stream->partner
                                      : stream->partner * ACTORS + self);
}

static int move_messages(leat_loop *loop, void *arg)
{
    struct stream *stream = arg;
    int peer = peer_of(stream->me, stream->partner);
    uint64_t tag = tag_of(stream);
    leat_future futures[WINDOW];

    for (uint64_t i = 0; i < MESSAGES + WINDOW; i++) {
        leat_future *f = &futures[i % WINDOW];
        char *data = stream->slots[i % WINDOW];
        uint64_t number = tag * MESSAGES + i;
        if (i >= WINDOW) {
            CHECK_OK(leat_await(f));
            CHECK_EQ(f->length, length_of(number - WINDOW));
            CHECK(holds(data, f->length, number - WINDOW));
        }
        if (i >= MESSAGES)
            continue;
        if (stream->sending)
            leat_prep_send(f, peer, tag, fill(data, length_of(number), number), length_of(number));
        else
            leat_prep_recv(f, i % 3 ? peer : LEAT_ANY_PEER, tag, LEAT_EXACT, data, LONGEST);
        leat_submit(loop, f);
    }
    return 0;
}

static int put_and_get_back(leat_loop *loop, void *arg)
{
    struct stream *stream = arg;
    leat_future f;

    for (uint64_t i = 0; i < MESSAGES / 4; i++) {
        char *out = stream->slots[i % HOMES], *in = stream->slots[HOMES + i / 2 % HOMES];
        size_t length = length_of(i);
        leat_prep_put(&f, &stream->key, 0, fill(out, length, i), length);
        CHECK_OK(leat_await(leat_submit(loop, &f)));
        CHECK_OK(leat_await(leat_submit(loop, leat_prep_get(&f, &stream->key, 0, in, length))));
        CHECK(holds(in, length, i));
    }
    return 0;
}

static void start(struct actor *me, struct stream *stream, leat_body *body)
{
    stream->me = me;
    for (int i = 0; i < WINDOW; i++)
        stream->slots[i] = buffer_in(me, i % HOMES, LONGEST);
    leat_submit(me->loop, leat_prep_coroutine(&stream->coroutine, body, stream));
}

CONFORMANCE(traffic, messages_rma_and_collectives_run_side_by_side, .actors = ACTORS)
{
    struct stream streams[2 * ACTORS + 1] = {0}, *rma = &streams[LENGTH_OF(streams) - 1];
    bool ranked = leat_ranks(me->world) == ACTORS;
    leat_future f;

    check_context("TEST_SEED=%" PRIu64, first_seed());
    for (int owner = 0; owner < ACTORS; owner++) {
        leat_key key;
        expose(me, owner, buffer_in(me, owner % HOMES, LONGEST), LONGEST,
               LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
        if (owner == (me->index + 1) % ACTORS)
            rma->key = key;
    }
    for (int i = 0; i < 2 * ACTORS; i++) {
        streams[i] = (struct stream){.partner = i / 2, .sending = i % 2};
        start(me, &streams[i], move_messages);
    }
    start(me, rma, put_and_get_back);
    for (int64_t round = 0; ranked && round < 30; round++) {
        int64_t sum = round;
        CHECK_OK(perform(me, leat_prep_allreduce(&f, &sum, &sum, 1, LEAT_INT64, LEAT_SUM)));
        CHECK_EQ(sum, ACTORS * round);
    }
    for (size_t i = 0; i < LENGTH_OF(streams); i++)
        CHECK_OK(leat_await(&streams[i].coroutine));
}
