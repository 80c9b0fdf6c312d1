/* One thread for each cell. Nothing here communicates. */
#include "examples/halo3d_cuda/kernels.h"

enum { THREADS = 128 };

static unsigned blocks_for(size_t cells)
{
    return (unsigned)((cells + THREADS - 1) / THREADS);
}

static __device__ size_t thread_index()
{
    return (size_t)blockIdx.x * THREADS + threadIdx.x;
}

/* Where the field keeps the i-th cell of the box, or -1 if the box has fewer. */
static __device__ ptrdiff_t offset_of(const field &field, const box &box, size_t i)
{
    const ptrdiff_t strides[AXES] = {1, field.row, field.plane};
    ptrdiff_t offset = 0;

    for (int axis = X; axis < AXES; axis++) {
        size_t length = box.to[axis] - box.from[axis];
        offset += (box.from[axis] - field.block.from[axis] + 1 + i % length) * strides[axis];
        i /= length;
    }
    return i ? -1 : offset;
}

/* Each row of the grid takes one parcel. */
static __global__ void move(field field, const __grid_constant__ parcels parcels, bool packing)
{
    const auto &parcel = parcels.each[blockIdx.y];
    size_t i = thread_index();
    ptrdiff_t at = offset_of(field, parcel.box, i);

    if (at >= 0 && packing)
        parcel.buffer[i] = field.cells[at];
    else if (at >= 0)
        field.cells[at] = parcel.buffer[i];
}

static __global__ void heat_step(field next, field now)
{
    /* By the number of axes along which a neighbour is displaced. */
    const double weights[] = {-128.0 / 30, 14.0 / 30, 3.0 / 30, 1.0 / 30}, time_step = 0.2;
    ptrdiff_t at = offset_of(now, now.block, thread_index());
    double sum = 0;

    if (at < 0)
        return;
    for (int z = -1; z <= 1; z++)
        for (int y = -1; y <= 1; y++)
            for (int x = -1; x <= 1; x++)
                sum += weights[!!x + !!y + !!z] * now.cells[at + x + y * now.row + z * now.plane];
    next.cells[at] = now.cells[at] + time_step * sum;
}

static cudaError_t queue_move(const field *field, const parcels *parcels, bool packing,
                              cudaStream_t stream)
{
    dim3 grid(blocks_for(parcels->largest), parcels->count);

    if (parcels->count)
        move<<<grid, THREADS, 0, stream>>>(*field, *parcels, packing);
    return cudaGetLastError();
}

cudaError_t queue_pack(const field *field, const parcels *parcels, cudaStream_t stream)
{
    return queue_move(field, parcels, true, stream);
}

cudaError_t queue_unpack(field *field, const parcels *parcels, cudaStream_t stream)
{
    return queue_move(field, parcels, false, stream);
}

cudaError_t queue_heat_step(field *next, const field *now, cudaStream_t stream)
{
    size_t cells = 1;

    for (int axis = X; axis < AXES; axis++)
        cells *= now->block.to[axis] - now->block.from[axis];
    if (cells)
        heat_step<<<blocks_for(cells), THREADS, 0, stream>>>(*next, *now);
    return cudaGetLastError();
}
