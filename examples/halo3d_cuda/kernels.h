/* The device's work. Each call only queues a kernel; the fields' cells are device memory. */
#ifndef HALO3D_CUDA_KERNELS_H
#define HALO3D_CUDA_KERNELS_H

#include <cuda_runtime_api.h>

#include "examples/halo3d/field.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Boxes of cells, each with a buffer that holds it without gaps. */
struct parcels {
    int count;
    size_t largest; /* in cells */
    struct parcel {
        struct box box;
        double *buffer;
    } each[NEIGHBOURS];
};

cudaError_t queue_pack(const struct field *field, const struct parcels *parcels,
                       cudaStream_t stream);
cudaError_t queue_unpack(struct field *field, const struct parcels *parcels, cudaStream_t stream);
cudaError_t queue_heat_step(struct field *next, const struct field *now, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
