/* The hash table of queues. */
#include "net/queues.h"

#include <criterion/criterion.h>
#include <inttypes.h>

#include "tests/support/random.h"

enum { ITEMS = 400 };

struct item {
    struct list node;
    int peer;
    uint64_t word;
    uint64_t pushed; /* when; 0 while outside the table */
};

static const struct list *oldest_like(const struct item *items, const struct item *sample)
{
    const struct item *oldest = NULL;

    for (const struct item *item = items; item < items + ITEMS; item++)
        if (item->pushed && item->peer == sample->peer && item->word == sample->word &&
            (!oldest || item->pushed < oldest->pushed))
            oldest = item;
    return oldest ? &oldest->node : NULL;
}

static void push_or_remove(struct queues *queues, struct item *item, uint64_t now)
{
    if (item->pushed)
        queues_remove(queues, item->peer, item->word, &item->node);
    else if (!queues_push(queues, item->peer, item->word, &item->node))
        cr_assert_fail("out of memory");
    item->pushed = item->pushed ? 0 : now;
}

Test(queues, each_key_gives_its_oldest_node_through_growth_and_removal)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + 12; seed++) {
        struct item items[ITEMS] = {0};
        struct queues queues = {0};
        uint64_t random = seed;
        for (int i = 0; i < ITEMS; i++) {
            items[i].peer = (int)random_below(&random, 3) - 1;
            items[i].word = random_below(&random, (size_t)1 << seed % 12) << seed % 4 * 16;
        }
        for (uint64_t now = 1; now <= 4000; now++) {
            push_or_remove(&queues, &items[random_below(&random, ITEMS)], now);
            const struct item *sample = &items[random_below(&random, ITEMS)];
            if (queues_first(&queues, sample->peer, sample->word) != oldest_like(items, sample))
                cr_assert_fail("TEST_SEED=%" PRIu64 ", step %" PRIu64, seed, now);
        }
        for (int i = 0; i < ITEMS; i++)
            if (items[i].pushed)
                push_or_remove(&queues, &items[i], 0);
        cr_assert_eq(queues.used, 0);
        queues_destroy(&queues);
    }
}

Test(queues, keys_that_collide_across_the_end_of_the_table_survive_a_removal)
{
    struct item items[4] = {0};
    struct queues queues = {0};
    uint64_t word = 0;

    cr_assert(queues_grow(&queues));
    for (int i = 0; i < 4; i++) {
        while (queues_home(&queues, 0, ++word) != queues.size - 1)
            continue;
        items[i].word = word;
        push_or_remove(&queues, &items[i], 1);
    }
    for (int gone = 0; gone < 4; gone++) {
        push_or_remove(&queues, &items[gone], 0);
        for (int i = 0; i < 4; i++)
            cr_assert_eq(queues_first(&queues, 0, items[i].word), i > gone ? &items[i].node : NULL);
    }
    queues_destroy(&queues);
}

Test(queues, tags_that_differ_in_any_one_field_spread_over_the_table)
{
    struct queues queues = {0};

    while (queues.size < 2048)
        cr_assert(queues_grow(&queues));
    for (unsigned shift = 0; shift <= 54; shift++) {
        unsigned loads[2048] = {0}, worst = 0;
        for (uint64_t i = 0; i < 1024; i++) {
            unsigned load = ++loads[queues_home(&queues, 1, i << shift)];
            worst = load > worst ? load : worst;
        }
        cr_assert_leq(worst, 16, "%u tags with the field at bit %u share a home", worst, shift);
    }
    queues_destroy(&queues);
}
