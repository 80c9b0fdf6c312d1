/* Flow control: when a peer is granted credit, and what a sender does on getting it. */
#ifndef LEAT_NET_FLOW_H
#define LEAT_NET_FLOW_H

#include "net/endpoint.h"

/* Grants what is due. Call it when credit runs low, a stored message goes, or a request that names
 * a starved peer is posted. */
void flow_review(struct endpoint *endpoint);

/* The same for every starved peer, when an any-peer request is posted. */
void flow_review_starved(struct net *net);

/* What an announcement in that lane is charged to, unless it is for collectives. */
static inline struct account *flow_announce_account(struct endpoint *endpoint, enum lane lane)
{
    return lane == LANE_ACTIVE ? &endpoint->active : &endpoint->announce;
}

void flow_on_credit(struct endpoint *endpoint, const struct credit_body *credit, bool dry);

#endif
