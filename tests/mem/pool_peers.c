/* Pool memory between two ranks: what a steady loop creates, and what a release gives back. */
#include <sys/syscall.h>

#include "tests/mem/mappings.h"
#include "tests/support/buffers.h"
#include "tests/support/process.h"
#include "tests/support/random.h"

enum { FACES = 8, STAMP = 64, FIRST_STEPS = 2 };

struct face {
    size_t length;
    char *out, *in;
    leat_future send, recv;
};

static char *alloc(struct actor *me, size_t size)
{
    char *block = leat_alloc(me->loop, size, LEAT_HOST);

    CHECK(block);
    return block;
}

/* From 1 KiB to 16 MiB, give or take 5%. The first steps are the shortest of all. */
static size_t face_length(int face, int step)
{
    size_t usual = KIB << 2 * face;
    size_t percent = step < FIRST_STEPS ? 95 : 95 + (size_t)(step * 7 + face) % 11;

    return usual * percent / 100;
}

/* In odd steps the messages come before their receives, and are stored in pool memory too. */
static void halo_step(struct actor *me, int step)
{
    struct face faces[FACES];

    for (int i = 0; i < FACES; i++) {
        struct face *face = &faces[i];
        face->length = face_length(i, step);
        face->out = alloc(me, face->length);
        face->in = alloc(me, face->length);
        fill(face->out + face->length - STAMP, STAMP, step * FACES + i);
        if (step % 2 == 0)
            post_recv(me, &face->recv, me->other, i, face->in, face->length);
    }
    meet(me);
    for (int i = 0; i < FACES; i++)
        post_send(me, &faces[i].send, me->other, i, faces[i].out, faces[i].length);
    if (step % 2) {
        settle(me);
        for (int i = 0; i < FACES; i++)
            post_recv(me, &faces[i].recv, me->other, i, faces[i].in, faces[i].length);
    }
    for (int i = 0; i < FACES; i++) {
        struct face *face = &faces[i];
        CHECK_OK(leat_await(&face->recv));
        CHECK_OK(leat_await(&face->send));
        CHECK(holds(face->in + face->length - STAMP, STAMP, step * FACES + i));
        leat_free(face->out);
        leat_free(face->in);
    }
    meet(me);
}

JOB_TEST(pool_peers, a_halo_loop_creates_no_segment_or_mapping_after_its_first_steps, .actors = 2)
{
    int step = 0;

    connect_all(me);
    while (step < FIRST_STEPS)
        halo_step(me, step++);

    uint64_t created = counter(me, "pool.segments_created");
    struct mappings before = read_mappings(NULL);
    CHECK_GE(before.count, FACES);
    while (step < FIRST_STEPS + 22)
        halo_step(me, step++);
    CHECK_EQ(counter(me, "pool.segments_created"), created);
    CHECK_EQ(counter(me, "pool.segments_released"), 0);
    CHECK_EQ(read_mappings(NULL).fingerprint, before.fingerprint);
    CHECK_GE(counter(me, "net.bytes_mapped"), 100 * MIB);
    meet(me);
}

JOB_TEST(pool_peers, a_halo_loop_over_tcp_creates_no_segment_after_its_first_steps, .actors = 2,
         .settings = {"LEAT_TRANSPORTS=tcp"})
{
    int step = 0;

    connect_all(me);
    while (step < FIRST_STEPS)
        halo_step(me, step++);

    uint64_t created = counter(me, "pool.segments_created");
    while (step < FIRST_STEPS + 11)
        halo_step(me, step++);
    CHECK_EQ(counter(me, "pool.segments_created"), created);
}

/* Actor 1 reads a new block of actor 0, which gets it back. */
static char *show_block(struct actor *me, size_t length, char *landing)
{
    char *block = NULL;

    if (me->index == 0) {
        block = fill(alloc(me, length), STAMP, length);
        CHECK_OK(leat_send(me->loop, me->other, 1, block, length));
    } else {
        leat_future f;
        CHECK_OK(leat_await(post_recv(me, &f, me->other, 1, landing, length)));
        CHECK(holds(landing, STAMP, length));
    }
    return block;
}

JOB_TEST(pool_peers, a_released_segment_leaves_a_peer_that_does_not_even_poll, .actors = 2,
         .settings = {"LEAT_HEAP_IDLE_LIMIT=0", "LEAT_SENDER_HELP=off"})
{
    char *block = show_block(me, 32 * MIB, borrow(me, 32 * MIB));

    if (me->index == 1)
        CHECK_GE(read_mappings(NULL).resident, 32 * MIB);
    meet(me);
    leat_free(block);
    meet_idle(me);
    CHECK_LE(read_mappings(NULL).resident, 8 * MIB);
}

