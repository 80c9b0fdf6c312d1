#include "tests/gpu/double/runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { MAX_DEVICES = 8 };

static _Thread_local cudaError_t last_error;

static void load_driver(void)
{
    dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
}

static void have_driver(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_driver);
}

static CUresult start(void)
{
    static _Atomic int started;
    CUresult result = CUDA_SUCCESS;

    have_driver();
    if (!started)
        started = (result = cuInit(0)) == CUDA_SUCCESS;
    return result;
}

static CUresult use_device(int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CUcontext contexts[MAX_DEVICES];
    CUresult result;

    if (device < 0 || device >= MAX_DEVICES)
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&lock);
    if (contexts[device])
        result = cuCtxSetCurrent(contexts[device]);
    else
        result = cuDevicePrimaryCtxRetain(&contexts[device], device)
                     ?: cuCtxSetCurrent(contexts[device]) ?: runtime_load_kernels();
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult runtime_enter(void)
{
    CUcontext context = NULL;

    return start() ?: cuCtxGetCurrent(&context) ?: context ? CUDA_SUCCESS : use_device(0);
}

cudaError_t runtime_note(CUresult result)
{
    if (result && result != CUDA_ERROR_NOT_READY)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

#define STARTED(call) runtime_note(start() ?: (call))

/* ---- Errors and devices ---- */

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;

    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    const char *text;

    have_driver();
    return cuGetErrorString((CUresult)error, &text) ? "unrecognized error code" : text;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    have_driver();
    return runtime_note(cuDriverGetVersion(version));
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return STARTED(cuDeviceGetCount(count));
}

cudaError_t cudaSetDevice(int device)
{
    return STARTED(use_device(device));
}

cudaError_t cudaGetDevice(int *device)
{
    CUcontext context = NULL;

    *device = 0;
    return STARTED(cuCtxGetCurrent(&context) ?: context ? cuCtxGetDevice(device) : CUDA_SUCCESS);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    memset(properties, 0, sizeof *properties);
    return STARTED(cuDeviceGetName(properties->name, sizeof properties->name, device));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    return STARTED(cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    return STARTED(cuDeviceCanAccessPeer(can, device, peer));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(cuCtxSynchronize());
}

/* ---- Memory ---- */

cudaError_t cudaMalloc(void **data, size_t size)
{
    *data = NULL;
    return IN_CONTEXT(size ? cuMemAlloc((CUdeviceptr *)data, size) : CUDA_SUCCESS);
}

cudaError_t cudaMallocAsync(void **data, size_t size, cudaStream_t stream)
{
    *data = NULL;
    return IN_CONTEXT(size ? cuMemAllocAsync((CUdeviceptr *)data, size, stream) : CUDA_SUCCESS);
}

cudaError_t cudaMallocManaged(void **data, size_t size, unsigned flags)
{
    return IN_CONTEXT(cuMemAllocManaged((CUdeviceptr *)data, size, flags));
}

cudaError_t cudaHostAlloc(void **data, size_t size, unsigned flags)
{
    return IN_CONTEXT(cuMemHostAlloc(data, size, flags));
}

cudaError_t cudaMallocHost(void **data, size_t size)
{
    return cudaHostAlloc(data, size, cudaHostAllocDefault);
}

cudaError_t cudaHostRegister(void *data, size_t size, unsigned flags)
{
    return IN_CONTEXT(cuMemHostRegister(data, size, flags));
}

cudaError_t cudaHostUnregister(void *data)
{
    return IN_CONTEXT(cuMemHostUnregister(data));
}

cudaError_t cudaHostGetDevicePointer(void **address, void *data, unsigned flags)
{
    return IN_CONTEXT(cuMemHostGetDevicePointer((CUdeviceptr *)address, data, flags));
}

cudaError_t cudaFree(void *data)
{
    return IN_CONTEXT(data ? cuMemFree((uintptr_t)data) : CUDA_SUCCESS);
}

cudaError_t cudaFreeAsync(void *data, cudaStream_t stream)
{
    return IN_CONTEXT(data ? cuMemFreeAsync((uintptr_t)data, stream) : CUDA_SUCCESS);
}

cudaError_t cudaFreeHost(void *data)
{
    return IN_CONTEXT(data ? cuMemFreeHost(data) : CUDA_SUCCESS);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *data)
{
    CUpointer_attribute wanted[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_HOST_POINTER};
    unsigned type = 0, managed = 0;
    void *values[] = {&type, &managed, &out->device, &out->devicePointer, &out->hostPointer};
    cudaError_t error = STARTED(cuPointerGetAttributes(5, wanted, values, (uintptr_t)data));

    out->type = managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
    return error;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *data)
{
    return IN_CONTEXT(cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)data));
}

cudaError_t cudaIpcOpenMemHandle(void **data, cudaIpcMemHandle_t handle, unsigned flags)
{
    CUipcMemHandle same;

    memcpy(&same, &handle, sizeof same);
    return IN_CONTEXT(cuIpcOpenMemHandle((CUdeviceptr *)data, same, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *data)
{
    return IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)data));
}

cudaError_t cudaMemPrefetchAsync(const void *data, size_t size, struct cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream)
{
    CUmemLocation same = {(CUmemLocationType)location.type, location.id};

    return IN_CONTEXT(cuMemPrefetchAsync((uintptr_t)data, size, same, flags, stream));
}

/* ---- Copies. With unified addressing, the addresses tell the direction. ---- */

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind direction)
{
    (void)direction;
    return IN_CONTEXT(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind direction,
                            cudaStream_t stream)
{
    (void)direction;
    return IN_CONTEXT(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, stream));
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind direction,
                              cudaStream_t stream)
{
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = (uintptr_t)from,
                          .srcPitch = from_pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = (uintptr_t)to,
                          .dstPitch = to_pitch,
                          .WidthInBytes = width,
                          .Height = height};

    (void)direction;
    return IN_CONTEXT(cuMemcpy2DAsync(&copy, stream));
}

cudaError_t cudaMemset(void *data, int byte, size_t size)
{
    return IN_CONTEXT(cuMemsetD8((uintptr_t)data, (unsigned char)byte, size));
}

cudaError_t cudaMemsetAsync(void *data, int byte, size_t size, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemsetD8Async((uintptr_t)data, (unsigned char)byte, size, stream));
}

/* ---- Streams and events ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, 0));
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamDestroy(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return IN_CONTEXT(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *arg)
{
    return IN_CONTEXT(cuLaunchHostFunc(stream, function, arg));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return IN_CONTEXT(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    return IN_CONTEXT(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    return IN_CONTEXT(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    return IN_CONTEXT(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    return IN_CONTEXT(cuGraphDestroy(graph));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return IN_CONTEXT(cuEventCreate(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return IN_CONTEXT(cuEventDestroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return IN_CONTEXT(cuEventRecord(event, stream));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return IN_CONTEXT(cuEventQuery(event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return IN_CONTEXT(cuEventSynchronize(event));
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    return IN_CONTEXT(cuEventElapsedTime(milliseconds, start, end));
}
