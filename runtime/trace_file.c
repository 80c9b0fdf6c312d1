/* Two bytes of the file serve as locks. Every writer shares the first for as long as it has the
 * file open, so whoever can have it alone is the first of a run. The second is held for an append,
 * because NFS does not keep those of different hosts apart. */
#include "runtime/trace_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/clock.h"
#include "runtime/descriptor.h"
#include "runtime/error.h"

enum { OPEN_BYTE, APPEND_BYTE };

/* A process that is stopped while it holds a lock delays the others, but no longer than this. */
#define PATIENCE SECOND

static bool try_lock(int fd, off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};

    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

/* Also gives up where the file system has no locks. */
static bool lock(int fd, off_t byte, short type)
{
    for (int64_t pause = 10 * MICROSECOND; !try_lock(fd, byte, type); pause *= 2) {
        struct timespec time = clock_timespec(pause);
        if ((errno != EAGAIN && errno != EACCES) || pause > PATIENCE)
            return false;
        nanosleep(&time, NULL);
    }
    return true;
}

struct opened {
    dev_t device;
    ino_t inode;
    struct opened *older;
};

/* A process's worlds belong to one run, even if they follow one another. */
static bool is_new_to_process(const struct stat *file)
{
    static _Atomic(struct opened *) newest;
    struct opened *entry;

    for (entry = load_acquire(&newest); entry; entry = entry->older)
        if (entry->device == file->st_dev && entry->inode == file->st_ino)
            return false;
    entry = malloc(sizeof *entry);
    if (entry) {
        *entry = (struct opened){file->st_dev, file->st_ino, load_relaxed(&newest)};
        while (!atomic_compare_exchange_weak(&newest, &entry->older, entry))
            continue;
    }
    return true;
}

static int join_run(int fd)
{
    struct stat file;

    if (fstat(fd, &file) < 0)
        return -errno;
    if (!S_ISREG(file.st_mode))
        return -ESPIPE;

    /* The lock comes first, or two threads could each leave the emptying to the other. */
    bool alone = try_lock(fd, OPEN_BYTE, F_WRLCK);
    if (!alone)
        lock(fd, OPEN_BYTE, F_RDLCK);
    if (is_new_to_process(&file) && alone && ftruncate(fd, 0) < 0)
        return -errno;
    if (alone)
        try_lock(fd, OPEN_BYTE, F_RDLCK);
    return 0;
}

int trace_file_open(const char *path)
{
    descriptor_begin();
    int fd = descriptor_adopt(
        open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
    int status = fd < 0 ? fd : join_run(fd);

    if (status == 0)
        return fd;
    descriptor_close(fd);
    return error_set(status, "cannot write LEAT_TRACE=%.300s: %s", path,
                     status == -ESPIPE ? "it is not a regular file" : strerrordesc_np(-status));
}

static int append(int fd, const void *data, size_t length, uint64_t limit, bool locked)
{
    off_t size = lseek(fd, 0, SEEK_END);

    if (size < 0)
        return -errno;
    if (!range_fits((uint64_t)size, length, limit))
        return -EFBIG;

    ssize_t written = write(fd, data, length);
    if (written == (ssize_t)length)
        return 0;
    if (written < 0)
        return -errno;
    /* Half a packet would make nonsense of all that other loops add later. */
    return locked && ftruncate(fd, size) < 0 ? -errno : -ENOSPC;
}

int trace_file_append(int fd, const void *data, size_t length, uint64_t limit)
{
    int saved_errno = errno;
    bool locked = lock(fd, APPEND_BYTE, F_WRLCK);
    int status = append(fd, data, length, limit, locked);

    if (locked)
        try_lock(fd, APPEND_BYTE, F_UNLCK);
    errno = saved_errno;
    return status;
}
