/* Stands between mesh and the library, and swaps two entries of the first index list. */
#include <leat.h>

int __real_leat_layout_indexed(leat_layout **layout, size_t block, size_t count,
                               const size_t *offsets);

int __wrap_leat_layout_indexed(leat_layout **layout, size_t block, size_t count, size_t *offsets)
{
    static int calls;

    if (calls++ == 0 && count > 1) {
        size_t first = offsets[0];
        offsets[0] = offsets[1];
        offsets[1] = first;
    }
    return __real_leat_layout_indexed(layout, block, count, offsets);
}
