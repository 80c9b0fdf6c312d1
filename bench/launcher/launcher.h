/* Joins the job of leat-run, which binds the ranks of a backend that has no launcher of its own. */
#ifndef LEAT_BENCH_LAUNCHER_H
#define LEAT_BENCH_LAUNCHER_H

#include <stddef.h>

/* Without leat-run, the job has one rank. */
void launcher_join(int *rank, int *ranks);

/* Gathers `each` bytes from every rank into `all`. While waiting it calls `idle`. */
void launcher_allgather(const void *mine, void *all, size_t each, void (*idle)(void));

#endif
