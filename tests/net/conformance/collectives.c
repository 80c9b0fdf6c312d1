/* Barrier, broadcast, allgather and allreduce. */
#include <math.h>
#include <stdatomic.h>

#include "tests/support/buffers.h"
#include "tests/support/random.h"

#define ONE_TO_NINE .fewest = 1, .actors = 9, .needs = RANKS

static void barrier(struct actor *me)
{
    leat_future f;

    CHECK_OK(perform(me, leat_prep_barrier(&f)));
}

CONFORMANCE(collectives, no_rank_leaves_a_barrier_before_the_last_has_entered, ONE_TO_NINE)
{
    _Atomic int *entered = me->shared;

    for (int late = 0; late < me->count; late++) {
        if (me->index == late)
            linger(me, MS);
        entered[late]++;
        barrier(me);
        CHECK_EQ(entered[late], me->count);
    }
}

CONFORMANCE(collectives, a_broadcast_from_each_root_reaches_every_rank, ONE_TO_NINE)
{
    static const size_t lengths[] = {1, MEDIUM, 140000};
    char *data = buffer_in(me, me->index % HOMES, 140001);
    uint64_t round = 0;
    leat_future f;

    for (int root = 0; root < me->count; root++) {
        for (size_t i = 0; i < LENGTH_OF(lengths); i++, round++) {
            blank(data, lengths[i] + 1);
            if (me->index == root)
                fill(data, lengths[i], round);
            CHECK_OK(perform(me, leat_prep_broadcast(&f, root, data, lengths[i])));
            CHECK(holds(data, lengths[i], round) && is_blank(data + lengths[i], 1));
        }
    }
}

CONFORMANCE(collectives, allgather_puts_every_part_in_rank_order, ONE_TO_NINE)
{
    static const size_t lengths[] = {1, 13, MEDIUM, LONG};
    char *mine = borrow(me, LONG), *all = buffer_in(me, me->index % HOMES, 9 * LONG + 1);
    leat_future f;

    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        size_t each = lengths[i], total = each * (size_t)me->count;
        fill(mine, each, 16 * i + me->index);
        CHECK_OK(perform(me, leat_prep_allgather(&f, mine, blank(all, total + 1), each)));
        for (size_t rank = 0; rank < (size_t)me->count; rank++)
            CHECK(holds(all + rank * each, each, 16 * i + rank));
        CHECK(is_blank(all + total, 1));
    }
}

enum { ELEMENTS = 7 };

union vector {
    int32_t int32[ELEMENTS];
    int64_t int64[ELEMENTS];
    float single[ELEMENTS];
    double real[ELEMENTS];
};

/* Of both signs, and small enough that every type sums them exactly. */
static int64_t operand(int rank, int element, leat_type type)
{
    uint64_t state = (uint64_t)rank * ELEMENTS + (uint64_t)element;
    int64_t value = (int64_t)random_below(&state, 2001) - 1000;

    return type == LEAT_INT64 || type == LEAT_UINT64 ? value * (INT64_C(1) << 40) : value;
}

static int64_t reduced(int ranks, int element, leat_type type, leat_reduction reduction)
{
    int64_t result = operand(0, element, type);

    for (int rank = 1; rank < ranks; rank++) {
        int64_t value = operand(rank, element, type);
        bool lower = type == LEAT_UINT64 ? (uint64_t)value < (uint64_t)result : value < result;
        if (reduction == LEAT_SUM)
            result += value;
        else if (lower == (reduction == LEAT_MIN))
            result = value;
    }
    return result;
}

static void store(union vector *vector, int element, leat_type type, int64_t value)
{
    if (type == LEAT_INT32)
        vector->int32[element] = (int32_t)value;
    else if (type == LEAT_FLOAT)
        vector->single[element] = (float)value;
    else if (type == LEAT_DOUBLE)
        vector->real[element] = (double)value;
    else
        vector->int64[element] = value;
}

static void check_allreduce(struct actor *me, leat_type type, leat_reduction reduction,
                            bool in_place)
{
    union vector in = {.int64 = {0}}, out = in, expected = in;
    leat_future f;

    check_context("type %d, reduction %d", type, reduction);
    for (int i = 0; i < ELEMENTS; i++) {
        store(&in, i, type, operand(me->index, i, type));
        store(&expected, i, type, reduced(me->count, i, type, reduction));
    }
    union vector before = in, *result = in_place ? &in : &out;
    CHECK_OK(perform(me, leat_prep_allreduce(&f, &in, result, ELEMENTS, type, reduction)));
    CHECK(memcmp(result->int64, expected.int64, sizeof expected.int64) == 0);
    CHECK(in_place || memcmp(in.int64, before.int64, sizeof in.int64) == 0);
}

CONFORMANCE(collectives, allreduce_is_right_for_each_type_and_reduction, ONE_TO_NINE)
{
    for (leat_type type = LEAT_INT32; type <= LEAT_DOUBLE; type++) {
        for (leat_reduction reduction = LEAT_SUM; reduction <= LEAT_MAX; reduction++) {
            check_allreduce(me, type, reduction, false);
            check_allreduce(me, type, reduction, true);
        }
    }
}

