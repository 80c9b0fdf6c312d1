/* Reading, writing and syncing files and devices. */
#include <sys/mman.h>

#include "tests/io/engines.h"

static char buffer[PATTERN_SIZE];

static void require_pattern_in(int fd, size_t length)
{
    require_eq(pread(fd, buffer, sizeof buffer, 0), length);
    require(memcmp(buffer, pattern(), length) == 0);
}

EngineTest(files, give_back_what_was_written_at_an_offset)
{
    static const size_t lengths[] = {0, 1, 4097, 3 * MIB + 1};
    int fd = new_file(0);
    leat_future f;

    for (int i = 0; i < LENGTH(lengths); i++) {
        require_eq(write_now(fd, pattern() + i, lengths[i], 7), lengths[i]);
        require_eq(run(leat_prep_fsync(&f, fd)), 0);
        evict(fd);
        require_eq(read_now(fd, buffer, lengths[i], 7), lengths[i]);
        require(memcmp(buffer, pattern() + i, lengths[i]) == 0);
    }
    require_eq(lseek(fd, 0, SEEK_CUR), 0);
    require_eq(counter("uring.enters") > 0, strstr(engine, "uring") != NULL);
}

EngineTest(files, read_short_at_the_end_and_then_empty)
{
    int fd = new_file(100);

    require_eq(read_now(fd, buffer, 64, 64), 36);
    require_eq(read_now(fd, buffer, 64, 100), 0);
    require_eq(read_now(fd, buffer, 64, INT64_MAX - 64), 0);
    require_eq(read_now(fd, buffer, 64, -1), 64);
    require_eq(read_now(fd, buffer + 64, 64, -1), 36);
    require_eq(read_now(fd, buffer, 64, -1), 0);
    require(memcmp(buffer, pattern(), 100) == 0);
}

/* Each read(2) of this file gives about a page. */
EngineTest(files, fill_the_buffer_where_the_kernel_reads_short)
{
    int fd = open("/proc/self/smaps", O_RDONLY);

    require_eq(read_now(fd, buffer, 10000, 0), 10000);
    require_eq(read_now(fd, buffer, 10000, -1), 10000);
}

EngineTest(files, use_the_position_in_the_order_submitted)
{
    enum { COUNT = 200, PIECE = 5003 };
    static leat_future f[COUNT];
    int fd = new_file(0);

    for (int i = 0; i < COUNT; i++)
        leat_submit(loop, leat_prep_write(&f[i], fd, pattern() + i * PIECE, PIECE, -1));
    require_eq(outcome(&f[COUNT - 1]), PIECE);
    require_eq(lseek(fd, 0, SEEK_CUR), COUNT * PIECE);
    require_pattern_in(fd, COUNT * PIECE);

    memset(buffer, 0, sizeof buffer);
    lseek(fd, 0, SEEK_SET);
    for (int i = 0; i < COUNT; i++)
        leat_submit(loop, leat_prep_read(&f[i], fd, buffer + i * PIECE, PIECE, -1));
    require_eq(outcome(&f[COUNT - 1]), PIECE);
    require(memcmp(buffer, pattern(), COUNT * PIECE) == 0);
}

EngineTest(files, sync_after_a_thousand_earlier_writes)
{
    enum { COUNT = 1000, PIECE = 1001 };
    static leat_future f[COUNT], sync;
    int fd = new_file(0);

    for (int i = COUNT - 1; i >= 0; i--)
        leat_submit(loop, leat_prep_write(&f[i], fd, pattern() + i * PIECE, PIECE, i * PIECE));
    require_eq(run(leat_prep_fsync(&sync, fd)), 0);
    for (int i = 0; i < COUNT; i++)
        require_eq(leat_test(&f[i]), 0);
    require_pattern_in(fd, COUNT * PIECE);
}

EngineTest(files, ignore_o_nonblock_and_honour_o_append)
{
    int fd = reopen(new_file(MIB), O_RDWR | O_NONBLOCK | O_APPEND);

    evict(fd);
    require_eq(read_now(fd, buffer, MIB, 0), MIB);
    require_eq(write_now(fd, pattern() + MIB, 10, -1), 10);
    require_eq(write_now(fd, pattern() + MIB + 10, 10, 0), 10);
    require_pattern_in(fd, MIB + 20);
}

EngineTest(files, work_with_o_direct_up_to_an_odd_end)
{
    int fd = reopen(new_file(2 * 4096 + 5), O_RDWR | O_DIRECT);
    static _Alignas(4096) char block[4 * 4096];

    if (fd < 0)
        cr_skip_test("this file system has no O_DIRECT");
    require_eq(read_now(fd, block, sizeof block, 0), 2 * 4096 + 5);
    require_eq(read_now(fd, block, 4096, -1), 4096);
    require_eq(read_now(fd, block, 4096, -1), 4096);
    require(memcmp(block, pattern() + 4096, 4096) == 0);
}

/* The null device takes any amount without looking at it. */
EngineTest(files, move_more_than_one_system_call_can)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("the sanitizer would inspect every byte");
#endif
    const size_t length = 5000 * MIB + 3;
    char *data = mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int fd = open("/dev/null", O_WRONLY);

    require(data != MAP_FAILED);
    require_eq(write_now(fd, data, length, 0), length);
    require_eq(write_now(fd, data, length, -1), length);
}

