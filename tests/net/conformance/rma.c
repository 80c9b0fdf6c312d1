/* Get and put. Actor 1 owns the region and actor 0 uses it. */
#include <pthread.h>

#include "tests/support/buffers.h"

enum { USER, OWNER };
enum { READ_WRITE = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE };

static const size_t lengths[] = {
    1, 8, 41, 4096, 32 * KIB - 32, 32 * KIB, 32 * KIB + 1, 128 * KIB, 128 * KIB + 1, 3 * MIB + 5};
#define REGION_BYTES (3 * MIB + 64)

static int get(struct actor *me, const leat_key *key, size_t offset, void *data, size_t length)
{
    leat_future f;

    return perform(me, leat_prep_get(&f, key, offset, data, length));
}

static int put(struct actor *me, const leat_key *key, size_t offset, const void *data,
               size_t length)
{
    leat_future f;

    return perform(me, leat_prep_put(&f, key, offset, data, length));
}

static void deregister(struct actor *me, leat_region *region)
{
    leat_future f;

    CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
}

static void move_every_length(struct actor *me, int source)
{
    uint64_t round = 0;
    leat_future f;
    leat_key key;

    for (int pairing = 0; pairing < 4; pairing++) {
        char *memory = buffer_in(me, pairing >> me->index & 1, REGION_BYTES);
        expose(me, OWNER, memory, REGION_BYTES, READ_WRITE, &key);
        for (size_t i = 0; i < LENGTH_OF(lengths); i++, round++) {
            size_t length = lengths[i], offset = 1 + 3 * i;
            char *data = memory + (me->index == OWNER ? offset : 7);
            check_context("pairing %d, %zu bytes", pairing, length);
            blank(data - 1, length + 2);
            if (me->index == source)
                fill(data, length, round);
            meet(me);
            if (me->index == USER) {
                CHECK_OK(perform(me, source == USER
                                         ? leat_prep_put(&f, &key, offset, data, length)
                                         : leat_prep_get(&f, &key, offset, data, length)));
                CHECK_EQ(f.length, length);
            }
            meet(me);
            CHECK(holds(data, length, round));
            CHECK(is_blank(data - 1, 1) && is_blank(data + length, 1));
        }
    }
}

CONFORMANCE(rma, a_get_brings_exactly_the_bytes_named, .actors = 2)
{
    move_every_length(me, OWNER);
}

CONFORMANCE(rma, a_completed_put_has_left_exactly_the_bytes_named, .actors = 2)
{
    move_every_length(me, USER);
}

CONFORMANCE(rma, zero_bytes_with_null_succeed_even_at_the_end_or_in_an_empty_region, .actors = 2)
{
    leat_key key, empty;

    expose(me, OWNER, borrow(me, 100), 100, READ_WRITE, &key);
    expose(me, OWNER, NULL, 0, READ_WRITE, &empty);
    for (size_t offset = 0; offset <= 100; offset += 100) {
        CHECK_OK(get(me, &key, offset, NULL, 0));
        CHECK_OK(put(me, &key, offset, NULL, 0));
    }
    CHECK_OK(get(me, &empty, 0, NULL, 0));
    CHECK_OK(put(me, &empty, 0, NULL, 0));
}

CONFORMANCE(rma, a_use_outside_the_region_gives_erange_and_moves_nothing, .actors = 2)
{
    static const struct {
        size_t offset, length;
    } uses[] = {{0, 101}, {100, 1}, {101, 0}, {99, 2}, {SIZE_MAX, 2}, {SIZE_MAX - 7, 8}};
    char *memory = blank(borrow(me, 300), 300), data[128];
    leat_key key;

    expose(me, OWNER, memory + 100, 100, READ_WRITE, &key);
    fill(data, sizeof data, 1);
    for (size_t i = 0; me->index == USER && i < LENGTH_OF(uses); i++) {
        CHECK_EQ(get(me, &key, uses[i].offset, data, uses[i].length), -ERANGE);
        CHECK_EQ(put(me, &key, uses[i].offset, data, uses[i].length), -ERANGE);
        CHECK_ERROR("100 bytes");
    }
    CHECK(holds(data, sizeof data, 1));
    CHECK_OK(get(me, &key, 0, data, 100));
    meet(me);
    CHECK(is_blank(memory, 300));
}

