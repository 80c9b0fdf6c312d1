/* Slabs, posting, and sharing out credits. */
#include "net/verbs/buffers.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "mem/memory.h"

enum { SLAB_SIZE = 64 * 1024, FEWEST_IN_SLAB = 8, REFILL_BATCH = 32 };
enum { LOWEST_FLOOR = 2, CONTROL_FLOOR = 8, CONTROL_WELCOME = 120 };

struct slab {
    struct slab *next;
    struct ibv_mr *mr;
    struct buffer buffers[];
};

/* ---- Stocks ---- */

void stock_init(struct stock *stock, struct rail *rail, size_t size, size_t alignment,
                unsigned limit)
{
    *stock = (struct stock){.rail = rail, .size = size, .alignment = alignment, .limit = limit};
    list_init(&stock->free);
}

void stock_destroy(struct stock *stock)
{
    for (struct slab *slab; (slab = stock->slabs);) {
        void *bytes = slab->mr->addr;
        size_t size = slab->mr->length;
        stock->slabs = slab->next;
        ibv.dereg_mr(slab->mr);
        munmap(bytes, size);
        free(slab);
    }
}

static int map_slab(const struct stock *stock, struct slab *slab, size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (bytes == MAP_FAILED)
        return -errno;
    madvise(bytes, size, MADV_DONTFORK);
    slab->mr =
        rail_register(stock->rail, range_of(bytes, size), (uintptr_t)bytes, IBV_ACCESS_LOCAL_WRITE);
    if (slab->mr)
        return 0;

    int status = verbs_errno();
    munmap(bytes, size);
    return status;
}

static int add_slab(struct stock *stock)
{
    size_t lead = round_up(sizeof(struct packet), stock->alignment);
    size_t stride = lead + round_up(stock->size, stock->alignment);
    size_t count = SLAB_SIZE / stride > FEWEST_IN_SLAB ? SLAB_SIZE / stride : FEWEST_IN_SLAB;
    struct slab *slab = malloc(sizeof *slab + count * sizeof *slab->buffers);
    int status = slab ? map_slab(stock, slab, count * stride) : -ENOMEM;

    if (status < 0) {
        free(slab);
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        char *payload = (char *)slab->mr->addr + i * stride + lead;
        slab->buffers[i] = (struct buffer){
            .stock = stock, .packet = (struct packet *)payload - 1, .key = slab->mr->lkey};
        buffer_free(&slab->buffers[i]);
    }
    slab->next = stock->slabs;
    stock->slabs = slab;
    stock->count += (unsigned)count;
    return 0;
}

int stock_grow(struct stock *stock, unsigned wanted)
{
    int status = 0;

    while (status == 0 && stock->free_count < wanted)
        status = stock->count < stock->limit ? add_slab(stock) : -EAGAIN;
    /* Or every packet would try again. */
    if (status == -ENOMEM)
        stock->limit = stock->count;
    return status;
}

/* ---- Pools ---- */

static int post_batch(struct receive_pool *pool, unsigned count)
{
    struct ibv_recv_wr requests[REFILL_BATCH], *refused = requests;
    struct ibv_sge parts[REFILL_BATCH];

    for (unsigned i = 0; i < count; i++) {
        struct buffer *buffer = stock_take(&pool->stock);
        parts[i] =
            (struct ibv_sge){(uintptr_t)buffer->packet,
                             (uint32_t)(sizeof *buffer->packet + pool->stock.size), buffer->key};
        requests[i] = (struct ibv_recv_wr){.wr_id = (uintptr_t)buffer,
                                           .next = i + 1 < count ? &requests[i + 1] : NULL,
                                           .sg_list = &parts[i],
                                           .num_sge = 1};
    }
    pool->posted += count;

    int status = -ibv_post_srq_recv(pool->srq, requests, &refused);
    for (; status && refused; refused = refused->next, pool->posted--)
        buffer_free((struct buffer *)(uintptr_t)refused->wr_id);
    return status > 0 ? -EIO : status;
}

