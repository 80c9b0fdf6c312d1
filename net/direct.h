/* Copying straight from or to a peer's memory. Whatever goes wrong here, the bytes can still go as
 * frames, so the only failure is "not this way". */
#ifndef LEAT_NET_DIRECT_H
#define LEAT_NET_DIRECT_H

#include "mem/key.h"
#include "net/endpoint.h"

/* What the in-use word holds during a copy that involves no region. */
#define IN_USE_FOR_MESSAGE UINT64_MAX

/* Tells the peer that its memory is in use. If true, direct_leave must follow. */
bool direct_enter(struct endpoint *endpoint, uint64_t use);

/* False if the peer shut us out meanwhile, in which case what was read cannot be trusted. */
bool direct_leave(struct endpoint *endpoint);

/* What a copy comes to, if not to a status. The second: it might, from contiguous memory. */
enum { NOT_DIRECTLY = 1, NOT_SCATTERED };

/* These three come between the two above. The first gives a key's record, or NULL. */
const struct leat_region *direct_region(struct endpoint *endpoint, const struct key *key);
bool direct_copy(struct endpoint *endpoint, enum direction direction, struct place remote,
                 void *local, size_t length);
int direct_copy_span(struct endpoint *endpoint, enum direction direction, struct place remote,
                     struct span local, size_t length);

/* A whole get or put, with the region checked and kept from being deregistered meanwhile. */
int direct_access(struct endpoint *endpoint, const struct key *key, enum direction direction,
                  uint64_t offset, void *local, size_t length);
int direct_access_span(struct endpoint *endpoint, const struct key *key, enum direction direction,
                       uint64_t offset, struct span local, size_t length);

static inline unsigned right_for(enum direction direction)
{
    return direction == FROM_PEER ? LEAT_REMOTE_READ : LEAT_REMOTE_WRITE;
}

/* Whether a copy would be by a mapping. */
bool direct_maps(struct endpoint *endpoint, struct place remote, size_t length);
/* Whether one is likely to work without. */
bool direct_reads(struct endpoint *endpoint, struct place remote);

/* Enters, copies a part of a message, and leaves. */
bool direct_copy_message(struct endpoint *endpoint, enum direction direction, struct place remote,
                         void *local, size_t length);

#endif
