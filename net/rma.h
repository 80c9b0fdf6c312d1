/* Get and put: directly where the link allows, and otherwise served by the loop that owns the key.
 */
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

void rma_on_get(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);
void rma_on_put(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);

/* False if the peer broke the protocol. */
bool rma_on_put_data(struct endpoint *endpoint, uint64_t partner, const void *data, size_t length);

/* As endpoint_landing and endpoint_landed. The region cannot be deregistered between the two. */
void *rma_put_landing(struct endpoint *endpoint, uint64_t partner, size_t length);
void rma_put_landed(struct endpoint *endpoint, size_t length);

#endif
