/* As halo3d's must_succeed, for CUDA's calls. */
#ifndef HALO3D_CUDA_MUST_H
#define HALO3D_CUDA_MUST_H

#include <cuda_runtime_api.h>

#include "examples/halo3d/must.h"

static inline void must_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

#endif
