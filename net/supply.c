/* Supplying bytes by one grant, by grants of staged pieces, or as frames.
 *
 * Invariant: the partner has taken the bytes before `moved`, has grants for those before `granted`,
 * and pieces exist up to `issued`. It turns to frames, or reports a failure, only when no grant is
 * outstanding, so neither crosses an answer from the partner. */
#include "net/supply.h"

#include "net/outbox.h"
#include "net/piece.h"

/* ---- Grants ---- */

/* The piece that covers it all stays until the partner is done or has asked for other means. */
static void grant_window(struct transfer *transfer, struct grant *grant)
{
    struct piece *whole = piece_first(transfer);

    if (!whole && !transfer->buffer.layout &&
        (whole = piece_create(transfer, transfer->length, false)))
        piece_expose(whole);
    if (whole && whole->status == 0) {
        grant->way = GRANT_WINDOW;
        grant->window = whole->exposure.window;
    }
}

static void grant_to_process(const struct station *station, const struct buffer *buffer,
                             size_t length, struct grant *grant)
{
    const struct kind_ops *ops = buffer->kind->ops;
    struct range bounds = buffer_bounds(buffer, length);

    *grant = (struct grant){.kind = buffer->kind->id};
    if (buffer->layout && !layout_encode(buffer->layout, &grant->layout))
        return;
    if (ops) {
        if (ops->share && ops->share(station->loop, bounds, &grant->share))
            grant->way = GRANT_SHARE;
        return;
    }
    grant->place = memory_place(station->memory, (void *)bounds.start, range_size(bounds));
    if (grant->place.offset != OUTSIDE_ARENA)
        grant->way = GRANT_STRIDED;
}

/* Another core that reads short blocks in place takes a whole cache line for each. */
bool supply_packs(const struct endpoint *endpoint, const struct buffer *buffer)
{
    const struct station *station = &endpoint->net->station;

    return buffer->layout && buffer_is_host(buffer) && endpoint->peer != station->peer &&
           buffer->layout->block < station->loop->settings->single_copy_block;
}

void supply_grant(struct transfer *transfer, struct grant *grant)
{
    const struct endpoint *endpoint = transfer->endpoint;
    const struct station *station = &endpoint->net->station;
    const struct buffer *buffer = &transfer->buffer;

    grant->way = GRANT_NONE;
    grant->kind = buffer->kind->id;
    if (!transfer->length)
        return;
    if (!endpoint->link->direct) {
        if (endpoint->link->ops->expose)
            grant_window(transfer, grant);
    } else if (likely(buffer_is_simple(buffer))) {
        grant->way = GRANT_PLACE;
        grant->place = memory_place(station->memory, buffer->base, transfer->length);
    } else if (supply_packs(endpoint, buffer)) {
        return;
    } else if (peer_rank(endpoint->peer) == station->job->rank) {
        grant->way = GRANT_POINTER;
        grant->place = (struct place){(uintptr_t)buffer->base, (uintptr_t)buffer->layout};
    } else {
        grant_to_process(station, buffer, transfer->length, grant);
    }
}

static void send_grant(struct transfer *transfer, const struct grant *grant, size_t length)
{
    struct piece_body body = {transfer->number, transfer->granted, length, transfer->means, *grant};
    struct frame frame = {.type = FRAME_PIECE,
                          .length =
                              (uint32_t)(offsetof(struct piece_body, grant) + grant_size(grant)),
                          .word = transfer->partner};

    transfer->granted += length;
    outbox_send(transfer->endpoint, frame, &body);
}

/* The next piece with a stage, if there is room for one more; or NULL. */
static struct piece *stage_ahead(struct transfer *transfer, unsigned room)
{
    if (transfer->failed || transfer->piece_count >= room || transfer->issued == transfer->length)
        return NULL;

    struct piece *piece =
        piece_create(transfer, piece_length(transfer, transfer->length - transfer->issued), true);
    if (piece)
        transfer->issued += piece->length;
    return piece;
}

static void start_afresh(struct transfer *transfer)
{
    pieces_drop(transfer);
    transfer->issued = transfer->granted = transfer->moved;
}

