/* A group of receives and sends that is prepared once and submitted again and again. */
#include "tests/net/conformance/shapes.h"

enum { FACES = 6, MEMBERS = 2 * FACES, WARM_STEPS = 4, STEPS = 40 };

struct exchange {
    leat_future group, messages[MEMBERS], *members[MEMBERS];
    char *buffers[MEMBERS];
    size_t length;
    int step;
};

static struct exchange *prepare_exchange(struct actor *me, size_t length)
{
    struct exchange *exchange = borrow(me, sizeof *exchange);

    /* A future's storage needs no zeroing. */
    blank(exchange->messages, sizeof exchange->messages);
    exchange->length = length;
    for (int i = 0; i < MEMBERS; i++) {
        char *data = exchange->buffers[i] = buffer_in(me, POOL, length);
        uint64_t tag = 2 * (i % FACES) + (i < FACES ? 1 - me->index : me->index);
        leat_future *f = &exchange->messages[i];
        exchange->members[i] = i < FACES
                                   ? leat_prep_recv(f, me->other, tag, LEAT_EXACT, data, length)
                                   : leat_prep_send(f, me->other, tag, data, length);
    }
    leat_prep_all(&exchange->group, exchange->members, MEMBERS);
    return exchange;
}

/* Nobody polls until both have submitted, so every message finds its receive. */
static void step(struct actor *me, struct exchange *exchange)
{
    uint64_t seed = (uint64_t)++exchange->step * MEMBERS;

    for (int face = 0; face < FACES; face++)
        fill(exchange->buffers[FACES + face], exchange->length, seed + 2 * face + me->index);
    meet_idle(me);
    leat_submit(me->loop, &exchange->group);
    meet_idle(me);
    CHECK_OK(leat_await(&exchange->group));
    CHECK_EQ(leat_pending(me->loop), 0);
    for (int face = 0; face < FACES; face++) {
        CHECK(holds(exchange->buffers[face], exchange->length, seed + 2 * face + 1 - me->index));
        CHECK_EQ(exchange->messages[face].length, exchange->length);
    }
    meet(me);
}

static void steps(struct actor *me, struct exchange *exchange, int count)
{
    while (count-- > 0)
        step(me, exchange);
}

/* A frame that finds its link full, or overtakes another, needs a record. The first of each may
 * come at any time. */
static uint64_t detours(const struct actor *me)
{
    return counter(me, "net.sends_delayed") + counter(me, "verbs.dc_waits") +
           counter(me, "verbs.reordered");
}

CONFORMANCE(exchanges, each_step_brings_new_bytes_with_no_new_segment_or_connection, .actors = 2,
            .needs = APART)
{
    connect_all(me);
    for (size_t i = 0; protocol_lengths[i] < HUGE; i++) {
        struct exchange *exchange = prepare_exchange(me, protocol_lengths[i]);

        steps(me, exchange, WARM_STEPS);
        uint64_t segments = counter(me, "pool.segments_created"), peers = counter(me, "net.peers");
        uint64_t before = detours(me);
        steps(me, exchange, WARM_STEPS);
        CHECK_LE(counter(me, "pool.segments_created") - segments, detours(me) > before ? 2 : 0);
        CHECK_EQ(counter(me, "net.peers"), peers);
    }
}

static void step_shapes(struct actor *me, leat_future *group, const struct shape *shapes,
                        size_t length, uint64_t seed)
{
    for (int face = 0; face < FACES; face++)
        shape_fill(&shapes[FACES + face], length, seed + face);
    meet_idle(me);
    leat_submit(me->loop, group);
    meet_idle(me);
    CHECK_OK(leat_await(group));
    for (int face = 0; face < FACES; face++)
        CHECK(shape_holds(&shapes[face], length, seed + face));
    meet(me);
}

/* A face of each form goes into one of the next. How many pieces are on their way at once varies,
 * so the pool may still reach a new peak; set-up that was repeated would show in every step. */
