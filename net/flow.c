/* Granting credit.
 *
 * A sender may outrun its grants, and then waits for the next. It announces a short message only
 * once the receiver has said that it is dry: that it cannot grant enough for the longest one.
 *
 * A peer that may not even announce could be holding back the very message that a request waits
 * for, behind others that nobody wants yet. So while a request could match that peer, it is let
 * past the budget, a few announcements at a time.
 *
 * Active messages announce from an account of their own, so tagged ones cannot hold them up. */
#include "net/flow.h"

#include "net/outbox.h"
#include "net/receive.h"

enum { OVERDRAFT = 32 * MESSAGE_COST };

static void warn_if_full(struct endpoint *endpoint, const struct account *account,
                         struct budget *budget, const char *setting, const char *consequence)
{
    if (budget->warned || !account_is_full(account, budget))
        return;
    budget->warned = true;
    log_write(
        &endpoint->net->station.loop->log, LOG_WARN,
        "messages that no receive or handler has taken, lately from %s, have filled %s, so further "
        "sends %s; post receives or set handlers sooner, or raise the setting",
        peer_name(endpoint->peer).text, setting, consequence);
}

static bool may_announce(const struct endpoint *endpoint)
{
    return endpoint->announce.granted >= MESSAGE_COST;
}

static bool is_awaited(const struct endpoint *endpoint)
{
    receive_file_stragglers(endpoint->net->station.loop);
    return endpoint->requests[LANE_TAGGED] || endpoint->net->any_peer_requests;
}

/* A failed peer spends nothing more, so its credit goes back to the others. */
static void close_account(struct account *account, struct budget *budget)
{
    int64_t borrowed = account->held > budget->share ? account->held - budget->share : 0;

    budget->common += account->borrowed - borrowed;
    account->borrowed = borrowed;
}

/* However small the budget, a peer may always have one active message announced. */
static int64_t top_up_active(struct endpoint *endpoint)
{
    struct account *account = &endpoint->active;
    struct budget *budget = &endpoint->net->active_budget;
    bool stuck = !account->held && account->granted < MESSAGE_COST;

    if (!account_is_low(account) && !account->borrowed)
        return 0;
    return account_top_up(account, budget, stuck ? MESSAGE_COST : 0);
}

void flow_review(struct endpoint *endpoint)
{
    struct net *net = endpoint->net;

    list_remove(&endpoint->starved);
    if (endpoint->status) {
        close_account(&endpoint->eager, &net->eager_budget);
        close_account(&endpoint->announce, &net->announce_budget);
        close_account(&endpoint->active, &net->active_budget);
        return;
    }

    bool awaited = !may_announce(endpoint) && is_awaited(endpoint);
    struct credit_body credit = {
        .eager = (uint64_t)account_top_up(&endpoint->eager, &net->eager_budget, 0),
        .announce = (uint64_t)account_top_up(&endpoint->announce, &net->announce_budget,
                                             awaited ? OVERDRAFT : 0),
        .active = (uint64_t)top_up_active(endpoint),
    };
    bool dry = endpoint->eager.granted < FRAME_MAX_BODY + MESSAGE_COST;
    if (credit.eager || credit.announce || credit.active || dry != endpoint->said_dry)
        outbox_send(endpoint,
                    (struct frame){.type = FRAME_CREDIT, .length = sizeof credit, .word = dry},
                    &credit);
    endpoint->said_dry = dry;
    if (!may_announce(endpoint)) {
        list_append(&net->starved, &endpoint->starved);
        endpoint_uncache(endpoint);
    }

    warn_if_full(endpoint, &endpoint->eager, &net->eager_budget, "LEAT_UNEXPECTED_LIMIT",
                 "stay pending until they are received");
    warn_if_full(endpoint, &endpoint->announce, &net->announce_budget, "LEAT_ANNOUNCE_LIMIT",
                 "wait at their sender");
    warn_if_full(endpoint, &endpoint->active, &net->active_budget, "LEAT_ANNOUNCE_LIMIT",
                 "of active messages wait at their sender");
}

void flow_review_starved(struct net *net)
{
    /* With an any-peer request posted, each review takes its endpoint off the list. */
    while (!list_empty(&net->starved))
        flow_review(CONTAINER_OF(net->starved.next, struct endpoint, starved));
}

void flow_on_credit(struct endpoint *endpoint, const struct credit_body *credit, bool dry)
{
    endpoint->heard_dry = dry;
    endpoint->eager_credit += credit->eager;
    endpoint->announce_credit += credit->announce;
    endpoint->active_credit += credit->active;
    if (!list_empty(&endpoint->sends[LANE_TAGGED]) || !list_empty(&endpoint->sends[LANE_ACTIVE]))
        endpoint_writable(endpoint);
}
