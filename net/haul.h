/* Hauling is moving a transfer's bytes by this loop's own means, with no frames: by a copy, the
 * processor's or a device's, or by RDMA. Where those cannot use the transfer's buffer as it is, the
 * bytes go through stages, several at a time. */
#ifndef LEAT_NET_HAUL_H
#define LEAT_NET_HAUL_H

#include "net/transfer.h"

/* What comes of it goes to the transfer's `hauled`:
 *   0              more of it has moved, and all that was granted so far or a whole grant
 *   HAUL_REFUSED   the rest cannot move this way; nothing is under way, and the grants are gone
 *   a status       only with a key: the region has refused it */
enum { HAUL_REFUSED = 1 };

/* Reads the next `length` bytes by a grant. False if too many grants are outstanding, or this is
 * not where the last ended. */
bool haul_grant(struct transfer *transfer, const struct grant *grant, size_t start, size_t length);

/* All of it, to or from the region of the transfer's key. False if there is no way to try. */
bool haul_region(struct transfer *transfer);

/* Once no piece is pending. */
void haul_forget(struct transfer *transfer);

#endif
