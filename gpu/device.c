/* Opening and closing devices. */
#include "gpu/device.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/lane.h"
#include "gpu/pack.h"
#include "mem/background.h"

static const char pack_ptx[] = {
#include <pack_ptx.inc>
    0};

/* With unified addressing, every device reaches it at the host's address. */
static CUresult alloc_pinned(size_t size, void **memory)
{
    return driver.cuMemHostAlloc(memory, size,
                                 CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

/* Only a launch is sure to have finished a lazy load. */
static CUresult load_kernel(struct device *device)
{
    CUstream stream = device->ports[0].lanes[0].stream;
    CUresult result = driver.cuModuleLoadData(&device->module, pack_ptx);

    if (!result)
        result = driver.cuModuleGetFunction(&device->pack, device->module, PACK_KERNEL);
    return result ? result : lane_launch(device, stream, &(struct pack){.unit = 1});
}

/* The priority lets a copy's kernel in ahead of the queued blocks of the program's. */
static CUresult open_lanes(struct device *device)
{
    int least, greatest;
    CUresult result = driver.cuCtxGetStreamPriorityRange(&least, &greatest);

    for (int i = 0; !result && i < device->gpu->loop_count * LANES; i++)
        result = driver.cuStreamCreateWithPriority(
            &device->ports[i / LANES].lanes[i % LANES].stream, CU_STREAM_NON_BLOCKING, greatest);
    return result;
}

static CUresult equip(struct device *device)
{
    struct gpu *gpu = device->gpu;
    void *memory;
    CUresult result = driver.cuCtxGetId(device->context, &device->context_id);

    if (result || (result = open_lanes(device)) ||
        (result = alloc_pinned(MAX_GATES * sizeof *device->words, &memory)))
        return result;
    device->words = memset(memory, 0, MAX_GATES * sizeof *device->words);
    if (!load_relaxed(&gpu->device_count)) {
        result = alloc_pinned((size_t)gpu->loop_count * BOUNCES * sizeof *gpu->bounces, &memory);
        if (result)
            return result;
        gpu->bounces = memory;
    }
    /* A driver without its PTX compiler still has its copy engines. */
    device->why_no_pack = load_kernel(device);
    return CUDA_SUCCESS;
}

static void destroy_event(CUevent event)
{
    if (event)
        driver.cuEventDestroy(event);
}

static void close_port(struct port *port)
{
    for (int i = 0; i < MAX_PIECES; i++)
        destroy_event(port->events[i]);
    for (int i = 0; i < LANES; i++) {
        destroy_event(port->lanes[i].probe.event);
        if (port->lanes[i].stream)
            driver.cuStreamDestroy(port->lanes[i].stream);
    }
}

static void unequip(struct device *device)
{
    for (int i = 0; i < device->gpu->loop_count; i++)
        close_port(&device->ports[i]);
    for (int i = 0; i < MAX_GATES; i++)
        destroy_event(device->gates[i].arrival.event);
    if (device->module)
        driver.cuModuleUnload(device->module);
    if (device->words)
        driver.cuMemFreeHost((void *)device->words);
}

struct opening {
    struct device *device;
    CUresult result;
};

static void *run_opening(void *arg)
{
    struct opening *opening = arg;
    struct visit visit;

    opening->result = driver_enter(&visit, opening->device->context);
    if (opening->result)
        return NULL;
    opening->result = equip(opening->device);
    if (opening->result)
        unequip(opening->device);
    driver_leave(&visit);
    return NULL;
}

static CUresult add_device(struct gpu *gpu, CUcontext context, struct device **added)
{
    int count = load_relaxed(&gpu->device_count);
    size_t size = sizeof **added + (size_t)gpu->loop_count * sizeof(struct port);
    struct opening opening = {.device = count < MAX_DEVICES ? calloc(1, size) : NULL};
    struct device *device = opening.device;
    pthread_t thread;

    if (!device)
        return CUDA_ERROR_OUT_OF_MEMORY;
    device->gpu = gpu;
    device->context = context;
    /* A coroutine's stack is no place for the driver's compiler. */
    if (this_thread.coroutine && background_start(&thread, "leat-cuda", run_opening, &opening) == 0)
        pthread_join(thread, NULL);
    else
        run_opening(&opening);
    if (opening.result) {
        free(device);
        return opening.result;
    }
    pthread_mutex_init(&device->submit_lock, NULL);
    *added = gpu->devices[count] = device;
    store_release(&gpu->device_count, count + 1);
    return CUDA_SUCCESS;
}

static struct device *find(struct gpu *gpu, CUcontext context)
{
    for (int i = load_acquire(&gpu->device_count); i-- > 0;)
        if (gpu->devices[i]->context == context)
            return gpu->devices[i];
    return NULL;
}

CUresult device_get(struct gpu *gpu, CUcontext context, struct device **device)
{
    CUresult result = CUDA_SUCCESS;

    *device = find(gpu, context);
    if (*device)
        return result;
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&gpu->lock);
    *device = find(gpu, context);
    if (!*device)
        result = add_device(gpu, context, device);
    pthread_mutex_unlock(&gpu->lock);
    return result;
}

void devices_open_all(struct gpu *gpu)
{
    struct device *device;
    int count = 0;

    driver.cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count && load_relaxed(&gpu->device_count) < count; ordinal++)
        device_get(gpu, driver_context_on(ordinal), &device);
}

struct device *device_nearest(struct gpu_loop *loop)
{
    struct device *device;

    if (loop->last_device)
        return loop->last_device;
    return device_get(loop->gpu, driver_any_context(), &device) ? NULL : device;
}

CUcontext device_default_context(void)
{
    CUcontext context = driver_current_context();

    return context ? context : driver_context_on(0);
}

static bool is_alive(const struct device *device)
{
    unsigned long long id;
    CUresult result = driver.cuCtxGetId(device->context, &id);

    /* After a fault the handles are still good. */
    return result ? driver_is_fault(result) : id == device->context_id;
}

/* A stream of the program's may have yet to read the word of a gate that is open. */
void device_drain(struct device *device)
{
    struct visit visit;

    device->is_gone = !is_alive(device);
    if (device_enter(device, &visit)) {
        driver.cuCtxSynchronize();
        driver_leave(&visit);
    }
}

bool device_enter(const struct device *device, struct visit *visit)
{
    return !device->is_gone && driver_enter(visit, device->context) == CUDA_SUCCESS;
}

void devices_close(struct gpu *gpu)
{
    for (int i = load_relaxed(&gpu->device_count); i-- > 0;) {
        struct device *device = gpu->devices[i];
        struct visit visit;
        if (device_enter(device, &visit)) {
            unequip(device);
            if (i == 0)
                driver.cuMemFreeHost(gpu->bounces);
            driver_leave(&visit);
        }
        pthread_mutex_destroy(&device->submit_lock);
        free(device);
    }
}
