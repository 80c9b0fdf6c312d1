/* Serves the allgather rounds of world/launch.h. No call blocks. */
#ifndef LEAT_TOOLS_RUN_ROUNDS_H
#define LEAT_TOOLS_RUN_ROUNDS_H

#include "tools/run/ranks.h"

struct rounds;

struct rounds *rounds_create(const struct ranks *ranks); /* NULL, with errno set */
void rounds_destroy(struct rounds *rounds);

int rounds_fd(const struct rounds *rounds); /* readable when there is something to serve */
void rounds_serve(struct rounds *rounds);

/* The rank has ended. Hangs up its socket, which its children may still hold. */
void rounds_leave(struct rounds *rounds, int rank);

#endif
