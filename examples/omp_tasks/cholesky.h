#ifndef OMP_TASKS_CHOLESKY_H
#define OMP_TASKS_CHOLESKY_H

#include "examples/omp_tasks/matrix.h"

/* Collective, by the loop's holder. Turns this rank's rows of A into those of its factor L. */
void cholesky(const struct matrix *matrix, leat_loop *loop);

#endif
