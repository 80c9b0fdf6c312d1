/* An MPI program that hands its neighbour exchange to Leat:  mpirun -n 4 with-mpi
 *
 * Blocks of numbers travel around a ring. Each rank sums one while the next is on its way, and MPI
 * then checks that all ranks got the same total. */
#include <leat/mpi.h>
#include <stdio.h>

enum { TAG = 1, BLOCK = 1 << 15 };

static void must_succeed(int status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "with-mpi: %s\n", leat_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static long long sum_of_all_blocks(leat_world *world)
{
    static int blocks[2][BLOCK];
    leat_loop *loop = leat_get_loop(world, 0);
    int rank = leat_rank(world), ranks = leat_ranks(world);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    long long sum = 0;

    for (int i = 0; i < BLOCK; i++)
        blocks[0][i] = rank + 1;
    for (int step = 0; step < ranks; step++) {
        int *here = blocks[step % 2], *coming = blocks[1 - step % 2];
        leat_future send, recv;
        leat_submit(loop, leat_prep_recv(&recv, previous, TAG, LEAT_EXACT, coming, sizeof *blocks));
        leat_submit(loop, leat_prep_send(&send, next, TAG, here, sizeof *blocks));
        for (int i = 0; i < BLOCK; i++)
            sum += here[i];
        must_succeed(leat_await(&send));
        must_succeed(leat_await(&recv));
    }
    return sum;
}

/* A blocking MPI call would leave Leat unpolled, and another rank may still need this one. */
static int all_have_the_same(long long sum, leat_loop *loop)
{
    long long ends[2] = {sum, -sum}; /* the greatest and, negated, the least */
    MPI_Request request;

    MPI_Iallreduce(MPI_IN_PLACE, ends, 2, MPI_LONG_LONG, MPI_MAX, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE))
        leat_poll(loop, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return ends[0] == -ends[1];
}

int main(int argc, char **argv)
{
    leat_world *world;

    MPI_Init(&argc, &argv);
    must_succeed(leat_init_mpi(&world, MPI_COMM_WORLD, NULL));

    long long sum = sum_of_all_blocks(world);
    int agreed = all_have_the_same(sum, leat_get_loop(world, 0));
    if (leat_rank(world) == 0)
        printf("%d ranks %s on a sum of %lld\n", leat_ranks(world), agreed ? "agree" : "disagree",
               sum);
    must_succeed(leat_finalize(world));
    MPI_Finalize();
    return !agreed;
}
