/* Fetching a peer's address. Meanwhile a link that never has room stands in for the real one. */
#ifndef LEAT_NET_LOOKUP_H
#define LEAT_NET_LOOKUP_H

#include "net/endpoint.h"

/* Gives the endpoint that link. Later it connects the endpoint, or fails it. */
int lookup_start(struct endpoint *endpoint);

bool lookup_stands_in(const struct link *link);

#endif
