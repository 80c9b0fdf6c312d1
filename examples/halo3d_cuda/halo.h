/* The exchange that refreshes a block's ghost cells, in the order of a stream. */
#ifndef HALO3D_CUDA_HALO_H
#define HALO3D_CUDA_HALO_H

#include <leat/cuda.h>

#include "examples/halo3d/field.h"

enum { STEPS_AHEAD = 4 };

struct halo;

struct halo *halo_create(leat_loop *loop, const struct grid *grid, struct box block);
void halo_destroy(struct halo *halo);

/* The stream's later work sees fresh ghosts. Waits only if STEPS_AHEAD are queued already. */
void halo_queue(struct halo *halo, struct field *field, cudaStream_t stream);
/* Awaits all that are queued. Only then may the stream be synchronized. */
void halo_finish(struct halo *halo);

#endif
