/* The comparison with a serial run. */
#ifndef MESH_CHECK_H
#define MESH_CHECK_H

#include <leat.h>
#include <stdbool.h>

#include "examples/mesh/part.h"

/* Every rank calls it, and rank 0 gives the verdict. */
bool check_result(leat_world *world, const struct mesh *mesh, const struct part *part,
                  const double *values, int steps);

#endif
