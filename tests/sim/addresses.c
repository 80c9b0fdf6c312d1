/* What a rank keeps for every other when addresses are gathered. Thousands of such worlds would not
 * fit one process, so this is one real rank, whose allgather makes up the others. */
#include <criterion/criterion.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "world/card.h"
#include "world/world.h"

struct gathering {
    int ranks, rounds;
};

/* The first round is of cards. */
static int gather_copies(void *arg, const void *mine, void *all, size_t each)
{
    struct gathering *gathering = arg;

    for (int rank = 0; rank < gathering->ranks; rank++) {
        memcpy((char *)all + (size_t)rank * each, mine, each);
        if (gathering->rounds == 0)
            ((struct card *)all)[rank].rank = rank;
    }
    gathering->rounds++;
    return 0;
}

static int64_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();

    return (int64_t)(info.uordblks + info.hblkhd);
}

static int64_t heap_of_rank_in(int ranks)
{
    static const char *const settings[] = {"LEAT_TRANSPORTS=tcp",
                                           "LEAT_TCP_INTERFACES=127.0.0.1/32", NULL};
    struct gathering gathering = {.ranks = ranks};
    leat_config config = {.size = sizeof config,
                          .ranks = ranks,
                          .allgather = gather_copies,
                          .allgather_arg = &gathering,
                          .settings = settings};
    int64_t before = heap_in_use();
    leat_world *world;

    cr_assert_eq(leat_init(&world, &config), 0, "%s", leat_last_error());
    cr_assert_not_null(world->job.addresses[ranks - 1].contact);

    int64_t taken = heap_in_use() - before;
    world_destroy(world); /* finalize would look for the others */
    return taken;
}

Test(addresses, take_at_most_128_bytes_per_extra_rank)
{
    if (!heap_in_use())
        cr_skip_test("this allocator does not say what is in use");
    heap_of_rank_in(2); /* what a process allocates only once */

    int64_t small = heap_of_rank_in(512), large = heap_of_rank_in(8192);
    printf("%.1f bytes per extra rank\n", (double)(large - small) / (8192 - 512));
    cr_assert_gt(large, small);
    cr_assert_leq(large - small, 128 * (8192 - 512));
}
