/* Get and put: directly where the link allows, and otherwise served by the loop that owns the key.
 */
#ifndef LEAT_NET_RMA_H
#define LEAT_NET_RMA_H

#include "net/endpoint.h"

void rma_on_get(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);
void rma_on_put(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);

/* False if the peer broke the protocol. */
bool rma_on_put_data(struct endpoint *endpoint, uint64_t partner, const void *data, size_t length);

/* As endpoint_landing and endpoint_landed. The region cannot be deregistered between the two. */
void *rma_put_landing(struct endpoint *endpoint, uint64_t partner, size_t length);
void rma_put_landed(struct endpoint *endpoint, size_t length);

#endif
