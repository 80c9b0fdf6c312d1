/* The exchange that refreshes a block's ghost cells from its 26 neighbours. */
#ifndef HALO3D_HALO_H
#define HALO3D_HALO_H

#include <leat.h>

#include "examples/halo3d/field.h"

struct halo;

/* It is tied to the cells that the field has now. */
struct halo *halo_create(leat_loop *loop, const struct grid *grid, struct field *field);
void halo_destroy(struct halo *halo);

/* The ghosts are filled in while the loop is polled, and are fresh once the future has completed.
 */
leat_future *halo_start(struct halo *halo);

#endif
