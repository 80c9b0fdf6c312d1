/* What each rank tells the others first. */
#ifndef LEAT_WORLD_CARD_H
#define LEAT_WORLD_CARD_H

#include "net/job.h"

struct card {
    uint32_t version;
    int32_t status;
    int32_t rank, loops;
    struct identity identity;
    uint64_t key_salt; /* rank 0's is the job's */
    uint64_t unexpected_limit, announce_limit;
};

/* Whether the card of `rank` is sound and agrees with rank 0's. If not, the last error is set. */
int card_check(const struct card *card, int rank, const struct card *first);

/* Sets the last error to say that init failed on another rank, and returns the status. */
int card_blame(int rank, int status);

#endif
