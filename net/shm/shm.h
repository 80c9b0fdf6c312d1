/* The transport between loops on one host. */
#ifndef LEAT_NET_SHM_SHM_H
#define LEAT_NET_SHM_SHM_H

#include "net/transport.h"

extern const struct transport_ops shm_transport;

#endif
