/* Reaching a peer's memory: its arena by one mapping that grows, and the rest by system call. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "net/shm/state.h"

enum { MAPPING_STEP = 4 * 1024 * 1024 };

static size_t mapping_for(const struct shm_link *link, size_t end)
{
    return min_size(round_up(end + end / 4, MAPPING_STEP), link->arena_size);
}

int shm_map_arena(struct shm_link *link, int fd)
{
    struct stat file;

    if (fstat(fd, &file) < 0 || link->board_offset % CACHE_LINE ||
        !range_fits(link->board_offset, CACHE_LINE, (uint64_t)file.st_size))
        return -EPROTO;
    link->arena_size = (size_t)file.st_size;
    link->arena_mapped = mapping_for(link, link->board_offset + CACHE_LINE);
    link->arena = shared_file_map(fd, link->arena_mapped);
    return link->arena ? 0 : -ENOMEM;
}

/* Growing a mapping needs no descriptor, so none is kept. */
static NOINLINE bool grow_mapping(struct shm_link *link, size_t end)
{
    size_t size = mapping_for(link, end);
    /* TSan does not follow mremap, and learns only from reserving that the range has a new use. */
    void *arena = address_space_reserve(size);

    if (!arena)
        return false;
    if (mremap(link->arena, link->arena_mapped, size, MREMAP_MAYMOVE | MREMAP_FIXED, arena) ==
        MAP_FAILED) {
        munmap(arena, size);
        return false;
    }
    link->arena = arena;
    link->arena_mapped = size;
    return true;
}

void *shm_view(struct link *base, struct place place, size_t length)
{
    struct shm_link *link = shm_link_of(base);

    if (link->same_world)
        return (void *)(uintptr_t)place.address;
    if (!range_fits(place.offset, length, link->arena_mapped) &&
        (!range_fits(place.offset, length, link->arena_size) ||
         !grow_mapping(link, place.offset + length)))
        return NULL;
    return link->arena + place.offset;
}

/* Returns 0 or a status. Chunks are well below the most that one call can move. */
static int copy_by_pid(pid_t pid, enum direction direction, uint64_t address, void *local,
                       size_t length)
{
    struct iovec here = {local, length}, there = {(void *)(uintptr_t)address, length};
    ssize_t moved = direction == FROM_PEER ? process_vm_readv(pid, &here, 1, &there, 1, 0)
                                           : process_vm_writev(pid, &here, 1, &there, 1, 0);

    if (moved < 0)
        return -errno;
    return (size_t)moved == length ? 0 : -EFAULT;
}

static COLD void give_up_pid(struct shm_link *link, int status)
{
    link->pid = 0;
    log_write(&link->shm->loop->log, LOG_INFO,
              "process_vm_readv cannot reach %s (%s); memory that is not from leat_alloc will go "
              "through the ring",
              peer_name(link->peer).text, leat_strerror(status));
}

static COLD void check_pid(struct shm_link *link)
{
    uint64_t identity = 0;
    int status =
        copy_by_pid(link->pid, FROM_PEER, link->identity_address, &identity, sizeof identity);

    link->pid_checked = true;
    if (status < 0 || identity != link->identity.name)
        give_up_pid(link, status < 0 ? status : -ESRCH);
}

bool shm_copy(struct link *base, enum direction direction, uint64_t address, void *local,
              size_t length)
{
    struct shm_link *link = shm_link_of(base);

    if (link->pid && !link->pid_checked)
        check_pid(link);
    if (!link->pid || !length)
        return link->pid != 0;

    int status = copy_by_pid(link->pid, direction, address, local, length);
    /* Some readable memory cannot be pinned, which says nothing about the rest. */
    if (status < 0 && status != -EFAULT && status != -ENOMEM)
        give_up_pid(link, status);
    return status == 0;
}
