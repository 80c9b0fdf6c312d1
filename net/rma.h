/* What gets, puts and atomics share. */
#ifndef LEAT_NET_RMA_H
#define LEAT_NET_RMA_H

#include "mem/key.h"
#include "net/endpoint.h"

#define BAD_KEY "the key is NULL or damaged, or leat_region_key did not make it in this job"

/* The endpoint that leads to the key's region. If there is none, or it has failed, it ends the
 * future and returns NULL. */
struct endpoint *rma_endpoint_for(struct future *future, const struct key *key);

/* Whether to copy inside submit. A program that did nothing else would never poll, and so would go
 * on reading a dead peer's memory; once per kernel tick it has to wait for a round. */
static inline bool rma_is_quick(const struct net *net, size_t length, int peer)
{
    const leat_loop *loop = net->station.loop;

    return length <= loop->settings->copy_chunk &&
           (peer == net->station.peer || clock_coarse() == loop->tick);
}

#endif
