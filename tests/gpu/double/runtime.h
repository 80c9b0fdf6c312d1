/* The double of CUDA's runtime library, written on the driver's calls alone. As the real one does,
 * it loads the driver at its first call, so those are bound lazily. Their errors have the same
 * numbers. */
#ifndef LEAT_TESTS_GPU_DOUBLE_RUNTIME_H
#define LEAT_TESTS_GPU_DOUBLE_RUNTIME_H

#include <cuda.h>
#include <cuda_runtime_api.h>

/* Starts the driver, and gives this thread a context if it has none. */
CUresult runtime_enter(void);
/* Keeps an error for cudaGetLastError. */
cudaError_t runtime_note(CUresult result);

#define IN_CONTEXT(call) runtime_note(runtime_enter() ?: (call))

/* For the current context, unless loading is lazy. */
CUresult runtime_load_kernels(void);

#endif
