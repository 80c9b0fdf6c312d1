/* The arithmetic of credits. */
#include "net/credit.h"

#include <criterion/criterion.h>
#include <inttypes.h>

#include "tests/support/random.h"

enum { PEERS = 5 };

static struct budget budget;
static struct account accounts[PEERS];

static void open_accounts(int64_t limit)
{
    budget_init(&budget, (uint64_t)limit, PEERS);
    for (int i = 0; i < PEERS; i++)
        accounts[i] = (struct account){.granted = budget.share};
}

static int64_t committed(void)
{
    int64_t sum = 0;

    for (int i = 0; i < PEERS; i++)
        sum += accounts[i].granted + accounts[i].held;
    return sum;
}

static bool store(struct account *account, int64_t cost)
{
    if (account->granted < cost || !account_spend(account, (size_t)cost))
        return false;
    account->held += cost;
    account_top_up(account, &budget, 0);
    return true;
}

static void flood(struct account *account)
{
    while (store(account, MESSAGE_COST))
        continue;
}

Test(credit, a_window_widens_only_from_plenty)
{
    for (int64_t limit = 8 << 20; limit <= 64 << 20; limit *= 8) {
        open_accounts(limit);
        account_widen(&accounts[0], &budget);
        account_top_up(&accounts[0], &budget, 0);
        cr_assert_eq(accounts[0].granted, CREDIT_WINDOW + (limit > 8 << 20) * CREDIT_WIDENING);
    }
}

Test(credit, wide_windows_leave_half_of_a_large_budget_to_lend)
{
    budget_init(&budget, 1 << 30, 1000);

    int64_t at_first = budget.common;

    for (int peer = 0; peer < 1000; peer++) {
        struct account account = {.granted = budget.share};
        account_widen(&account, &budget);
        account_top_up(&account, &budget, 0);
    }
    cr_assert_lt(budget.common, at_first / 2);
    cr_assert_gt(budget.common, at_first / 2 - CREDIT_WIDENING);
}

Test(credit, what_is_granted_and_held_never_exceeds_the_budget)
{
    static const int64_t limits[] = {0, 1, 1000, 4096, 100000, 3 << 20, 64 << 20};

    for (uint64_t seed = first_seed(); seed < first_seed() + 28; seed++) {
        int64_t limit = limits[seed % COUNT_OF(limits)];
        uint64_t random = seed;
        open_accounts(limit);
        for (int step = 0; step < 20000 && committed() <= limit; step++) {
            struct account *account = &accounts[random_below(&random, PEERS)];
            if (random_below(&random, 50)) {
                store(account, MESSAGE_COST + (int64_t)random_below(&random, 1U << step % 16));
                continue;
            }
            account->held -= (int64_t)random_below(&random, (size_t)account->held + 1);
            account_top_up(account, &budget, 0);
        }
        cr_assert_leq(committed(), limit, "TEST_SEED=%" PRIu64, seed);
    }
}

Test(credit, a_busy_peer_borrows_the_common_half_and_no_other_peers_share)
{
    open_accounts(1 << 20);
    flood(&accounts[0]);
    cr_assert_gt(accounts[0].held, 1 << 19);
    cr_assert(account_is_full(&accounts[0], &budget));
    for (int i = 1; i < PEERS; i++) {
        cr_assert_not(account_is_full(&accounts[i], &budget));
        flood(&accounts[i]);
        cr_assert_geq(accounts[i].held, budget.share - MESSAGE_COST);
    }
}

Test(credit, what_a_peer_no_longer_holds_is_lent_to_the_next)
{
    open_accounts(16 << 20);
    flood(&accounts[0]);
    accounts[0].held = 0;
    account_top_up(&accounts[0], &budget, 0);
    flood(&accounts[1]);
    cr_assert_gt(accounts[1].held, 8 << 20);
}

Test(credit, an_overdraft_is_granted_from_an_empty_budget_and_repaid)
{
    open_accounts(0);
    cr_assert_eq(account_top_up(&accounts[0], &budget, 0), 0);
    cr_assert_eq(account_top_up(&accounts[0], &budget, 1024), 1024);
    cr_assert(account_spend(&accounts[0], 1024));
    cr_assert_eq(account_top_up(&accounts[0], &budget, 0), 0);
    cr_assert_eq(budget.common, 0);
}

Test(credit, spending_more_than_was_granted_is_noticed)
{
    struct account account = {.granted = 300};

    cr_assert(account_spend(&account, 300));
    cr_assert_not(account_spend(&account, 1));
}
