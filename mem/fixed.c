/* The kernel holds a ring's lock for as long as it pins or unpins, and the loop needs that lock for
 * every submission. So only short buffers are pinned in the loop's ring. A long one is pinned in a
 * second ring, the annex, which carries no requests, and the loop's ring gets a reference to it.
 * That takes Linux 6.13; before it, long buffers are not pinned. */
#include "mem/fixed.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mem/memory.h"
#include "runtime/descriptor.h"
#include "runtime/uring.h"

/* Short buffers have the first indices. A long one has the same index in both rings. */
enum { SHORT_SLOTS = 1280, SLOTS = 2048, LONGEST_SHORT = 2 * 1024 * 1024, LONGEST = 1 << 30 };

_Static_assert((int)LONGEST_SHORT >= (int)QUICK_PIN, "one thread at a time uses the annex");

struct fixed {
    struct domain domain;
    int ring, annex; /* -1 without an annex */
    _Atomic bool taken[SLOTS];
};

/* ---- The kernel's calls, some of them newer than liburing's headers ---- */

static int ring_register(int ring, unsigned call, const void *argument, unsigned count)
{
    return syscall(SYS_io_uring_register, ring, call, argument, count) < 0 ? -errno : 0;
}

static int make_table(int ring)
{
    struct io_uring_rsrc_register table = {.nr = SLOTS, .flags = IORING_RSRC_REGISTER_SPARSE};

    return ring_register(ring, IORING_REGISTER_BUFFERS2, &table, sizeof table);
}

/* An empty range clears the slot. */
static int set_slot(int ring, unsigned slot, struct range range)
{
    struct iovec buffer = {(void *)range.start, range_size(range)};
    struct io_uring_rsrc_update2 update = {.offset = slot, .data = (uintptr_t)&buffer, .nr = 1};

    return ring_register(ring, IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof update);
}

/* It goes on to the last slot, because some kernels empty those that follow the ones copied. */
static int copy_from_annex(const struct fixed *fixed, unsigned slot)
{
    enum { CLONE_BUFFERS = 30, REPLACE = 2 };
    struct {
        uint32_t source, flags, from, to, count, unused[3];
    } clone = {(uint32_t)fixed->annex, REPLACE, slot, slot, SLOTS - slot, {0}};

    return ring_register(fixed->ring, CLONE_BUFFERS, &clone, 1);
}

/* ---- The domain ---- */

static struct fixed *fixed_of(struct domain *domain)
{
    return CONTAINER_OF(domain, struct fixed, domain);
}

static void fixed_unpin(struct domain *domain, uint64_t handle)
{
    struct fixed *fixed = fixed_of(domain);
    unsigned slot = (unsigned)handle;

    set_slot(fixed->ring, slot, (struct range){0});
    if (slot >= SHORT_SLOTS)
        set_slot(fixed->annex, slot, (struct range){0});
    store_release(&fixed->taken[slot], false);
}

static int fixed_pin(struct domain *domain, struct range range, uint64_t *handle)
{
    struct fixed *fixed = fixed_of(domain);
    bool is_long = range_size(range) > LONGEST_SHORT;
    unsigned slot = is_long ? SHORT_SLOTS : 0, end = is_long ? SLOTS : SHORT_SLOTS;

    while (slot < end &&
           (load_relaxed(&fixed->taken[slot]) || atomic_exchange(&fixed->taken[slot], true)))
        slot++;
    if (slot == end)
        return -ENOMEM;

    int status = set_slot(is_long ? fixed->annex : fixed->ring, slot, range);
    if (status == 0 && is_long)
        status = copy_from_annex(fixed, slot);
    if (status < 0)
        fixed_unpin(domain, slot);
    *handle = slot;
    return status;
}

static void fixed_close(struct domain *domain)
{
    descriptor_close(fixed_of(domain)->annex);
    free(fixed_of(domain));
}

static const struct domain_ops fixed_ops = {
    .name = "fixed buffers",
    .pin = fixed_pin,
    .unpin = fixed_unpin,
    .close = fixed_close,
};

/* ---- Opening ---- */

static void open_annex(struct fixed *fixed)
{
    struct io_uring_params parameters = {0};

    descriptor_begin();
    fixed->annex = descriptor_adopt((int)syscall(SYS_io_uring_setup, 1, &parameters));
    if (fixed->annex < 0 || make_table(fixed->annex) < 0 ||
        copy_from_annex(fixed, SHORT_SLOTS) < 0) {
        descriptor_close(fixed->annex);
        fixed->annex = -1;
    }
}

/* CAP_IPC_LOCK lifts the limit, but only in the first user namespace, whose inode is fixed. */
static uint64_t locked_memory_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit = {0};
    struct stat users;

    if (syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & 1U << CAP_IPC_LOCK &&
        stat("/proc/self/ns/user", &users) == 0 && users.st_ino == 0xeffffffd)
        return RLIM_INFINITY;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

/* Returns what is in the way, or NULL. */
static const char *open_domain(leat_loop *loop)
{
    uint64_t mode = loop->settings->fixed_io, limit = locked_memory_limit();
    struct uring *uring;

    if (mode == MODE_OFF)
        return "switched off by LEAT_FIXED_IO";
    /* All of a user's processes share the limit, and need some of it to make their rings. */
    if (mode == MODE_AUTO && limit != RLIM_INFINITY)
        return "locked memory is limited; use ulimit -l unlimited, or LEAT_FIXED_IO=on";
    if (uring_get(loop, &uring) < 0 || !uring)
        return "io_uring is not in use";
    if (make_table(uring_fd(uring)) < 0)
        return "the kernel refuses a table of buffers";

    struct fixed *fixed = calloc(1, sizeof *fixed);
    if (!fixed)
        return "out of memory";
    fixed->ring = uring_fd(uring);
    open_annex(fixed);
    fixed->domain.ops = &fixed_ops;
    fixed->domain.loop = loop;
    fixed->domain.longest_pin = min_size(limit, fixed->annex < 0 ? LONGEST_SHORT : LONGEST);
    fixed->domain.eager = mode == MODE_ON;
    if (domain_add(loop->pool->memory, &fixed->domain) < 0) {
        fixed_close(&fixed->domain);
        return "out of memory";
    }
    loop->pinning.fixed = &fixed->domain;
    return NULL;
}

struct domain *fixed_domain(leat_loop *loop)
{
    if (!loop->pinning.fixed && !loop->pinning.why_not_fixed)
        loop->pinning.why_not_fixed = open_domain(loop);
    return loop->pinning.fixed;
}
