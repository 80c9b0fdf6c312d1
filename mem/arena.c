/* First-fit ranges of the arena, which keep the part of it that peers map as short as can be. */
#include "mem/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "mem/pages.h"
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

/* A huge page can be mapped only where both the address and the offset are multiples of it. */
static size_t alignment_of(size_t size)
{
    return size >= HUGE_PAGE ? HUGE_PAGE : SEGMENT_UNIT;
}

void *address_space_reserve(size_t size)
{
    size_t alignment = alignment_of(size);

    size = round_up(size, (size_t)getpagesize());
    char *area =
        mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        return NULL;

    size_t before = round_up((uintptr_t)area, alignment) - (uintptr_t)area;
    if (before)
        munmap(area, before);
    munmap(area + before + size, alignment - before);
    return area + before;
}

static void *map_range(int fd, uint64_t offset, size_t size)
{
    void *base = address_space_reserve(size);

    if (!base)
        return NULL;
    if (mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, (off_t)offset) ==
        MAP_FAILED) {
        munmap(base, size);
        return NULL;
    }
    madvise(base, size, MADV_DONTFORK);
    return base;
}

void *shared_file_map(int fd, size_t size)
{
    return map_range(fd, 0, size);
}

static uint64_t machine_size(void)
{
    struct sysinfo info;

    if (sysinfo(&info) < 0)
        return UINT64_C(1) << 40;
    return ((uint64_t)info.totalram + info.totalswap) * info.mem_unit;
}

/* An empty file, as under ulimit -f 0, has no range to list. */
static int open_vacancies(struct arena *arena)
{
    uint64_t offset;

    arena->vacancies = NULL;
    if (!arena->size)
        return 0;
    arena->vacancies = arena_map(arena, SEGMENT_UNIT, &offset);
    if (arena->vacancies)
        return 0;
    arena_close(arena);
    return error_set(-ENOMEM, "cannot map the memfd for pool memory; check ulimit -v");
}

int arena_open(struct arena *arena)
{
    struct gap *all = malloc(sizeof *all);

    arena->machine_size = machine_size();
    /* Twice that, for what blocks have to spare and never touch. */
    arena->size =
        min_size(2 * arena->machine_size, file_size_limit()) & ~(uint64_t)(SEGMENT_UNIT - 1);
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
    return open_vacancies(arena);
}

void arena_close(struct arena *arena)
{
    if (arena->vacancies)
        munmap(arena->vacancies, SEGMENT_UNIT);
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

/* Makes what lies before `offset` a gap of its own. */
static bool split_gap(struct gap *gap, uint64_t offset)
{
    struct gap *front = malloc(sizeof *front);

    if (!front)
        return false;
    *front = (struct gap){.offset = gap->offset, .size = offset - gap->offset};
    list_append(&gap->node, &front->node);
    gap->offset = offset;
    gap->size -= front->size;
    return true;
}

static bool take_range(struct arena *arena, size_t size, uint64_t *offset)
{
    LIST_FOR_EACH (node, &arena->gaps) {
        struct gap *gap = CONTAINER_OF(node, struct gap, node);
        *offset = round_up(gap->offset, alignment_of(size));
        if (!range_fits(*offset - gap->offset, size, gap->size))
            continue;
        if (*offset != gap->offset && !split_gap(gap, *offset))
            return false;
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

/* After a range has been taken or returned. Only one that was returned can overlap a vacancy. */
static void list_vacancies(struct arena *arena, uint64_t offset, size_t size)
{
    struct vacancies *vacancies = arena->vacancies;
    uint64_t count = 0;
    bool overlaps = false;

    if (!vacancies)
        return;
    pthread_mutex_lock(&arena->lock);
    LIST_FOR_EACH (node, &arena->gaps) {
        const struct gap *gap = CONTAINER_OF(node, struct gap, node);
        uint64_t start = round_up(gap->offset, HUGE_PAGE);
        uint64_t end = (gap->offset + gap->size) / HUGE_PAGE * HUGE_PAGE;
        if (start >= end || count == MAX_VACANCIES)
            continue;
        store_relaxed(&vacancies->ranges[count].start, start);
        store_relaxed(&vacancies->ranges[count++].end, end);
        overlaps |= start < offset + size && offset < end;
    }
    store_relaxed(&vacancies->count, count);
    atomic_fetch_add(&vacancies->releases, overlaps);
    pthread_mutex_unlock(&arena->lock);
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
    list_vacancies(arena, offset, size);
}

void *arena_map(struct arena *arena, size_t size, uint64_t *offset)
{
    pthread_mutex_lock(&arena->lock);
    bool found = take_range(arena, size, offset);
    pthread_mutex_unlock(&arena->lock);
    if (!found)
        return NULL;
    list_vacancies(arena, *offset, size);

    void *base = map_range(arena->fd, *offset, size);
    if (!base) {
        return_range(arena, *offset, size);
        return NULL;
    }
    pages_keep_near(base, size);
    pages_prefer_huge(base, size);
    return base;
}

void arena_unmap(struct arena *arena, void *base, uint64_t offset, size_t size)
{
    munmap(base, size);
    if (fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)size) == 0)
        return_range(arena, offset, size);
}
