/* First-fit ranges of the arena, which keep the part of it that peers map as short as can be. */
#include "mem/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "runtime/descriptor.h"
#include "runtime/error.h"

struct gap {
    struct list node;
    uint64_t offset, size;
};

static uint64_t file_size_limit(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int shared_file_create(const char *name, uint64_t size)
{
    /* Past the limit, ftruncate would raise SIGXFSZ. */
    if (size > file_size_limit())
        return -EFBIG;
    descriptor_begin();
    int fd = descriptor_adopt(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd < 0)
        return fd;
    /* Sealed, so that no access through a mapping can fall past the end. */
    if (ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0) {
        int status = -errno;
        descriptor_close(fd);
        return status;
    }
    return fd;
}

static void *map_range(void *where, int flags, int fd, uint64_t offset, size_t size)
{
    void *base = mmap(where, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd, (off_t)offset);

    if (base == MAP_FAILED)
        return NULL;
    madvise(base, size, MADV_DONTFORK);
    return base;
}

void *shared_file_map(int fd, size_t size)
{
    return map_range(NULL, 0, fd, 0, size);
}

/* No more than the machine has, so that an absurd request fails as it would with malloc. */
static uint64_t arena_size(void)
{
    struct sysinfo info;
    uint64_t size = UINT64_C(1) << 40, limit = file_size_limit();

    if (sysinfo(&info) == 0)
        size = ((uint64_t)info.totalram + info.totalswap) * info.mem_unit;
    return (size < limit ? size : limit) & ~(uint64_t)(SEGMENT_UNIT - 1);
}

int arena_open(struct arena *arena)
{
    struct gap *all = malloc(sizeof *all);

    arena->size = arena_size();
    arena->fd = all ? shared_file_create("leat-pool", arena->size) : -ENOMEM;
    if (arena->fd < 0) {
        free(all);
        return error_set(arena->fd, "cannot create the memfd for pool memory: %s",
                         leat_strerror(arena->fd));
    }
    *all = (struct gap){.size = arena->size};
    pthread_mutex_init(&arena->lock, NULL);
    list_init(&arena->gaps);
    list_append(&arena->gaps, &all->node);
    return 0;
}

void arena_close(struct arena *arena)
{
    LIST_FOR_EACH (node, &arena->gaps)
        free(CONTAINER_OF(node, struct gap, node));
    pthread_mutex_destroy(&arena->lock);
    descriptor_close(arena->fd);
}

static void drop_gap(struct gap *gap)
{
    list_remove(&gap->node);
    free(gap);
}

static bool take_range(struct arena *arena, size_t size, uint64_t *offset)
{
    LIST_FOR_EACH (node, &arena->gaps) {
        struct gap *gap = CONTAINER_OF(node, struct gap, node);
        if (gap->size < size)
            continue;
        *offset = gap->offset;
        gap->offset += size;
        gap->size -= size;
        if (!gap->size)
            drop_gap(gap);
        return true;
    }
    return false;
}

static void merge_with_next(struct arena *arena, struct list *node)
{
    if (node == &arena->gaps || node->next == &arena->gaps)
        return;

    struct gap *gap = CONTAINER_OF(node, struct gap, node);
    struct gap *next = CONTAINER_OF(node->next, struct gap, node);
    if (gap->offset + gap->size == next->offset) {
        gap->size += next->size;
        drop_gap(next);
    }
}

static void return_range(struct arena *arena, uint64_t offset, size_t size)
{
    struct gap *gap = malloc(sizeof *gap);

    if (!gap)
        return; /* only offsets are lost, not memory */
    *gap = (struct gap){.offset = offset, .size = size};
    pthread_mutex_lock(&arena->lock);
    struct list *after = arena->gaps.next;
    while (after != &arena->gaps && CONTAINER_OF(after, struct gap, node)->offset < offset)
        after = after->next;
    struct list *before = after->previous;
    list_append(after, &gap->node);
    merge_with_next(arena, &gap->node);
    merge_with_next(arena, before);
    pthread_mutex_unlock(&arena->lock);
}

static void *map_aligned(int fd, uint64_t offset, size_t size)
{
    char *area = mmap(NULL, size + SEGMENT_UNIT, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (area == MAP_FAILED)
        return NULL;

    size_t before = round_up((uintptr_t)area, SEGMENT_UNIT) - (uintptr_t)area;
    char *base = map_range(area + before, MAP_FIXED, fd, offset, size);
    if (!base) {
        munmap(area, size + SEGMENT_UNIT);
        return NULL;
    }
    if (before)
        munmap(area, before);
    munmap(base + size, SEGMENT_UNIT - before);
    return base;
}

void *arena_map(struct arena *arena, size_t size, uint64_t *offset)
{
    pthread_mutex_lock(&arena->lock);
    bool found = take_range(arena, size, offset);
    pthread_mutex_unlock(&arena->lock);
    if (!found)
        return NULL;

    void *base = map_aligned(arena->fd, *offset, size);
    if (!base)
        return_range(arena, *offset, size);
    return base;
}

void arena_unmap(struct arena *arena, void *base, uint64_t offset, size_t size)
{
    munmap(base, size);
    if (fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)size) == 0)
        return_range(arena, offset, size);
}
