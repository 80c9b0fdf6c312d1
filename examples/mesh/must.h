/* The solver cannot go on after a failure, so it says why and exits. leat-run ends the others. */
#ifndef MESH_MUST_H
#define MESH_MUST_H

#include <leat.h>
#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn void fail(const char *why)
{
    fprintf(stderr, "mesh: %s\n", why);
    exit(EXIT_FAILURE);
}

static inline void must_succeed(int status)
{
    if (status < 0)
        fail(leat_last_error());
}

static inline void *must_have(void *memory)
{
    if (!memory)
        fail("out of memory; try fewer --nodes");
    return memory;
}

/* Zeroed, and never NULL, even for no items. */
static inline void *new_array(int count, size_t size)
{
    return must_have(calloc((size_t)count + 1, size));
}

#endif
