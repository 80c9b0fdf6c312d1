/* Fetch-add and compare-swap on a word of a region. */
#ifndef LEAT_NET_ATOMIC_H
#define LEAT_NET_ATOMIC_H

#include "net/endpoint.h"

/* Applies a peer's request, and answers it. */
void atomic_on_request(struct endpoint *endpoint, struct frame frame,
                       const struct atomic_body *request);

#endif
