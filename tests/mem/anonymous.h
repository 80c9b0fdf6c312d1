/* Anonymous memory. The private kind is mapped and unmapped by raw system calls, which no hook
 * could see. */
#ifndef LEAT_TESTS_MEM_ANONYMOUS_H
#define LEAT_TESTS_MEM_ANONYMOUS_H

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/sanitizer.h"
#include "tests/runtime/fixture.h"

#define PAGE ((size_t)getpagesize())

/* NULL if it cannot be mapped. */
static inline char *try_to_map(void *where, size_t size, int flags)
{
    long address = syscall(SYS_mmap, where, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0L);

    if (address == -1)
        return NULL;
    asan_unpoison((char *)address, size); /* a forked child has the poison of its parent's pools */
    return (char *)address;
}

/* With an address, it replaces what is there. */
static inline char *map_at(void *where, size_t size)
{
    char *data = try_to_map(where, size, where ? MAP_FIXED : 0);

    require(data);
    return data;
}

static inline char *map_shared(size_t size)
{
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require(data != MAP_FAILED);
    return data;
}

static inline void unmap(void *data, size_t size)
{
    require_eq(syscall(SYS_munmap, data, size), 0);
}

/* Atomic, since TSan does not see an address change hands by those calls. */
static inline char *stamp(char *data, size_t size, uint64_t word)
{
    for (size_t at = 0; at < size; at += PAGE)
        atomic_store_explicit((_Atomic uint64_t *)(data + at), word, memory_order_relaxed);
    return data;
}

static inline char *map_stamped(void *where, size_t size, uint64_t word)
{
    return stamp(map_at(where, size), size, word);
}

#endif
