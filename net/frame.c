/* Checking frames. */
#include "net/frame.h"

#include <string.h>

static const struct {
    uint8_t fields;
    bool payload;
    bool grant; /* one follows the fields */
} shapes[FRAME_TYPES] = {
    [FRAME_EAGER] = {.payload = true},
    [FRAME_ANNOUNCE] = {.fields = offsetof(struct announce_body, grant), .grant = true},
    [FRAME_PIECE] = {.fields = offsetof(struct piece_body, grant), .grant = true},
    [FRAME_RELEASE] = {.fields = sizeof(struct release_body)},
    [FRAME_PUT_OFFER] = {.fields = sizeof(struct access_body)},
    [FRAME_HELP] = {.fields = sizeof(struct help_body)},
    [FRAME_PULL] = {.fields = sizeof(struct pull_body)},
    [FRAME_DATA] = {.payload = true},
    [FRAME_DONE] = {.fields = sizeof(struct done_body)},
    [FRAME_GET] = {.fields = sizeof(struct access_body)},
    [FRAME_PUT] = {.fields = sizeof(struct access_body)},
    [FRAME_PUT_DATA] = {.payload = true},
    [FRAME_CREDIT] = {.fields = sizeof(struct credit_body)},
    [FRAME_FETCH_ADD] = {.fields = sizeof(struct atomic_body)},
    [FRAME_COMPARE_SWAP] = {.fields = sizeof(struct atomic_body)},
};

static bool place_fits(struct place place, uint64_t length)
{
    return length <= PTRDIFF_MAX && range_fits(place.address, length, UINT64_MAX) &&
           (place.offset == OUTSIDE_ARENA || range_fits(place.offset, length, INT64_MAX));
}

static bool layout_fits(const struct grant *grant, uint64_t length)
{
    leat_layout layout;

    return layout_decode(&grant->layout, &layout) && length <= layout.size &&
           (grant->way == GRANT_SHARE ||
            place_fits(grant->place, (uint64_t)(layout.high - layout.low)));
}

/* `size` bytes of it have come, which is at least its head. */
static bool grant_fits(const struct grant *grant, size_t size, uint64_t length)
{
    if (grant->way >= GRANT_WAYS || grant->kind >= KIND_COUNT || size != grant_size(grant) ||
        length > PTRDIFF_MAX)
        return false;
    if (grant->way == GRANT_PLACE || grant->way == GRANT_STAGE)
        return place_fits(grant->place, length);
    if (grant->way == GRANT_WINDOW)
        return range_fits(grant->window.address, length, UINT64_MAX);
    return !grant_is_strided(grant) || layout_fits(grant, length);
}

bool frame_decode(struct frame frame, const void *body, union frame_fields *fields)
{
    if (frame.type >= FRAME_TYPES || frame.lane >= LANES || frame.length > FRAME_MAX_BODY)
        return false;
    if (shapes[frame.type].payload)
        return true;

    size_t rest = frame.length - (size_t)shapes[frame.type].fields;
    if (shapes[frame.type].grant ? !rest || rest > sizeof(struct grant) || rest % sizeof(uint64_t)
                                 : rest)
        return false;
    /* Word by word: for so few, that beats a call. */
    for (size_t at = 0; at < frame.length; at += sizeof(uint64_t))
        memcpy((char *)fields + at, (const char *)body + at, sizeof(uint64_t));

    switch (frame.type) {
    case FRAME_ANNOUNCE:
        return grant_fits(&fields->announce.grant, rest, fields->announce.length);
    case FRAME_PIECE:
        return grant_fits(&fields->piece.grant, rest, fields->piece.length) &&
               fields->piece.means < NOT_ASKED;
    case FRAME_PULL:
        return fields->pull.means < NOT_ASKED;
    case FRAME_HELP:
        return place_fits(fields->help.place, fields->help.length) && fields->help.chunk > 0 &&
               fields->help.chunk <= INT32_MAX;
    case FRAME_DONE:
        return fields->done.status <= 0 && fields->done.status > -4096;
    case FRAME_GET:
    case FRAME_PUT:
    case FRAME_PUT_OFFER:
        return fields->access.index <= UINT32_MAX;
    case FRAME_FETCH_ADD:
    case FRAME_COMPARE_SWAP:
        return fields->atomic.index <= UINT32_MAX && fields->atomic.offset % sizeof(uint64_t) == 0;
    case FRAME_CREDIT:
        return fields->credit.eager <= INT32_MAX && fields->credit.announce <= INT32_MAX &&
               fields->credit.active <= INT32_MAX;
    default:
        return true;
    }
}
