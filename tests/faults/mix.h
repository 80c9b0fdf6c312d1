/* A round of every operation between every pair of ranks, with each byte checked. The seed and the
 * round's number decide all lengths, shapes and contents, so both ends of a pair know them. */
#ifndef LEAT_TESTS_FAULTS_MIX_H
#define LEAT_TESTS_FAULTS_MIX_H

#include <stdatomic.h>

#include "tests/support/job.h"

/* What a failed operation needed, if not one peer. */
enum { NO_PEER = -1, EVERY_PEER = -2 };

struct mix {
    leat_world *world;
    uint64_t seed;
    size_t longest; /* of a message, get or put */
    int laps;       /* how many messages each pair exchanges in a round */
    bool chores;    /* timers, coroutines, copies and files too */
    /* Told of each failure, while leat_last_error describes it. If NULL, any fails the test. */
    void (*failed)(int peer, int status);
    void (*step)(void); /* if given, called before each await */
    /* If given: once it is set, nothing is awaited, and what is pending is left to finalize. */
    const _Atomic bool *called_off;

    leat_loop *loop;
    int rank, ranks;
    uint64_t round;
    uint64_t handled; /* active messages */
    struct possession *possessions;
    int file;
};

/* The fields of the first paragraph must be set, and the rest zero. */
void mix_begin(struct mix *mix);
void mix_round(struct mix *mix);
/* After finalize. */
void mix_end(struct mix *mix);

#endif
