/* CUDA IPC, and the cache of imports.
 *
 * An import is named by its rank and its buffer id, which that process never uses again. So a hit
 * is never stale, and an import whose addresses overlap those of a newer one is known to be dead.
 * Invariant: at most LEAT_CUDA_IMPORTS are open, and at most twice as many are listed. */
#include "gpu/ipc.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/chores.h"
#include "gpu/device.h"
#include "runtime/peer.h"

/* A whole allocation, since only that can be shared, and a place in it. */
struct offer {
    CUipcMemHandle handle;
    uint64_t id, base, size, offset;
};

_Static_assert(sizeof(struct offer) == sizeof(struct share), "a share is an offer");

struct import {
    struct list node;
    struct range_node here; /* while it is open */
    enum { WANTED, OPEN, REFUSED } state;
    int rank;
    struct offer offer;
    struct device *device;
    unsigned users;
};

/* Stream-ordered and virtual-memory allocations have no such handle, and the driver says so. */
static const struct exported *export_of(struct gpu_loop *loop, const struct pointer *pointer)
{
    struct exported *exported = &loop->exports[pointer->id % EXPORTS];
    struct visit visit;

    if (exported->state != EXPORT_NONE && exported->id == pointer->id)
        return exported;
    exported->id = pointer->id;
    exported->state = EXPORT_REFUSED;
    if (pointer->context && driver_enter(&visit, pointer->context) == CUDA_SUCCESS) {
        if (driver.cuIpcGetMemHandle(&exported->handle, pointer->base) == CUDA_SUCCESS)
            exported->state = EXPORT_MADE;
        driver_leave(&visit);
    }
    return exported;
}

bool ipc_share(leat_loop *loop, struct range range, struct share *share)
{
    if (!loop->settings->cuda_imports)
        return false;

    struct pointer pointer = driver_pointer((void *)range.start);
    if (pointer.type != CU_MEMORYTYPE_DEVICE || pointer.managed ||
        !range_covers(range_of(host_address(pointer.base), pointer.size), range))
        return false;

    const struct exported *exported = export_of(loop->gpu, &pointer);
    struct offer offer = {exported->handle, pointer.id, pointer.base, pointer.size,
                          range.start - pointer.base};
    memcpy(share, &offer, sizeof offer);
    return exported->state == EXPORT_MADE;
}

static struct import *import_at(struct list *node)
{
    return CONTAINER_OF(node, struct import, node);
}

/* In a calm, if it is open. `loop` may be NULL. */
static void drop(struct gpu *gpu, struct gpu_loop *loop, struct import *import)
{
    struct visit visit;

    if (import->state == OPEN) {
        if (device_enter(import->device, &visit)) {
            driver.cuIpcCloseMemHandle(import->here.range.start);
            driver_leave(&visit);
        }
        range_tree_remove(&gpu->imported, &import->here);
        if (loop)
            gpu_count(loop, COUNTER_CUDA_IPC_CLOSES, 1);
    }
    list_unlink(&import->node);
    free(import);
}

static bool is_replaced_by(const struct import *old, const struct import *import)
{
    return old != import && old->rank == import->rank &&
           old->offer.base < import->offer.base + import->offer.size &&
           import->offer.base < old->offer.base + old->offer.size;
}

/* Among those that are open, or those that are not, drops what the import replaces, and then the
 * least used until there is room for it. False if one that would have to go is in use. */
static bool make_way(struct gpu_loop *loop, const struct import *import, bool open)
{
    struct gpu *gpu = loop->gpu;
    uint64_t kept = 0, limit = gpu->memory->settings->cuda_imports;
    bool in_the_way = false;

    LIST_FOR_EACH (node, &gpu->imports) {
        struct import *old = import_at(node);
        if (old == import || (old->state == OPEN) != open)
            continue;
        if (is_replaced_by(old, import) && !old->users) {
            drop(gpu, loop, old);
            continue;
        }
        in_the_way |= is_replaced_by(old, import);
        kept++;
    }
    for (struct list *node = gpu->imports.previous; kept >= limit && node != &gpu->imports;) {
        struct import *old = import_at(node);
        node = node->previous;
        if (old != import && (old->state == OPEN) == open && !old->users) {
            drop(gpu, loop, old);
            kept--;
        }
    }
    return !in_the_way && kept < limit;
}