CONFORMANCE(collectives, allreduce_gives_every_rank_the_same_bits, .fewest = 5, .actors = 8,
            .needs = RANKS)
{
    uint64_t state = (uint64_t)me->index;
    union {
        double values[64];
        uint64_t bits[64];
    } mine, first;
    leat_future f;

    for (leat_reduction reduction = LEAT_SUM; reduction <= LEAT_MAX; reduction++) {
        for (int i = 0; i < 64; i++)
            mine.values[i] = ldexp((double)random_below(&state, 1 << 30) / 3 - 1e8, i % 7 * 9);
        /* These compare equal or not at all, so the order of operands decides their bits. */
        mine.values[0] = me->index % 2 ? 0.0 : -0.0;
        mine.bits[1] = UINT64_C(0x7ff8000000000001) + (uint64_t)me->index;
        mine.values[2] = me->index == 3 ? NAN : 1;
        CHECK_OK(perform(me, leat_prep_allreduce(&f, &mine, &mine, 64, LEAT_DOUBLE, reduction)));
        first = mine;
        share(me, 0, &first, sizeof first);
        CHECK(memcmp(first.bits, mine.bits, sizeof mine.bits) == 0);
    }
}

CONFORMANCE(collectives, large_ones_are_right, .actors = 3, .needs = RANKS)
{
    const size_t count = 300001, length = count * sizeof(int64_t);
    int64_t *numbers = borrow(me, length);
    char *all = buffer_in(me, POOL, 3 * length);
    size_t wrong = 0;
    leat_future f;

    for (size_t i = 0; i < count; i++)
        numbers[i] = (int64_t)i * (me->index + 1);
    CHECK_OK(perform(me, leat_prep_allreduce(&f, numbers, numbers, count, LEAT_INT64, LEAT_SUM)));
    for (size_t i = 0; i < count; i++)
        wrong += numbers[i] != 6 * (int64_t)i;
    CHECK_EQ(wrong, 0);
    fill(numbers, length, (uint64_t)me->index);
    CHECK_OK(perform(me, leat_prep_allgather(&f, numbers, all, length)));
    for (size_t rank = 0; rank < 3; rank++)
        CHECK(holds(all + rank * length, length, rank));
    CHECK_OK(perform(me, leat_prep_broadcast(&f, 2, numbers, length)));
    CHECK(holds(numbers, length, 2));
}

CONFORMANCE(collectives, zero_length_with_null_succeeds, .fewest = 1, .actors = 3, .needs = RANKS)
{
    leat_future f;

    CHECK_OK(perform(me, leat_prep_broadcast(&f, me->count - 1, NULL, 0)));
    CHECK_OK(perform(me, leat_prep_allgather(&f, NULL, NULL, 0)));
    CHECK_OK(perform(me, leat_prep_allreduce(&f, NULL, NULL, 0, LEAT_FLOAT, LEAT_MAX)));
}

CONFORMANCE(collectives, queued_ones_run_in_the_order_submitted, .fewest = 4, .actors = 5,
            .needs = RANKS)
{
    enum { COUNT = 30 };
    leat_future futures[COUNT];
    int64_t value = 1, expected = 1;

    /* Each takes as its input what the one before has left. */
    for (int i = 0; i < COUNT; i += 3) {
        leat_prep_allreduce(&futures[i], &value, &value, 1, LEAT_INT64, LEAT_SUM);
        leat_prep_barrier(&futures[i + 1]);
        leat_prep_broadcast(&futures[i + 2], i % me->count, &value, sizeof value);
        expected *= me->count;
    }
    for (int i = 0; i < COUNT; i++)
        leat_submit(me->loop, &futures[i]);
    CHECK_OK(leat_await(&futures[COUNT - 1]));
    for (int i = 0; i < COUNT; i++)
        CHECK_OK(leat_test(&futures[i]));
    CHECK_EQ(value, expected);
}

CONFORMANCE(collectives, a_root_that_runs_far_ahead_loses_nothing, .actors = 3, .needs = RANKS)
{
    leat_future f;

    if (me->index > 0)
        linger(me, 5 * MS);
    for (int round = 0; round < 2000; round++) {
        int value = me->index == 0 ? round : -1;
        CHECK_OK(perform(me, leat_prep_broadcast(&f, 0, &value, sizeof value)));
        CHECK_EQ(value, round);
    }
}

CONFORMANCE(collectives, their_messages_never_match_a_receive, .actors = 3, .needs = RANKS)
{
    leat_future anything;

    leat_submit(me->loop, leat_prep_recv(&anything, LEAT_ANY_PEER, 0, 0, NULL, 0));
    barrier(me);
    check_allreduce(me, LEAT_INT32, LEAT_SUM, false);
    CHECK_OK(leat_cancel(&anything));
    CHECK_EQ(leat_await(&anything), -ECANCELED);
}

