/* What the code that nvcc generates calls, to register kernels before main and to launch them.
 * A kernel is loaded into a context at its first use there. */
#include <stdlib.h>

#include "tests/gpu/double/runtime.h"

enum { MAX_DEVICES = 8, MAX_KERNELS = 64 };

struct fatbin_wrapper {
    int magic, version;
    const void *image;
};

static struct registered {
    const void *stub, *image;
    const char *name;
    CUfunction _Atomic loaded[MAX_DEVICES];
} kernels[MAX_KERNELS];
static int kernel_count;

static _Thread_local struct {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
} configuration;

void **__cudaRegisterFatBinary(void *wrapper)
{
    return wrapper;
}

void __cudaRegisterFatBinaryEnd(void **wrapper)
{
    (void)wrapper;
}

void __cudaUnregisterFatBinary(void **wrapper)
{
    (void)wrapper;
}

char __cudaInitModule(void **wrapper)
{
    (void)wrapper;
    return 1;
}

void __cudaRegisterFunction(void **wrapper, const char *stub, const char *function,
                            const char *name, ...)
{
    (void)function;
    if (kernel_count == MAX_KERNELS)
        abort();
    kernels[kernel_count].stub = stub;
    kernels[kernel_count].image = ((struct fatbin_wrapper *)wrapper)->image;
    kernels[kernel_count++].name = name;
}

static CUresult load(const void *stub, CUfunction *function)
{
    struct registered *kernel = kernels;
    CUmodule module;
    CUdevice device;
    CUresult result = cuCtxGetDevice(&device);

    while (kernel < kernels + kernel_count && kernel->stub != stub)
        kernel++;
    if (result || kernel == kernels + kernel_count)
        return result ?: CUDA_ERROR_NOT_FOUND;
    if ((*function = kernel->loaded[device]))
        return CUDA_SUCCESS;
    result = cuModuleLoadData(&module, kernel->image)
                 ?: cuModuleGetFunction(function, module, kernel->name);
    if (!result)
        kernel->loaded[device] = *function;
    return result;
}

CUresult runtime_load_kernels(void)
{
    CUmoduleLoadingMode mode;
    CUresult result = cuModuleGetLoadingMode(&mode);
    CUfunction function;

    for (int i = 0; !result && mode == CU_MODULE_EAGER_LOADING && i < kernel_count; i++)
        result = load(kernels[i].stub, &function);
    return result;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *stub)
{
    CUfunction function;

    *attributes = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024};
    return IN_CONTEXT(load(stub, &function));
}

cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream)
{
    CUfunction function;

    return IN_CONTEXT(load(stub, &function)
                          ?: cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                                            block.z, (unsigned)shared, stream, arguments, NULL));
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
{
    configuration.grid = grid;
    configuration.block = block;
    configuration.shared = shared;
    configuration.stream = stream;
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream)
{
    *grid = configuration.grid;
    *block = configuration.block;
    *shared = configuration.shared;
    *(cudaStream_t *)stream = configuration.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *stub)
{
    *kernel = stub;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream)
{
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
