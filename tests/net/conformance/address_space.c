/* Sends from memory that changes under the library, with everything pinned that can be. */
#include <linux/capability.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/buffers.h"
#include "tests/support/process.h"

#define PAGE ((size_t)getpagesize())
#define PINNING "LEAT_FIXED_IO=on", "LEAT_FIXED_IO_MIN=1"

/* With an address, it replaces what is there. */
static char *map_at(void *where, size_t size)
{
    long address =
        syscall(SYS_mmap, where, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0L);

    CHECK(address != -1);
    return (char *)address;
}

static void transfer(struct actor *me, bool sends, char *data, size_t length, uint64_t seed)
{
    leat_future f;

    if (sends) {
        fill(data, length, seed);
        CHECK_OK(leat_await(post_send(me, &f, me->other, 1, data, length)));
    } else {
        CHECK_OK(leat_await(post_recv(me, &f, me->other, 1, data, length)));
        CHECK(holds(data, length, seed));
    }
}

static void there_and_back(struct actor *me, char *data, size_t length, uint64_t seed)
{
    transfer(me, me->index == 0, data, length, 2 * seed);
    transfer(me, me->index == 1, data, length, 2 * seed + 1);
}

static leat_region *enrol(struct actor *me, void *data, size_t length)
{
    leat_region *region;
    leat_future f;

    CHECK_OK(perform(me, leat_prep_register(&f, data, length, LEAT_REMOTE_READ, &region)));
    return region;
}

/* The pin outlives its region. */
static void cache(struct actor *me, void *data, size_t length)
{
    leat_future f;

    CHECK_OK(perform(me, leat_prep_deregister(&f, enrol(me, data, length))));
}

CONFORMANCE(address_space, new_pages_at_an_old_address_carry_the_new_bytes, .actors = 2,
            .needs = FORKED, .settings = {PINNING})
{
    const size_t size = 256 * KIB;
    char *data = map_at(NULL, size);

    for (uint64_t how = 0; how < 3; how++) {
        cache(me, data, size);
        there_and_back(me, data, size, 1);
        if (how == 0)
            CHECK(syscall(SYS_munmap, data, size) == 0 && map_at(data, size));
        else if (how == 1)
            CHECK(syscall(SYS_mremap, map_at(NULL, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                          data) != -1);
        else
            CHECK_OK(syscall(SYS_madvise, data, size, MADV_DONTNEED));
        there_and_back(me, data, size, 2);
    }
}

static void trim_at_once(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 0);
    mallopt(M_TOP_PAD, 0);
}

/* Each free shrinks the heap, and the next malloc grows it again. */
CONFORMANCE(address_space, may_shrink_at_every_free_with_a_cache_of_two, .actors = 2,
            .needs = APART, .settings = {PINNING, "LEAT_RCACHE_MAX_REGIONS=2"})
{
    trim_at_once();
    for (uint64_t round = 0; round < 24; round++) {
        size_t size = 5000 << round % 8;
        char *data = malloc(size);
        CHECK(data);
        cache(me, data, size);
        there_and_back(me, data, size, round);
        free(data);
    }
}

CONFORMANCE(address_space, may_be_forked_with_half_a_page_registered, .actors = 2, .needs = FORKED,
            .settings = {PINNING})
{
    const size_t half = PAGE / 2;
    char *page = fill(aligned_alloc(PAGE, PAGE), PAGE, 9), *other = fill(page + half, half, 9);
    leat_region *region = enrol(me, page, half);
    leat_future f;
    int status;

    there_and_back(me, page, half, 1);
    pid_t child = fork();
    if (child == 0)
        _exit(!holds(other, half, 9));
    there_and_back(me, page, half, 2);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    there_and_back(me, page, half, 3);
    CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    free(page);
}

/* Without its capabilities, root is held to the limit like any user. A real provider's queues alone
 * take more, which fails init; so there the limit comes once they exist. */
CONFORMANCE(address_space, with_64_kib_of_locked_memory_sends_64_mib, .actors = 2, .needs = FORKED,
            .bare = true, .settings = {PINNING})
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    const char *variant = getenv("TEST_VARIANT");
    bool on_provider = variant && strcmp(variant, "verbs") == 0;
    char *data = map_at(NULL, 64 * MIB);

    /* Before init, since a device refuses a process whose credentials have changed. */
    CHECK_OK(syscall(SYS_capset, &header, none));
    if (on_provider) {
        join(me);
        connect_all(me);
    }
    CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}));
    if (!on_provider)
        join(me);
    madvise(data, 64 * MIB, MADV_HUGEPAGE); /* only to save time */
    enrol(me, data, 64 * MIB);
    transfer(me, me->index == 0, data, 64 * MIB, 1);
}

CONFORMANCE(address_space, stays_small_over_sends_from_100000_separate_pages, .actors = 2,
            .needs = FORKED | ROOMY, .settings = {PINNING})
{
    enum { COUNT = 100000, BATCH = 100 };
    char *pages = map_at(NULL, 2 * PAGE * COUNT);
    leat_future *futures = borrow(me, BATCH * sizeof *futures);

    connect_all(me);
    int mappings = count_mappings("");
    for (size_t first = 0; first < COUNT; first += BATCH) {
        for (size_t i = 0; i < BATCH; i++)
            if (me->index == 0)
                post_send(me, &futures[i], me->other, 1, pages + 2 * (first + i) * PAGE, TINY);
            else
                post_recv(me, &futures[i], me->other, 1, pages + i * TINY, TINY);
        for (size_t i = 0; i < BATCH; i++)
            CHECK_OK(leat_await(&futures[i]));
    }
    CHECK_LE(count_mappings(""), mappings + 100);
    CHECK_LE(counter(me, "rcache.misses") - counter(me, "rcache.evictions"), 1024);
}

CONFORMANCE(address_space, that_is_partly_protected_still_sends_from_the_rest, .actors = 2,
            .needs = FORKED, .settings = {PINNING})
{
    const size_t part = 128 * KIB;
    char *data = map_at(NULL, 3 * part);

    cache(me, data, 2 * part);
    there_and_back(me, data, 2 * part, 1);
    CHECK_OK(mprotect(data, part, PROT_NONE));
    cache(me, data + part, 2 * part);
    there_and_back(me, data + part, 2 * part, 2);
}
