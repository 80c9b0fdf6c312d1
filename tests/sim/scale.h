/* Large jobs that do what solvers do, and what they cost each rank. */
#ifndef LEAT_TESTS_SIM_SCALE_H
#define LEAT_TESTS_SIM_SCALE_H

#include "runtime/compiler.h"

struct scale {
    bool is_pencil; /* or else a halo exchange */
    int ranks;
    enum { SCALE_HEALTHY, SCALE_MISSING, SCALE_KILLED } fault;
};

/* False if there is no such job. `fault` may be NULL. */
bool scale_choose(struct scale *chosen, const char *name, uint64_t count, const char *fault);

/* Prints a line of figures, and returns if every check has passed. Once in a process. */
void scale_run(const struct scale *chosen);

#endif
