/* Which hellos the shared-memory transport accepts. */
#include "net/shm/hello.h"

#include <criterion/criterion.h>

#include "net/ring.h"

static const struct job job = {.ranks = 4, .loops = 1, .self.identity.token = {11, 22}};
static const struct hello good = {.magic = HELLO_MAGIC,
                                  .version = WIRE_VERSION,
                                  .token = {11, 22},
                                  .from = 3,
                                  .to = 0,
                                  .buffer_size = RING_MIN_BUFFER};

#define REFUSED_WITH(field, value)                                         \
    do {                                                                   \
        struct hello hello = good;                                         \
        hello.field = value;                                               \
        cr_assert_not(hello_is_valid(&hello, &job, 0), #field " " #value); \
    } while (0)

Test(hello, needs_the_wire_version_and_the_whole_token)
{
    cr_assert(hello_is_valid(&good, &job, 0));
    REFUSED_WITH(magic, 0);
    REFUSED_WITH(version, WIRE_VERSION + 1);
    REFUSED_WITH(token[0], 10);
    REFUSED_WITH(token[1], 23);
}

Test(hello, must_be_from_another_loop_of_the_job_to_this_one)
{
    REFUSED_WITH(to, 1);
    REFUSED_WITH(from, 0);
    REFUSED_WITH(from, 4);
    REFUSED_WITH(from, -1);
    REFUSED_WITH(from, leat_peer(3, 1));
}

Test(hello, needs_a_ring_size_that_works)
{
    REFUSED_WITH(buffer_size, RING_MIN_BUFFER / 2);
    REFUSED_WITH(buffer_size, RING_MIN_BUFFER + 64);
    REFUSED_WITH(buffer_size, UINT64_C(1) << 32);
}
