/* Host memory, and telling the kinds apart. */
#include "mem/kind.h"

#include "mem/segment.h"

const struct kind host_kind = {.name = "host", .id = LEAT_HOST};

const struct kind *kind_of(const struct kinds *kinds, const void *data)
{
    return !kinds->detect || segment_find(data) ? &host_kind : kinds->by_id[kinds->detect(data)];
}
