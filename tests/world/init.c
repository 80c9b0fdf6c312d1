/* leat_init, and what can be asked of a world. */
#include <stdlib.h>

#include "tests/support/buffers.h"
#include "tests/support/process.h"

#define ALONE .actors = 1, .layout = AS_THREADS, .bare = true

static void expect_refusal(const leat_config *config, int status, const char *cause)
{
    leat_world *world = NULL;

    CHECK_EQ(leat_init(&world, config), status);
    CHECK_ERROR(cause);
    CHECK(!world);
}

JOB_TEST(init, without_a_config_makes_a_job_of_one, ALONE)
{
    CHECK_OK(leat_init(&me->world, NULL));
    CHECK_EQ(leat_rank(me->world), 0);
    CHECK_EQ(leat_ranks(me->world), 1);
    CHECK_EQ(leat_local_rank(me->world), 0);
    CHECK_EQ(leat_loops(me->world), 1);
}

JOB_TEST(init, ignores_rank_and_ranks_without_an_allgather, ALONE)
{
    CHECK_OK(leat_init(&me->world, &(leat_config){sizeof(leat_config), .rank = 7, .ranks = -3}));
    CHECK_EQ(leat_rank(me->world), 0);
    CHECK_EQ(leat_ranks(me->world), 1);
}

JOB_TEST(init, tells_each_rank_its_place, .fewest = 1, .actors = 4, .loops = 3)
{
    CHECK_EQ(leat_rank(me->world), me->index);
    CHECK_EQ(leat_local_rank(me->world), me->index);
    CHECK_EQ(leat_ranks(me->world), me->count);
    CHECK_EQ(leat_loops(me->world), 3);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(leat_loop_index(leat_get_loop(me->world, i)), i);
    CHECK(!leat_get_loop(me->world, 3) && !leat_get_loop(me->world, -1));
}

JOB_TEST(init, leaves_the_caller_holding_only_loop_zero, .actors = 1, .loops = 2)
{
    leat_loop *second = leat_get_loop(me->world, 1);

    CHECK_EQ(leat_acquire(me->loop), -EALREADY);
    CHECK_EQ(leat_poll(second, 0), -EPERM);
    CHECK_OK(leat_acquire(second));
}

JOB_TEST(init, starts_no_thread, .actors = 1, .loops = 3, .needs = FORKED, .bare = true)
{
    int before = count_threads();

    join(me);
    CHECK_EQ(count_threads(), before);
}

Test(init, a_peer_holds_any_rank_and_loop_and_a_plain_rank_is_loop_zero)
{
    const int ranks[] = {0, 1, 1000, LEAT_MAX_RANKS - 1}, loops[] = {0, 1, LEAT_MAX_LOOPS - 1};

    for (size_t r = 0; r < LENGTH_OF(ranks); r++) {
        cr_assert_eq(leat_peer(ranks[r], 0), ranks[r]);
        for (size_t l = 0; l < LENGTH_OF(loops); l++) {
            int peer = leat_peer(ranks[r], loops[l]);
            cr_assert(peer >= 0 && leat_peer_rank(peer) == ranks[r]);
            cr_assert_eq(leat_peer_loop(peer), loops[l]);
        }
    }
}

JOB_TEST(init, a_bad_config_gives_einval_and_names_the_field, ALONE)
{
    static const int places[][2] = {{0, 0}, {-1, 2}, {2, 2}, {0, LEAT_MAX_RANKS + 1}};
    leat_config config = me->config;

    CHECK_EQ(leat_init(NULL, NULL), -EINVAL);
    expect_refusal(&(leat_config){0}, -EINVAL, "size");
    expect_refusal(&(leat_config){sizeof config, .loops = -1}, -EINVAL, "loops");
    expect_refusal(&(leat_config){sizeof config, .loops = LEAT_MAX_LOOPS + 1}, -EINVAL, "loops");
    for (size_t i = 0; i < LENGTH_OF(places); i++) {
        config.rank = places[i][0];
        config.ranks = places[i][1];
        expect_refusal(&config, -EINVAL, "rank");
    }
}

