/* Reading a file into one buffer again and again, with and without a fixed buffer. The thread
 * sleeps while it waits, so that its processor time is that of the work. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bench/leat/lone_world.h"
#include "bench/leat/memory.h"
#include "bench/measure.h"

enum { TURNS = 41, QUICK_TURNS = 3, BLOCK = 4096 };

static double processor_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double time_read(leat_world *world, int fd, char *data, size_t size)
{
    leat_loop *loop = leat_get_loop(world, 0);
    struct pollfd work = {.fd = leat_loop_fd(loop), .events = POLLIN};
    double start = processor_time();
    leat_future f;

    leat_submit(loop, leat_prep_read(&f, fd, data, size, 0));
    while (leat_test(&f) == LEAT_PENDING)
        if (leat_poll(loop, 0) == 0 && leat_arm(loop) == 0)
            poll(&work, 1, -1);
    require(leat_test(&f), "read");
    return processor_time() - start;
}

static double compare(int fd, char *data, size_t size, size_t turns)
{
    leat_world *plain = lone_world("LEAT_FIXED_IO=off"), *fixed = lone_world("LEAT_FIXED_IO=on");
    double ratios[TURNS];
    uint64_t calls;

    for (size_t turn = 0; turn < turns; turn++) {
        double base = time_read(plain, fd, data, size);
        ratios[turn] = time_read(fixed, fd, data, size) / base;
    }
    require(leat_counter(leat_get_loop(fixed, 0), "uring.fixed_calls", &calls), "counter");
    require(leat_finalize(plain), "finalize");
    require(leat_finalize(fixed), "finalize");
    return calls ? median(ratios, turns) : -1;
}

static double cost(size_t size, int flags, double duration)
{
    size = (size + BLOCK - 1) / BLOCK * BLOCK;
    int fd = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC | flags, 0600);
    char *data = aligned_alloc(BLOCK, size);
    double ratio = -1;

    if (data && write(fd, memset(data, 1, size), size) == (ssize_t)size)
        ratio = compare(fd, data, size, duration < 0.01 ? QUICK_TURNS : TURNS);
    if (ratio < 0)
        fprintf(stderr, "leat-bench: cannot read a file in this folder with a fixed buffer\n");
    free(data);
    close(fd);
    return ratio;
}

static double direct_run(size_t size, double duration)
{
    return cost(size, O_DIRECT, duration);
}

static double cached_run(size_t size, double duration)
{
    return cost(size, 0, duration);
}

const struct test fixed_direct_test = {
    .name = "fixed-direct",
    .summary = "processor time of an O_DIRECT read with a fixed buffer, over that of a plain one",
    .unit = UNIT_RATIO,
    .default_sizes = {64 * KIB, 256 * KIB, MIB, 4 * MIB},
    .max_size = GIB,
    .run_alone = direct_run,
    .malloc_by_default = true,
};

const struct test fixed_cached_test = {
    .name = "fixed-cached",
    .summary = "the same, for a read from the page cache",
    .unit = UNIT_RATIO,
    .default_sizes = {64 * KIB, 256 * KIB, MIB, 4 * MIB},
    .max_size = GIB,
    .run_alone = cached_run,
    .malloc_by_default = true,
};
