/* The memory that the actors of the running job share with each other and with the test. */
#ifndef LEAT_TESTS_SUPPORT_STAGE_H
#define LEAT_TESTS_SUPPORT_STAGE_H

#include <stdalign.h>
#include <stdatomic.h>

#include "tests/support/job.h"

enum verdict { UNDECIDED, BEING_WRITTEN, FAILED, SKIPPED };
enum { SEAT_BYTES = 1024 };

struct seat {
    alignas(64) _Atomic(const char *) place; /* a forked rank has its strings where the test has */
    _Atomic unsigned meetings;               /* UINT_MAX once it has left */
    _Atomic bool dying, over;
    char context[128];
    char offering[SEAT_BYTES];
};

struct stage {
    _Atomic uint32_t pulse; /* a futex that changes with anything that someone may wait for */
    _Atomic int verdict;
    char message[2048];
    bool forked;
    int log;
    struct seat seats[MAX_ACTORS];
    alignas(64) char shared[SHARED_BYTES];
};

extern struct stage *stage;                 /* NULL outside a job */
extern _Thread_local struct seat *own_seat; /* NULL on a thread that a body has started */

void stage_signal(void);
void stage_wait(uint32_t pulse, int64_t timeout);
int stage_allgather(void *actor, const void *mine, void *all, size_t each);

#endif
