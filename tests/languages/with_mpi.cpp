// Two ranks of an MPI program in C++17 start Leat with <leat/mpi.h>, and swap their ranks.
#include <leat/mpi.h>

#include <cstdio>

static bool swap_ranks(leat_loop *loop, int rank)
{
    int other = 1 - rank, heard = -1;
    leat_future recv;

    leat_submit(loop, leat_prep_recv(&recv, other, 1, LEAT_EXACT, &heard, sizeof heard));
    return leat_send(loop, other, 1, &rank, sizeof rank) == 0 && leat_await(&recv) == 0 &&
           heard == other;
}

int main(int argc, char **argv)
{
    leat_world *world = nullptr;
    int rank = -1;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (leat_init_mpi(&world, MPI_COMM_WORLD, nullptr) != 0 ||
        !swap_ranks(leat_get_loop(world, 0), rank) || leat_finalize(world) != 0) {
        std::fprintf(stderr, "failed; the last error is: %s\n", leat_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    std::puts("passed");
}
