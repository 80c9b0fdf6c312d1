/* Joins leat-run's job. UCX has no launcher, and this one binds its ranks as it does Leat's. */
#ifndef LEAT_BENCH_UCX_LAUNCHER_H
#define LEAT_BENCH_UCX_LAUNCHER_H

#include <stddef.h>

/* Without leat-run, the job has one rank. */
void launcher_join(int *rank, int *ranks);

/* Gathers `each` bytes from every rank into `all`. While waiting it calls `idle`. */
void launcher_allgather(const void *mine, void *all, size_t each, void (*idle)(void));

#endif
