/* The checks that look inside a loop: at its budgets, its credits and its pool. */
#ifndef LEAT_TESTS_SIM_AUDIT_H
#define LEAT_TESTS_SIM_AUDIT_H

#include "tests/sim/program/job.h"

/* At any time. */
void audit_budgets(leat_loop *loop);

/* With the job at rest: no credit has been lost or made up. */
void audit_credits(const struct actor *actor);

/* With nothing pending and every message taken. The program has that many blocks of the pool. */
void audit_emptiness(const struct actor *actor, size_t blocks);

#endif
