/* Atomics when one end dies. */
#include "tests/support/buffers.h"

enum { SURVIVOR, VICTIM };

static void add_until_the_owner_dies(struct actor *me, enum home home)
{
    uint64_t *word = memset(buffer_in(me, home, sizeof *word), 0, sizeof *word), old, count = 0;
    leat_future f;
    leat_key key;
    int status;

    expose(me, VICTIM, word, sizeof *word, LEAT_REMOTE_ATOMIC, &key);
    connect_all(me);
    if (me->index == VICTIM) {
        linger(me, 2 * MS);
        die(me);
    }
    while ((status = perform(me, leat_prep_fetch_add(&f, &key, 0, 1, &old))) == 0)
        CHECK_EQ(old, count++);
    CHECK_EQ(status, -ECONNRESET);
    CHECK_ERROR("rank 1");
    CHECK_EQ(perform(me, leat_prep_compare_swap(&f, &key, 0, 0, 1, &old)), -ECONNRESET);
}

CONFORMANCE(death, of_the_owner_ends_atomics_on_its_heap, .actors = 2, .needs = FORKED)
{
    add_until_the_owner_dies(me, HEAP);
}

CONFORMANCE(death, of_the_owner_ends_atomics_on_its_pool_memory, .actors = 2, .needs = FORKED)
{
    add_until_the_owner_dies(me, POOL);
}
