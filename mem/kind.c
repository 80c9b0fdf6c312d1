/* Host memory, and telling the kinds apart. */
#include "mem/kind.h"

const struct kind host_kind = {.name = "host", .id = LEAT_HOST};

const struct kind *kind_of(const struct kinds *kinds, const void *data)
{
    for (int id = LEAT_HOST + 1; id < KIND_COUNT; id++)
        if (kinds->by_id[id] && kinds->by_id[id]->recognises(data))
            return kinds->by_id[id];
    return &host_kind;
}
