/* Stands between a program and the library, and leaves off the last word of what it sends with the
 * tag in SPOIL_TAG. */
#include <leat.h>
#include <stdlib.h>

leat_future *__real_leat_prep_send(leat_future *f, int peer, uint64_t tag, const void *data,
                                   size_t length);

leat_future *__wrap_leat_prep_send(leat_future *f, int peer, uint64_t tag, const void *data,
                                   size_t length)
{
    const char *spoilt = getenv("SPOIL_TAG");

    if (spoilt && strtoull(spoilt, NULL, 10) == tag)
        length -= sizeof(uint64_t);
    return __real_leat_prep_send(f, peer, tag, data, length);
}
