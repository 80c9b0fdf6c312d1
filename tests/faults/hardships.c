/* Machines and programs that are known to trouble libraries like this one. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/faults/mix.h"
#include "tests/support/buffers.h"
#include "tests/support/process.h"

static void mix_for_a_while(struct actor *me, size_t longest)
{
    join(me);

    struct mix mix = {.world = me->world, .longest = longest, .laps = 4, .chores = true};
    mix_begin(&mix);
    for (int round = 0; round < 3; round++)
        mix_round(&mix);
    CHECK_OK(finalize(me));
    mix_end(&mix);
}

static bool map_own_id(const char *path, unsigned id)
{
    FILE *file = fopen(path, "we");

    return file && fprintf(file, "%u %u 1", id, id) > 0 && fclose(file) == 0;
}

JOB_TEST(small_dev_shm, does_not_limit_pool_memory_or_rings, .actors = 3, .needs = FORKED,
         .bare = true, .settings = {"LEAT_TRANSPORTS=shm", "LEAT_SHM_RING_SIZE=2M"})
{
    unsigned user = geteuid();

    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || !map_own_id("/proc/self/uid_map", user) ||
        mount("none", "/dev/shm", "tmpfs", 0, "size=1M") < 0)
        check_skip("no private /dev/shm can be mounted here");
    mix_for_a_while(me, 2 * MIB);
}

static const unsigned often_denied[] = {SYS_io_uring_setup, SYS_userfaultfd, SYS_process_vm_readv,
                                        SYS_process_vm_writev};

JOB_TEST(seccomp, everything_works_with_all_that_containers_deny, .actors = 3, .needs = FORKED,
         .bare = true, .settings = {"LEAT_FIXED_IO=on", "LEAT_FIXED_IO_MIN=1"})
{
    setenv("LEAT_TRANSPORTS", me->index ? "shm,tcp" : "tcp", true);
    for (size_t i = 0; i < LENGTH_OF(often_denied); i++)
        deny_system_call(often_denied[i]);
    mix_for_a_while(me, 300 * KIB);
}

JOB_TEST(seccomp, leat_info_names_each_call_that_is_denied, .actors = 1, .needs = FORKED,
         .bare = true)
{
    static const char *const rows[] = {"  io_uring ", "  userfaultfd ", "  process_vm_readv "};
    size_t denied = 0;
    char line[512];

    (void)me;
    for (size_t i = 0; i < LENGTH_OF(often_denied); i++)
        deny_system_call(often_denied[i]);

    FILE *info = popen(LEAT_BIN_DIR "/leat-info", "re"); /* NOLINT(cert-env33-c): a fixed path */
    CHECK(info);
    while (fgets(line, sizeof line, info))
        for (size_t i = 0; i < LENGTH_OF(rows); i++)
            denied += strstr(line, rows[i]) == line && strstr(line, "denied");
    CHECK_OK(pclose(info));
    CHECK_EQ(denied, LENGTH_OF(rows));
}

enum { WINDOW = 1000 };

static void send_numbers(struct actor *me, uint64_t count)
{
    struct {
        leat_future future;
        uint64_t number;
    } *window = borrow(me, WINDOW * sizeof *window);

    for (uint64_t i = 0; i < count + WINDOW; i++) {
        if (i >= WINDOW)
            CHECK_OK(leat_await(&window[i % WINDOW].future));
        window[i % WINDOW].number = i;
        if (i < count)
            post_send(me, &window[i % WINDOW].future, me->other, 1, &window[i % WINDOW].number,
                      sizeof i);
    }
}

static void receive_numbers_late(struct actor *me, uint64_t count)
{
    uint64_t number;

    while (!log_count("LEAT_UNEXPECTED_LIMIT"))
        linger(me, MS);
    linger(me, 50 * MS);
    CHECK_LE(counter(me, "net.unexpected_bytes"), 64 * MIB);
    CHECK_LE(counter(me, "net.announced_bytes"), WINDOW * 256);
    for (uint64_t i = 0; i < count; i++)
        CHECK(leat_recv(me->loop, me->other, 1, &number, sizeof number) == sizeof i && number == i);
}

/* With the default budgets, which hold about a quarter of a million. */
static void flood(struct actor *me, uint64_t count)
{
    struct rusage before, after;

#ifdef UNDER_SANITIZER
    count = 400000;
#endif
    CHECK_OK(getrusage(RUSAGE_SELF, &before));
    if (me->index == 0)
        send_numbers(me, count);
    else
        receive_numbers_late(me, count);
    meet(me);
    CHECK_EQ(log_count("warning"), 1);
    CHECK_OK(getrusage(RUSAGE_SELF, &after));
#ifndef UNDER_SANITIZER
    CHECK_LE((after.ru_maxrss - before.ru_maxrss) * KIB, me->index == 0 ? 4 * MIB : 80 * MIB);
#endif
}

JOB_TEST(flood, of_ten_million_sends_is_bounded_warned_of_once_and_arrives_in_order, .actors = 2,
         .needs = FORKED, .logged = true, .settings = {"LEAT_TRANSPORTS=shm"})
{
    flood(me, 10000000);
}

JOB_TEST(flood, of_a_million_sends_over_tcp_is_too, .actors = 2, .needs = FORKED, .logged = true,
         .settings = {"LEAT_TRANSPORTS=tcp"})
{
    flood(me, 1000000);
}
