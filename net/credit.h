/* Credits bound what peers may leave unmatched in a loop's memory.
 *
 * Half of a budget is split evenly among all the peers of the job, and each starts with its share
 * unasked. The rest is lent to those that are busy. Invariant: but for overdrafts, the sum over
 * all peers of what is granted and what is held never exceeds the budget. */
#ifndef LEAT_NET_CREDIT_H
#define LEAT_NET_CREDIT_H

#include "runtime/compiler.h"

enum {
    MESSAGE_COST = 256,         /* what a stored message takes beyond its bytes */
    CREDIT_WINDOW = 512 * 1024, /* what a peer is topped up to: more than a ring can hold */
    CREDIT_LOW = CREDIT_WINDOW / 4 * 3,
    CREDIT_WIDENING = 3 * CREDIT_WINDOW,
    CREDIT_WORTH_WIDENING = 8 * 1024, /* a message's length */
};

struct budget {
    int64_t share;
    int64_t common; /* still to lend; below zero after overdrafts */
    int64_t plenty; /* no window widens while there is less than this to lend */
    bool warned;
};

/* One peer's part of a budget, as the receiver sees it. */
struct account {
    int64_t granted; /* what the sender may still spend, or has spent on frames in flight */
    int64_t held;    /* by stored messages */
    int64_t borrowed;
    int64_t widening; /* added to its window, once long messages have come */
};

void budget_init(struct budget *budget, uint64_t limit, uint64_t peers);

/* False if the sender had no such credit. */
static inline bool account_spend(struct account *account, size_t cost)
{
    account->granted -= (int64_t)cost;
    return account->granted >= 0;
}

static inline bool account_is_low(const struct account *account)
{
    return account->granted <= CREDIT_LOW + account->widening / 2;
}

/* For a sender of long messages over a link where each grant costs a system call. */
void account_widen(struct account *account, const struct budget *budget);

/* Settles with the budget, and returns how much more the sender is to be granted. That is at least
 * `minimum`, whatever the budget says. */
int64_t account_top_up(struct account *account, struct budget *budget, int64_t minimum);

/* Whether it is stored messages that keep the account from being topped up. */
bool account_is_full(const struct account *account, const struct budget *budget);

#endif
