/* GPUDirect: what a network card needs in order to reach device memory by itself. */
#ifndef LEAT_GPU_DIRECT_H
#define LEAT_GPU_DIRECT_H

#include "mem/kind.h"

/* For `struct kind_ops`. */
bool direct_locate(const void *data, struct allocation *allocation);
int direct_dmabuf(struct range range);
void direct_flush(const void *data);

#endif