CONFORMANCE(rma, a_use_without_the_right_gives_eacces_and_names_the_flag, .actors = 2)
{
    for (unsigned access = 0; access < READ_WRITE; access++) {
        char *memory = blank(borrow(me, 8), 8), data[8] = {0};
        leat_key key;
        expose(me, OWNER, memory, 8, access, &key);
        if (me->index == USER) {
            CHECK_EQ(put(me, &key, 0, data, 8), access & LEAT_REMOTE_WRITE ? 0 : -EACCES);
            if (!(access & LEAT_REMOTE_WRITE))
                CHECK_ERROR("LEAT_REMOTE_WRITE");
            CHECK_EQ(get(me, &key, 0, data, 8), access & LEAT_REMOTE_READ ? 0 : -EACCES);
            if (!(access & LEAT_REMOTE_READ))
                CHECK_ERROR("LEAT_REMOTE_READ");
        }
        meet(me);
        CHECK(access & LEAT_REMOTE_WRITE || is_blank(memory, 8));
    }
}

CONFORMANCE(rma, an_old_key_is_stale_even_when_its_memory_is_registered_again, .actors = 2)
{
    char *data = fill(borrow(me, HUGE), HUGE, 1);

    for (enum home home = HEAP; home < HOMES; home++) {
        char *memory = blank(buffer_in(me, home, HUGE), HUGE);
        leat_key old, fresh;
        leat_region *region = expose(me, OWNER, memory, HUGE, READ_WRITE, &old);
        if (me->index == OWNER)
            deregister(me, region);
        expose(me, OWNER, memory, HUGE, READ_WRITE, &fresh);
        for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++) {
            CHECK_EQ(get(me, &old, 0, data, protocol_lengths[i]), -ESTALE);
            CHECK_EQ(put(me, &old, 0, data, protocol_lengths[i]), -ESTALE);
        }
        CHECK_EQ(get(me, &old, 0, NULL, 0), -ESTALE);
        CHECK(holds(data, HUGE, 1));
        CHECK_OK(get(me, &fresh, 0, borrow(me, 8), 8));
        meet(me);
        CHECK(is_blank(memory, HUGE));
    }
}

CONFORMANCE(rma, a_key_with_any_one_bit_wrong_is_refused, .actors = 2)
{
    char data[8];
    leat_key key;

    expose(me, OWNER, borrow(me, 8), 8, READ_WRITE, &key);
    for (size_t bit = 0; bit < 8 * sizeof key; bit++) {
        leat_key damaged = key;
        damaged.opaque[bit / 64] ^= UINT64_C(1) << bit % 64;
        CHECK_EQ(get(me, &damaged, 0, data, 8), -EINVAL);
        CHECK_ERROR("key");
    }
    CHECK_EQ(get(me, &(leat_key){0}, 0, data, 8), -EINVAL);
    CHECK_EQ(put(me, NULL, 0, data, 8), -EINVAL);
    CHECK_OK(get(me, &key, 0, data, 8));
}

CONFORMANCE(rma, a_key_of_another_world_is_refused, .actors = 2, .needs = RANKS)
{
    struct actor twin = *me;
    char memory[8] = {0}, data[8];
    leat_key ours, foreign;

    join(&twin);
    expose(me, OWNER, memory, 8, READ_WRITE, &ours);
    expose(&twin, OWNER, memory, 8, READ_WRITE, &foreign);
    CHECK_EQ(get(me, &foreign, 0, data, 8), -EINVAL);
    CHECK_ERROR("key");
    CHECK_OK(get(&twin, &foreign, 0, data, 8));
    CHECK_OK(finalize(&twin));
}

CONFORMANCE(rma, overlapping_regions_end_independently, .actors = 2)
{
    char *memory = fill(borrow(me, LONG), LONG, 1), *data = borrow(me, LONG);
    leat_key whole, part;

    expose(me, OWNER, memory, LONG, LEAT_REMOTE_READ, &whole);
    leat_region *region = expose(me, OWNER, memory + 100, 100, READ_WRITE, &part);
    if (me->index == OWNER)
        deregister(me, region);
    meet(me);
    CHECK_EQ(get(me, &part, 0, data, 100), -ESTALE);
    CHECK_OK(get(me, &whole, 0, data, LONG));
    CHECK(holds(data, LONG, 1));
}

