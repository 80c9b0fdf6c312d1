/* The calls for memory that the linker leads here. */
#include "tests/sim/machine/space.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/machine/run.h"

enum { UNIT = 64 * 1024 };
#define RESERVE ((size_t)1 << 30)

/* The map from addresses to segments belongs to no world, and these parts of it are never freed. */
#define SEGMENT_MAP_LEAF (65536 * sizeof(void *))

struct mapping {
    struct list node;
    char *base;
    uint64_t offset;
    size_t size;
};

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *block);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_madvise(void *address, size_t size, int advice);

bool space_is_strict;

void *sim_alloc(size_t size)
{
    void *block = __real_calloc(1, size);

    CHECK(block, "the simulator", "out of memory");
    return block;
}

void sim_free(void *block)
{
    __real_free(block);
}

void *space_take(size_t size)
{
    static char *next;
    static size_t left;

    size = round_up(size, UNIT);
    if (size > left) {
        left = size + RESERVE;
        char *area = __real_mmap(NULL, left + UNIT, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(area != MAP_FAILED, "the simulator", "out of address space");
        __real_madvise(area, left + UNIT, MADV_NOHUGEPAGE);
        next = (char *)round_up((uintptr_t)area, UNIT);
    }
    left -= size;
    next += size;
    return next - size;
}

/* ---- The heap ---- */

static void *charge(void *block, int64_t sign)
{
    if (block && running) {
        running->heap += sign * (int64_t)malloc_usable_size(block);
        if (running->heap > running->heap_peak)
            running->heap_peak = running->heap;
    }
    return block;
}

void *__wrap_malloc(size_t size)
{
    return charge(__real_malloc(size), 1);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return charge(__real_calloc(count, size), 1);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return charge(__real_aligned_alloc(alignment, size), 1);
}

void *__wrap_realloc(void *block, size_t size)
{
    return charge(__real_realloc(charge(block, -1), size), 1);
}

void __wrap_free(void *block)
{
    __real_free(charge(block, -1));
}

/* ---- Mappings ---- */

static struct mapping *mapping_at(const struct list *node)
{
    return CONTAINER_OF(node, struct mapping, node);
}

/* The only file that a process maps is its arena, over addresses that it has reserved. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!running || (flags == (MAP_PRIVATE | MAP_ANONYMOUS) && size == SEGMENT_MAP_LEAF))
        return __real_mmap(address, size, protection, flags, fd, offset);
    if (!(flags & MAP_FIXED)) {
        running->mapped += (int64_t)size;
        return space_take(size);
    }

    struct mapping *mapping = sim_alloc(sizeof *mapping);
    *mapping = (struct mapping){.base = address, .offset = (uint64_t)offset, .size = size};
    list_append(&running->segments, &mapping->node);
    return address;
}

int __wrap_munmap(void *address, size_t size)
{
    running->mapped -= (int64_t)size;
    LIST_FOR_EACH (node, &running->segments) {
        if (mapping_at(node)->base != address)
            continue;
        list_remove(node);
        sim_free(mapping_at(node));
        return space_is_strict ? mprotect(address, size, PROT_NONE) : 0;
    }
    return 0;
}

int __wrap_madvise(void *address, size_t size, int advice)
{
    (void)address;
    (void)size;
    (void)advice;
    return 0;
}

void *space_find(const struct process *process, uint64_t offset, size_t length)
{
    LIST_FOR_EACH (node, &process->segments) {
        const struct mapping *mapping = mapping_at(node);
        if (range_fits(offset - mapping->offset, length, mapping->size))
            return mapping->base + (offset - mapping->offset);
    }
    return NULL;
}

int64_t space_resident(const struct process *process)
{
    size_t page = (size_t)getpagesize();
    int64_t resident = 0;

    LIST_FOR_EACH (node, &process->segments) {
        const struct mapping *mapping = mapping_at(node);
        unsigned char *present = sim_alloc(mapping->size / page);
        CHECK(mincore(mapping->base, mapping->size, present) == 0, "the simulator", "no mincore");
        for (size_t i = 0; i < mapping->size / page; i++)
            resident += (present[i] & 1) * (int64_t)page;
        sim_free(present);
    }
    return resident;
}
