/* The shared-memory transport's table, and the lives of its state and its links. */
#include "net/shm/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "mem/shared_file.h"
#include "net/shm/state.h"
#include "runtime/descriptor.h"
#include "runtime/error.h"

static int shm_open_transport(struct station *station, struct transport **transport)
{
    struct shm *shm = calloc(1, sizeof *shm);

    /* A pair of lines to itself. It is never freed, since a peer may ring at any time. */
    _Atomic uint64_t *board = pool_alloc(station->loop->pool, 2 * CACHE_LINE);
    if (!shm || !board) {
        free(shm);
        return error_set(-ENOMEM, "no memory for the shm transport; check ulimit -v and ulimit -f");
    }
    store_relaxed(board, 0);
    shm->board = board;
    shm->transport.ops = &shm_transport;
    shm->station = station;
    shm->loop = station->loop;
    list_init(&shm->hot);
    list_init(&shm->blocked);
    list_init(&shm->visitors);
    list_init(&shm->grown);
    for (int bell = 0; bell < BOARD_BELLS; bell++)
        list_init(&shm->retired[bell]);

    int status = shm_listen(shm);
    if (status < 0) {
        free(shm);
        return error_set(status, "the shm transport cannot listen on a Unix socket: %s",
                         leat_strerror(status));
    }
    source_add(shm->loop, &shm->source, &shm_source_ops);
    *transport = &shm->transport;
    return 0;
}

static void shm_close(struct transport *transport)
{
    struct shm *shm = CONTAINER_OF(transport, struct shm, transport);

    shm_stop_listening(shm);
    timer_stop(&shm->loop->timers, &shm->trim);
    source_remove(shm->loop, &shm->source);
    free(shm);
}

static bool shm_reaches(const struct station *station, int peer, const struct address *address)
{
    (void)peer;
    return address->identity.host == station->job->self.identity.host;
}

static void shm_disconnect(struct link *base)
{
    struct shm_link *link = shm_link_of(base);

    shm_close_sockets(link);
    descriptor_close(link->ring_fd);
    list_remove(&link->in_node);
    list_remove(&link->blocked_node);
    list_remove(&link->grown_node);
    if (link->out.ring)
        munmap(link->out.ring, shm_ring_bytes(link->out.buffer_size));
    if (link->in.ring)
        munmap(link->in.ring, shm_ring_bytes(link->in.buffer_size));
    if (link->arena)
        munmap(link->arena, link->arena_mapped);
    free(link);
}

static int create_ring(struct shm_link *link)
{
    uint32_t buffer_size = RING_MIN_BUFFER;

    while (buffer_size < link->shm->loop->settings->shm_ring_size)
        buffer_size *= 2;
    link->ring_fd = shared_file_create("leat-ring", shm_ring_bytes(buffer_size));
    if (link->ring_fd < 0)
        return link->ring_fd;

    struct ring *ring = shared_file_map(link->ring_fd, 0, shm_ring_bytes(buffer_size));
    if (!ring)
        return -ENOMEM;
    link->out = ring_create(ring, buffer_size);
    store_relaxed(&ring->words.closed, 1);
    link->link.mine = &ring->words;
    link->link.ring = &link->out;
    return 0;
}

/* Links share these at random, which can only hide a race from TSan, never invent one. */
static void *tsan_word_for(int peer, int other)
{
    static uint64_t words[61];

    return &words[((unsigned)peer + (unsigned)other) % COUNT_OF(words)];
}

static int shm_connect(struct transport *transport, int peer, const struct address *address,
                       struct link **connected)
{
    struct shm *shm = CONTAINER_OF(transport, struct shm, transport);
    struct shm_link *link = malloc(sizeof *link);

    if (!link)
        return -ENOMEM;
    *link = (struct shm_link){
        .link = {.ops = &shm_transport,
                 .lifeline = -1,
                 .direct = shm->loop->settings->shm_direct != DIRECT_NONE,
                 .tsan_word = tsan_word_for(peer, shm->station->peer)},
        .shm = shm,
        .peer = peer,
        .identity = address->identity,
        .out_socket = -1,
        .in_socket = -1,
        .same_world = peer_rank(peer) == shm->station->job->rank,
    };
    list_init(&link->in_node);
    list_init(&link->blocked_node);
    list_init(&link->grown_node);

    int status = create_ring(link);
    if (status == 0)
        status = shm_dial(link);
    if (status < 0) {
        shm_disconnect(&link->link);
        return status;
    }
    *connected = &link->link;
    return 0;
}

const struct transport_ops shm_transport = {
    .name = "shm",
    .bit = TRANSPORT_SHM,
    .open = shm_open_transport,
    .close = shm_close,
    .reaches = shm_reaches,
    .connect = shm_connect,
    .disconnect = shm_disconnect,
    .send = shm_send,
    .ring_doorbell = shm_ring_doorbell,
    .refresh = shm_refresh,
    .view = shm_view,
    .copy = shm_copy,
};