JOB_TEST(init, a_null_world_is_refused_by_every_call, ALONE)
{
    CHECK_EQ(leat_rank(me->world), -EINVAL);
    CHECK_EQ(leat_ranks(me->world), -EINVAL);
    CHECK_EQ(leat_local_rank(me->world), -EINVAL);
    CHECK_EQ(leat_loops(me->world), -EINVAL);
    CHECK(!leat_get_loop(me->world, 0));
    CHECK_EQ(leat_finalize(me->world), -EINVAL);
    CHECK_ERROR("NULL");
}

static int gather_nothing(void *result, const void *mine, void *all, size_t each)
{
    (void)mine;
    (void)all;
    (void)each;
    return *(int *)result;
}

JOB_TEST(init, an_allgather_that_fails_or_gathers_nothing_fails_it, ALONE)
{
    int before = count_descriptors(), result = -ETIMEDOUT;

    me->config.allgather = gather_nothing;
    me->config.allgather_arg = &result;
    expect_refusal(&me->config, -ETIMEDOUT, "allgather");
    for (result = 1; result >= 0; result--) {
        CHECK_LE(leat_init(&me->world, &me->config), -1);
        CHECK_ERROR("allgather");
    }
    CHECK_EQ(count_descriptors(), before);
}

JOB_TEST(init, one_ranks_bad_setting_fails_all_and_they_can_try_again, .actors = 3, .bare = true)
{
    static const char *const bad[] = {"LEAT_EAGER_LIMIT=plenty", NULL};

    for (int culprit = 0; culprit < 3; culprit += 2) {
        leat_config config = me->config;
        if (me->index == culprit)
            config.settings = bad;
        expect_refusal(&config, -EINVAL,
                       me->index == culprit ? "LEAT_EAGER_LIMIT=plenty"
                       : culprit            ? "rank 2"
                                            : "rank 0");
    }
    join(me);
    connect_all(me);
}

JOB_TEST(init, one_ranks_impossible_loop_count_fails_all, .actors = 2, .bare = true)
{
    me->config.loops = -me->index;
    expect_refusal(&me->config, -EINVAL, me->index ? "loops" : "rank 1");
}

JOB_TEST(init, ranks_that_ask_for_different_loops_all_fail, .actors = 3, .bare = true)
{
    me->config.loops = me->index == 1 ? 2 : 1;
    expect_refusal(&me->config, -EINVAL, "loops");
}

JOB_TEST(init, zero_loops_means_one, .actors = 2, .bare = true)
{
    me->config.loops = me->index;
    join(me);
    CHECK_EQ(leat_loops(me->world), 1);
}

JOB_TEST(init, the_configs_settings_win_over_the_environment, ALONE, .settings = {"LEAT_SPIN=0"})
{
    CHECK_OK(setenv("LEAT_SPIN", "nonsense", 1));
    expect_refusal(NULL, -EINVAL, "LEAT_SPIN=nonsense");
    join(me);
}

JOB_TEST(init, an_unknown_setting_only_warns, .actors = 1, .settings = {"LEAT_SPINN=0"},
         .logged = true)
{
    CHECK(me->world);
    CHECK_EQ(log_count("LEAT_SPINN"), 1);
}

JOB_TEST(transports, self_is_on_whatever_the_list, ALONE)
{
    static const char *const lists[][2] = {
        {"LEAT_TRANSPORTS=self"}, {"LEAT_TRANSPORTS=SHM"}, {"LEAT_TRANSPORTS=verbs"}};

    for (size_t i = 0; i < LENGTH_OF(lists); i++) {
        me->config.settings = lists[i];
        join(me);
        send_filled(me, 0, i, TINY);
        recv_filled(me, 0, i, TINY);
        CHECK_OK(finalize(me));
    }
}

JOB_TEST(transports, an_unknown_one_is_refused, ALONE, .settings = {"LEAT_TRANSPORTS=shm,pigeon"})
{
    expect_refusal(&me->config, -EINVAL, "LEAT_TRANSPORTS");
}

JOB_TEST(transports, a_rank_that_allows_none_fails_all, .actors = 2, .bare = true)
{
    static const char *const only_self[] = {"LEAT_TRANSPORTS=self", NULL};

    if (me->index == 1)
        me->config.settings = only_self;
    expect_refusal(&me->config, -EHOSTUNREACH, me->index ? "LEAT_TRANSPORTS" : "rank 1");
}
