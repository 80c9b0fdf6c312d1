/* The kernels of a halo step. They stand for packing and unpacking, and touch as many bytes. */
#ifndef LEAT_BENCH_GPU_FACES_H
#define LEAT_BENCH_GPU_FACES_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Word i becomes first + i. */
cudaError_t queue_write(uint64_t *words, size_t count, uint64_t first, cudaStream_t stream);
/* Sets `wrong`, on the device, if any word is otherwise. */
cudaError_t queue_check(const uint64_t *words, size_t count, uint64_t first, int *wrong,
                        cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
