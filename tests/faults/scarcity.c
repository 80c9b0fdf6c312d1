/* Each wrapper asks refuses() first. CMakeLists.txt finds their names in this file. */
#include "tests/faults/scarcity.h"

#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <liburing.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

enum { MOST_HELD = 4096 };

struct ledger {
    size_t count;
    struct entry {
        uintptr_t start, end;
        const void *caller;
    } entries[MOST_HELD];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ledger blocks, mappings;
static struct {
    bool on, lasting;
    enum resource resource;
    int spared;
    struct refusal first;
} plan;

void scarcity_begin(enum resource resource, int spared, bool lasting)
{
    pthread_mutex_lock(&lock);
    plan.on = true;
    plan.lasting = lasting;
    plan.resource = resource;
    plan.spared = spared;
    plan.first = (struct refusal){0};
    pthread_mutex_unlock(&lock);
}

void scarcity_end(void)
{
    pthread_mutex_lock(&lock);
    plan.on = false;
    pthread_mutex_unlock(&lock);
}

struct refusal scarcity_first_refusal(void)
{
    pthread_mutex_lock(&lock);
    struct refusal first = plan.first;
    pthread_mutex_unlock(&lock);
    return first;
}

static size_t offset_of(const void *caller)
{
    Dl_info library;

    return dladdr(caller, &library) ? (uintptr_t)caller - (uintptr_t)library.dli_fbase - 1 : 0;
}

static bool refuses(enum resource resource, int error, const char *call, const void *caller)
{
    pthread_mutex_lock(&lock);
    bool refused = plan.on && plan.resource == resource && plan.spared-- <= 0;
    if (refused) {
        plan.on = plan.lasting;
        if (!plan.first.call)
            plan.first = (struct refusal){call, offset_of(caller), error};
    }
    pthread_mutex_unlock(&lock);
    if (refused && strcmp(getenv("LEAT_LOG") ?: "", "debug") == 0)
        dprintf(STDERR_FILENO, "refusing %s at %#zx\n", call, offset_of(caller));
    if (refused)
        errno = error;
    return refused;
}

#define CALLER __builtin_return_address(0)
#define REFUSES(resource, error) refuses(resource, error, &__func__[sizeof "__wrap"], CALLER)

int scarcity_judge_verbs(const char *call)
{
    return refuses(REGISTRATION, ENOMEM, call, NULL) ? ENOMEM : 0;
}

/* ---- Accounts ---- */

static void append(struct ledger *ledger, struct entry entry)
{
    if (ledger->count == MOST_HELD)
        abort();
    ledger->entries[ledger->count++] = entry;
}

/* Takes the range out of whatever it overlaps, and enters it anew if there is a caller. */
static void book(struct ledger *ledger, const void *data, size_t length, const void *caller)
{
    uintptr_t start = (uintptr_t)data, end = start + length;
    int error = errno;

    pthread_mutex_lock(&lock);
    for (size_t i = ledger->count; i--;) {
        struct entry old = ledger->entries[i];
        if (old.end <= start || old.start >= end)
            continue;
        ledger->entries[i] = ledger->entries[--ledger->count];
        if (old.start < start)
            append(ledger, (struct entry){old.start, start, old.caller});
        if (old.end > end)
            append(ledger, (struct entry){end, old.end, old.caller});
    }
    if (caller)
        append(ledger, (struct entry){start, end, caller});
    pthread_mutex_unlock(&lock);
    errno = error;
}

static void *book_block(void *data, const void *caller)
{
    if (data)
        book(&blocks, data, 1, caller);
    return data;
}

static void *book_mapping(void *data, size_t length, const void *caller)
{
    size_t page = (size_t)getpagesize();

    if (data != MAP_FAILED)
        book(&mappings, data, (length + page - 1) / page * page, caller);
    return data;
}

struct holdings scarcity_holdings(void)
{
    struct holdings holdings = {0};

