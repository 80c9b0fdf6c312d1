/* Ranks under seccomp, in namespaces of their own, or short of descriptors. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/buffers.h"
#include "tests/support/process.h"

#ifndef SYS_memfd_secret
#define SYS_memfd_secret 447
#endif

static void deny_peer_access(void)
{
    deny_system_call(SYS_process_vm_readv);
    deny_system_call(SYS_process_vm_writev);
}

JOB_TEST(seccomp, everything_works_with_process_vm_denied_from_the_start, .actors = 2,
         .needs = FORKED, .bare = true)
{
    deny_peer_access();
    join(me);
    use_everything(me);
    CHECK_EQ(counter(me, "net.bytes_direct"), 0);
}

JOB_TEST(seccomp, everything_works_with_only_the_writing_call_denied, .actors = 2, .needs = FORKED)
{
    deny_system_call(SYS_process_vm_writev);
    use_everything(me);
}

/* Both sides have copied some chunks when one of them loses the right. */
static void deny_in_mid_transfer(struct actor *me, int denied, bool by_get)
{
    const size_t length = 4 * MIB;
    char *data = fill(borrow(me, length), length, (uint64_t)me->index);
    leat_future f;
    leat_key key;

    expose(me, 0, data, length, LEAT_REMOTE_READ, &key);
    connect_all(me);
    meet_idle(me);
    if (by_get)
        leat_submit(me->loop, leat_prep_get(&f, &key, 0, data, me->index ? length : 0));
    else if (me->index == 0)
        post_send(me, &f, me->other, 1, data, length);
    else
        post_recv(me, &f, me->other, 1, data, length);
    for (int turn = 0; turn < 8; turn++) {
        meet_idle(me);
        if (turn % 2 == me->index)
            leat_poll(me->loop, 1);
    }
    if (me->index == denied) {
        CHECK_EQ(leat_test(&f), LEAT_PENDING);
        deny_peer_access();
        leat_poll(me->loop, 1);
    }
    meet_idle(me);
    CHECK_OK(leat_await(&f));
    CHECK(holds(data, length, 0));
    meet(me);
    use_everything(me);
}

JOB_TEST(seccomp, a_message_arrives_when_its_receiver_is_denied_midway, .actors = 2,
         .needs = FORKED)
{
    deny_in_mid_transfer(me, 1, false);
}

JOB_TEST(seccomp, a_message_arrives_when_its_helping_sender_is_denied_midway, .actors = 2,
         .needs = FORKED)
{
    deny_in_mid_transfer(me, 0, false);
}

JOB_TEST(seccomp, a_get_completes_when_it_is_denied_midway, .actors = 2, .needs = FORKED)
{
    deny_in_mid_transfer(me, 1, true);
}

/* The kernel lets no other process read secret memory, though its owner can. */
JOB_TEST(unreachable, memory_that_only_its_owner_can_read_is_sent_all_the_same, .actors = 2,
         .needs = FORKED)
{
    const size_t length = 300 * KIB;
    int fd = (int)syscall(SYS_memfd_secret, 0);
    char *secret = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, (off_t)length) == 0)
        secret = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (secret == MAP_FAILED)
        check_skip("this kernel or its limits allow no secret memory");
    if (me->index == 0)
        CHECK_OK(leat_send(me->loop, 1, 1, fill(secret, length, 1), length));
    else
        CHECK_EQ(leat_recv(me->loop, 0, 1, secret, length), length);
    CHECK(holds(secret, length, 1));
    use_everything(me);
}

/* Returns in a child that is process 1 of its namespace. The parent passes its ending on. */
static void enter_own_namespaces(void)
{
    unsigned user = geteuid();
    int status;

    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0)
        check_skip("user and PID namespaces are not permitted here");

    int map = open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC);
    if (map < 0 || dprintf(map, "0 %u 1", user) < 0)
        check_skip("mapping a user id is not permitted here");
    close(map);

    pid_t child = fork();
    CHECK_GE(child, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return;
    }
    _exit(waitpid(child, &status, 0) != child || status != 0);
}

