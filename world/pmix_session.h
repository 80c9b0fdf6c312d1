/* This process as a rank of a PMIx job. It connects for its first world, and stays connected until
 * it exits, because a launcher takes a rank that has disconnected for one that has finished. */
#ifndef LEAT_WORLD_PMIX_SESSION_H
#define LEAT_WORLD_PMIX_SESSION_H

#include "world/pmix_library.h"

enum { SEAT_KEY_SIZE = 24 };

/* One world's part in the session. Worlds pair up across ranks in the order of their seats. */
struct seat {
    struct placement placement;
    char key[SEAT_KEY_SIZE]; /* under which each rank publishes its card */
    uint64_t salt;           /* the same on every rank */
};

/* Whether the environment is that of a PMIx launcher's child. */
bool pmix_session_is_offered(void);

/* On failure the last error is set. */
int pmix_session_enter(struct seat *seat);
void pmix_session_leave(void);

#endif
