/* The loop for each type and reduction. */
#include "net/reduce.h"

#include <math.h>
#include <string.h>

#include "runtime/compiler.h"

typedef void kernel(char *out, const char *first, const char *second, size_t count);

#define KERNEL(name, type, expression)                                               \
    static void name(char *out, const char *first, const char *second, size_t count) \
    {                                                                                \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) {         \
            type a, b;                                                               \
            memcpy(&a, first + at, sizeof a);                                        \
            memcpy(&b, second + at, sizeof b);                                       \
            a = expression;                                                          \
            memcpy(out + at, &a, sizeof a);                                          \
        }                                                                            \
    }

KERNEL(sum_32, uint32_t, a + b)
KERNEL(min_int32, int32_t, b < a ? b : a)
KERNEL(max_int32, int32_t, b > a ? b : a)
KERNEL(sum_64, uint64_t, a + b)
KERNEL(min_int64, int64_t, b < a ? b : a)
KERNEL(max_int64, int64_t, b > a ? b : a)
KERNEL(min_uint64, uint64_t, b < a ? b : a)
KERNEL(max_uint64, uint64_t, b > a ? b : a)
KERNEL(sum_float, float, a + b)
KERNEL(min_float, float, b < a || isnan(b) ? b : a)
KERNEL(max_float, float, b > a || isnan(b) ? b : a)
KERNEL(sum_double, double, a + b)
KERNEL(min_double, double, b < a || isnan(b) ? b : a)
KERNEL(max_double, double, b > a || isnan(b) ? b : a)

static const struct {
    size_t size;
    kernel *kernels[3]; /* by leat_reduction */
} types[] = {
    [LEAT_INT32] = {sizeof(int32_t), {sum_32, min_int32, max_int32}},
    [LEAT_INT64] = {sizeof(int64_t), {sum_64, min_int64, max_int64}},
    [LEAT_UINT64] = {sizeof(uint64_t), {sum_64, min_uint64, max_uint64}},
    [LEAT_FLOAT] = {sizeof(float), {sum_float, min_float, max_float}},
    [LEAT_DOUBLE] = {sizeof(double), {sum_double, min_double, max_double}},
};

size_t reduce_type_size(leat_type type)
{
    return (size_t)type < COUNT_OF(types) ? types[type].size : 0;
}

void reduce(void *out, const void *first, const void *second, size_t count, leat_type type,
            leat_reduction reduction)
{
    types[type].kernels[reduction](out, first, second, count);
}