CONFORMANCE(rma, many_puts_and_gets_from_several_peers_are_in_flight_at_once, .actors = 4)
{
    enum { SLOTS = 200, SLOT = 3000 };
    const size_t part = (size_t)SLOTS * SLOT, base = (size_t)me->index * part;
    char *memory = borrow(me, 4 * part), *back = borrow(me, part);
    char *data = fill(borrow(me, part), part, (uint64_t)me->index);
    leat_future *futures = borrow(me, SLOTS * sizeof *futures);
    leat_key key;

    expose(me, OWNER, memory, 4 * part, READ_WRITE, &key);
    for (size_t i = 0; i < SLOTS; i++)
        leat_submit(me->loop,
                    leat_prep_put(&futures[i], &key, base + i * SLOT, data + i * SLOT, SLOT));
    for (size_t i = 0; i < SLOTS; i++) {
        CHECK_OK(leat_await(&futures[i]));
        leat_submit(me->loop,
                    leat_prep_get(&futures[i], &key, base + i * SLOT, back + i * SLOT, SLOT));
    }
    for (size_t i = 0; i < SLOTS; i++)
        CHECK_OK(leat_await(&futures[i]));
    CHECK(holds(back, part, (uint64_t)me->index));
    meet(me);
    for (size_t i = 0; me->index == OWNER && i < 4; i++)
        CHECK(holds(memory + i * part, part, i));
}

CONFORMANCE(rma, one_that_has_started_runs_to_its_result_despite_a_cancel, .actors = 2)
{
    char *data = borrow(me, HUGE);
    leat_future f;
    leat_key key;

    expose(me, OWNER, fill(borrow(me, HUGE), HUGE, 1), HUGE, READ_WRITE, &key);
    CHECK_EQ(leat_cancel(leat_submit(me->loop, leat_prep_get(&f, &key, 0, data, HUGE))), -EALREADY);
    CHECK_OK(leat_await(&f));
    CHECK(holds(data, HUGE, 1));
}

/* The owner blanks the memory as soon as it may. A late put would spoil that, and a late get would
 * bring it back. */
static void deregister_under_fire(struct actor *me, bool putting)
{
    char *memories[] = {buffer_in(me, HEAP, HUGE), buffer_in(me, POOL, HUGE)};

    for (int round = 0; round < 12; round++) {
        char *memory = fill(memories[round % HOMES], HUGE, 1);
        size_t length = round / 2 % 2 ? HUGE : LONG;
        leat_key key;
        leat_region *region = expose(me, OWNER, memory, HUGE, READ_WRITE, &key);
        if (me->index == OWNER) {
            linger(me, round * MS / 20);
            deregister(me, region);
            blank(memory, HUGE);
        }
        for (int status = 0; me->index == USER && status == 0; leat_yield(me->loop)) {
            status = putting ? put(me, &key, 0, memory, length) : get(me, &key, 0, memory, length);
            CHECK(status == 0 || status == -ESTALE);
            CHECK(holds(memory, length, 1));
        }
        meet(me);
        CHECK(me->index == USER || is_blank(memory, HUGE));
    }
}

CONFORMANCE(rma, no_put_lands_after_deregistration, .actors = 2)
{
    deregister_under_fire(me, true);
}

CONFORMANCE(rma, no_get_reads_after_deregistration, .actors = 2)
{
    deregister_under_fire(me, false);
}

struct closer {
    leat_loop *loop;
    leat_region *region;
};

static void *deregister_elsewhere(void *arg)
{
    const struct closer *closer = arg;
    leat_future f;

    CHECK_OK(leat_await(leat_submit(closer->loop, leat_prep_deregister(&f, closer->region))));
    return NULL;
}

CONFORMANCE(rma, another_loop_may_use_a_key_and_end_a_region, .actors = 2, .loops = 2,
            .needs = RANKS)
{
    char *memory = fill(borrow(me, HUGE), HUGE, (uint64_t)me->index);
    struct actor second = *me;
    leat_key key;

    second.loop = leat_get_loop(me->world, 1);
    struct closer closer = {second.loop, expose(me, OWNER, memory, HUGE, READ_WRITE, &key)};
    if (me->index == USER) {
        CHECK_OK(get(&second, &key, 0, memory, HUGE));
        CHECK(holds(memory, HUGE, OWNER));
    }
    meet(me);
    if (me->index == OWNER) {
        pthread_t thread;
        CHECK_OK(pthread_create(&thread, NULL, deregister_elsewhere, &closer));
        CHECK_OK(pthread_join(thread, NULL));
    }
    meet(me);
    CHECK_EQ(get(&second, &key, 0, memory, 8), -ESTALE);
    CHECK_EQ(put(me, &key, 0, memory, 8), -ESTALE);
}
