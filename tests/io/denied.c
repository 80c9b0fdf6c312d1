/* Files where seccomp denies io_uring, as in Docker, with no setting given. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/process.h"

static int64_t outcome(struct actor *me, leat_future *f)
{
    int status = leat_await(leat_submit(me->loop, f));

    return status < 0 ? status : (int64_t)f->length;
}

static void use_files_without(struct actor *me, unsigned call, int error)
{
    char name[] = "file-XXXXXX", text[8];
    int fd = mkstemp(name), ends[2];
    leat_future f, waiting;

    CHECK(fd >= 0 && unlink(name) == 0 && pipe(ends) == 0);
    deny_system_call_with(call, error);
    join(me);
    CHECK_EQ(outcome(me, leat_prep_write(&f, fd, "hello", 6, 100)), 6);
    CHECK_OK(outcome(me, leat_prep_fsync(&f, fd)));
    CHECK_EQ(outcome(me, leat_prep_read(&f, fd, text, sizeof text, 101)), 5);
    CHECK(strcmp(text, "ello") == 0);

    leat_submit(me->loop, leat_prep_read(&waiting, ends[0], text, sizeof text, -1));
    CHECK_EQ(outcome(me, leat_prep_write(&f, ends[1], "pipe", 5, -1)), 5);
    CHECK_OK(leat_await(&waiting));
    CHECK(strcmp(text, "pipe") == 0);
    CHECK_EQ(counter(me, "uring.enters"), 0);
}

#define DENIED(name, call, error)                                                   \
    JOB_TEST(denied, files_work_##name, .actors = 1, .needs = FORKED, .bare = true) \
    {                                                                               \
        use_files_without(me, call, error);                                         \
    }

DENIED(when_setup_gives_eperm, SYS_io_uring_setup, EPERM)
DENIED(when_setup_gives_enosys, SYS_io_uring_setup, ENOSYS)
DENIED(when_only_enter_is_denied, SYS_io_uring_enter, EPERM)
DENIED(when_only_register_is_denied, SYS_io_uring_register, EPERM)
