/* Start-up, memory and regions of bench/backend.h, on UCX. */
#include "bench/backend.h"

#include <string.h>

#include "bench/heap.h"
#include "bench/launcher/launcher.h"
#include "bench/test.h"
#include "world/launch.h"

const char backend_library[] = "UCX";
const char backend_launcher[] = "leat-run -n 2 --bind";
const struct test *const backend_tests[] = {NULL};

struct backend backend;

static ucp_context_h context;
static int own_rank, job_ranks;
static struct mapping region;
static enum memory region_memory;

/* A worker's address or a packed key, in a size that is the same on both ranks. */
struct parcel {
    uint64_t address;
    char packed[LAUNCH_MAX_LENGTH - sizeof(uint64_t)];
};

static void progress(void)
{
    ucp_worker_progress(backend.worker);
}

/* Returns the other rank's parcel. */
static struct parcel trade(const void *address, const void *packed, size_t length)
{
    struct parcel mine = {.address = (uintptr_t)address}, both[2];
    if (length > sizeof mine.packed)
        fail("an address or key of %zu bytes is too long; name fewer transports in UCX_TLS",
             length);
    memcpy(mine.packed, packed, length);
    launcher_allgather(&mine, both, sizeof mine, progress);
    return both[1 - own_rank];
}

static void barrier(void)
{
    char mine = 0, *all = heap_alloc((size_t)job_ranks);
    launcher_allgather(&mine, all, sizeof mine, progress);
    free(all);
}

static void connect_to_peer(void)
{
    ucp_address_t *address;
    size_t length;
    require(ucp_worker_get_address(backend.worker, &address, &length), "get the worker's address");
    struct parcel peer = trade(NULL, address, length);
    ucp_worker_release_address(backend.worker, address);

    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = (const ucp_address_t *)peer.packed,
    };
    require(ucp_ep_create(backend.worker, &params, &backend.endpoint), "connect");
}

/* Registers `data`, or has UCX allocate when that is NULL. */
static struct mapping map(void *data, size_t size)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = data,
        .length = size,
        .flags = data ? 0 : UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_h handle;
    require(ucp_mem_map(context, &params, &handle), "map memory");
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    require(ucp_mem_query(handle, &attributes), "query memory");
    return (struct mapping){
        .data = data ? data : attributes.address, .size = size, .handle = handle};
}

static void unmap(struct mapping *mapping)
{
    require(ucp_mem_unmap(context, mapping->handle), "unmap memory");
    *mapping = (struct mapping){0};
}

const char *backend_version(void)
{
    return ucp_get_version_string();
}

void backend_start(int *rank, int *ranks)
{
    launcher_join(&own_rank, &job_ranks);
    *rank = own_rank;
    *ranks = job_ranks;

    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA,
        .estimated_num_eps = 2,
        .estimated_num_ppn = 2,
    };
    require(ucp_init(&params, NULL, &context), "init");
    ucp_worker_params_t worker_params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SINGLE,
    };
    require(ucp_worker_create(context, &worker_params, &backend.worker), "create a worker");
    if (job_ranks == 2)
        connect_to_peer();
}

void backend_stop(void)
{
    if (backend.endpoint)
        wait_for(ucp_ep_close_nbx(backend.endpoint, &(ucp_request_param_t){0}), "disconnect");
    barrier();
    ucp_worker_destroy(backend.worker);
    ucp_cleanup(context);
}

void *backend_alloc(size_t size)
{
    backend.pool = map(NULL, size);
    return backend.pool.data;
}

void backend_free(void *data)
{
    (void)data;
    unmap(&backend.pool);
}

void *backend_region_create(size_t size, enum memory memory)
{
    region_memory = memory;
    region = map(memory == MEMORY_POOL ? NULL : heap_alloc(size), size);

    void *packed;
    size_t length;
    require(ucp_rkey_pack(context, region.handle, &packed, &length), "pack a key");
    struct parcel peer = trade(region.data, packed, length);
    ucp_rkey_buffer_release(packed);

    backend.peer_address = peer.address;
    require(ucp_ep_rkey_unpack(backend.endpoint, peer.packed, &backend.peer_key), "unpack a key");
    return region.data;
}

void backend_region_destroy(void)
{
    ucp_rkey_destroy(backend.peer_key);
    barrier();
    void *data = region.data;
    unmap(&region);
    if (region_memory == MEMORY_MALLOC)
        free(data);
}

void backend_region_written(void)
{
    /* The message that follows orders the stores. */
}
