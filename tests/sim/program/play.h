/* The random moves of a rank. None waits for anything that another rank may never do. */
#ifndef LEAT_TESTS_SIM_PLAY_H
#define LEAT_TESTS_SIM_PLAY_H

#include "tests/sim/program/job.h"

/* Makes its loops' moves and collectives for one epoch. Callbacks may go on with what is left. */
void play_epoch(struct rank *rank, int epoch);

/* From now on it takes every message that comes, and waits for none in particular. */
void play_drain(struct actor *actor);
void play_stop_draining(struct actor *actor);

#endif
