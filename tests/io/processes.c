/* Forked children, and processes that are short of descriptors or threads. */
#include <signal.h>
#include <sys/resource.h>

#include "tests/io/engines.h"

static char buffer[100];

static int answer(void *arg)
{
    (void)arg;
    return 42;
}

static int64_t offload_now(void)
{
    leat_future f;

    return outcome(leat_submit(loop, leat_prep_offload(&f, answer, NULL)));
}

static void use_everything(void)
{
    struct stream stream = new_stream(PIPE);
    int fd = new_file(10);
    leat_future f;

    leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 1, -1));
    require(write_now(stream.out, "a", 1, -1) == 1 && outcome(&f) == 1);
    require(read_now(fd, buffer, 20, 0) == 10 && read_now(fd, buffer, 20, -1) == 10);
    require_eq(offload_now(), 42);
}

static void use_own_world(void *arg)
{
    (void)arg;
    open_world((struct shape){.setting = engine});
    use_everything();
    close_world();
}

EngineTest(io_processes, a_forked_child_works_in_a_world_of_its_own)
{
    struct stream stream = new_stream(PIPE);
    leat_future f;

    use_everything();
    leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 1, -1));
    require_eq(in_child(use_own_world, NULL), 0);
    require(write(stream.out, "a", 1) == 1 && outcome(&f) == 1);
    use_everything();
}

static void call_exit(void *arg)
{
    (void)arg;
    exit(3);
}

WorldTest(io_processes, a_forked_child_may_exit_without_using_the_pool)
{
    require_eq(offload_now(), 42);
    require_eq(in_child(call_exit, NULL), 3);
}

static void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    require_eq(getrlimit(resource, &limit), 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    require_eq(setrlimit(resource, &limit), 0);
}

static bool succeeds(int64_t result)
{
    if (result < 0) {
        require_eq(result, -EMFILE);
        require_error("RLIMIT_NOFILE");
    }
    return result >= 0;
}

EngineTest(io_processes, too_few_descriptors_are_an_error_that_passes)
{
    struct stream stream = new_stream(PIPE);
    int fd = new_file(10), first_free = dup(fd), limit = first_free;
    leat_future f;

    close(first_free);
    for (bool fine = false; !fine; limit++) {
        set_limit(RLIMIT_NOFILE, (rlim_t)limit);
        fine = succeeds(offload_now()) && succeeds(read_now(fd, buffer, 1, 0));
        leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 1, -1));
        leat_cancel(&f);
        fine &= leat_await(&f) == -ECANCELED || succeeds(f.status);
    }
    require(limit > first_free + 1);
    set_limit(RLIMIT_NOFILE, 1024);
}

static void run_short_of_threads(void *arg)
{
    enum { NOBODY = 65534 };
    int fd = new_file(10);
    leat_future f;

    (void)arg;
    if (geteuid() == 0 && setuid(NOBODY) < 0)
        _exit(77);
    open_world((struct shape){.setting = engine});
    set_limit(RLIMIT_NPROC, 1);
    require_eq(offload_now(), -EAGAIN);
    require_error("RLIMIT_NPROC");
    require_eq(read_now(fd, buffer, 1, -1), -EAGAIN);
    int64_t result = read_now(fd, buffer, 1, 0); /* io_uring may need no thread for this */
    require(result == 1 || result == -EAGAIN);
    require_eq(run(leat_prep_fsync(&f, fd)), -EAGAIN);
    require_error("RLIMIT_NPROC");
    set_limit(RLIMIT_NPROC, RLIM_INFINITY);
    require_eq(offload_now(), 42);
    require_eq(run(&f), 0);
    close_world();
}

EngineTest(io_processes, too_few_threads_are_an_error_that_passes)
{
    int status = in_child(run_short_of_threads, NULL);

    if (status == 77)
        cr_skip_test("root is not bound by RLIMIT_NPROC, and cannot become another user here");
    require_eq(status, 0);
}

EngineTest(io_processes, a_write_past_the_size_limit_fails_and_says_how_far_it_got)
{
    int fd = new_file(0);
    leat_future f;

    signal(SIGXFSZ, SIG_IGN);
    set_limit(RLIMIT_FSIZE, MIB);
    require_eq(run(leat_prep_write(&f, fd, pattern(), 100, MIB - 60)), -EFBIG);
    require_eq(f.length, 60);
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
}
