/* Checking cards. */
#include "world/card.h"

#include <errno.h>

#include "runtime/error.h"

int card_blame(int rank, int status)
{
    return error_set(status, "it failed on rank %d: %s", rank, leat_strerror(status));
}

int card_check(const struct card *card, int rank, const struct card *first)
{
    if (card->version != WIRE_VERSION || card->rank != rank)
        return error_set(-EPROTO,
                         "rank %d has another version of Leat, or the allgather mixed up the ranks",
                         rank);
    if (card->status < 0)
        return card_blame(rank, card->status);
    if (card->loops != first->loops)
        return error_set(-EINVAL, "rank %d asks for %d loops and rank 0 for %d; they must agree",
                         rank, card->loops, first->loops);
    return 0;
}