    pthread_mutex_lock(&lock);
    holdings.blocks = blocks.count;
    if (blocks.count)
        holdings.last_caller = offset_of(blocks.entries[blocks.count - 1].caller);
    for (size_t i = 0; i < mappings.count; i++)
        holdings.mapped_bytes += mappings.entries[i].end - mappings.entries[i].start;
    pthread_mutex_unlock(&lock);
    return holdings;
}

/* ---- Wrappers ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return REFUSES(MEMORY, ENOMEM) ? NULL : book_block(__real_malloc(size), CALLER);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return REFUSES(MEMORY, ENOMEM) ? NULL : book_block(__real_calloc(count, size), CALLER);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return REFUSES(MEMORY, ENOMEM) ? NULL
                                   : book_block(__real_aligned_alloc(alignment, size), CALLER);
}

WRAP(void *, realloc, void *data, size_t size)
{
    return REFUSES(MEMORY, ENOMEM)
               ? NULL
               : book_block(__real_realloc(book_block(data, NULL), size), CALLER);
}

WRAP(void, free, void *data)
{
    __real_free(book_block(data, NULL));
}

WRAP(void *, mmap, void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (REFUSES(MAPPING, ENOMEM))
        return MAP_FAILED;
    return book_mapping(__real_mmap(address, length, protection, flags, fd, offset), length,
                        CALLER);
}

WRAP(void *, mremap, void *old, size_t old_length, size_t length, int flags, ...)
{
    va_list arguments;

    if (REFUSES(MAPPING, ENOMEM))
        return MAP_FAILED;
    va_start(arguments, flags);
    void *moved = __real_mremap(old, old_length, length, flags,
                                flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL);
    va_end(arguments);
    if (moved != MAP_FAILED && old_length)
        book_mapping(old, old_length, NULL);
    return book_mapping(moved, length, CALLER);
}

WRAP(int, munmap, void *address, size_t length)
{
    return __real_munmap(book_mapping(address, length, NULL), length);
}

WRAP(int, ftruncate, int fd, off_t length)
{
    return REFUSES(MAPPING, ENOMEM) ? -1 : __real_ftruncate(fd, length);
}

/* For want of room for its stack. */
WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *),
     void *arg)
{
    return REFUSES(MAPPING, EAGAIN) ? EAGAIN : __real_pthread_create(thread, how, body, arg);
}

WRAP(int, epoll_ctl, int set, int change, int fd, struct epoll_event *event)
{
    return change == EPOLL_CTL_ADD && REFUSES(MEMORY, ENOMEM)
               ? -1
               : __real_epoll_ctl(set, change, fd, event);
}

WRAP(int, socket, int family, int type, int protocol)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_socket(family, type, protocol);
}

WRAP(int, accept4, int listener, struct sockaddr *address, socklen_t *length, int flags)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_accept4(listener, address, length, flags);
}

WRAP(int, memfd_create, const char *name, unsigned flags)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_memfd_create(name, flags);
}

WRAP(int, eventfd, unsigned count, int flags)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_eventfd(count, flags);
}

WRAP(int, epoll_create1, int flags)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_epoll_create1(flags);
}

WRAP(int, timerfd_create, int clock, int flags)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_timerfd_create(clock, flags);
}

WRAP(int, open, const char *path, int flags, ...)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_open(path, flags, 0666);
}

WRAP(FILE *, fopen, const char *path, const char *mode)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? NULL : __real_fopen(path, mode);
}

WRAP(int, getifaddrs, struct ifaddrs **list)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? -1 : __real_getifaddrs(list);
}

WRAP(int, uv_loop_init, uv_loop_t *loop)
{
    return REFUSES(DESCRIPTOR, EMFILE) ? UV_EMFILE : __real_uv_loop_init(loop);
}

WRAP(int, io_uring_queue_init_params, unsigned entries, struct io_uring *ring,
     struct io_uring_params *parameters)
{
    return REFUSES(DESCRIPTOR, EMFILE)
               ? -EMFILE
               : __real_io_uring_queue_init_params(entries, ring, parameters);
}

WRAP(int, io_uring_register_buf_ring, struct io_uring *ring, struct io_uring_buf_reg *list,
     unsigned flags)
{
    return REFUSES(REGISTRATION, ENOMEM) ? -ENOMEM
                                         : __real_io_uring_register_buf_ring(ring, list, flags);
}

/* Like the real one, it passes six arguments on whatever it was given. */
__attribute__((no_sanitize_address)) long __wrap_syscall(long number, ...);
WRAP(long, syscall, long number, ...)
{
    va_list arguments;
    long given[6];

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(arguments, long);
    va_end(arguments);
    if ((number == SYS_userfaultfd || number == SYS_io_uring_setup) && REFUSES(DESCRIPTOR, EMFILE))
        return -1;
    if (number == SYS_io_uring_register && REFUSES(REGISTRATION, ENOMEM))
        return -1;
    return __real_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
