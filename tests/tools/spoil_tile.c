/* Stands between omp-tasks and the library, and leaves one cell out of each fetched tile. */
#include <leat.h>

leat_future *__real_leat_prep_get(leat_future *f, const leat_key *key, size_t offset, void *data,
                                  size_t length);

leat_future *__wrap_leat_prep_get(leat_future *f, const leat_key *key, size_t offset, void *data,
                                  size_t length)
{
    ((double *)data)[length / sizeof(double) - 1] = 1;
    return __real_leat_prep_get(f, key, offset, data, length - sizeof(double));
}
