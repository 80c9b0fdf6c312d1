/* A peer's number: its rank in the low bits, and its loop above them. */
#ifndef LEAT_RUNTIME_PEER_H
#define LEAT_RUNTIME_PEER_H

#include "leat.h"
#include "runtime/compiler.h"

/* Both of these take a peer that is not negative. */
static inline int peer_rank(int peer)
{
    return (int)((unsigned)peer % LEAT_MAX_RANKS);
}

static inline int peer_loop(int peer)
{
    return (int)((unsigned)peer / LEAT_MAX_RANKS);
}

struct peer_name {
    char text[40];
};

/* "rank 3", "rank 3 loop 1" or "any peer". */
struct peer_name peer_name(int peer);

#endif
