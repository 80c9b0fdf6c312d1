#include "tests/launch/rank.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void give_up(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s is false; the last error is: %s\n", file, line, condition,
            leat_last_error());
    _exit(1);
}

bool last_error_has(const char *text)
{
    return strstr(leat_last_error(), text);
}

void pass_around(leat_world *world, int word)
{
    leat_loop *loop = leat_get_loop(world, 0);
    int rank = leat_rank(world), ranks = leat_ranks(world), previous = (rank + ranks - 1) % ranks;
    int said = word + rank, heard = -1;
    leat_future recv;

    leat_submit(loop, leat_prep_recv(&recv, previous, 1, LEAT_EXACT, &heard, sizeof heard));
    REQUIRE_OK(leat_send(loop, (rank + 1) % ranks, 1, &said, sizeof said));
    REQUIRE_OK(leat_await(&recv));
    REQUIRE(heard == word + previous);
}
