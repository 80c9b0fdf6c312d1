/* The transport from a loop to itself. */
#ifndef LEAT_NET_SELF_SELF_H
#define LEAT_NET_SELF_SELF_H

#include "net/transport.h"

extern const struct transport_ops self_transport;

#endif
