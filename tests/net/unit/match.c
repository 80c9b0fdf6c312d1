/* The matcher against the reference model, with more patterns than it can hash. */
#include "net/match.h"

#include <criterion/criterion.h>
#include <inttypes.h>

#include "leat.h"
#include "tests/net/reference.h"
#include "tests/support/random.h"

enum { SEEDS = 300, PEERS = 3 };

static struct game {
    uint64_t seed, random;
    unsigned mask_variety;
    struct matcher matcher;
    struct envelopes requests, messages;
    struct match_request real_requests[REFERENCE_ENTRIES];
    struct match_message real_messages[REFERENCE_ENTRIES];
} game;

static unsigned unhashed_posts;

static void agree(bool agreed, const char *what)
{
    if (!agreed)
        cr_assert_fail("TEST_SEED=%" PRIu64 ": %s, after %d requests and %d messages", game.seed,
                       what, game.requests.count, game.messages.count);
}

static int any_peer(void)
{
    return leat_peer((int)random_below(&game.random, PEERS), 0);
}

static void unpost(int index)
{
    if (index == NO_ENTRY)
        return;
    game.requests.at[index].waiting = false;
    match_unpost(&game.matcher, &game.real_requests[index]);
}

static void unstore(int index)
{
    if (index == NO_ENTRY)
        return;
    game.messages.at[index].waiting = false;
    match_unstore(&game.matcher, &game.real_messages[index]);
}

static void arrive(void)
{
    struct envelope message = {.peer = any_peer(), .waiting = true};

    message.tag = reference_tag(&game.random);
    int expected = reference_find_request(&game.requests, &message);
    const struct match_request *right = expected == NO_ENTRY ? NULL : &game.real_requests[expected];
    agree(match_find_request(&game.matcher, message.peer, message.tag) == right,
          "a message found the wrong request");
    if (expected != NO_ENTRY) {
        unpost(expected);
        return;
    }

    struct match_message *real = &game.real_messages[reference_add(&game.messages, message)];
    *real = (struct match_message){.tag = message.tag, .peer = message.peer};
    agree(match_store(&game.matcher, real), "storing failed");
}

static void request(bool probe)
{
    struct envelope wanted = {.peer = random_below(&game.random, 3) ? any_peer() : LEAT_ANY_PEER};

    wanted.tag = reference_tag(&game.random);
    wanted.mask = reference_mask(&game.random, game.mask_variety);
    int index = reference_add(&game.requests, wanted);
    int expected = reference_find_message(&game.messages, &wanted);
    struct match_request *real = &game.real_requests[index];

    *real = (struct match_request){.tag = wanted.tag, .mask = wanted.mask, .peer = wanted.peer};
    agree(match_find_message(&game.matcher, real) ==
              (expected == NO_ENTRY ? NULL : &game.real_messages[expected]),
          "a request found the wrong message");
    if (expected == NO_ENTRY) {
        match_post(&game.matcher, real);
        game.requests.at[index].waiting = true;
        unhashed_posts += !list_empty(&game.matcher.unhashed);
    } else if (!probe) {
        unstore(expected);
    }
}

static void play(uint64_t seed)
{
    size_t arrival_weight = 0;

    game = (struct game){.seed = seed, .random = seed, .mask_variety = 1U << seed % 5};
    match_init(&game.matcher);
    for (int step = 0; step < REFERENCE_ENTRIES; step++) {
        /* By turns messages pile up, and requests do. */
        if (step % 64 == 0)
            arrival_weight = (size_t)2 << random_below(&game.random, 5);
        size_t choice = random_below(&game.random, 10 + arrival_weight);
        if (choice >= 10)
            arrive();
        else if (choice >= 2)
            request(choice == 2);
        else if (choice == 1)
            unpost(reference_pick(&game.requests, &game.random));
        else
            unstore(reference_pick(&game.messages, &game.random));
    }
    match_destroy(&game.matcher);
}

Test(match, agrees_with_the_reference_on_random_histories)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + SEEDS; seed++)
        play(seed);
    cr_assert_gt(unhashed_posts, 0, "the histories never used up the hashed patterns");
}

Test(match, a_pattern_that_has_gone_out_of_use_makes_way_for_a_new_one)
{
    struct matcher matcher;

    match_init(&matcher);
    for (uint64_t mask = 1; mask <= 3 * MATCH_PATTERNS; mask++) {
        struct match_request passing = {.mask = mask};
        cr_assert_null(match_find_message(&matcher, &passing));
        match_post(&matcher, &passing);
        cr_assert_null(match_find_request(&matcher, 1, 0));
        cr_assert_eq(matcher.passed, 1);
        cr_assert_neq(passing.pattern, MATCH_LISTED);
        match_unpost(&matcher, &passing);
    }
    match_destroy(&matcher);
}
