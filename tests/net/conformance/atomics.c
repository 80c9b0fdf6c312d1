/* Fetch-add and compare-swap. Actor 1 owns the words. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "tests/support/buffers.h"

enum { USER, OWNER };
enum { WORD = sizeof(uint64_t) };

static int add(struct actor *me, const leat_key *key, size_t offset, uint64_t amount, uint64_t *old)
{
    leat_future f;

    return perform(me, leat_prep_fetch_add(&f, key, offset, amount, old));
}

static int swap(struct actor *me, const leat_key *key, size_t offset, uint64_t expected,
                uint64_t desired, uint64_t *old)
{
    leat_future f;

    return perform(me, leat_prep_compare_swap(&f, key, offset, expected, desired, old));
}

static _Atomic uint64_t *zeroed_words(struct actor *me, enum home home, size_t count)
{
    return memset(buffer_in(me, home, count * WORD), 0, count * WORD);
}

CONFORMANCE(atomics, return_the_old_value_and_change_only_their_word, .actors = 2)
{
    for (enum home home = HEAP; home < HOMES; home++) {
        _Atomic uint64_t *words = zeroed_words(me, home, 3);
        uint64_t old = 1;
        leat_future f;
        leat_key key;
        expose(me, OWNER, words, (size_t)3 * WORD, LEAT_REMOTE_ATOMIC, &key);
        if (me->index == USER) {
            CHECK_OK(perform(me, leat_prep_fetch_add(&f, &key, WORD, 5, &old)));
            CHECK(old == 0 && f.length == WORD && f.peer == me->other);
            CHECK_OK(perform(me, &f));
            CHECK_EQ(old, 5);
            CHECK_OK(add(me, &key, WORD, (uint64_t)-11, NULL));
            CHECK_OK(swap(me, &key, WORD, UINT32_MAX, 7, &old));
            CHECK(old == UINT64_MAX);
            CHECK_OK(swap(me, &key, WORD, UINT64_MAX, UINT64_C(1) << 40, &old));
            CHECK(old == UINT64_MAX);
            CHECK_EQ(counter(me, "net.bytes_direct"), 0);
        }
        meet(me);
        CHECK(me->index == USER || (!words[0] && words[1] == UINT64_C(1) << 40 && !words[2]));
    }
}

CONFORMANCE(atomics, that_are_refused_say_why_and_change_nothing, .actors = 2)
{
    _Atomic uint64_t *words = zeroed_words(me, POOL, 3);
    uint64_t old = 77;
    leat_key key, plain;
    leat_future f;

    leat_region *region = expose(me, OWNER, words, 2 * WORD + 7, LEAT_REMOTE_ATOMIC, &key);
    expose(me, OWNER, words, WORD, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &plain);
    CHECK_EQ(add(me, &plain, 0, 1, &old), -EACCES);
    CHECK_ERROR("LEAT_REMOTE_ATOMIC");
    CHECK_EQ(perform(me, leat_prep_put(&f, &key, 0, &old, WORD)), -EACCES);
    CHECK_EQ(add(me, &key, (size_t)2 * WORD, 1, &old), -ERANGE);
    CHECK_EQ(swap(me, &key, SIZE_MAX - 7, 0, 1, &old), -ERANGE);
    CHECK_EQ(add(me, &key, 4, 1, &old), -EINVAL);
    CHECK_ERROR("multiple of 8");
    CHECK_EQ(add(me, NULL, 0, 1, &old), -EINVAL);
    plain.opaque[2]++;
    CHECK_EQ(swap(me, &plain, 0, 0, 1, &old), -EINVAL);
    CHECK_ERROR("damaged");
    CHECK_OK(add(me, &key, 0, 0, NULL));
    meet(me);
    if (me->index == OWNER)
        CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    meet(me);
    CHECK_EQ(add(me, &key, 0, 1, &old), -ESTALE);
    CHECK_EQ(swap(me, &key, 0, 0, 1, &old), -ESTALE);
    meet(me);
    CHECK(old == 77 && !words[0] && !words[1] && !words[2]);
}

JOB_TEST(atomics, need_memory_that_is_aligned_and_writable, .actors = 1)
{
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *data = borrow(me, 64);
    leat_region *region;
    leat_future f;

    CHECK_EQ(perform(me, leat_prep_register(&f, data + 4, 16, LEAT_REMOTE_ATOMIC, &region)),
             -EINVAL);
    CHECK_ERROR("8-aligned");
    if (perform(me, leat_prep_register(&f, page, WORD, LEAT_REMOTE_WRITE, &region)) == 0)
        check_skip("this kernel cannot tell whether memory is writable");
    CHECK_EQ(perform(me, leat_prep_register(&f, page, WORD, LEAT_REMOTE_ATOMIC, &region)), -EINVAL);
    CHECK_ERROR("writable");
    munmap(page, 4096);
}

enum { BATCH = 600, SWAPS = 20 };

struct contest {
    struct actor *me;
    leat_key key;
    int batches;
    _Atomic uint8_t *drawn; /* how often each value of word 0 has been returned */
};

/* Draws numbers from word 0, more at once than a ring holds, and counts up word 1 by swapping. */
static void *contend(void *arg)
{
    const struct contest *contest = arg;
    struct actor *me = contest->me;
    leat_future *futures = malloc(BATCH * sizeof *futures);
    uint64_t olds[BATCH], guess = 0, old;

    for (int batch = 0; batch < contest->batches; batch++) {
        for (int i = 0; i < BATCH; i++)
            leat_submit(me->loop, leat_prep_fetch_add(&futures[i], &contest->key, 0, 1, &olds[i]));
        for (int i = 0; i < BATCH; i++) {
            CHECK_OK(leat_await(&futures[i]));
            CHECK_LE(olds[i], SHARED_BYTES / HOMES - 1);
            CHECK_EQ(contest->drawn[olds[i]]++, 0);
        }
    }
    for (int won = 0; won < SWAPS; guess = old + (old == guess)) {
        CHECK_OK(swap(me, &contest->key, WORD, guess, guess + 1, &old));
        won += old == guess;
    }
    free(futures);
    return NULL;
}

