/* The arithmetic: a test matrix, the kernels on tiles, and the check. Tiles are stored by rows. */
#include "examples/omp_tasks/matrix.h"

#include <math.h>
#include <stdlib.h>

static double dot(const double *a, const double *b, int count)
{
    double sum = 0;

    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void tile_factor(int width, double *a)
{
    for (int r = 0; r < width; r++) {
        double *row = &a[r * width];
        for (int c = 0; c < r; c++)
            row[c] = (row[c] - dot(row, &a[c * width], c)) / a[c * width + c];
        row[r] = sqrt(row[r] - dot(row, row, r));
    }
}

void tile_solve(int width, const double *l, double *a)
{
    for (int r = 0; r < width; r++) {
        double *row = &a[r * width];
        for (int c = 0; c < width; c++)
            row[c] = (row[c] - dot(row, &l[c * width], c)) / l[c * width + c];
    }
}

void tile_update(int width, const double *a, const double *b, double *c)
{
    for (int i = 0; i < width; i++)
        for (int j = 0; j < width; j++)
            c[i * width + j] -= dot(&a[i * width], &b[j * width], width);
}

/* Positive definite, since it falls off convexly from the diagonal. */
static double original(int row, int column)
{
    return 1.0 / (1 + abs(row - column));
}

static double *cell_at(const struct matrix *matrix, int row, int column)
{
    int width = matrix->width;

    return &tile_at(matrix, row / width, column / width)[row % width * width + column % width];
}

static int is_mine(const struct matrix *matrix, int row)
{
    return owner_of_row(matrix, row / matrix->width) == matrix->rank;
}

void matrix_fill(const struct matrix *matrix)
{
    int width = matrix->width;

    for (int row = 0; row < matrix->tiles * width; row++)
        for (int column = 0; is_mine(matrix, row) && column / width <= row / width; column++)
            *cell_at(matrix, row, column) = original(row, column);
}

static void add_over_ranks(leat_loop *loop, double *values, int count)
{
    leat_future f;

    leat_prep_allreduce(&f, values, values, (size_t)count, LEAT_DOUBLE, LEAT_SUM);
    must_succeed(leat_await(leat_submit(loop, &f)));
}

static double x(int index)
{
    return 1 + index % 7;
}

double matrix_residual(const struct matrix *matrix, leat_loop *loop)
{
    int order = matrix->tiles * matrix->width;
    double *y = must_have(calloc((size_t)order, sizeof *y)); /* Lt x */
    double squares[2] = {0, 0};                              /* of the error, and of A x */

    for (int row = 0; row < order; row++)
        for (int column = 0; is_mine(matrix, row) && column <= row; column++)
            y[column] += *cell_at(matrix, row, column) * x(row);
    add_over_ranks(loop, y, order);

    for (int row = 0; row < order; row++) {
        double wanted = 0, got = 0;
        for (int column = 0; is_mine(matrix, row) && column < order; column++) {
            wanted += original(row, column) * x(column);
            got += column <= row ? *cell_at(matrix, row, column) * y[column] : 0;
        }
        squares[0] += (got - wanted) * (got - wanted);
        squares[1] += wanted * wanted;
    }
    add_over_ranks(loop, squares, 2);
    free(y);
    return sqrt(squares[0] / squares[1]);
}