int receive_pool_refill(struct receive_pool *pool)
{
    size_t needed =
        min_size(pool->promised > pool->least ? pool->promised : pool->least, pool->most);

    while (pool->posted < needed) {
        unsigned count = (unsigned)min_size(pool->most - pool->posted, REFILL_BATCH);
        int status = stock_grow(&pool->stock, count);
        if (pool->stock.free_count)
            status = post_batch(pool, (unsigned)min_size(count, pool->stock.free_count));
        if (status < 0)
            return status;
    }
    return 0;
}

static int open_pool(struct receive_pool *pool, struct rail *rail, enum pool_id id,
                     const struct pool_settings *settings, size_t alignment, void *owner)
{
    unsigned most = (unsigned)min_size(settings->most, (size_t)rail->most_receives);
    struct ibv_srq_init_attr wanted = {.srq_context = owner,
                                       .attr = {.max_wr = most, .max_sge = 1}};

    *pool = (struct receive_pool){
        .id = id, .least = (unsigned)min_size(settings->least, most), .most = most};
    /* One more may be in the middle of being delivered. */
    stock_init(&pool->stock, rail, settings->size, alignment, most + 1);
    pool->srq = ibv.create_srq(rail->pd, &wanted);
    return pool->srq ? receive_pool_refill(pool) : verbs_errno();
}

int control_pool_open(struct control_pool *control, struct rail *rail, void *owner)
{
    return open_pool(&control->pool, rail, POOL_CONTROL,
                     &rail->domain.memory->settings->verbs_control, CACHE_LINE / 2, owner);
}

int eager_pool_open(struct eager_pool *eager, struct rail *rail, void *owner)
{
    return open_pool(&eager->pool, rail, POOL_EAGER, &rail->domain.memory->settings->verbs_eager,
                     EAGER_ALIGNMENT, owner);
}

void receive_pool_close(struct receive_pool *pool)
{
    if (pool->srq)
        ibv.destroy_srq(pool->srq);
    stock_destroy(&pool->stock);
    *pool = (struct receive_pool){0};
}

/* ---- Credits ---- */

/* Makes the window its floor and as much of `extra` as the pool can lend, and grants all of it. */
static uint8_t resize(struct allowance *allowance, size_t extra)
{
    struct receive_pool *pool = allowance->pool;

    pool->lent -= allowance->window - allowance->floor;
    allowance->window = (unsigned)min_size(
        allowance->floor + min_size(extra, pool->most / 2 - pool->lent), MOST_CREDITS);
    if (allowance->window < allowance->held)
        allowance->window = allowance->held;
    pool->lent += allowance->window - allowance->floor;

    unsigned credits = allowance->window - allowance->held;
    allowance->held += credits;
    pool->promised += credits;
    receive_pool_refill(pool);
    return (uint8_t)credits;
}

/* A link that falls idle keeps what it was lent, so it is lent eager buffers only once it uses
 * them. */
uint8_t allowance_open(struct allowance *allowance, struct receive_pool *pool, unsigned needed)
{
    bool control = pool->id == POOL_CONTROL;
    unsigned floor = control ? CONTROL_FLOOR : LOWEST_FLOOR;

    if (floor < needed)
        floor = needed;
    *allowance =
        (struct allowance){.pool = pool, .floor = floor, .window = floor, .needed = needed};
    pool->links++;
    return resize(allowance,
                  control ? min_size(CONTROL_WELCOME, (pool->most / 2 - pool->lent) / 8) : 0);
}

uint8_t allowance_grant(struct allowance *allowance)
{
    const struct receive_pool *pool = allowance->pool;

    return resize(allowance, pool->most / 2 / (pool->links > 2 ? pool->links : 2));
}

void allowance_close(struct allowance *allowance)
{
    struct receive_pool *pool = allowance->pool;

    if (!pool)
        return;
    pool->links--;
    pool->lent -= allowance->window - allowance->floor;
    pool->promised -= allowance->held;
}
