/* Registration on a real provider, where a stale pin really serves old bytes. */
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/net/verbs/fixture.h"

#define PAIR .actors = 2, .settings = {OVER_VERBS}

enum { SPAN = 128 * 1024 };

TestSuite(memory, .init = require_devices);

static uint64_t bytes_by_rdma(const struct actor *me)
{
    return counter(me, "verbs.bytes_rail0") + counter(me, "verbs.bytes_rail1");
}

static void unmap_by_system_call(char *pages)
{
    CHECK_OK(syscall(SYS_munmap, pages, SPAN));
    map_pages(pages, SPAN);
}

static void move_others_over(char *pages)
{
    CHECK(mremap(map_pages(NULL, SPAN), SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == pages);
}

static void discard(char *pages)
{
    CHECK_OK(madvise(pages, SPAN, MADV_DONTNEED));
}

/* The second pass finds its pin in the cache, and the third must not. Both ends change their pages.
 */
JOB_TEST(memory, a_buffer_whose_pages_were_replaced_carries_the_new_bytes, PAIR)
{
    void (*const changes[])(char *pages) = {unmap_by_system_call, move_others_over, discard};
    uint64_t tag = 0;

    for (size_t i = 0; i < LENGTH_OF(changes); i++) {
        char *pages = map_pages(NULL, SPAN);
        check_context("change %zu", i);
        pass(me, 0, ++tag, pages, SPAN);
        uint64_t hits = counter(me, "rcache.hits");
        pass(me, 0, ++tag, pages, SPAN);
        CHECK_GE(counter(me, "rcache.hits"), hits + 1);
        changes[i](pages);
        pass(me, 0, ++tag, pages, SPAN);
    }
    CHECK_EQ(bytes_by_rdma(me), me->index * tag * SPAN);
}

JOB_TEST(memory, a_heap_that_shrank_and_grew_again_carries_the_new_bytes, PAIR)
{
    ping_pong(me, 1, SPAN); /* so that nothing else moves the break meanwhile */
    for (uint64_t tag = 1; tag <= 3; tag++) {
        char *top = sbrk(SPAN);
        pass(me, 0, tag, top, SPAN);
        if (sbrk(0) != top + SPAN)
            check_skip("malloc has moved the break");
        sbrk(-SPAN);
    }
    CHECK_EQ(bytes_by_rdma(me), (me->index ? 4 : 1) * SPAN);
}

JOB_TEST(memory, a_forked_child_reads_the_rest_of_a_registered_page, PAIR)
{
    size_t half = (size_t)getpagesize() / 2;
    char *page = fill(map_pages(NULL, 2 * half), 2 * half, 1), *seen = borrow(me, half);
    leat_future f;
    leat_key key;
    int status;

    expose(me, 0, page, half, LEAT_REMOTE_READ, &key);
    ping_pong(me, 1, LONG);
    if (me->index == 0) {
        pid_t child = fork();
        if (child == 0)
            _exit(!holds(page, 2 * half, 1));
        fill(page, half, 2); /* while the child may still share the page */
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_OK(status);
    }
    meet(me);
    if (me->index == 1) {
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, seen, half)));
        CHECK(holds(seen, half, 2));
        CHECK_EQ(bytes_by_rdma(me), LONG + half);
    }
    ping_pong(me, 1, LONG);
}

JOB_TEST(memory, a_range_that_overlaps_a_cached_one_with_a_hole_arrives, PAIR)
{
    char *pages = map_pages(NULL, 3 * SPAN);

    pass(me, 0, 1, pages, 2 * SPAN);
    CHECK_OK(mprotect(pages, SPAN / 2, PROT_NONE));
    pass(me, 0, 2, pages + SPAN, 2 * SPAN);
    CHECK_EQ(bytes_by_rdma(me), me->index * 4 * SPAN);
}

JOB_TEST(memory, that_is_read_only_is_sent_and_got_all_the_same, PAIR)
{
    char *pages = fill(map_pages(NULL, SPAN), SPAN, 1), *seen = borrow(me, SPAN);
    leat_future f;
    leat_key key;

    CHECK_OK(mprotect(pages, SPAN, PROT_READ));
    expose(me, 0, pages, SPAN, LEAT_REMOTE_READ, &key);
    if (me->index == 0) {
        CHECK_OK(leat_send(me->loop, 1, 1, pages, SPAN));
        return;
    }
    recv_filled(me, 0, 1, SPAN);
    CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, seen, SPAN)));
    CHECK(holds(seen, SPAN, 1));
}

static long pinned_kib(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[128];
    long kib = -1;

    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmPin:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    fclose(status);
    return kib;
}

