/* The lower triangle of a symmetric matrix, in square tiles whose rows are dealt out to the ranks.
 * Every rank has a place for every tile, at the same offset: its own, or a copy once fetched. */
#ifndef OMP_TASKS_MATRIX_H
#define OMP_TASKS_MATRIX_H

#include <leat.h>

struct matrix {
    int tiles; /* along a side */
    int width; /* of a tile */
    int rank, ranks;
    double *cells;
};

static inline int owner_of_row(const struct matrix *matrix, int i)
{
    return i % matrix->ranks;
}

static inline size_t tile_number(int i, int j)
{
    return (size_t)i * (size_t)(i + 1) / 2 + (size_t)j;
}

static inline size_t tile_count(const struct matrix *matrix)
{
    return tile_number(matrix->tiles, 0);
}

static inline size_t tile_bytes(const struct matrix *matrix)
{
    return (size_t)matrix->width * (size_t)matrix->width * sizeof(double);
}

static inline double *tile_at(const struct matrix *matrix, int i, int j)
{
    return matrix->cells + tile_number(i, j) * (size_t)matrix->width * (size_t)matrix->width;
}

/* Fills this rank's rows with those of a positive definite matrix A. */
void matrix_fill(const struct matrix *matrix);

/* Collective. How far L Lt x is from A x, relative to its length. It reads no fetched copy. */
double matrix_residual(const struct matrix *matrix, leat_loop *loop);

/* With t for a transpose, and the names that LAPACK and BLAS give them: */
void tile_factor(int width, double *a);                                   /* potrf: A = L Lt */
void tile_solve(int width, const double *l, double *a);                   /* trsm:  A = A / Lt */
void tile_update(int width, const double *a, const double *b, double *c); /* gemm:  C -= A Bt */

void must_succeed(int status);
void *must_have(void *memory);

#endif
