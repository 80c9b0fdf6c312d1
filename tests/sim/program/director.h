/* Runs a job from start to end, strikes it with faults, and checks it whenever it comes to rest. */
#ifndef LEAT_TESTS_SIM_DIRECTOR_H
#define LEAT_TESTS_SIM_DIRECTOR_H

#include "tests/sim/program/job.h"

/* Whatever can happen of its own accord does so in much less time than this. */
#define STILLNESS (5 * SECOND)

struct faults {
    unsigned kills, cuts;
    bool missing_address;
};

/* Once the scenario, the network and the ranks have been built. It returns if all is well. */
void director_run(struct faults wanted);

#endif