/* Both are process 1 and have the same layout, so trusting the id would read one's own bytes. */
JOB_TEST(namespaces, everything_works_with_each_rank_in_its_own, .actors = 2, .needs = FORKED,
         .bare = true)
{
    enter_own_namespaces();
    CHECK_EQ(getpid(), 1);
    join(me);
    use_everything(me);
    CHECK_EQ(counter(me, "net.bytes_direct"), 0);
}

JOB_TEST(namespaces, everything_works_with_one_rank_in_its_own, .actors = 2, .needs = FORKED,
         .bare = true)
{
    if (me->index == 1)
        enter_own_namespaces();
    join(me);
    use_everything(me);
}

JOB_TEST(descriptors, a_send_without_any_names_the_limit_and_can_be_tried_again, .actors = 2,
         .needs = FORKED)
{
    int before = count_descriptors();

    for (int spare = 0; me->index == 0 && spare < 2; spare++) {
        limit_descriptors(spare);
        CHECK_EQ(leat_send(me->loop, 1, 1, NULL, 0), -EMFILE);
        CHECK_ERROR("ulimit -n");
        unlimit_descriptors();
        CHECK_EQ(count_descriptors(), before);
    }
    meet(me);
    use_everything(me);
}

JOB_TEST(descriptors, a_collective_without_any_ends_on_the_other_ranks_too, .fewest = 2,
         .actors = 4, .needs = FORKED)
{
    leat_future f;

    if (me->index == 0) {
        limit_descriptors(0);
        CHECK_EQ(perform(me, leat_prep_barrier(&f)), -EMFILE);
        unlimit_descriptors();
    }
    meet_idle(me);
    CHECK_EQ(perform(me, leat_prep_barrier(&f)), -ECONNABORTED);
}

/* Each count of spare descriptors runs out at another step of accepting. */
JOB_TEST(descriptors, a_receiver_without_enough_warns_sleeps_and_recovers, .fewest = 2, .actors = 6,
         .needs = FORKED, .logged = true)
{
    leat_future f;

    if (me->index == 0) {
        post_recv(me, &f, LEAT_ANY_PEER, 1, NULL, 0);
        limit_descriptors(me->count - 2);
    }
    meet_idle(me);
    if (me->index > 0)
        send_filled(me, 0, 1, 0);
    meet_idle(me);
    if (me->index > 0)
        return;
    while (!log_count("ulimit -n"))
        linger(me, MS);

    uint64_t sleeps = counter(me, "loop.sleeps"), polls = counter(me, "loop.kernel_polls");
    linger(me, 60 * MS);
    CHECK_LE(counter(me, "loop.sleeps") - sleeps, 50);
    CHECK_LE(counter(me, "loop.kernel_polls") - polls, 1000);
    unlimit_descriptors();
    CHECK_OK(leat_await(&f));
    for (int sender = 2; sender < me->count; sender++)
        recv_filled(me, LEAT_ANY_PEER, 1, 0);
    CHECK_EQ(log_count("ulimit -n"), 1);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

/* Actor 0 cannot accept, and actor 2 cannot take the descriptors that a hello brings. */
JOB_TEST(descriptors, a_receiver_that_stays_without_enough_turns_its_peer_away, .actors = 4,
         .needs = FORKED, .logged = true)
{
    bool sends = me->index % 2;

    if (!sends)
        limit_descriptors(me->index / 2);
    meet(me);
    if (sends)
        CHECK_EQ(leat_send(me->loop, me->index - 1, 1, borrow(me, LONG), LONG), -ECONNRESET);
    meet(me);
    if (!sends)
        unlimit_descriptors();
    CHECK_EQ(log_count("turned away a peer: the process has no free descriptor"), 2);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

JOB_TEST(descriptors, init_without_enough_fails_on_all_ranks_and_leaks_none, .actors = 2,
         .needs = FORKED, .bare = true)
{
    int before = count_descriptors(), status = -EMFILE;

    for (int spare = 0; status != 0; spare++) {
        CHECK_EQ(count_descriptors(), before);
        if (me->index == 1)
            limit_descriptors(spare);
        status = leat_init(&me->world, &me->config);
        unlimit_descriptors();
        CHECK(status == -EMFILE || (status == 0 && spare > 0));
        if (status != 0)
            CHECK_ERROR("ulimit -n");
    }
}
