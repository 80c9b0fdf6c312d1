/* Modules and their kernels. Loading either waits for every stream of the context, which is what
 * makes the first launch of a lazily loaded kernel a deadlock while a stream waits for the host. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/ptx.h"

#define FATBIN_MAGIC UINT32_C(0xba55ed50)

struct CUmod_st {
    struct list node;
    CUcontext context;
    char *text;
    CUfunction functions;
};

struct CUfunc_st {
    CUfunction next;
    CUmodule module;
    struct kernel kernel;
    char name[];
};

struct launching {
    struct work work;
    struct launch launch;
};

static struct list modules = {&modules, &modules};

static char *text_in(const char *image)
{
    struct {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t size;
    } fatbin;

    memcpy(&fatbin, image, sizeof fatbin);
    if (fatbin.magic != FATBIN_MAGIC)
        return strdup(image);

    const char *text = memmem(image, fatbin.header_size + fatbin.size, ".version ", 9);
    if (!text)
        breach("the double needs PTX, built with --no-compress");
    return strdup(text);
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode)
{
    CALL(STARTED);
    *mode = driver.eager ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
    return refusal;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CALL(CONTEXT);
    if (refusal || (refusal = engine_drain(current_context())))
        return refusal;
    *module = allocate(sizeof **module);
    **module = (struct CUmod_st){.context = current_context(), .text = text_in(image)};
    list_append(&modules, &(*module)->node);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    CALL(CONTEXT);
    if (refusal)
        return refusal;
    refusal = engine_drain(module->context);
    while (module->functions) {
        CUfunction function = module->functions;
        module->functions = function->next;
        free(function->kernel.code);
        free(function->kernel.slots);
        free(function);
    }
    list_remove(&module->node);
    free(module->text);
    free(module);
    return refusal;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name)
{
    CALL(CONTEXT);
    struct kernel kernel;

    if (refusal)
        return refusal;
    for (*found = module->functions; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0)
            return CUDA_SUCCESS;
    if (!ptx_parse(module->text, name, &kernel))
        return CUDA_ERROR_NOT_FOUND;
    *found = allocate(sizeof **found + strlen(name) + 1);
    **found = (struct CUfunc_st){module->functions, module, kernel};
    memcpy((*found)->name, name, strlen(name));
    module->functions = *found;
    return engine_drain(module->context);
}

static bool is_possible(const unsigned *grid, const unsigned *block)
{
    uint64_t threads = (uint64_t)block[0] * block[1] * block[2];

    return threads >= 1 && threads <= 1024 && block[2] <= 64 && grid[0] - 1 < INT32_MAX &&
           grid[1] - 1 < UINT16_MAX && grid[2] - 1 < UINT16_MAX;
}

static CUresult run_kernel(struct work *work)
{
    return ptx_run(&((struct launching *)work)->launch);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra)
{
    static const struct work_kind kind = {.run = run_kernel};

    CALL(CONTEXT);
    const struct kernel *kernel = &function->kernel;
    struct launch launch = {
        kernel, current_context(), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {0}};

    if ((refusal = stream_resolve(refusal, &stream)))
        return refusal;
    if (shared || extra)
        breach("the double has no shared memory, and takes arguments one by one");
    if (stream->context != launch.context || function->module->context != launch.context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream or the kernel is of another context");
    if (!is_possible(launch.grid, launch.block))
        return refuse(CUDA_ERROR_INVALID_VALUE, "no device has such a grid or block");
    for (int i = 0; i < kernel->parameter_count; i++)
        memcpy(launch.own + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].size);

    struct launching *launching = allocate(sizeof *launching);
    launching->launch = launch;
    engine_queue(stream, &launching->work, &kind);
    return CUDA_SUCCESS;
}
