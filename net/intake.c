/* Taking bytes by grants or as frames. Each refusal asks for the rest by the next worse means, and
 * frames always work.
 *
 * Invariant: a copy that fails here does not end the transfer early. It takes all that its partner
 * supplies, so no frame finds it gone, unless a backstop has overtaken that. */
#include "net/intake.h"

#include "net/bytes.h"
#include "net/haul.h"
#include "net/outbox.h"
#include "net/piece.h"

/* ---- Grants ---- */

static void on_hauled(struct transfer *transfer, int outcome)
{
    struct release_body release = {transfer->moved};
    struct frame frame = {
        .type = FRAME_RELEASE, .length = sizeof release, .word = transfer->partner};

    if (outcome == HAUL_REFUSED) {
        intake_pull(transfer, transfer->means == BY_STAGES ? BY_FRAMES : BY_STAGES);
    } else if (transfer->moved < transfer->length) {
        outbox_send(transfer->endpoint, frame, &release);
    } else {
        transfer->answers = true;
        transfer_end(transfer, 0);
    }
}

void intake_grant(struct transfer *transfer, const struct grant *grant)
{
    if (grant->way == GRANT_NONE) {
        intake_pull(transfer, BY_GRANT);
        return;
    }
    transfer->state = TRANSFER_COPYING;
    transfer->hauled = on_hauled;
    haul_grant(transfer, grant, 0, transfer->length);
}

void intake_expect(struct transfer *transfer, enum means means)
{
    struct link *link = transfer->endpoint->link;

    transfer->means = means;
    transfer->hauled = on_hauled;
    transfer->step = NULL;
    transfer_wait(transfer, TRANSFER_FILLING);
    if (link->ops->expect)
        link->ops->expect(link, transfer->length - transfer->moved);
}

void intake_pull(struct transfer *transfer, enum means means)
{
    struct pull_body body = {transfer->number, transfer->moved, transfer->length, means,
                             transfer->has_backstop};

    if (transfer->future)
        transfer->future->reason = "the peer to supply the bytes, which it does when it polls";
    intake_expect(transfer, means);
    outbox_send(
        transfer->endpoint,
        (struct frame){.type = FRAME_PULL, .length = sizeof body, .word = transfer->partner},
        &body);
}

bool intake_on_piece(struct endpoint *endpoint, uint64_t number, const struct piece_body *piece)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    if (!transfer || piece->means > transfer->means)
        return true; /* sent before our refusal arrived */
    if (transfer->state != TRANSFER_FILLING || transfer->means == BY_FRAMES ||
        transfer->means == NOT_ASKED || transfer->streamed)
        return false;
    transfer->partner = piece->transfer;
    return haul_grant(transfer, &piece->grant, piece->start, piece->length);
}

/* ---- Frames ---- */

/* Gathers them in a stage, which the device takes when it is full. Returns how many it took. */
static size_t store_for_device(struct transfer *transfer, size_t start, const char *bytes,
                               size_t length)
{
    struct piece *piece = piece_first(transfer);

    if (!piece) {
        transfer->issued = start;
        piece = piece_create(transfer, piece_length(transfer, transfer->length - start), true);
    }
    if (!piece) {
        transfer_fail(transfer, -ENOMEM, NO_STAGE);
        return length;
    }

    size_t filled = start - piece->start;
    length = min_size(length, piece->length - filled);
    memcpy(piece->stage + filled, bytes, length);
    if (filled + length == piece->length) {
        piece_unpack(piece);
        piece_drop(piece);
    }
    return length;
}

void intake_store(struct transfer *transfer, const char *bytes, size_t length)
{
    const struct buffer *buffer = &transfer->buffer;

    if (!length)
        return;
    if (likely(buffer_is_simple(buffer)))
        copy_bytes(buffer->base + transfer->moved, bytes, length);
    else if (buffer_is_host(buffer))
        layout_copy(buffer_span(buffer, transfer->moved), (struct span){(char *)bytes, NULL, 0},
                    length);
    else
        for (size_t done = 0; done < length && !transfer->failed;)
            done += store_for_device(transfer, transfer->moved + done, bytes + done, length - done);
}

/* The transfer of that number, if it has room for that many more bytes as frames. */
static struct transfer *find_filling(const struct endpoint *endpoint, uint64_t number,
                                     size_t length)
{
    struct transfer *transfer = transfer_find(endpoint, number);

    if (!transfer || transfer->state != TRANSFER_FILLING || !list_empty(&transfer->remotes) ||
        !range_fits(transfer->moved, length, transfer->length))
        return NULL;
    transfer->streamed = true;
    if (!transfer->has_backstop) {
        transfer->step = NULL;
        transfer_rest(transfer);
    }
    return transfer;
}

/* These bytes have yet to come, so a buffer grows for no more of them than it has had. */
void *intake_landing(const struct endpoint *endpoint, uint64_t number, size_t length)
{
    struct transfer *transfer = find_filling(endpoint, number, length);

    if (transfer && unlikely(transfer->grow) &&
        (length > transfer->moved || !transfer->grow(transfer, transfer->moved + length)))
        return NULL;
    return transfer && buffer_is_simple(&transfer->buffer) ? transfer->buffer.base + transfer->moved
                                                           : NULL;
}

void intake_landed(struct transfer *transfer, size_t length)
{
    net_count(transfer->endpoint->net, COUNTER_NET_BYTES_STREAMED,
              min_size(length, transfer->length - transfer->tail - transfer->moved));
    transfer->moved += length;
    if (transfer->moved + transfer->tail >= transfer->length) {
        transfer->answers |= transfer->is_put;
        transfer_end(transfer, 0);
    }
}

bool intake_on_data(struct endpoint *endpoint, struct frame frame, const void *bytes)
{
    size_t length = frame.length;
    struct transfer *transfer = find_filling(endpoint, frame.word, length);

    endpoint->data_frames++;
    if (!transfer)
        return frame.ticket && endpoint->has_overtaken && !transfer_find(endpoint, frame.word);
    if (unlikely(transfer->grow) && !transfer->grow(transfer, transfer->moved + length))
        return false;
    intake_store(transfer, bytes, length);
    intake_landed(transfer, length);
    return true;
}