EngineTest(files, reach_offsets_past_4_gib)
{
    const int64_t far = 5000 * (int64_t)MIB;
    int fd = new_file(0);

    require_eq(write_now(fd, "far", 4, far), 4);
    require_eq(read_now(fd, buffer, 100, far - 1), 5);
    require(memcmp(buffer, "\0far", 5) == 0);
}

EngineTest(files, include_devices_that_cannot_be_waited_for)
{
    buffer[99] = 1;
    require_eq(read_now(open("/dev/zero", O_RDONLY), buffer, 100, -1), 100);
    require_eq(buffer[99], 0);
    require_eq(read_now(open("/dev/null", O_RDONLY), buffer, 100, 0), 0);
    require_eq(write_now(open("/dev/full", O_WRONLY), buffer, 100, 0), -ENOSPC);
    require_error("No space left");
}

EngineTest(files, name_the_cause_of_each_failure)
{
    int fd = new_file(100), closed = 900;
    void *forbidden = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    leat_future f;

    require_eq(read_now(-1, buffer, 1, 0), -EBADF);
    require_eq(read_now(AT_FDCWD, buffer, 1, 0), -EBADF);
    require_eq(read_now(closed, buffer, 8, 3), -EBADF);
    require_error("read of 8 bytes at offset 3 on descriptor 900: the descriptor is not open");
    require_eq(run(leat_prep_fsync(&f, INT32_MAX)), -EBADF);
    require_eq(read_now(fd, NULL, 1, 0), -EINVAL);
    require_error("the buffer is NULL");
    require_eq(read_now(fd, buffer, 1, -2), -EINVAL);
    require_error("offset is negative");
    require_eq(write_now(fd, buffer, 2, INT64_MAX - 1), -EINVAL);
    require_eq(write_now(fd, buffer, SIZE_MAX, -1), -EINVAL);
    require_error("largest offset");
    for (int offset = -1; offset <= 0; offset++) {
        require_eq(read_now(reopen(fd, O_WRONLY), buffer, 1, offset), -EBADF);
        require_error("not open for reading");
        require_eq(write_now(reopen(fd, O_RDONLY), buffer, 1, offset), -EBADF);
        require_error("not open for writing");
        require_eq(read_now(open(".", O_RDONLY), buffer, 1, offset), -EISDIR);
        require_eq(read_now(fd, forbidden, 1, offset), -EFAULT);
    }
    require(!leat_prep_read(NULL, fd, buffer, 1, 0) && !leat_prep_fsync(NULL, fd));
}

EngineTest(files, cancel_what_has_not_begun_with_no_effect)
{
    int fd = new_file(0);
    leat_future f[4];

    occupy_pool();
    leat_submit(loop, leat_prep_write(&f[0], fd, "a", 1, -1));
    leat_submit(loop, leat_prep_write(&f[1], fd, "b", 1, -1));
    leat_submit(loop, leat_with_timeout(leat_prep_write(&f[2], fd, "c", 1, -1), MS));
    leat_submit(loop, leat_prep_write(&f[3], fd, "d", 2, -1));
    require_eq(leat_await(&f[2]), -ETIMEDOUT);
    require_eq(leat_cancel(&f[0]), 0);
    require_eq(leat_cancel(&f[1]), 0);
    require_eq(leat_await(&f[0]), -ECANCELED);
    require_eq(leat_await(&f[1]), -ECANCELED);
    free_pool();
    require_eq(outcome(&f[3]), 2);
    require_eq(pread(fd, buffer, 10, 0), 2);
    require_text(buffer, "d");
}

EngineTest(files, tell_the_truth_about_a_cancel_that_races)
{
    int fd = new_file(0);
    leat_future f;

    for (int i = 0; i < 300; i++) {
        int answer = leat_cancel(leat_submit(loop, leat_prep_write(&f, fd, "x", 1, i)));
        require_eq(leat_await(&f), answer == 0 ? -ECANCELED : 0);
        require_eq(pread(fd, buffer, 1, i), answer != 0);
    }
}

EngineTest(files, end_whole_or_untouched_at_finalize)
{
    enum { COUNT = 64, PIECE = 16 * 1024 };
    static leat_future f[COUNT];
    static const char zeros[PIECE];
    int fd = new_file(COUNT * PIECE);

    evict(fd);
    for (int i = 0; i < COUNT; i++)
        leat_submit(loop, leat_prep_read(&f[i], fd, buffer + i * PIECE, PIECE, i * PIECE));
    require_eq(leat_finalize(world), 0);
    for (int i = 0; i < COUNT; i++) {
        require(f[i].status == 0 || f[i].status == -ECANCELED);
        require(!memcmp(buffer + i * PIECE, f[i].status ? zeros : pattern() + i * PIECE, PIECE));
    }
    open_world((struct shape){0});
}

EngineTest(files, fire_the_descriptor_of_an_armed_loop_and_then_leave_it_quiet)
{
    int fd = new_file(MIB);
    leat_future f;

    for (int i = 0; i < 20; i++) {
        evict(fd);
        leat_submit(loop, leat_prep_read(&f, fd, buffer, 4096, i % 2 ? -1 : 0));
        for (leat_poll(loop, 0); leat_test(&f) == LEAT_PENDING; leat_poll(loop, 0))
            require(leat_arm(loop) < 0 || readable(leat_loop_fd(loop), 30000 * MS));
        require_eq(outcome(&f), 4096);
    }
    for (int i = 0; leat_arm(loop) < 0 || readable(leat_loop_fd(loop), 0); i++)
        require(leat_poll(loop, 0) >= 0 && i < 100);
}
