/* Each rank greets the next one around a ring:  leat-run -n 4 hello */
#include <leat.h>
#include <stdio.h>

enum { TAG = 1 };

int main(void)
{
    leat_world *world;
    if (leat_init(&world, NULL) < 0) {
        fprintf(stderr, "hello: %s\n", leat_last_error());
        return 1;
    }
    leat_loop *loop = leat_get_loop(world, 0);
    int rank = leat_rank(world), ranks = leat_ranks(world);

    char heard[8];
    leat_future recv;
    leat_submit(loop, leat_prep_recv(&recv, LEAT_ANY_PEER, TAG, LEAT_EXACT, heard, sizeof heard));
    int failed = leat_send(loop, (rank + 1) % ranks, TAG, "hello", 6) || leat_await(&recv);
    if (failed)
        fprintf(stderr, "hello: %s\n", leat_last_error());
    else
        printf("rank %d of %d: %s from rank %d\n", rank, ranks, heard, recv.peer);

    return leat_finalize(world) || failed;
}
