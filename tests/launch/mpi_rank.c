/* Tries <leat/mpi.h> on four ranks. */
#include <leat/mpi.h>
#include <stdio.h>

#include "tests/launch/rank.h"

static int rank;
static bool allgather_fails;

/* Through MPI's profiling interface. */
int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    if (allgather_fails)
        return MPI_ERR_TRUNCATE;
    return PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
}

static void expect_refusal(MPI_Comm comm, const leat_config *config, int status, const char *cause)
{
    leat_world *world = (leat_world *)&world;

    REQUIRE_FAILURE(leat_init_mpi(&world, comm, config), status, cause);
    REQUIRE(!world);
}

static void keeps_the_loops_and_the_settings(void)
{
    static const char *const bad[] = {"LEAT_EAGER_LIMIT=plenty", NULL};
    leat_config config = {sizeof config, .loops = 3, .rank = 77, .settings = rank ? NULL : bad};
    leat_world *world;

    expect_refusal(MPI_COMM_WORLD, &config, -EINVAL, rank ? "rank 0" : bad[0]);
    config.settings = NULL;
    REQUIRE_OK(leat_init_mpi(&world, MPI_COMM_WORLD, &config));
    REQUIRE(leat_loops(world) == 3 && leat_rank(world) == rank && leat_ranks(world) == 4);
    pass_around(world, 100);
    REQUIRE_OK(leat_finalize(world));
}

static void refuses_bad_arguments_on_every_rank(void)
{
    leat_config unsized = {0}, gathering = {sizeof gathering, .allgather = leat_mpi_allgather};
    leat_world *world;

    expect_refusal(MPI_COMM_NULL, NULL, -EINVAL, "MPI_COMM_NULL");
    expect_refusal(MPI_COMM_WORLD, rank ? NULL : &unsized, -EINVAL, rank ? "another rank" : "size");
    expect_refusal(MPI_COMM_WORLD, &gathering, -EINVAL, "allgather");
    REQUIRE_FAILURE(leat_init_mpi(rank ? &world : NULL, MPI_COMM_WORLD, NULL), -EINVAL,
                    rank ? "another rank" : "NULL");
}

static void passes_on_the_words_of_an_mpi_error(void)
{
    allgather_fails = true;
    expect_refusal(MPI_COMM_WORLD, NULL, -EIO, "truncated");
    allgather_fails = false;
    REQUIRE_FAILURE(leat_set_last_error(-EDOM, leat_last_error()), -EDOM, "truncated");
    REQUIRE_FAILURE(leat_set_last_error(-ECANCELED, NULL), -ECANCELED, "cancelled");
}

/* The even ranks and the odd ones, each in reverse order. */
static leat_world *follows_a_subcommunicator(void)
{
    MPI_Comm half, bridge;
    leat_world *world;

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 3 - rank % 2, 0, &bridge);
    expect_refusal(bridge, NULL, -EINVAL, "intercommunicator");
    REQUIRE_OK(leat_init_mpi(&world, half, NULL));
    REQUIRE(leat_ranks(world) == 2 && leat_rank(world) == (rank < 2));
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
    return world;
}

int main(int argc, char **argv)
{
    expect_refusal(MPI_COMM_WORLD, NULL, -EINVAL, "MPI_Init");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    keeps_the_loops_and_the_settings();
    refuses_bad_arguments_on_every_rank();
    passes_on_the_words_of_an_mpi_error();

    leat_world *half = follows_a_subcommunicator();
    MPI_Finalize();
    expect_refusal(MPI_COMM_WORLD, NULL, -EINVAL, "MPI_Finalize");
    pass_around(half, rank % 2 * 100);
    REQUIRE_OK(leat_finalize(half));
    puts("passed");
    return 0;
}
