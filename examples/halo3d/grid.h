/* A cube of cells whose opposite sides are joined, cut into one block for each rank. */
#ifndef HALO3D_GRID_H
#define HALO3D_GRID_H

#include <stddef.h>

enum { X, Y, Z, AXES };

/* A direction is three digits in base 3, one for each axis. */
enum { DOWN, LEVEL, UP };
enum { DIRECTIONS = 27, NOWHERE = 13, NEIGHBOURS = 26 };

static inline int opposite(int direction)
{
    return DIRECTIONS - 1 - direction;
}

/* The cells from `from` up to but not including `to`. */
struct box {
    int from[AXES], to[AXES];
};

struct grid {
    int size;        /* cells along each axis */
    int parts[AXES]; /* blocks along each axis */
};

size_t box_cells(struct box box);
struct box box_grown(struct box box, int layers); /* negative layers shrink it */
/* The box's outermost cells in a direction or, with a `beyond` of 1, those just past them. */
struct box box_side(struct box box, int direction, int beyond);

struct grid grid_cut(int size, int ranks);
/* Empty for some ranks, if an axis has more blocks than cells. */
struct box grid_block(const struct grid *grid, int rank);
/* The cell may lie one step outside the cube, which leads back in on the far side. */
int grid_owner(const struct grid *grid, const int cell[AXES]);

#endif