JOB_TEST(memory, a_migratable_region_pins_nothing_and_follows_a_remap, PAIR)
{
    const unsigned access = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE | LEAT_MIGRATABLE;
    char *pages = fill(map_pages(NULL, SPAN), SPAN, 1), *seen = borrow(me, SPAN);
    leat_future f;
    leat_key key;

    connect_all(me);
    long before = pinned_kib();
    expose(me, 0, pages, SPAN, access, &key);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        if (me->index == 1) {
            CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, seen, SPAN)));
            CHECK(holds(seen, SPAN, seed));
            CHECK_OK(perform(me, leat_prep_put(&f, &key, 0, fill(seen, SPAN, 10 + seed), SPAN)));
        }
        meet(me);
        if (me->index == 0) {
            CHECK(holds(pages, SPAN, 10 + seed));
            CHECK_EQ(pinned_kib(), before);
            unmap_by_system_call(pages);
            fill(pages, SPAN, seed + 1);
        }
        meet(me);
    }
    if (me->index == 1 && counter(me, "net.bytes_streamed"))
        check_skip("the device has no on-demand paging, so the bytes went as frames");
    CHECK_EQ(bytes_by_rdma(me), me->index * 4 * SPAN);
}

JOB_TEST(memory, a_steady_halo_loop_registers_nothing_after_its_first_steps, .actors = 3,
         .settings = {OVER_VERBS})
{
    int left = (me->index + 2) % 3, right = (me->index + 1) % 3;
    char *faces[] = {buffer_in(me, HEAP, LONG), buffer_in(me, POOL, LONG),
                     buffer_in(me, HEAP, LONG), buffer_in(me, POOL, LONG)};
    uint64_t misses = 0;
    long pinned = 0;

    for (uint64_t step = 0; step < 12; step++) {
        leat_future f[4];
        post_recv(me, &f[0], left, 0, faces[0], LONG);
        post_recv(me, &f[1], right, 0, faces[1], LONG);
        post_send(me, &f[2], right, 0, fill(faces[2], LONG, 2 * step), LONG);
        post_send(me, &f[3], left, 0, fill(faces[3], LONG, 2 * step + 1), LONG);
        for (int i = 0; i < 4; i++)
            CHECK_OK(leat_await(&f[i]));
        CHECK(holds(faces[0], LONG, 2 * step) && holds(faces[1], LONG, 2 * step + 1));
        if (step == 1) {
            misses = counter(me, "rcache.misses");
            pinned = pinned_kib();
        }
    }
    CHECK_EQ(counter(me, "rcache.misses"), misses);
    CHECK_EQ(pinned_kib(), pinned);
    CHECK_EQ(bytes_by_rdma(me), 12 * 2 * LONG);
}

/* ---- An ordinary user's limit ---- */

TestSuite(locked_memory, .init = require_devices);

/* Without its capabilities, root is held to the limit like any user. */
static void limit_locked_memory(size_t bytes)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
    CHECK_OK(syscall(SYS_capset, &header, none));
}

/* Only the ends and a sample are written, since the guest is slow. */
static void pass_sparsely(struct actor *me, size_t length)
{
    const size_t stride = 60 * KIB;
    char *pages = map_pages(NULL, length);
    leat_future f;

    for (size_t at = 0; me->index == 0 && at + TINY <= length; at += stride)
        fill(pages + at, TINY, at);
    if (me->index == 0) {
        fill(pages + length - TINY, TINY, 1);
        CHECK_OK(leat_send(me->loop, 1, 0, pages, length));
        return;
    }
    CHECK_OK(leat_await(post_recv(me, &f, 0, 0, pages, length)));
    for (size_t at = 0; at + TINY <= length; at += stride)
        CHECK(holds(pages + at, TINY, at));
    CHECK(holds(pages + length - TINY, TINY, 1));
}

JOB_TEST(locked_memory, too_little_for_the_pools_is_named_when_verbs_was_asked_for, PAIR,
         .bare = true)
{
    leat_world *world;

    limit_locked_memory(64 * KIB);
    CHECK_EQ(leat_init(&world, &me->config), -ENOMEM);
    CHECK_ERROR("RLIMIT_MEMLOCK");
}

JOB_TEST(locked_memory, too_little_for_the_pools_is_named_and_tcp_is_used, .actors = 2,
         .bare = true, .logged = true, .settings = {"LEAT_TRANSPORTS=verbs,tcp"})
{
    if (me->index == 0)
        limit_locked_memory(64 * KIB);
    join(me);
    use_everything(me);
    CHECK_GE(counter(me, "tcp.writes"), 1);
    CHECK_EQ(log_count("RLIMIT_MEMLOCK"), 1);
}

JOB_TEST(locked_memory, a_message_that_is_longer_than_the_limit_is_staged, PAIR, .bare = true)
{
    limit_locked_memory(8 * MIB);
    join(me);
    pass_sparsely(me, 16 * MIB);
    CHECK_GE(counter(me, "net.bytes_staged"), me->index ? 0 : 16 * MIB);
}

JOB_TEST(locked_memory, with_64_kib_left_a_message_of_64_mib_arrives, .actors = 2, .bare = true,
         .settings = {OVER_VERBS, "LEAT_VERBS_EAGER_SIZE=32K"})
{
    limit_locked_memory(8 * MIB);
    join(me);
    CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}));
    pass_sparsely(me, 64 * MIB);
    CHECK_GE(counter(me, "net.bytes_streamed"), me->index * 64 * MIB);
}
