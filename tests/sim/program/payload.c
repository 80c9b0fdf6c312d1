/* Making buffers, with an account of their blocks that owes nothing to Leat's layouts. */
#include "tests/sim/program/payload.h"

#include <string.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"
#include "tests/support/random.h"

enum { MARGIN = 16, DATA_STARTS = 65521, MOST_BLOCKS = 256, MOST_DIMS = 4 };

static unsigned char data_table[LONGEST_PAYLOAD + DATA_STARTS];

void payload_prepare(void)
{
    uint64_t state = 0;

    for (size_t i = 0; i < sizeof data_table; i++)
        data_table[i] = (unsigned char)random_below(&state, BLANK);
}

const unsigned char *payload_data(unsigned number)
{
    return data_table + (size_t)number * 7919 % DATA_STARTS;
}

/* ---- Shapes. Each sets the offsets from the lowest byte, and returns the offset of the base. ----
 */

static size_t shape_indexed(struct payload *payload, size_t count)
{
    size_t *offsets = payload->offsets = sim_alloc(count * sizeof *offsets);

    for (size_t i = 0; i < count; i++) {
        size_t other = chance_below(i + 1);
        payload->size += chance_spread(8);
        offsets[i] = offsets[other];
        offsets[other] = payload->size;
        payload->size += payload->block;
    }
    CHECK(leat_layout_indexed(&payload->layout, payload->block, count, offsets) == 0, "statuses",
          "%s", leat_last_error());
    return 0;
}

static size_t shape_strided(struct payload *payload, size_t least)
{
    int dims = 1 + (int)chance_below(MOST_DIMS);
    size_t counts[MOST_DIMS], count = 1, base = 0;
    ptrdiff_t strides[MOST_DIMS];

    payload->size = payload->block;
    for (int dim = 0; dim < dims; dim++) {
        size_t stride = payload->size + chance_spread(16), wanted = (least + count - 1) / count;
        bool backwards = chance_one_in(4);
        counts[dim] = dim == dims - 1 ? wanted : 1 + chance_below(min_size(wanted, 4));
        strides[dim] = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        base += backwards ? (counts[dim] - 1) * stride : 0;
        payload->size += (counts[dim] - 1) * stride;
        count *= counts[dim];
    }
    payload->offsets = sim_alloc(count * sizeof *payload->offsets);
    for (size_t i = 0; i < count; i++) {
        payload->offsets[i] = base;
        for (size_t dim = 0, rest = i; dim < (size_t)dims; rest /= counts[dim++])
            payload->offsets[i] += rest % counts[dim] * (size_t)strides[dim];
    }
    CHECK(leat_layout_strided(&payload->layout, payload->block, dims, counts, strides) == 0,
          "statuses", "%s", leat_last_error());
    return base;
}

void payload_make(struct payload *payload, leat_loop *loop, size_t length, enum home home,
                  bool shaped)
{
    size_t base = 0;

    *payload = (struct payload){.length = length, .home = home, .block = length};
    if (shaped) {
        size_t count = 1 + chance_spread(min_size(length, MOST_BLOCKS));
        payload->block = length / count + 1;
        base = chance_one_in(3) ? shape_indexed(payload, count) : shape_strided(payload, count);
    }
    payload->size = (shaped ? payload->size : length) + 2 * MARGIN;
    payload->allocation = home == HOME_POOL     ? leat_alloc(loop, payload->size, LEAT_HOST)
                          : home == HOME_DEVICE ? device_alloc(payload->size)
                                                : sim_alloc(payload->size);
    payload->base = payload->allocation + MARGIN + base;
    payload->bytes = device_bytes(payload->allocation);
    memset(payload->bytes, BLANK, payload->size);
}

/* ---- Contents ---- */

static unsigned char *block_at(const struct payload *payload, size_t position)
{
    return payload->bytes + MARGIN +
           (payload->offsets ? payload->offsets[position / payload->block] : 0);
}

void payload_fill(const struct payload *payload, const void *data)
{
    for (size_t at = 0; at < payload->length; at += payload->block)
        memcpy(block_at(payload, at), (const char *)data + at,
               min_size(payload->block, payload->length - at));
}

bool payload_holds(const struct payload *payload, const void *data, size_t length)
{
    for (size_t at = 0; at < length; at += payload->block)
        if (memcmp(block_at(payload, at), (const char *)data + at,
                   min_size(payload->block, length - at)) != 0)
            return false;
    return true;
}

void payload_retire(struct payload *payload, size_t length)
{
    for (size_t at = 0; at < length; at += payload->block)
        memset(block_at(payload, at), BLANK, min_size(payload->block, length - at));
    leat_layout_free(payload->layout);
    payload->layout = NULL;
}

bool payload_is_blank(const struct payload *payload)
{
    return !payload->bytes || (payload->bytes[0] == BLANK &&
                               !memcmp(payload->bytes, payload->bytes + 1, payload->size - 1));
}

void payload_free(struct payload *payload)
{
    leat_free(payload->allocation);
    payload->bytes = NULL;
}
