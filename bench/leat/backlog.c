/* What one of very many pending things costs in processor time, from submit to completion, and in
 * memory beyond its future. Each is ended in an order that no short cut helps. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bench/leat/lone_world.h"
#include "bench/leat/runtime.h"

#define HOUR (INT64_C(3600) * 1000 * 1000 * 1000)

struct item {
    leat_future future;
    uint64_t word;
};

typedef void step(leat_loop *loop, struct item *item, uint64_t number);

static double processor_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];

    if (!file || !fgets(line, sizeof line, file))
        fail("cannot read /proc/self/statm");
    fclose(file);
    return strtod(strchr(line, ' '), NULL) * getpagesize();
}

static double run(const char *what, size_t count, step *begin, step *end)
{
    leat_world *world = lone_world("LEAT_UNEXPECTED_LIMIT=4G");
    leat_loop *loop = leat_get_loop(world, 0);
    struct item *items = malloc(count * sizeof *items);

    if (!items)
        fail("cannot allocate %zu futures", count);
    memset(items, 1, count * sizeof *items);
    malloc_trim(0); /* or what an earlier row freed would pass for no memory at all */

    double before = resident_bytes(), start = processor_seconds();
    for (size_t i = 0; i < count; i++)
        begin(loop, &items[i], i);
    while (leat_poll(loop, 0) > 0)
        continue;
    /* The tables for matching are built by the first search that needs them. */
    end(loop, &items[count - 1], count - 1);

    double bytes = resident_bytes() - before;
    for (size_t i = count - 1; i--;)
        end(loop, &items[i], i);

    double seconds = processor_seconds() - start;
    fprintf(stderr, "leat-bench: each of %zu %s took %.0f bytes\n", count, what,
            bytes / (double)count);
    require(leat_finalize(world), "finalize");
    free(items);
    return seconds / (double)count;
}

static void post_receive(leat_loop *loop, struct item *item, uint64_t number)
{
    leat_submit(
        loop, leat_prep_recv(&item->future, 0, number, LEAT_EXACT, &item->word, sizeof item->word));
}

static void check_receive(struct item *item, uint64_t number)
{
    require(leat_await(&item->future), "receive");
    if (item->word != number)
        fail("a receive got the wrong message");
}

static void send_number(leat_loop *loop, struct item *item, uint64_t number)
{
    (void)item;
    require(leat_send(loop, 0, number, &number, sizeof number), "send");
}

static void serve_receive(leat_loop *loop, struct item *item, uint64_t number)
{
    send_number(loop, item, number);
    check_receive(item, number);
}

static void take_message(leat_loop *loop, struct item *item, uint64_t number)
{
    post_receive(loop, item, number);
    check_receive(item, number);
}

static void start_timer(leat_loop *loop, struct item *item, uint64_t number)
{
    int64_t scatter = (int64_t)(number * UINT64_C(0x9e3779b97f4a7c15) >> 24);

    leat_submit(loop, leat_prep_timer(&item->future, HOUR + scatter));
}

static void cancel_timer(leat_loop *loop, struct item *item, uint64_t number)
{
    (void)loop;
    (void)number;
    require(leat_cancel(&item->future), "cancel");
    if (leat_await(&item->future) != -ECANCELED)
        fail("a timer was not cancelled");
}

static double receives_run(size_t count, double duration)
{
    (void)duration;
    return run("pending receives", count, post_receive, serve_receive);
}

static double unexpected_run(size_t count, double duration)
{
    (void)duration;
    return run("unexpected messages", count, send_number, take_message);
}

static double timers_run(size_t count, double duration)
{
    (void)duration;
    return run("timers", count, start_timer, cancel_timer);
}

#define BACKLOG_TEST(title, text, function)                                               \
    {                                                                                     \
        .name = (title), .summary = text "; runs only if named", .unit = UNIT_TIME,       \
        .default_sizes = {100000, 1000000}, .max_size = 8 * MIB, .run_alone = (function), \
        .counts = true, .only_if_named = true,                                            \
    }

const struct test receives_test = BACKLOG_TEST(
    "receives", "each of so many pending receives, matched newest first", receives_run);
const struct test unexpected_test = BACKLOG_TEST(
    "unexpected", "each of so many unexpected messages, received newest first", unexpected_run);
const struct test timers_test =
    BACKLOG_TEST("timers", "each of so many scattered timers, cancelled", timers_run);
