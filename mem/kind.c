/* Host memory, and telling the kinds apart. */
#include "mem/kind.h"

#include "mem/segment.h"

const struct kind host_kind = {.name = "host", .id = LEAT_HOST};

const struct kind *kind_of(const struct kinds *kinds, const void *data)
{
    if (!kinds->detect)
        return &host_kind;

    const struct segment *segment = segment_find(data);
    if (segment)
        return segment->backing ? kinds->by_id[segment->backing->kind] : &host_kind;
    return kinds->by_id[kinds->detect(data)];
}
