/* Stands between halo3d and the library, and leaves one corner's message without its cell. */
#include <leat.h>

leat_future *__real_leat_prep_send(leat_future *f, int peer, uint64_t tag, const void *data,
                                   size_t length);

leat_future *__wrap_leat_prep_send(leat_future *f, int peer, uint64_t tag, const void *data,
                                   size_t length)
{
    static const double cold = 0;
    return __real_leat_prep_send(f, peer, tag, tag == 0 ? &cold : data, length);
}
