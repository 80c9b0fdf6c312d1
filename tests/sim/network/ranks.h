/* The worlds of a simulated job, and how they learn each other's addresses. A world is put together
 * as leat_init does it, but with the simulated transport; it ends by leat_finalize itself. */
#ifndef LEAT_TESTS_SIM_RANKS_H
#define LEAT_TESTS_SIM_RANKS_H

#include "runtime/settings.h"

enum listing {
    LISTING_NOT_YET, /* until its world is open */
    LISTING_THERE,
    LISTING_MISSING, /* whoever asks gets no answer */
    LISTING_REFUSED, /* whoever asks gets an error */
};

struct ranks {
    struct settings settings;
    bool has_directory; /* or else every rank has every address from the start */
    int64_t longest_lookup;
    enum listing *listings; /* by rank */
};

extern struct ranks ranks;

/* After network_build. The settings are "NAME=value" strings up to a NULL. */
void ranks_build(const char *const *settings);

/* For the running process, which then holds all its loops. */
struct leat_world *ranks_open_world(void);

/* Polls the world's loops, or else sleeps on their descriptors as another event loop would. */
void ranks_poll_or_sleep(struct leat_world *world);

#endif
