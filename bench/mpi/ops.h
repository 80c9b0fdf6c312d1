/* The timed operations of bench/backend.h, on MPI, whose default error handler ends the job. */
#ifndef LEAT_BENCH_MPI_OPS_H
#define LEAT_BENCH_MPI_OPS_H

#include <mpi.h>

typedef MPI_Request backend_op;

extern struct backend {
    int peer;
    MPI_Win window;
} backend;

static inline void backend_send(int tag, const void *data, size_t size)
{
    MPI_Send(data, (int)size, MPI_BYTE, backend.peer, tag, MPI_COMM_WORLD);
}

static inline void backend_recv(int tag, void *data, size_t size)
{
    MPI_Recv(data, (int)size, MPI_BYTE, backend.peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static inline void backend_get(void *data, size_t size)
{
    MPI_Get(data, (int)size, MPI_BYTE, backend.peer, 0, (int)size, MPI_BYTE, backend.window);
    MPI_Win_flush_local(backend.peer, backend.window);
}

static inline void backend_start_send(backend_op *op, int tag, const void *data, size_t size)
{
    MPI_Isend(data, (int)size, MPI_BYTE, backend.peer, tag, MPI_COMM_WORLD, op);
}

static inline void backend_start_recv(backend_op *op, int tag, void *data, size_t size)
{
    MPI_Irecv(data, (int)size, MPI_BYTE, backend.peer, tag, MPI_COMM_WORLD, op);
}

static inline void backend_wait_all(backend_op *ops, int count)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it ignores the count. */
    MPI_Waitall(count, ops, MPI_STATUSES_IGNORE);
}

static inline void backend_start_arrival(backend_op *op, int tag, void *data, size_t size,
                                         struct arrival *arrival)
{
    (void)arrival;
    backend_start_recv(op, tag, data, size);
}

static inline void backend_consume_all(backend_op *ops, struct arrival *const *arrivals, int count)
{
    for (int left = count; left > 0; left--) {
        int index;
        MPI_Waitany(count, ops, &index, MPI_STATUS_IGNORE);
        arrivals[index]->consume(arrivals[index]);
    }
}

#endif