/* ---- Frames ---- */

/* The transfer's future then waits for a link that holds the frame, whether lent or copied. */
static size_t count_sent(struct transfer *transfer, struct frame frame)
{
    struct endpoint *endpoint = transfer->endpoint;

    endpoint->lender = endpoint->link->holding ? transfer->number : 0;
    transfer->moved += frame.length;
    return frame.length;
}

static size_t lend(struct transfer *transfer, struct frame frame)
{
    struct endpoint *endpoint = transfer->endpoint;
    struct link *link = endpoint->link;

    frame.length = endpoint_stream_length(endpoint, transfer->length - transfer->moved);
    if (!(link->ops->lend ? link->ops->lend
                          : link->ops->send)(link, frame, transfer->buffer.base + transfer->moved))
        return 0;
    return count_sent(transfer, frame);
}

size_t supply_frame(struct transfer *transfer, enum frame_type type, uint64_t word)
{
    struct frame frame = {.type = (uint8_t)type, .ticket = transfer->has_backstop, .word = word};

    if (buffer_is_simple(&transfer->buffer))
        return lend(transfer, frame);

    unsigned room = buffer_is_host(&transfer->buffer) ? 1 : PIECES_AHEAD;
    for (struct piece *next; (next = stage_ahead(transfer, room));)
        piece_pack(next);

    struct piece *piece = piece_first(transfer);
    if (!piece)
        transfer_fail(transfer, -ENOMEM, NO_STAGE);
    if (!piece || transfer->failed || piece->status == LEAT_PENDING)
        return 0;

    size_t sent = transfer->moved - piece->start;
    frame.length = endpoint_stream_length(transfer->endpoint, piece->length - sent);
    if (!endpoint_send(transfer->endpoint, frame, piece->stage + sent))
        return 0;
    if (sent + frame.length == piece->length)
        piece_drop(piece);
    return count_sent(transfer, frame);
}

static void report_failure(struct transfer *transfer)
{
    outbox_send_done(transfer->endpoint, transfer->partner, transfer->result, NULL, 0);
    transfer_end(transfer, 0);
}

/* After its last frame. For the swap, see backstop.h. */
static bool awaits_answer(const struct transfer *transfer)
{
    uint64_t number = transfer->number;

    if (!transfer->has_backstop)
        return transfer->is_put;
    return !atomic_compare_exchange_strong(
        &transfer->endpoint->link->mine->tickets[transfer->own_ticket].claimed, &number, 0);
}

static size_t frame_step(struct transfer *transfer)
{
    size_t length = supply_frame(transfer, FRAME_DATA, transfer->partner);

    if (transfer->moved == transfer->length && awaits_answer(transfer)) {
        transfer_wait(transfer, TRANSFER_SENT);
    } else if (transfer->moved == transfer->length) {
        transfer_end(transfer, 0);
    } else if (transfer->failed) {
        report_failure(transfer);
        return 1;
    }
    return length;
}

static void begin_frames(struct transfer *transfer)
{
    start_afresh(transfer);
    if (transfer->future)
        transfer->future->reason = "room on the link for the rest of its bytes";
    transfer_stream(transfer, frame_step);
}

/* ---- Staged pieces ---- */

/* False if it is not ready, or cannot be registered. */
static bool grant_piece(struct transfer *transfer, struct piece *piece)
{
    const struct endpoint *endpoint = transfer->endpoint;
    struct grant grant = {.kind = transfer->buffer.kind->id};

    if (!endpoint->link->direct && piece->status == 0 && !piece->conceal)
        piece_expose(piece);
    if (piece->status != 0)
        return false;
    if (endpoint->link->direct) {
        grant.way = buffer_is_host(&transfer->buffer) ? GRANT_PLACE : GRANT_STAGE;
        grant.place = memory_place(endpoint->net->station.memory, piece->stage, piece->length);
    } else {
        grant.way = GRANT_WINDOW;
        grant.window = piece->exposure.window;
    }
    send_grant(transfer, &grant, piece->length);
    return true;
}

