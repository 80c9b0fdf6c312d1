/* What the kernel says about this process's mappings. */
#ifndef LEAT_MEM_MAPPING_H
#define LEAT_MEM_MAPPING_H

#include "mem/range.h"

/* Whether all of the range is private, anonymous and writable, as a heap or a stack is. If so,
 * `whole` is the extent of the mappings that it lies in. False without /proc. */
bool mapping_is_private(struct range range, struct range *whole);

#endif
