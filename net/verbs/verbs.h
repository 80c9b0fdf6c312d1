/* The transport on RDMA devices: InfiniBand and RoCE, through libibverbs. */
#ifndef LEAT_NET_VERBS_VERBS_H
#define LEAT_NET_VERBS_VERBS_H

#include "net/transport.h"

extern const struct transport_ops verbs_transport;

/* Opens the world's rails as domains of its memory, before any loop opens the transport. On failure
 * the last error is set, and -ENODEV says that this host has no RDMA at all. */
int verbs_open_rails(struct memory *memory);
/* If the transport is not to be used after all: regions are then not registered with the rails. */
void verbs_retire_rails(struct memory *memory);

/* Writes this loop's part of its rank's section, and returns the length of the whole. */
size_t verbs_advertise(const struct transport *transport, uint8_t *section);

/* For leat-info: rows about each rail that is open. */
void verbs_describe_rails(struct memory *memory,
                          void (*row)(const char *name, const char *verdict, const char *detail));

#endif
