/* The two tables by which the double is reached: the tests' own, and CUDA's of entry points. */
#include <stdio.h>
#include <string.h>

#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/memory.h"

static struct cuda_census take_census(void)
{
    LOCKED;
    return driver.census;
}

static void poison(int error)
{
    LOCKED;
    engine_poison((CUresult)error);
}

const struct cuda_double cuda_double_control = {
    .calls = control_calls,
    .waits = control_waits,
    .census = take_census,
    .fail = control_fail,
    .poison = poison,
    .set_attribute = control_set_attribute,
    .hold = control_hold,
    .map_dmabuf = control_map_dmabuf,
    .map_device = control_map_device,
    .unmap = control_unmap,
};

/* Which of these a program gets depends on the version that it asks for, and so may its arguments.
 * The second version of any other call is older than every driver that Leat runs on. */
static int second_version_since(const char *name)
{
    static const struct {
        const char *name;
        int version;
    } calls[] = {
        {"cuCtxGetDevice", 13000}, {"cuCtxSynchronize", 13000},   {"cuEventElapsedTime", 12080},
        {"cuStreamGetCtx", 12050}, {"cuMemPrefetchAsync", 12020}, {"cuMemAdvise", 12020},
    };

    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(name, calls[i].name) == 0)
            return calls[i].version;
    return 0;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *found)
{
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char second[64];

    if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        breach("the double has no calls whose default stream is the thread's");
    if (version > CUDA_VERSION)
        return CUDA_ERROR_INVALID_VALUE;
    snprintf(second, sizeof second, "%s_v2", name);
    *function = version >= second_version_since(name) ? dlsym(self, second) : NULL;
    if (!*function && !strchr(name, '_'))
        *function = dlsym(self, name);
    if (found)
        *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
