#include "tests/gpu/double/proof/kernels.h"

static __global__ void scramble_all(int64_t *words, int count, int64_t seed)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < count)
        words[i] = scramble(i, seed);
}

cudaError_t launch_scramble(int64_t *words, int count, int64_t seed, cudaStream_t stream)
{
    scramble_all<<<(count + 63) / 64, 64, 0, stream>>>(words, count, seed);
    return cudaGetLastError();
}
