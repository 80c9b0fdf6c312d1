/* A piece's life, and its steps. */
#include "net/piece.h"

/* A device's copy takes microseconds to start, so long transfers give it longer pieces. */
enum { DEVICE_PIECES = 8, DEVICE_CHUNKS = 16 };

static leat_loop *loop_of(const struct transfer *transfer)
{
    return transfer->endpoint->net->station.loop;
}

size_t piece_length(const struct transfer *transfer, size_t left)
{
    size_t chunk = loop_of(transfer)->settings->copy_chunk, chunks = 1;

    while (!buffer_is_host(&transfer->buffer) && chunks < DEVICE_CHUNKS &&
           chunks * chunk < transfer->length / DEVICE_PIECES)
        chunks *= 2;
    return min_size(chunks * chunk, left);
}

struct piece *piece_create(struct transfer *transfer, size_t length, bool staged)
{
    leat_loop *loop = loop_of(transfer);
    struct piece *piece = pool_alloc(loop->pool, sizeof *piece);

    if (!piece)
        return NULL;
    *piece = (struct piece){.transfer = transfer, .start = transfer->issued, .length = length};
    if (staged && !(piece->stage = stage_take(loop, transfer->buffer.kind, length))) {
        pool_free(piece);
        return NULL;
    }
    list_append(&transfer->pieces, &piece->node);
    transfer->piece_count++;
    return piece;
}

static void destroy(struct piece *piece)
{
    if (piece->stage)
        stage_return(loop_of(piece->transfer), piece->transfer->buffer.kind, piece->stage);
    pool_free(piece);
}

static void set_status(struct piece *piece, int status)
{
    piece->transfer->busy += (unsigned)(status == LEAT_PENDING);
    piece->transfer->busy -= (unsigned)(piece->status == LEAT_PENDING);
    piece->status = status;
}

void piece_drop(struct piece *piece)
{
    list_remove(&piece->node);
    piece->transfer->piece_count--;
    piece->dropped = true;
    if (piece->conceal)
        set_status(piece, piece->conceal(&piece->exposure) ? 0 : LEAT_PENDING);
    if (piece->status != LEAT_PENDING)
        destroy(piece);
}

void pieces_drop(struct transfer *transfer)
{
    LIST_FOR_EACH (node, &transfer->pieces)
        piece_drop(CONTAINER_OF(node, struct piece, node));
}

static void settle(struct piece *piece, int status)
{
    struct transfer *transfer = piece->transfer;

    set_status(piece, status);
    if (piece->dropped)
        destroy(piece);
    transfer_wake(transfer);
}

/* ---- Copies ---- */

static void on_copied(struct copy *copy, int status, const char *cause)
{
    struct piece *piece = CONTAINER_OF(copy, struct piece, copy);

    if (status < 0)
        transfer_fail(piece->transfer, status, cause);
    settle(piece, 0);
}

static void copy(struct piece *piece, const struct buffer *to, size_t to_start,
                 const struct buffer *from, size_t from_start)
{
    piece->copy = (struct copy){.to = buffer_span(to, to_start),
                                .from = buffer_span(from, from_start),
                                .to_kind = to->kind,
                                .from_kind = from->kind,
                                .length = piece->length,
                                .done = on_copied};
    set_status(piece, copy_begin(loop_of(piece->transfer), &piece->copy));
}

void piece_pack(struct piece *piece)
{
    struct buffer stage = host_buffer(piece->stage);

    net_count(piece->transfer->endpoint->net, COUNTER_NET_BYTES_STAGED, piece->length);
    copy(piece, &stage, 0, &piece->transfer->buffer, piece->start);
}

static struct stretch packing_of(const struct piece *piece)
{
    return (struct stretch){
        {.base = piece->stage}, buffer_span(&piece->transfer->buffer, piece->start), piece->length};
}

void piece_pack_twins(struct piece *piece, struct piece *twin)
{
    struct net *net = piece->transfer->endpoint->net;

    net_count(net, COUNTER_NET_BYTES_STAGED, piece->length + twin->length);
    net_count(net, COUNTER_NET_BYTES_TWINNED, piece->length + twin->length);
    layout_pack_twins((struct stretch[]){packing_of(piece), packing_of(twin)});
}

void piece_fetch(struct piece *piece, const struct buffer *from, size_t start)
{
    copy(piece, &piece->transfer->buffer, piece->start, from, start);
}

void piece_unpack(struct piece *piece)
{
    struct buffer stage = host_buffer(piece->stage);

    net_count(piece->transfer->endpoint->net, COUNTER_NET_BYTES_STAGED, piece->length);
    piece_fetch(piece, &stage, 0);
}

/* ---- RDMA ---- */

static char *contiguous_bytes(const struct piece *piece)
{
    return piece->stage ? piece->stage : piece->transfer->buffer.base + piece->start;
}

static void on_exposed(struct exposure *exposure, int status)
{
    struct piece *piece = CONTAINER_OF(exposure, struct piece, exposure);

    if (status < 0)
        piece->conceal = NULL;
    settle(piece, status);
}

void piece_expose(struct piece *piece)
{
    struct link *link = piece->transfer->endpoint->link;

    piece->exposure = (struct exposure){.ready = on_exposed};
    set_status(piece,
               link->ops->expose(link, &piece->exposure, contiguous_bytes(piece), piece->length));
    piece->conceal = piece->status < 0 ? NULL : link->ops->conceal;
}

static void on_posted(struct rdma *rdma, int status)
{
    struct piece *piece = CONTAINER_OF(rdma, struct piece, rdma);

    if (status == 0)
        net_count(piece->transfer->endpoint->net, COUNTER_NET_BYTES_RDMA, piece->length);
    settle(piece, status);
}

void piece_post(struct piece *piece, enum direction direction, struct window remote, bool users_key)
{
    struct link *link = piece->transfer->endpoint->link;

    piece->rdma = (struct rdma){.direction = direction,
                                .local = contiguous_bytes(piece),
                                .length = piece->length,
                                .remote = remote,
                                .users_key = users_key,
                                .done = on_posted};
    set_status(piece, LEAT_PENDING);
    link->ops->post(link, &piece->rdma);
}