/* The owner's second loop, if it has one, joins in from a thread of its own. */
static void hold_contest(struct actor *me, int batches, bool two_loops)
{
    int contenders = me->count + two_loops;

    connect_all(me);
    for (enum home home = HEAP; home < HOMES; home++) {
        _Atomic uint64_t *words = zeroed_words(me, home, 2);
        struct contest contest = {.me = me, .batches = batches, .drawn = me->shared};
        struct actor second = *me;
        pthread_t thread;
        bool doubled = two_loops && me->index == OWNER;
        contest.drawn += (size_t)home * SHARED_BYTES / HOMES;
        expose(me, OWNER, words, (size_t)2 * WORD, LEAT_REMOTE_ATOMIC, &contest.key);

        struct contest beside = contest;
        if (doubled) {
            second.loop = leat_get_loop(me->world, 1);
            beside.me = &second;
            CHECK_OK(pthread_create(&thread, NULL, contend, &beside));
        }
        contend(&contest);
        if (doubled)
            CHECK_OK(pthread_join(thread, NULL));
        meet(me);
        CHECK(me->index != OWNER || words[0] == (uint64_t)contenders * (uint64_t)batches * BATCH);
        CHECK(me->index != OWNER || words[1] == (uint64_t)contenders * SWAPS);
    }
}

CONFORMANCE(atomics, from_all_at_once_are_each_applied_exactly_once, .actors = 3)
{
    hold_contest(me, 2, false);
}

JOB_TEST(atomics, stay_atomic_when_loops_mappings_rings_and_tcp_hit_one_word, .actors = 4,
         .loops = 2, .bare = true)
{
    static const char *const settings[][3] = {{"LEAT_TRANSPORTS=shm,tcp"},
                                              {"LEAT_TRANSPORTS=shm,tcp"},
                                              {"LEAT_TRANSPORTS=shm,tcp", "LEAT_SHM_DIRECT=none"},
                                              {"LEAT_TRANSPORTS=tcp"}};
    const int batches = 40;
    const uint64_t answers = (uint64_t)batches * BATCH * WORD;
    /* Memories that each actor has to reach by frames: heap, none, and both. */
    static const uint64_t by_frames[] = {1, 0, 2, 2};

    me->config.settings = settings[me->index];
    join(me);
    hold_contest(me, batches, true);
    CHECK_EQ(counter(me, "net.bytes_streamed") / answers, by_frames[me->index]);
    CHECK(me->index != 3 || counter(me, "tcp.writes") > 0);
    CHECK(me->index != 2 || counter(me, "tcp.bytes_sent_copied") < answers);
}

static const char *widen(const char *setting)
{
    if (strstr(setting, "LEAT_TRANSPORTS="))
        return "LEAT_TRANSPORTS=shm,verbs,tcp";
    return strstr(setting, "LEAT_SHM_DIRECT=") ? "LEAT_SHM_DIRECT=all" : setting;
}

/* The last actor alone is held to the variant's transport. */
CONFORMANCE(atomics, stay_atomic_beside_a_peer_that_maps_the_word, .actors = 3, .loops = 2,
            .needs = FORKED, .bare = true)
{
    const char *widened[2 * MAX_SETTINGS] = {0};
    const int batches = 40;

    for (size_t i = 0; me->config.settings[i]; i++)
        widened[i] = widen(me->config.settings[i]);
    if (me->index < 2)
        me->config.settings = widened;
    join(me);
#ifdef __SANITIZE_THREAD__
    hold_contest(me, batches, false); /* it allows no new thread after a fork */
#else
    hold_contest(me, batches, true);
#endif
    if (me->index == USER) /* only those on the heap went by frames */
        CHECK_EQ(counter(me, "net.bytes_streamed") / ((uint64_t)batches * BATCH * WORD), 1);
}

CONFORMANCE(atomics, racing_a_deregistration_are_applied_if_and_only_if_they_succeed, .actors = 2)
{
    for (int round = 0; round < 12; round++) {
        _Atomic uint64_t *word = zeroed_words(me, round % HOMES, 1);
        uint64_t successes = 0, final = 0, old;
        leat_future f;
        leat_key key;
        leat_region *region = expose(me, OWNER, word, WORD, LEAT_REMOTE_ATOMIC, &key);
        if (me->index == OWNER) {
            linger(me, round * MS / 20);
            CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
            final = *word;
        }
        for (int status = 0; me->index == USER && status == 0; leat_yield(me->loop)) {
            status = add(me, &key, 0, 1, &old);
            CHECK(status == -ESTALE || (status == 0 && old == successes++));
        }
        share(me, USER, &successes, sizeof successes);
        CHECK(me->index == USER || (final == successes && *word == successes));
    }
}

CONFORMANCE(atomics, run_to_their_result_despite_a_cancel, .actors = 2)
{
    _Atomic uint64_t *word = zeroed_words(me, HEAP, 1);
    leat_future f;
    leat_key key;

    expose(me, OWNER, word, WORD, LEAT_REMOTE_ATOMIC, &key);
    CHECK_EQ(leat_cancel(leat_submit(me->loop, leat_prep_fetch_add(&f, &key, 0, 1, NULL))),
             -EALREADY);
    CHECK_OK(leat_await(&f));
    meet(me);
    CHECK(me->index == USER || *word == 2);
}
