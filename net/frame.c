/* Checking frames. */
#include "net/frame.h"

#include <string.h>

static const struct {
    uint8_t fields;
    bool payload;
} shapes[FRAME_TYPES] = {
    [FRAME_EAGER] = {0, true},
    [FRAME_ANNOUNCE] = {sizeof(struct announce_body), false},
    [FRAME_HELP] = {sizeof(struct help_body), false},
    [FRAME_PULL] = {sizeof(struct pull_body), false},
    [FRAME_DATA] = {0, true},
    [FRAME_DONE] = {sizeof(struct done_body), false},
    [FRAME_GET] = {sizeof(struct access_body), false},
    [FRAME_PUT] = {sizeof(struct access_body), false},
    [FRAME_PUT_DATA] = {0, true},
    [FRAME_CREDIT] = {sizeof(struct credit_body), false},
    [FRAME_FETCH_ADD] = {sizeof(struct atomic_body), false},
    [FRAME_COMPARE_SWAP] = {sizeof(struct atomic_body), false},
};

static bool place_fits(struct place place, uint64_t length)
{
    return length <= PTRDIFF_MAX && range_fits(place.address, length, UINT64_MAX) &&
           (place.offset == OUTSIDE_ARENA || range_fits(place.offset, length, INT64_MAX));
}

bool frame_decode(struct frame frame, const void *body, union frame_fields *fields)
{
    if (frame.type >= FRAME_TYPES || frame.lane >= LANES || frame.length > FRAME_MAX_BODY)
        return false;

    size_t size = shapes[frame.type].fields;
    if (!shapes[frame.type].payload && frame.length != size)
        return false;
    /* Word by word: for so few, that beats a call. */
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        memcpy((char *)fields + at, (const char *)body + at, sizeof(uint64_t));

    switch (frame.type) {
    case FRAME_ANNOUNCE:
        return place_fits(fields->announce.place, fields->announce.length);
    case FRAME_HELP:
        return place_fits(fields->help.place, fields->help.length) && fields->help.chunk > 0 &&
               fields->help.chunk <= INT32_MAX;
    case FRAME_DONE:
        return fields->done.status <= 0 && fields->done.status > -4096;
    case FRAME_GET:
    case FRAME_PUT:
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
