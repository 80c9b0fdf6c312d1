/* The exchange of bench/strided/strided.h, on MPI: subarray types and persistent requests. */
#include "bench/backend.h"
#include "bench/strided/strided.h"

static MPI_Datatype types[2 * SIDES];
static MPI_Request requests[2 * SIDES];

static MPI_Datatype subarray(MPI_Datatype *type, const struct cube *cube, const struct slab *slab)
{
    int sizes[AXES] = {cube->width, cube->width, cube->width};
    MPI_Type_create_subarray(AXES, sizes, slab->counts, slab->from, MPI_ORDER_FORTRAN, MPI_DOUBLE,
                             type);
    MPI_Type_commit(type);
    return *type;
}

void backend_exchange_create(const struct cube *cube)
{
    for (int side = 0; side < SIDES; side++) {
        MPI_Recv_init(cube->cells, 1, subarray(&types[side], cube, &cube->ghosts[side]),
                      backend.peer, TAG_DATA + side, MPI_COMM_WORLD, &requests[side]);
        MPI_Send_init(cube->cells, 1, subarray(&types[SIDES + side], cube, &cube->faces[side]),
                      backend.peer, TAG_DATA + side, MPI_COMM_WORLD, &requests[SIDES + side]);
    }
}

void backend_exchange_step(void)
{
    MPI_Startall(2 * SIDES, requests);
    backend_wait_all(requests, 2 * SIDES);
}

void backend_exchange_destroy(void)
{
    for (int i = 0; i < 2 * SIDES; i++) {
        MPI_Request_free(&requests[i]);
        MPI_Type_free(&types[i]);
    }
}
