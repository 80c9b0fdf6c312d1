/* Plain leat_init in an MPI program, so that Leat and MPI both use PMIx. With an argument, Leat is
 * the first to connect. */
#include <mpi.h>
#include <stdio.h>

#include "tests/launch/rank.h"

static void try_a_world(int rank)
{
    leat_world *world;

    REQUIRE_OK(leat_init(&world, NULL));
    REQUIRE(leat_ranks(world) > 1 && (rank < 0 || leat_rank(world) == rank));
    pass_around(world, 100);
    REQUIRE_OK(leat_finalize(world));
}

int main(int argc, char **argv)
{
    int rank;

    if (argc > 1)
        try_a_world(-1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    try_a_world(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    try_a_world(rank);
    puts("passed");
    return 0;
}
