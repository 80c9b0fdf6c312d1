/* More coroutines than the kernel allows mappings. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/support/process.h"

enum { DEFAULT_MAP_LIMIT = 65530, GUARD_INSTALL = 102, CROWD = 100000 };

struct sleeper {
    leat_future coroutine, gate;
};

static int park(leat_loop *loop, void *gate)
{
    return leat_await(leat_submit(loop, leat_prep_promise(gate)));
}

static bool has_guard_markers(void)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool has = madvise(page, 1, GUARD_INSTALL) == 0 && madvise(page, 1, -1) < 0;

    munmap(page, 1);
    return has;
}

static struct sleeper *make_sleepers(void)
{
#ifdef UNDER_SANITIZER
    check_skip("a sanitizer needs mappings and memory of its own for every stack");
#endif

    struct sleeper *sleepers = calloc(CROWD, sizeof *sleepers);
    CHECK(sleepers);
    return sleepers;
}

/* Returns its status once it has had its first turn. */
static int begin(struct actor *me, struct sleeper *sleeper)
{
    leat_submit(me->loop, leat_prep_coroutine(&sleeper->coroutine, park, &sleeper->gate));
    leat_poll(me->loop, 0);
    return leat_test(&sleeper->coroutine);
}

static void end(struct sleeper *first, const struct sleeper *limit, int step)
{
    for (struct sleeper *sleeper = first; sleeper < limit; sleeper += step) {
        CHECK_OK(leat_fulfil(&sleeper->gate, 0));
        CHECK_OK(leat_await(&sleeper->coroutine));
    }
}

static long mapped_pages(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    long pages = 0;

    CHECK(file && fscanf(file, "%ld", &pages) == 1 && fclose(file) == 0);
    return pages;
}

JOB_TEST(parked, a_hundred_thousand_take_few_mappings_in_whatever_order_they_end, .actors = 1,
         .settings = {"LEAT_STACK_SIZE=64K"})
{
    if (!has_guard_markers())
        check_skip("this kernel has no MADV_GUARD_INSTALL");

    struct sleeper *sleepers = make_sleepers();
    int mappings = count_mappings("");
    for (int i = 0; i < CROWD; i++)
        CHECK_EQ(begin(me, &sleepers[i]), LEAT_PENDING);
    CHECK_LE(count_mappings(""), mappings + 1000);

    long peak = mapped_pages();
    end(sleepers, sleepers + CROWD, 2);
    CHECK_LE(count_mappings(""), mappings + 1000);
    for (int i = 0; i < 2000; i += 2)
        CHECK_EQ(begin(me, &sleepers[i]), LEAT_PENDING);
    CHECK_LE(mapped_pages(), peak + 1000);
    end(sleepers, sleepers + 2000, 2);
    end(sleepers + 1, sleepers + CROWD, 2);
    CHECK_LE(mapped_pages(), peak / 10);
    free(sleepers);
}

/* An older kernel answers that advice in the same way. */
JOB_TEST(parked, without_guard_markers_the_one_past_the_limit_fails_with_the_remedy, .actors = 1,
         .needs = FORKED)
{
    struct sleeper *sleepers = make_sleepers(), *next = sleepers;
    FILE *file = fopen("/proc/sys/vm/max_map_count", "r");
    long limit = 0;

    CHECK(file && fscanf(file, "%ld", &limit) == 1 && fclose(file) == 0);
    if (limit > DEFAULT_MAP_LIMIT)
        check_skip("vm.max_map_count has been raised");
    deny_system_call_with(SYS_madvise, EINVAL);
    while (begin(me, next) == LEAT_PENDING)
        CHECK_LE(++next - sleepers, limit / 2);
    CHECK_EQ(leat_await(&next->coroutine), -ENOMEM);
    CHECK_ERROR("MADV_GUARD_INSTALL");
    CHECK_ERROR("raise vm.max_map_count");
    end(sleepers, next, 1);
    CHECK_EQ(begin(me, next), LEAT_PENDING);
    end(next, next + 1, 1);
    free(sleepers);
}
