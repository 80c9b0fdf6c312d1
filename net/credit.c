/* The arithmetic of credits. */
#include "net/credit.h"

/* A budget with less than this to lend widens no window at all. */
enum { LEAST_PLENTY = 12 * CREDIT_WIDENING };

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void budget_init(struct budget *budget, uint64_t limit, uint64_t peers)
{
    int64_t share = least((int64_t)(limit / 2 / peers), CREDIT_WINDOW);
    int64_t common = (int64_t)limit - share * (int64_t)peers;

    *budget =
        (struct budget){.share = share, .common = common, .plenty = most(common / 2, LEAST_PLENTY)};
}

/* Smaller grants are not worth a frame. */
static int64_t least_grant(const struct budget *budget)
{
    return most(budget->share / 4, MESSAGE_COST);
}

static int64_t room_for(const struct account *account, const struct budget *budget)
{
    return budget->share + most(budget->common + account->borrowed, 0) - account->granted -
           account->held;
}

int64_t account_top_up(struct account *account, struct budget *budget, int64_t minimum)
{
    int64_t grant =
        least(CREDIT_WINDOW + account->widening - account->granted, room_for(account, budget));

    if (!account_is_low(account) || grant < least_grant(budget))
        grant = 0;
    grant = most(grant, minimum);
    account->granted += grant;
    budget->common += account->borrowed;
    account->borrowed = most(account->granted + account->held - budget->share, 0);
    budget->common -= account->borrowed;
    return grant;
}

/* Only from plenty, so that half of what can be lent is left for ordinary windows. */
void account_widen(struct account *account, const struct budget *budget)
{
    if (budget->common >= budget->plenty)
        account->widening = CREDIT_WIDENING;
}

bool account_is_full(const struct account *account, const struct budget *budget)
{
    return account->held > account->granted && account_is_low(account) &&
           room_for(account, budget) < least_grant(budget);
}
