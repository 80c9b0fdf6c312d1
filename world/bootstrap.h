/* How the ranks of a job find each other: who am I, and an allgather or PMIx. */
#ifndef LEAT_WORLD_BOOTSTRAP_H
#define LEAT_WORLD_BOOTSTRAP_H

#include "leat.h"
#include "world/pmix_session.h"

struct bootstrap {
    int rank, ranks;
    /* On failure it returns a status and has set the last error. NULL under PMIx. */
    int (*allgather)(const struct bootstrap *bootstrap, const void *mine, void *all, size_t each);
    const leat_config *config;
    int socket;       /* to leat-run */
    struct seat seat; /* under PMIx; the caller must give it to pmix_start */
};

/* Picks the caller's allgather, leat-run, PMIx or a job of one. On failure the last error is set.
 */
int bootstrap_choose(struct bootstrap *bootstrap, const leat_config *config);

/* The allgather, for a rank whose last step gave `status`. If that is an error, the rank still
 * takes part, and keeps that error as its result. `all` may then be NULL, for want of memory. */
int bootstrap_gather(const struct bootstrap *bootstrap, int status, const void *mine, void *all,
                     size_t each);

/* Equal for processes that can share memory and reach each other's abstract sockets. On failure the
 * last error is set. */
int bootstrap_host(uint64_t *host);

#endif
