/* Making, splitting and naming peer numbers. */
#include "runtime/peer.h"

#include <errno.h>
#include <stdio.h>

#include "runtime/error.h"

/* No job has this peer, and it is not LEAT_ANY_PEER, so whatever names it ends -EINVAL. */
enum { NO_PEER = -EINVAL };

int leat_peer(int rank, int loop)
{
    if (rank < 0 || rank >= LEAT_MAX_RANKS || loop < 0 || loop >= LEAT_MAX_LOOPS)
        return error_set(NO_PEER, "leat_peer: rank %d loop %d cannot exist", rank, loop);
    return loop * LEAT_MAX_RANKS + rank;
}

int leat_peer_rank(int peer)
{
    return peer < 0 ? peer : peer_rank(peer);
}

int leat_peer_loop(int peer)
{
    return peer < 0 ? peer : peer_loop(peer);
}

struct peer_name peer_name(int peer)
{
    struct peer_name name = {"any peer"};

    if (peer >= LEAT_MAX_RANKS)
        snprintf(name.text, sizeof name.text, "rank %d loop %d", peer_rank(peer), peer_loop(peer));
    else if (peer != LEAT_ANY_PEER)
        snprintf(name.text, sizeof name.text, "rank %d", peer);
    return name;
}
