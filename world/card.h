/* What each rank tells the others first. Under PMIx it is followed by the rank's contact, or, if
 * its status is a failure, by the text of the cause. */
#ifndef LEAT_WORLD_CARD_H
#define LEAT_WORLD_CARD_H

#include "net/job.h"

struct card {
    uint32_t version;
    int32_t status;
    int32_t rank, loops;
    struct identity identity;
    uint64_t key_salt; /* rank 0's is the job's, where cards are gathered */
    uint64_t unexpected_limit, announce_limit;
};

/* Whether the card of `rank` is sound and agrees with rank 0's. If not, the last error is set. */
int card_check(const struct card *card, int rank, const struct card *first);

/* The same for a card that was fetched, which must agree with this rank's in its limits too.
 * `cause` is given static text. */
int card_compare(const struct card *card, int rank, const struct card *own, const char **cause);

/* Sets the last error to say that init failed on another rank, and returns the status. */
int card_blame(int rank, int status);

#endif
