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

static int refuse(const char **cause, int status, const char *text)
{
    *cause = text;
    return status;
}

int card_compare(const struct card *card, int rank, const struct card *own, const char **cause)
{
    if (card->version != WIRE_VERSION || card->rank != rank)
        return refuse(cause, -EPROTO, "the peer has another version of Leat");
    if (card->status < 0)
        return refuse(cause, card->status, "leat_init failed on the peer; the log says why");
    if (card->loops != own->loops)
        return refuse(cause, -EINVAL, "the peer has another number of loops; ranks must agree");
    if (card->unexpected_limit != own->unexpected_limit)
        return refuse(cause, -EINVAL,
                      "the peer has another LEAT_UNEXPECTED_LIMIT; under PMIx ranks must agree");
    if (card->announce_limit != own->announce_limit)
        return refuse(cause, -EINVAL,
                      "the peer has another LEAT_ANNOUNCE_LIMIT; under PMIx ranks must agree");
    return 0;
}
