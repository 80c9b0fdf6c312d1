/* What every loop of a world knows about the job. Fixed once init has returned. */
#ifndef LEAT_NET_JOB_H
#define LEAT_NET_JOB_H

#include "runtime/peer.h"

enum { WIRE_VERSION = 1 };

/* How to reach a rank. */
struct address {
    uint64_t host;       /* equal for ranks that share a kernel and a network namespace */
    uint64_t name;       /* random; its listeners are named after it */
    uint64_t transports; /* the TRANSPORT_* bits that it has open */
};

struct job {
    int rank, ranks, loops;
    uint64_t token[2]; /* random and secret: a handshake must show it */
    uint64_t unexpected_limit, announce_limit;
    struct address self;
    struct address *addresses; /* by rank */
};

static inline bool job_has_peer(const struct job *job, int peer)
{
    return peer >= 0 && peer_rank(peer) < job->ranks && peer_loop(peer) < job->loops;
}

static inline const struct address *job_address(const struct job *job, int peer)
{
    return &job->addresses[peer_rank(peer)];
}

#endif
