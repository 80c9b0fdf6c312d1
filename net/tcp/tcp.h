/* The transport between hosts: one TCP connection for each pair of loops in use. */
#ifndef LEAT_NET_TCP_TCP_H
#define LEAT_NET_TCP_TCP_H

#include "net/transport.h"

extern const struct transport_ops tcp_transport;

/* Writes this loop's part of its rank's section, and returns the length of the whole. */
size_t tcp_advertise(const struct transport *transport, uint8_t *contact);

#endif