static void pause_polling(struct actor *me)
{
    leat_future f;

    CHECK_OK(leat_await(leat_submit(me->loop, leat_prep_timer(&f, 10 * 1000 * 1000))));
}

JOB_TEST(pool_peers, a_peer_unmaps_a_released_segment_and_can_map_the_next, .actors = 2,
         .settings = {"LEAT_HEAP_IDLE_LIMIT=0", "LEAT_SENDER_HELP=off"})
{
    char *landing = borrow(me, 16 * MIB), *block = show_block(me, 16 * MIB, landing);
    /* It lies beyond, but the peer has no use for it. */
    char *unseen = me->index == 0 ? alloc(me, 2 * MIB) : NULL;

    if (me->index == 1)
        CHECK_GE(read_mappings(NULL).size, 16 * MIB);
    meet(me);
    leat_free(block);
    while (me->index == 1 && read_mappings(NULL).size >= 16 * MIB)
        pause_polling(me);
    meet(me);
    leat_free(show_block(me, 16 * MIB, landing));
    if (me->index == 1)
        CHECK_GE(counter(me, "net.bytes_mapped"), 32 * MIB);
    leat_free(unseen);
}

/* Actor 1 reads a byte in each 2 MiB of a new block of actor 0, and so has a page table for each.
 */
static char *show_sparsely(struct actor *me, size_t length, leat_region **region)
{
    char *block = me->index == 0 ? alloc(me, length) : NULL, byte;
    leat_future f;
    leat_key key;

    if (block) {
        leat_prep_register(&f, block, length, LEAT_REMOTE_READ, region);
        CHECK_OK(leat_await(leat_submit(me->loop, &f)));
        leat_region_key(*region, &key);
        CHECK_OK(leat_send(me->loop, me->other, 1, &key, sizeof key));
    } else {
        CHECK_OK(leat_await(post_recv(me, &f, me->other, 1, &key, sizeof key)));
        for (size_t at = 0; at < length; at += 2 * MIB)
            CHECK_OK(leat_await(leat_submit(me->loop, leat_prep_get(&f, &key, at, &byte, 1))));
    }
    meet(me);
    return block;
}

JOB_TEST(pool_peers, a_peer_frees_its_page_tables_for_a_segment_below_one_in_use, .actors = 2,
         .settings = {"LEAT_HEAP_IDLE_LIMIT=0"})
{
    leat_region *region, *later;
    char *block = show_sparsely(me, 512 * MIB, &region);
    leat_future f;

    show_sparsely(me, 256 * MIB, &later);
    size_t tables = read_page_tables();
    int count = read_mappings(NULL).count;
    meet(me);
    if (me->index == 0)
        CHECK_OK(leat_await(leat_submit(me->loop, leat_prep_deregister(&f, region))));
    leat_free(block);
    /* They took 1 MiB. */
    while (me->index == 1 && read_page_tables() > tables - MIB / 2)
        pause_polling(me);
    meet(me);
    CHECK_LE(read_mappings(NULL).count, count);

    uint64_t mapped = counter(me, "net.bytes_mapped");
    show_sparsely(me, 1024 * MIB, &later);
    if (me->index == 1)
        CHECK_EQ(counter(me, "net.bytes_mapped"), mapped + 512);
}

JOB_TEST(pool_peers, a_peers_mapping_follows_what_is_live_and_not_what_has_been, .actors = 2,
         .settings = {"LEAT_HEAP_IDLE_LIMIT=0", "LEAT_SENDER_HELP=off"})
{
    enum { LIVE = 4, LONGEST = 3 * MIB, ROUNDS = 150 };
    char *landing = borrow(me, LONGEST), *blocks[LIVE] = {0};
    uint64_t state = 1;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t slot = random_below(&state, LIVE);
        leat_free(blocks[slot]);
        blocks[slot] = show_block(me, MIB + random_below(&state, LONGEST - MIB), landing);
    }
    if (me->index == 0)
        CHECK_GE(counter(me, "pool.segments_released"), ROUNDS - LIVE);
    for (int slot = 0; slot < LIVE; slot++)
        leat_free(blocks[slot]);
    meet(me);
    /* 300 MiB have passed through. Where threads stand in for ranks, both are counted. */
    CHECK_LE(read_mappings(NULL).size, 32 * MIB);
    CHECK_LE(read_mappings(NULL).count, 10);
}

JOB_TEST(pool_peers, pools_work_quietly_where_memory_policy_is_denied, .actors = 2, .bare = true,
         .logged = true)
{
    deny_system_call(me->index == 0 ? SYS_mbind : SYS_get_mempolicy);
    join(me);
    halo_step(me, 0);
    CHECK_OK(finalize(me));
    CHECK_EQ(log_count("leat"), 0);
}
