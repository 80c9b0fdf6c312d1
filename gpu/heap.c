/* Segments of device and managed memory. They come from cuMemAlloc, so that they can be shared. */
#include "gpu/heap.h"

#include <stdlib.h>

#include "gpu/chores.h"
#include "gpu/device.h"
#include "runtime/error.h"

/* The driver maps and shares whole pages of this size. */
enum { DEVICE_PAGE = 2 << 20 };

/* A segment's token. It is made with the segment, so that releasing one cannot fail. */
struct chunk {
    struct list node;
    struct device *device;
    CUdeviceptr address;
};

static struct device_pool *pool_of(struct backing *backing)
{
    return CONTAINER_OF(backing, struct device_pool, backing);
}

static struct chunk *new_chunk(struct backing *backing, size_t size)
{
    struct chunk *chunk = malloc(sizeof *chunk);
    struct device *device = pool_of(backing)->device;
    struct visit visit;
    CUresult result = chunk ? driver_enter(&visit, device->context) : CUDA_ERROR_OUT_OF_MEMORY;

    if (!result) {
        chunk->device = device;
        result = backing->kind == LEAT_DEVICE
                     ? driver.cuMemAlloc(&chunk->address, size)
                     : driver.cuMemAllocManaged(&chunk->address, size, CU_MEM_ATTACH_GLOBAL);
        driver_leave(&visit);
    }
    if (!result)
        return chunk;
    error_write("leat_alloc: no segment of %zu bytes from CUDA: %s", size, driver_message(result));
    free(chunk);
    return NULL;
}

static void unmap(struct backing *backing, uint64_t token)
{
    struct gpu *gpu = pool_of(backing)->device->gpu;
    struct chunk *chunk = (struct chunk *)(uintptr_t)token;

    pthread_mutex_lock(&gpu->lock);
    list_append(&gpu->doomed, &chunk->node);
    chores_try(gpu, NULL);
    pthread_mutex_unlock(&gpu->lock);
}

/* CUDA promises an alignment of only 256 bytes, though whole pages get a page's. */
static void *map(struct backing *backing, size_t size, uint64_t *token)
{
    struct chunk *chunk = new_chunk(backing, size);

    if (chunk && chunk->address % SEGMENT_UNIT) {
        unmap(backing, (uintptr_t)chunk);
        chunk = new_chunk(backing, size + SEGMENT_UNIT);
    }
    *token = (uintptr_t)chunk;
    return chunk ? host_address(round_up(chunk->address, SEGMENT_UNIT)) : NULL;
}

void heap_free_doomed(struct gpu *gpu)
{
    LIST_FOR_EACH (node, &gpu->doomed) {
        struct chunk *chunk = CONTAINER_OF(node, struct chunk, node);
        struct visit visit;
        if (device_enter(chunk->device, &visit)) {
            driver.cuMemFree(chunk->address);
            driver_leave(&visit);
        }
        free(chunk);
    }
    list_init(&gpu->doomed);
}

static struct pool *pool_on(struct device *device, leat_memory_kind kind)
{
    struct device_pool *own = &device->pools[kind];

    pthread_mutex_lock(&device->gpu->lock);
    if (!own->pool && (own->pool = pool_create(device->gpu->memory, NULL))) {
        own->backing = (struct backing){kind, DEVICE_PAGE, map, unmap};
        own->device = device;
        own->pool->backing = &own->backing;
    }
    struct pool *pool = own->pool;
    pthread_mutex_unlock(&device->gpu->lock);
    return pool;
}

struct pool *heap_pool(leat_loop *loop, leat_memory_kind kind)
{
    CUcontext context = device_default_context();
    struct device *device;
    CUresult result = device_get(loop->gpu->gpu, context, &device);
    struct pool *pool = result ? NULL : pool_on(device, kind);

    if (!pool)
        error_write("leat_alloc: %s", !context ? NO_CONTEXT
                                      : result ? driver_message(result)
                                               : "no memory for a pool");
    return pool;
}

struct device *heap_device(const struct gpu *gpu, const struct segment *segment)
{
    struct device *device = segment && segment->backing ? pool_of(segment->backing)->device : NULL;

    return device && device->gpu == gpu ? device : NULL;
}

void heap_close(struct gpu *gpu)
{
    for (int i = 0; i < load_relaxed(&gpu->device_count); i++)
        for (int kind = 0; kind < KIND_COUNT; kind++)
            pool_destroy(gpu->devices[i]->pools[kind].pool);
    heap_free_doomed(gpu);
}
