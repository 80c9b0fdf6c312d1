/* Combining arrays for allreduce. */
#ifndef LEAT_NET_REDUCE_H
#define LEAT_NET_REDUCE_H

#include "leat.h"

/* 0 for an unknown type. */
size_t reduce_type_size(leat_type type);

/* `out` may be either operand, and none need be aligned. Two ranks that pass the same operands in
 * the same order get the same bits. Integers wrap, and a NaN spreads. */
void reduce(void *out, const void *first, const void *second, size_t count, leat_type type,
            leat_reduction reduction);

#endif