static void grant_pieces(struct transfer *transfer)
{
    LIST_FOR_EACH (node, &transfer->pieces) {
        struct piece *piece = CONTAINER_OF(node, struct piece, node);
        if (piece->start == transfer->granted &&
            (transfer->failed || transfer->endpoint->status || !grant_piece(transfer, piece)))
            break;
    }
}

/* Packs the next piece, and its twin's if it has one. That is granted at once, so that the two may
 * be unpacked together too. Returns the length of the first. */
static size_t pack_ahead(struct transfer *transfer)
{
    struct transfer *twin = transfer_twin(transfer);
    struct piece *piece = stage_ahead(transfer, PIECES_AHEAD);
    struct piece *second = piece && twin ? stage_ahead(twin, PIECES_AHEAD) : NULL;

    if (second) {
        piece_pack_twins(piece, second);
        grant_pieces(twin);
    } else if (piece) {
        piece_pack(piece);
    }
    return piece ? piece->length : 0;
}

static size_t stage_step(struct transfer *transfer)
{
    size_t packed = pack_ahead(transfer);

    grant_pieces(transfer);

    const struct piece *oldest = piece_first(transfer);
    bool outstanding = transfer->granted > transfer->moved;
    if (!outstanding && transfer->failed)
        report_failure(transfer);
    else if (!outstanding && (!oldest || oldest->status < 0))
        begin_frames(transfer);
    else if (!packed)
        transfer_rest(transfer);
    return packed;
}

/* Between processes that share memory, simple bytes gain nothing by it over frames. */
static void begin_stages(struct transfer *transfer)
{
    const struct link *link = transfer->endpoint->link;

    if (link->direct ? buffer_is_simple(&transfer->buffer) : !link->ops->expose) {
        begin_frames(transfer);
        return;
    }
    start_afresh(transfer);
    transfer_work_first(transfer, stage_step);
}

/* ---- Beginning ---- */

static size_t whole_step(struct transfer *transfer)
{
    struct grant grant = {0};

    transfer_rest(transfer);
    if (transfer->granted || transfer->endpoint->status)
        return 0;
    supply_grant(transfer, &grant);
    if (grant.way != GRANT_NONE)
        send_grant(transfer, &grant, transfer->length);
    else if (!transfer->busy)
        begin_stages(transfer);
    return 0;
}

void supply_begin(struct transfer *transfer, enum means means)
{
    transfer->means = means;
    transfer->state = TRANSFER_GRANTING;
    if (transfer->future)
        transfer->future->reason = "the peer to read its bytes, which it does when it polls";
    if (means == BY_FRAMES) {
        begin_frames(transfer);
    } else if (means == BY_STAGES) {
        begin_stages(transfer);
    } else {
        transfer->step = whole_step;
        whole_step(transfer);
    }
}

bool supply_on_pull(struct endpoint *endpoint, uint64_t number, const struct pull_body *pull)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    if (!transfer ||
        (transfer->state != TRANSFER_OFFERED && transfer->state != TRANSFER_GRANTING) ||
        pull->means >= transfer->means || pull->start >= pull->length ||
        pull->length > transfer->length || (pull->means == BY_GRANT && pull->start) ||
        (pull->has_backstop && (pull->means != BY_FRAMES || transfer->own_ticket == NO_TICKET ||
                                !buffer_is_simple(&transfer->buffer))))
        return false;
    transfer->has_backstop = pull->has_backstop;
    transfer->partner = pull->transfer;
    transfer->length = pull->length;
    transfer->moved = pull->start;
    supply_begin(transfer, (enum means)pull->means);
    return true;
}

bool supply_on_release(struct endpoint *endpoint, uint64_t number, uint64_t position)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    if (!transfer || transfer->state != TRANSFER_GRANTING || transfer->step != stage_step ||
        position > transfer->granted || position >= transfer->length)
        return false;
    /* A partner with shorter pieces may be partway through one of these. */
    for (struct piece *piece;
         (piece = piece_first(transfer)) && piece->start + piece->length <= position;) {
        transfer->moved = piece->start + piece->length;
        piece_drop(piece);
    }
    transfer_wake(transfer);
    return true;
}
