/* Compares the ranks' result with that of a serial run. */
#ifndef HALO3D_CHECK_H
#define HALO3D_CHECK_H

#include <leat.h>
#include <stdbool.h>

#include "examples/halo3d/field.h"

/* Collective. Rank 0 prints the verdict, and is the only one to return false. */
bool check_result(leat_world *world, const struct grid *grid, const struct field *field, int steps,
                  double residual);

#endif
