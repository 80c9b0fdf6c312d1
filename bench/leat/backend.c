/* Start-up, memory and regions of bench/backend.h, on Leat. */
#include "bench/backend.h"

#include "bench/heap.h"
#include "bench/test.h"

const char backend_library[] = "Leat";
const char backend_launcher[] = "leat-run -n 2 --bind";

struct backend backend;

static struct {
    void *data;
    enum memory memory;
    leat_region *handle;
} region;

static void complete(leat_future *future, const char *what)
{
    require(leat_await(leat_submit(backend.loop, future)), what);
}

const char *backend_version(void)
{
    return leat_version();
}

void backend_start(int *rank, int *ranks)
{
    require(leat_init(&backend.world, NULL), "init");
    *rank = leat_rank(backend.world);
    *ranks = leat_ranks(backend.world);
    backend.loop = leat_get_loop(backend.world, 0);
    backend.peer = 1 - *rank;
}

void backend_stop(void)
{
    require(leat_finalize(backend.world), "finalize");
}

void *backend_alloc(size_t size)
{
    void *data = leat_alloc(backend.loop, size, LEAT_HOST);
    if (!data)
        fail("cannot allocate %zu bytes of pool memory", size);
    return data;
}

void backend_free(void *data)
{
    leat_free(data);
}

void *backend_region_create(size_t size, enum memory memory)
{
    region.memory = memory;
    region.data = memory == MEMORY_POOL ? backend_alloc(size) : heap_alloc(size);
    leat_future future;
    complete(leat_prep_register(&future, region.data, size, LEAT_REMOTE_READ, &region.handle),
             "register");

    leat_key key;
    leat_region_key(region.handle, &key);
    backend_start_send(&future, TAG_CONTROL, &key, sizeof key);
    backend_recv(TAG_CONTROL, &backend.peer_key, sizeof backend.peer_key);
    backend_wait_all(&future, 1);
    return region.data;
}

void backend_region_destroy(void)
{
    leat_future future;
    complete(leat_prep_deregister(&future, region.handle), "deregister");
    if (region.memory == MEMORY_POOL)
        backend_free(region.data);
    else
        free(region.data);
}

void backend_region_written(void)
{
    /* The message that follows orders the stores. */
}
