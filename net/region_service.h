/* Serving the gets and puts that a peer cannot make by itself. */
#ifndef LEAT_NET_REGION_SERVICE_H
#define LEAT_NET_REGION_SERVICE_H

#include "net/endpoint.h"

void service_on_get(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);
void service_on_put(struct endpoint *endpoint, uint64_t partner, const struct access_body *access);
void service_on_put_offer(struct endpoint *endpoint, uint64_t partner,
                          const struct access_body *access);

/* False if the peer broke the protocol. */
bool service_on_put_data(struct endpoint *endpoint, uint64_t partner, const void *data,
                         size_t length);

/* As endpoint_landing and endpoint_landed. The region cannot be deregistered between the two. */
void *service_put_landing(struct endpoint *endpoint, uint64_t partner, size_t length);
void service_put_landed(struct endpoint *endpoint, size_t length);

#endif