CONFORMANCE(exchanges, with_layouts_make_no_segment_or_registration_in_most_steps, .actors = 2,
            .needs = APART | ROOMY)
{
    enum { MEASURED = 12 };
    leat_future group, messages[MEMBERS], *members[MEMBERS];
    struct shape shapes[MEMBERS];
    int busy_steps = 0;

    for (int i = 0; i < MEMBERS; i++) {
        const struct shape *shape = &shapes[i];
        uint64_t tag = (uint64_t)i % FACES;
        shapes[i] = shape_create(me, (i + (i < FACES)) % FORMS, POOL, WIDE);
        if (i < FACES)
            leat_prep_recv(&messages[i], me->other, tag, LEAT_EXACT, shape->base, WIDE);
        else
            leat_prep_send(&messages[i], me->other, tag, shape->base, WIDE);
        members[i] = shaped(&messages[i], shape);
    }
    leat_prep_all(&group, members, MEMBERS);
    connect_all(me);
    for (int step = -WARM_STEPS; step < MEASURED; step++) {
        uint64_t made = counter(me, "pool.segments_created") + counter(me, "rcache.misses");
        step_shapes(me, &group, shapes, WIDE, (uint64_t)(step + WARM_STEPS) * FACES);
        busy_steps +=
            step >= 0 && counter(me, "pool.segments_created") + counter(me, "rcache.misses") > made;
    }
    CHECK_LE(busy_steps, MEASURED / 4);
    for (int i = 0; i < MEMBERS; i++)
        shape_destroy(&shapes[i]);
}

#define OVER_RINGS .actors = 2, .settings = {"LEAT_TRANSPORTS=shm"}

JOB_TEST(exchanges, neither_the_group_nor_a_member_takes_the_general_path, OVER_RINGS)
{
    struct exchange *exchange = prepare_exchange(me, TINY);

    connect_all(me);
    steps(me, exchange, WARM_STEPS);

    uint64_t general = counter(me, "loop.general_submits");

    CHECK(general > 0); /* first contact */
    steps(me, exchange, STEPS);
    CHECK_EQ(counter(me, "loop.general_submits"), general);
}

JOB_TEST(exchanges, a_cancel_reaches_receives_that_took_the_short_path, OVER_RINGS)
{
    struct exchange *exchange = prepare_exchange(me, TINY);
    leat_future group;

    connect_all(me);
    steps(me, exchange, WARM_STEPS);
    leat_submit(me->loop, leat_prep_all(&group, exchange->members, FACES));
    CHECK_EQ(leat_pending(me->loop), FACES + 1);
    CHECK_OK(leat_cancel(&group));
    CHECK_EQ(leat_await(&group), -ECANCELED);
    for (int face = 0; face < FACES; face++)
        CHECK_EQ(leat_test(exchange->members[face]), -ECANCELED);
    step(me, exchange);
}

JOB_TEST(exchanges, members_are_checked_again_at_each_submit, OVER_RINGS)
{
    struct exchange *exchange = prepare_exchange(me, TINY);
    leat_future *wrong[3] = {NULL, exchange->members[FACES], borrow(me, sizeof(leat_future))};

    connect_all(me);
    steps(me, exchange, WARM_STEPS);
    post_recv(me, wrong[2], me->other, 99, NULL, 0);

    uint64_t sent = counter(me, "net.sends_inline");

    for (int i = 0; i < 3; i++) {
        exchange->members[MEMBERS - 1] = wrong[i];
        CHECK_EQ(perform(me, &exchange->group), -EINVAL);
        CHECK_ERROR(i ? "pending already, or is listed twice" : "NULL");
    }
    CHECK_EQ(counter(me, "net.sends_inline"), sent);
    CHECK_OK(leat_cancel(wrong[2]));
    exchange->members[MEMBERS - 1] = &exchange->messages[MEMBERS - 1];
    step(me, exchange);
}

static void count_before_the_group(leat_future *f, void *arg)
{
    struct exchange *exchange = arg;

    (void)f;
    CHECK_EQ(leat_test(&exchange->group), LEAT_PENDING);
    exchange->step++;
}

JOB_TEST(exchanges, a_member_that_ends_within_the_submit_still_counts, OVER_RINGS)
{
    struct exchange *exchange = prepare_exchange(me, TINY);
    leat_future *last = exchange->members[MEMBERS - 1];

    connect_all(me);
    steps(me, exchange, WARM_STEPS);
    leat_prep_all(&exchange->group, exchange->members + FACES, FACES);
    exchange->step = 0;
    leat_then(exchange->members[FACES], count_before_the_group, exchange);
    CHECK_OK(perform(me, &exchange->group));

    leat_prep_send(last, me->other, 0, NULL, 1);
    CHECK_EQ(perform(me, &exchange->group), -EINVAL);
    CHECK_ERROR("at member 5");
    leat_then(last, count_before_the_group, exchange);
    CHECK_EQ(perform(me, &exchange->group), -EINVAL);
    CHECK_EQ(exchange->step, 4);
}
