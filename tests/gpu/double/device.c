/* Starting the driver, its devices, and each thread's stack of contexts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/double/engine.h"

enum { MAX_DEPTH = 16 };

static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

static int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
    [CU_DEVICE_ATTRIBUTE_MAX_PITCH] = INT32_MAX,
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 2,
    [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
    [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
    [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
    [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS] = 1,
    [CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING] = CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS] =
        CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST,
};

int device_attribute(int attribute)
{
    return attributes[attribute];
}

void control_set_attribute(int attribute, int value)
{
    LOCKED;
    attributes[attribute] = value;
}

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static int setting(const char *name, int otherwise)
{
    const char *text = getenv(name);

    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static void note_fork(void)
{
    driver.forked = true;
    pthread_mutex_init(&driver.lock, NULL);
}

CUresult cuInit(unsigned flags)
{
    CALL(NOTHING);
    if (refusal || flags)
        return refusal ? refusal : CUDA_ERROR_INVALID_VALUE;
    if (driver.started)
        return driver.forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
    driver.devices = setting("CUDA_DOUBLE_DEVICES", 2);
    driver.peers = setting("CUDA_DOUBLE_PEERS", 1);
    driver.delay_us = setting("CUDA_DOUBLE_DELAY_US", 100);
    driver.patience_ms = setting("CUDA_DOUBLE_PATIENCE_MS", 20000);
    driver.verbose = setting("CUDA_DOUBLE_VERBOSE", 0);
    driver.connections = setting("CUDA_DEVICE_MAX_CONNECTIONS", 8);
    driver.eager = strcmp(getenv("CUDA_MODULE_LOADING") ?: "", "EAGER") == 0;
    if (driver.devices < 1 || driver.devices > MAX_DEVICES)
        return CUDA_ERROR_NO_DEVICE;
    pthread_atfork(NULL, NULL, note_fork);
    engine_start();
    driver.started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    CALL(NOTHING);
    *version = CUDA_VERSION;
    return refusal;
}

static CUresult check_device(CUresult refusal, CUdevice device)
{
    if (!refusal && (device < 0 || device >= driver.devices))
        return refuse(CUDA_ERROR_INVALID_DEVICE, "there is no such device");
    return refusal;
}

CUresult cuDeviceGetCount(int *count)
{
    CALL(STARTED);
    if (!refusal)
        *count = driver.devices;
    return refusal;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(STARTED);
    *device = ordinal;
    return check_device(refusal, ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    CALL(STARTED);
    snprintf(name, (size_t)size, CUDA_DOUBLE_NAME);
    return check_device(refusal, device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CALL(STARTED);
    refusal = check_device(refusal, device);
    if (!refusal && attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    if (!refusal)
        *value = attributes[attribute];
    return refusal;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    CALL(STARTED);
    *can = driver.peers && device != peer;
    return check_device(check_device(refusal, device), peer);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CALL(STARTED);
    if ((refusal = check_device(refusal, device)))
        return refusal;
    *flags = 0;
    *active = driver.contexts[device].retained > 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL(STARTED);
    if ((refusal = check_device(refusal, device)))
        return refusal;
    *context = &driver.contexts[device];
    if ((*context)->retained++ == 0) {
        (*context)->device = device;
        (*context)->id = new_id();
        driver.census.contexts++;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    CALL(STARTED);
    if ((refusal = check_device(refusal, device)))
        return refusal;
    if (!driver.contexts[device].retained)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context has not been retained");
    driver.census.contexts -= --driver.contexts[device].retained == 0;
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
    if (context < driver.contexts || context >= driver.contexts + MAX_DEVICES)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "that is not a context");
    if (depth == MAX_DEPTH)
        breach("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    CALL(STARTED);
    return refusal ? refusal : push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    CALL(STARTED);
    if (refusal || !depth)
        return refusal ? refusal : refuse(CUDA_ERROR_INVALID_CONTEXT, "nothing to pop");
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    CALL(STARTED);
    if (refusal)
        return refusal;
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    CALL(STARTED);
    if (!refusal)
        *context = current_context();
    return refusal;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CALL(STARTED);
    if (refusal || !current_context())
        return refusal ? refusal : CUDA_ERROR_INVALID_CONTEXT;
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    CALL(STARTED);
    context = context ? context : current_context();
    if (refusal || !context)
        return refusal ? refusal : CUDA_ERROR_INVALID_CONTEXT;
    *id = context->id;
    return context->retained ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxSynchronize(void)
{
    CALL(CONTEXT | UNSAFE);
    return refusal ? refusal : engine_drain(current_context());
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    CALL(CONTEXT);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return refusal;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    CALL(CONTEXT);
    if (refusal || flags)
        return refusal ? refusal : CUDA_ERROR_INVALID_VALUE;
    if (!driver.peers || peer == current_context())
        return refuse(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "the devices are not peers");
    if (current_context()->peers & 1U << peer->device)
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    current_context()->peers |= 1U << peer->device;
    return CUDA_SUCCESS;
}
