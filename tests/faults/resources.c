/* Each request that one rank makes for a resource is refused in turn, in a whole life of a world.
 * Either everything works all the same, or the cause is named; and nothing is left behind.
 *
 * TEST_THOROUGH=1 adds the other rank, each transport's other mode, and shortages that last. With
 * LEAT_LOG=debug, each refusal is logged with its caller's offset for addr2line. */
#include <stdio.h>
#include <unistd.h>

#include "tests/faults/mix.h"
#include "tests/faults/scarcity.h"
#include "tests/support/process.h"
#include "tests/support/random.h"
#ifdef WITH_VERBS
#include "tests/net/fake_verbs/fake_verbs.h"
#endif

#define LEAF_BYTES (512 * KIB)

static struct sweep {
    enum resource resource;
    bool lasting;
    int victims;
} sweep;

/* What the ranks share about one life. */
static struct life {
    _Atomic bool called_off, named;
    char first_error[256];
} * life;

static void note_failure(int peer, int status)
{
    const char *text = leat_last_error();
    int refused = scarcity_first_refusal().error;

    (void)peer;
    if (refused &&
        (status == -refused || status == -ENOMEM || strstr(text, leat_strerror(-refused))))
        life->named = true;
    if (!atomic_exchange(&life->called_off, true))
        snprintf(life->first_error, sizeof life->first_error, "%d, %s", status, text);
}

static void live(struct actor *me)
{
    struct mix mix = {.seed = first_seed(),
                      .longest = 160 * KIB,
                      .laps = 6,
                      .chores = true,
                      .failed = note_failure,
                      .called_off = &life->called_off};
    int status = leat_init(&mix.world, &me->config);

    if (status < 0) {
        note_failure(NO_PEER, status);
        return;
    }
    mix_begin(&mix);
    mix_round(&mix);
    status = leat_finalize(mix.world);
    if (status < 0)
        note_failure(NO_PEER, status);
    mix_end(&mix);
}

/* Returns false if the life had too few requests for one to be refused. */
static bool live_in_want(struct actor *me, int victim, int spared)
{
    check_context("rank %d is refused request %d", victim, spared);
    if (me->index == 0) {
        *life = (struct life){0};
        CHECK_OK(ftruncate(STDERR_FILENO, 0));
    }
    meet_idle(me);
    scarcity_begin(me->index == victim ? sweep.resource : RESOURCES, spared, sweep.lasting);
    live(me);
    scarcity_end();
    meet_idle(me);

    struct refusal refusal = scarcity_first_refusal();
    if (me->index == victim && life->called_off && !life->named &&
        !(refusal.call && log_count(leat_strerror(-refusal.error))))
        check_fail(HERE, "%s at %#zx was refused, and all that is said is: %s",
                   refusal.call ? refusal.call : "nothing", refusal.caller, life->first_error);
    share(me, victim, &refusal, sizeof refusal);
    check_context("rank %d was refused request %d, %s at %#zx", victim, spared,
                  refusal.call ? refusal.call : "none", refusal.caller);
    return refusal.call;
}

static void check_nothing_is_left(struct holdings before, int descriptors)
{
    struct holdings now = scarcity_holdings();

    if (now.blocks > before.blocks)
        check_fail(HERE, "a block is left, perhaps from %#zx", now.last_caller);
    /* The map from addresses to segments keeps a leaf for each part of the space that it has seen.
     */
    size_t leaves = (now.mapped_bytes - before.mapped_bytes) / LEAF_BYTES;
    CHECK_EQ(now.mapped_bytes, before.mapped_bytes + (leaves <= 2 ? leaves : 0) * LEAF_BYTES);
    CHECK_LE(count_descriptors(), descriptors);
#ifdef WITH_VERBS
    struct fake_verbs_counts verbs = fake_verbs_count();
    CHECK_EQ(verbs.queue_pairs + verbs.regions + verbs.address_handles + verbs.pinned_bytes, 0);
#endif
}

static void refuse_each_in_turn(struct actor *me)
{
    enum { FIRST_LIVES = 3 };
    int refusals = 0;

    life = me->shared;
    /* A process keeps a few things from its first worlds, which are thus refused only here. */
    for (int spared = 0; spared < FIRST_LIVES; spared++)
        live_in_want(me, 0, spared);
    CHECK(!live_in_want(me, 0, INT32_MAX));
    leat_set_last_error(0, "none");

    struct holdings before = scarcity_holdings();
    int descriptors = count_descriptors();
    for (int victim = 0; victim < sweep.victims; victim++) {
        for (int spared = 0; live_in_want(me, victim, spared); spared++) {
            check_nothing_is_left(before, descriptors);
            refusals++;
        }
    }
    /* Without io_uring and verbs nothing is registered. */
    CHECK(refusals > 0 || sweep.resource == REGISTRATION);
    meet_idle(me);
    if (me->index == 0) {
        CHECK_OK(ftruncate(STDERR_FILENO, 0));
        dprintf(STDERR_FILENO, "%d requests were refused\n", refusals);
    }
}

static void run_sweeps(enum resource resource, const char *transports, const char *other_mode)
{
    const struct plan plan = {.actors = 2,
                              .needs = FORKED,
                              .bare = true,
                              .logged = true,
                              .settings = {"LEAT_SPIN=0", "LEAT_FIXED_IO=on", "LEAT_FIXED_IO_MIN=1",
                                           "LEAT_CUDA=off", "LEAT_VERBS_CONTROL_MIN=4",
                                           "LEAT_VERBS_EAGER_MIN=2"}};
    bool thorough = getenv("TEST_THOROUGH");

#ifdef WITH_VERBS
    fake_verbs_model.judge = scarcity_judge_verbs;
#else
    if (strstr(transports, "verbs"))
        cr_skip_test("this build has no verbs");
#endif
    setenv("TEST_PATIENCE", "250", false);
    for (int mode = 0; mode <= (thorough && other_mode); mode++) {
        const char *settings[] = {transports, mode ? other_mode : NULL, NULL};
        /* The rest is slow, since shared memory waits seconds for a shortage to pass. */
        for (int lasting = 0; lasting <= (thorough || strstr(transports, "tcp")); lasting++) {
            sweep = (struct sweep){resource, lasting, .victims = thorough ? plan.actors : 1};
            run_job(&plan, settings[mode], settings, refuse_each_in_turn);
        }
    }
}

#define SWEEP(suite, name, ...)  \
    Test(suite, name)            \
    {                            \
        run_sweeps(__VA_ARGS__); \
    }

#define SWEEPS(suite, other_mode)                                                                \
    SWEEP(suite, survives_each_failed_allocation, MEMORY, "LEAT_TRANSPORTS=" #suite, other_mode) \
    SWEEP(suite, survives_each_failed_mapping, MAPPING, "LEAT_TRANSPORTS=" #suite, other_mode)   \
    SWEEP(suite, survives_each_refused_descriptor, DESCRIPTOR, "LEAT_TRANSPORTS=" #suite,        \
          other_mode)                                                                            \
    SWEEP(suite, survives_each_failed_registration, REGISTRATION, "LEAT_TRANSPORTS=" #suite,     \
          other_mode)

SWEEPS(shm, "LEAT_SHM_DIRECT=none")
SWEEPS(tcp, "LEAT_IO=uv")
SWEEPS(verbs, "LEAT_VERBS_MODE=dc")
