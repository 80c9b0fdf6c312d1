/* Messages between two loops that one thread holds, for counting instructions under callgrind.
 * Nothing waits, so the counts repeat. Each phase is a function, which also has the few
 * instructions of its own loop. Prints how many messages there were. */
#include <leat.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/fail.h"

enum { MOST_RECEIVES = 4096, WINDOW = 64, LONGEST = 512, MESSAGES = 16 * MOST_RECEIVES };

#define PHASE __attribute__((noinline))

struct pattern {
    const char *name;
    size_t size;
    int receives; /* posted together; a multiple of WINDOW */
    bool reversed;
};

static const struct pattern patterns[] = {
    {"short", 8, WINDOW, false},
    {"eager", LONGEST, WINDOW, false},
    {"reversed", 8, MOST_RECEIVES, true},
};

static leat_loop *sender, *receiver;
static leat_future sends[WINDOW], receives[MOST_RECEIVES];
static char from[LONGEST], to[MOST_RECEIVES][LONGEST];

void phase_post(const struct pattern *pattern);
void phase_send(const struct pattern *pattern, int first);
void phase_deliver(const leat_future *last);

static int tag_of(const struct pattern *pattern, int message)
{
    return pattern->reversed ? pattern->receives - 1 - message : message;
}

PHASE void phase_post(const struct pattern *pattern)
{
    int peer = leat_peer(0, 0), count = pattern->receives;
    size_t size = pattern->size;

    for (int i = 0; i < count; i++)
        leat_submit(receiver,
                    leat_prep_recv(&receives[i], peer, (uint64_t)i, LEAT_EXACT, to[i], size));
}

PHASE void phase_send(const struct pattern *pattern, int first)
{
    int peer = leat_peer(0, 1), tag = tag_of(pattern, first), step = pattern->reversed ? -1 : 1;
    size_t size = pattern->size;

    for (int i = 0; i < WINDOW; i++, tag += step)
        leat_submit(sender, leat_prep_send(&sends[i], peer, (uint64_t)tag, from, size));
}

/* The sender's poll takes in its credit. */
PHASE void phase_deliver(const leat_future *last)
{
    do {
        leat_poll(receiver, 0);
        leat_poll(sender, 0);
    } while (leat_test(last) == LEAT_PENDING);
}

static void check(const leat_future *futures, int count)
{
    for (int i = 0; i < count; i++)
        if (leat_test(&futures[i]) != 0)
            fail("a message did not pass: %s", leat_strerror(leat_test(&futures[i])));
}

static void run(const struct pattern *pattern)
{
    for (int done = 0; done < MESSAGES; done += pattern->receives) {
        phase_post(pattern);
        for (int first = 0; first < pattern->receives; first += WINDOW) {
            phase_send(pattern, first);
            phase_deliver(&receives[tag_of(pattern, first + WINDOW - 1)]);
            check(sends, WINDOW);
        }
        check(receives, pattern->receives);
    }
}

int main(int argc, char **argv)
{
    const struct pattern *pattern = NULL;
    leat_config config = {.size = sizeof config, .loops = 2};
    leat_world *world;

    for (size_t i = 0; argc == 2 && i < sizeof patterns / sizeof *patterns; i++)
        if (strcmp(argv[1], patterns[i].name) == 0)
            pattern = &patterns[i];
    if (!pattern)
        fail("name one pattern: short, eager or reversed");
    if (leat_init(&world, &config) < 0)
        fail("%s", leat_last_error());
    sender = leat_get_loop(world, 0);
    receiver = leat_get_loop(world, 1);
    if (leat_acquire(receiver) < 0)
        fail("%s", leat_last_error());
    run(pattern);
    printf("%d\n", MESSAGES);
    return leat_finalize(world) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
