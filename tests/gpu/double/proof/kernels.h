/* Kernels whose results the host can work out too. */
#ifndef LEAT_TESTS_GPU_DOUBLE_PROOF_KERNELS_H
#define LEAT_TESTS_GPU_DOUBLE_PROOF_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

ON_BOTH static inline int64_t scramble(int i, int64_t seed)
{
    int64_t wide = (seed - i) * 1000003 / (i % 7 + 1);
    uint32_t narrow = (uint32_t)wide / 251 ^ (uint32_t)i << (i & 15);

    return (wide >> 3) + (int8_t)narrow + (i < 9 ? -i : i / -3) + (int64_t)((double)wide / 8);
}

/* Sets each of `count` words to scramble(its index, seed). */
cudaError_t launch_scramble(int64_t *words, int count, int64_t seed, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