CONFORMANCE(collectives, neither_a_started_nor_a_queued_one_can_be_cancelled, .actors = 2,
            .needs = RANKS)
{
    leat_future started, queued;

    if (me->index == 0) {
        leat_submit(me->loop, leat_prep_barrier(&started));
        leat_submit(me->loop, leat_with_timeout(leat_prep_broadcast(&queued, 0, NULL, 0), 0));
        CHECK_EQ(leat_cancel(&started), -EALREADY);
        CHECK_EQ(leat_cancel(&queued), -EALREADY);
    }
    meet(me);
    if (me->index == 1) {
        leat_submit(me->loop, leat_prep_barrier(&started));
        leat_submit(me->loop, leat_prep_broadcast(&queued, 0, NULL, 0));
    }
    CHECK_OK(leat_await(&started));
    CHECK_OK(leat_await(&queued));
    check_allreduce(me, LEAT_INT64, LEAT_MAX, true);
}

CONFORMANCE(collectives, bad_arguments_give_einval_and_name_the_cause, .actors = 2, .needs = RANKS)
{
    int64_t data[2] = {0};
    leat_future f;

    CHECK_EQ(perform(me, leat_prep_broadcast(&f, -1, data, 8)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_broadcast(&f, me->count, data, 8)), -EINVAL);
    CHECK_ERROR("root");
    CHECK_EQ(perform(me, leat_prep_broadcast(&f, 0, NULL, 8)), -EINVAL);
    CHECK_ERROR("NULL");
    CHECK_EQ(perform(me, leat_prep_allgather(&f, NULL, data, 8)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_allgather(&f, data, NULL, 8)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_allgather(&f, data, data, SIZE_MAX / 2 + 1)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_allreduce(&f, data, data, 1, (leat_type)99, LEAT_SUM)), -EINVAL);
    CHECK_ERROR("type");
    leat_prep_allreduce(&f, data, data, 1, LEAT_INT64, (leat_reduction)-1);
    CHECK_EQ(perform(me, &f), -EINVAL);
    CHECK_ERROR("reduction");
    leat_prep_allreduce(&f, data, data, SIZE_MAX / 8 + 2, LEAT_INT64, LEAT_SUM);
    CHECK_EQ(perform(me, &f), -EINVAL);
}

/* The last rank's collective is not the others'. None may hang, and none may succeed. */
static void expect_disagreement(struct actor *me, leat_future *f)
{
    _Atomic int *explained = me->shared;
    int status = perform(me, f);

    CHECK(status == -EINVAL || status == -ECONNABORTED);
    *explained += strstr(leat_last_error(), "disagree") != NULL;
    CHECK_EQ(perform(me, leat_prep_barrier(f)), -ECONNABORTED);
    meet(me);
    CHECK_GE(*explained, 1);
}

#define DISSENTER (me->index == me->count - 1)

CONFORMANCE(collectives, disagreeing_on_the_length_fails_everywhere, .fewest = 2, .actors = 5,
            .needs = RANKS)
{
    int32_t *data = borrow(me, LONG * sizeof *data);
    leat_future f;

    expect_disagreement(
        me, leat_prep_allreduce(&f, data, data, DISSENTER ? LONG : 3, LEAT_INT32, LEAT_SUM));
}

CONFORMANCE(collectives, disagreeing_on_the_reduction_fails_everywhere, .fewest = 2, .actors = 4,
            .needs = RANKS)
{
    int32_t value = 0;
    leat_future f;

    expect_disagreement(me, leat_prep_allreduce(&f, &value, &value, 1, LEAT_INT32,
                                                DISSENTER ? LEAT_MIN : LEAT_MAX));
}

CONFORMANCE(collectives, disagreeing_on_the_kind_fails_everywhere, .fewest = 2, .actors = 4,
            .needs = RANKS)
{
    leat_future f;

    expect_disagreement(me,
                        DISSENTER ? leat_prep_allgather(&f, NULL, NULL, 0) : leat_prep_barrier(&f));
}

static uint64_t messages_sent(const struct actor *me)
{
    return counter(me, "net.sends_inline") + counter(me, "net.sends_eager") +
           counter(me, "net.sends_rendezvous");
}

CONFORMANCE(collectives, messages_and_peers_grow_with_the_logarithm, .actors = 16, .needs = RANKS)
{
    enum { LOGARITHM = 4 };
    int32_t value = 0, all[16];
    leat_future futures[4];

    leat_prep_barrier(&futures[0]);
    leat_prep_broadcast(&futures[1], 5, &value, sizeof value);
    leat_prep_allreduce(&futures[2], &value, &value, 1, LEAT_INT32, LEAT_SUM);
    leat_prep_allgather(&futures[3], &value, all, sizeof value);
    for (int i = 0; i < 4; i++) {
        uint64_t before = messages_sent(me);
        CHECK_OK(perform(me, &futures[i]));
        CHECK_LE(messages_sent(me) - before, 2 * LOGARITHM);
    }
    CHECK_IN(counter(me, "net.peers"), 1, 2 * LOGARITHM);
}