/* The size is the driver's, since the peer's word is not to be trusted. */
static CUresult open_handle(struct import *import)
{
    CUdeviceptr address, base = 0;
    size_t size = 0;
    struct visit visit;
    CUresult result = driver_enter(&visit, import->device->context);

    if (result)
        return result;
    result = driver.cuIpcOpenMemHandle(&address, import->offer.handle,
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (!result && (result = driver.cuMemGetAddressRange(&base, &size, address)))
        driver.cuIpcCloseMemHandle(address);
    driver_leave(&visit);
    if (!result)
        import->here.range =
            range_of(host_address(address), min_size(base + size - address, import->offer.size));
    return result;
}

/* The driver maps whole pages, so a dead import can be in the way although its bytes are not. */
static CUresult open_or_clear_and_open(struct gpu_loop *loop, struct import *import)
{
    CUresult result = open_handle(import);

    if (result != CUDA_ERROR_ALREADY_MAPPED)
        return result;
    LIST_FOR_EACH (node, &loop->gpu->imports) {
        struct import *old = import_at(node);
        if (old->state == OPEN && old->rank == import->rank && !old->users)
            drop(loop->gpu, loop, old);
    }
    return open_handle(import);
}

static struct import *first_wanted(struct gpu *gpu)
{
    LIST_FOR_EACH (node, &gpu->imports)
        if (import_at(node)->state == WANTED)
            return import_at(node);
    return NULL;
}

/* A refusal is remembered, so that a steady loop does not ask again. A lack of room is not. */
void ipc_open_wanted(struct gpu_loop *loop)
{
    for (struct import *import; (import = first_wanted(loop->gpu));) {
        if (!make_way(loop, import, true)) {
            drop(loop->gpu, loop, import);
        } else if (open_or_clear_and_open(loop, import) == CUDA_SUCCESS) {
            import->state = OPEN;
            range_tree_add(&loop->gpu->imported, &import->here);
            gpu_count(loop, COUNTER_CUDA_IPC_OPENS, 1);
        } else {
            import->state = REFUSED;
        }
    }
}

static struct import *find(struct gpu *gpu, int rank, uint64_t id)
{
    LIST_FOR_EACH (node, &gpu->imports) {
        struct import *import = import_at(node);
        if (import->offer.id == id && import->rank == rank) {
            list_unlink(node);
            list_prepend(&gpu->imports, node);
            return import;
        }
    }
    return NULL;
}

static struct import *want(struct gpu_loop *loop, const struct import *wish)
{
    struct import *import = malloc(sizeof *import);

    if (!import)
        return NULL;
    *import = *wish;
    list_prepend(&loop->gpu->imports, &import->node);
    make_way(loop, import, false);
    chores_try(loop->gpu, loop);
    return find(loop->gpu, wish->rank, wish->offer.id);
}

void *ipc_import(leat_loop *loop, int peer, const struct share *share, size_t length)
{
    struct gpu *gpu = loop->gpu->gpu;
    struct import wish = {.rank = peer_rank(peer)};
    char *data = NULL;

    if (!loop->settings->cuda_imports || !(wish.device = device_nearest(loop->gpu)))
        return NULL;
    memcpy(&wish.offer, share, sizeof wish.offer);
    chores_do(loop->gpu);
    pthread_mutex_lock(&gpu->lock);
    struct import *import = find(gpu, wish.rank, wish.offer.id);
    if (!import)
        import = want(loop->gpu, &wish);
    else if (import->state == OPEN)
        gpu_count(loop->gpu, COUNTER_CUDA_IPC_HITS, 1);
    if (import && import->state == OPEN &&
        range_fits(wish.offer.offset, length ? length : 1, range_size(import->here.range))) {
        import->users++;
        data = (char *)import->here.range.start + wish.offer.offset;
    }
    pthread_mutex_unlock(&gpu->lock);
    return data;
}

static struct import *import_over(const struct gpu *gpu, const void *data)
{
    struct range_node *node = range_tree_covering(&gpu->imported, range_of(data, 1), NULL);

    return node ? CONTAINER_OF(node, struct import, here) : NULL;
}

void ipc_release(leat_loop *loop, void *imported)
{
    struct gpu *gpu = loop->gpu->gpu;

    pthread_mutex_lock(&gpu->lock);
    struct import *import = import_over(gpu, imported);
    if (import)
        import->users--;
    pthread_mutex_unlock(&gpu->lock);
}

struct device *ipc_device(struct gpu *gpu, const void *data)
{
    pthread_mutex_lock(&gpu->lock);
    const struct import *import = import_over(gpu, data);
    struct device *device = import ? import->device : NULL;
    pthread_mutex_unlock(&gpu->lock);
    return device;
}

void ipc_close(struct gpu *gpu)
{
    LIST_FOR_EACH (node, &gpu->imports)
        drop(gpu, NULL, import_at(node));
}
