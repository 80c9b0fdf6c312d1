#include "bench/gpu/faces.h"

enum { THREADS = 256 };

static __global__ void write_words(uint64_t *words, size_t count, uint64_t first)
{
    size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;

    if (i < count)
        words[i] = first + i;
}

static __global__ void check_words(const uint64_t *words, size_t count, uint64_t first, int *wrong)
{
    size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;

    if (i < count && words[i] != first + i)
        *wrong = 1;
}

cudaError_t queue_write(uint64_t *words, size_t count, uint64_t first, cudaStream_t stream)
{
    write_words<<<(count + THREADS - 1) / THREADS, THREADS, 0, stream>>>(words, count, first);
    return cudaGetLastError();
}

cudaError_t queue_check(const uint64_t *words, size_t count, uint64_t first, int *wrong,
                        cudaStream_t stream)
{
    check_words<<<(count + THREADS - 1) / THREADS, THREADS, 0, stream>>>(words, count, first,
                                                                         wrong);
    return cudaGetLastError();
}
