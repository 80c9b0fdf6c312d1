/* Finding out where a test runs, and its common steps. */
#include "tests/net/verbs/fixture.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int count_devices(void)
{
    glob_t found = {0};

    glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found);

    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

void require_devices(void)
{
    if (!count_devices())
        cr_skip_test("there is no RDMA device; see scripts/rdma-guest");
}

bool is_guest(void)
{
    char name[64] = "";

    gethostname(name, sizeof name - 1);
    return strcmp(name, "rdma-guest") == 0;
}

void require_guest(void)
{
    if (!is_guest())
        cr_skip_test("it changes the network, so it runs only under scripts/rdma-guest");
}

void join_across(struct actor *me)
{
    setenv("LEAT_VERBS_DEVICES", me->index ? "rxe1" : "rxe0:1", 1);
    join(me);
}

uint64_t device_counter(const char *name)
{
    uint64_t sum = 0;

    for (int device = 0; device < 2; device++) {
        char text[128];
        snprintf(text, sizeof text, "/sys/class/infiniband/rxe%d/ports/1/hw_counters/%s", device,
                 name);
        FILE *file = fopen(text, "re");
        CHECK(file && fgets(text, sizeof text, file));
        fclose(file);
        sum += strtoull(text, NULL, 10);
    }
    return sum;
}

void shell(const char *command)
{
    char line[1024];

    snprintf(line, sizeof line, "PATH=$PATH:/usr/sbin; set -e; %s", command);
    CHECK_OK(system(line)); /* NOLINT(cert-env33-c): the commands are the tests' own */
}

char *map_pages(void *at, size_t length)
{
    char *pages = mmap(at, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

    CHECK(pages != MAP_FAILED);
    return pages;
}

void pass(struct actor *me, int sender, uint64_t tag, void *buffer, size_t length)
{
    if (me->index == sender) {
        CHECK_OK(leat_send(me->loop, me->other, tag, fill(buffer, length, tag), length));
        return;
    }

    leat_future f;
    CHECK_OK(leat_await(post_recv(me, &f, me->other, tag, buffer, length)));
    CHECK(holds(buffer, length, tag));
}

void ping_pong(struct actor *me, int rounds, size_t length)
{
    void *buffer = borrow(me, length);

    for (int i = 0; i < 2 * rounds; i++)
        pass(me, i % 2, (uint64_t)i, buffer, length);
}
