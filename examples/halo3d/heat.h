/* The physics: explicit steps of the heat equation. Nothing here communicates. */
#ifndef HALO3D_HEAT_H
#define HALO3D_HEAT_H

#include "examples/halo3d/field.h"

void heat_begin(struct field *field, int grid_size);

/* Both write cells of `next` from `now`, and return the largest change. */
double heat_step(struct field *next, const struct field *now, struct box box);
/* The block's outermost layer: the only cells that depend on ghosts. */
double heat_step_shell(struct field *next, const struct field *now);

#endif
