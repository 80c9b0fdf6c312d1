/* One rank's part of the mesh. Its local numbers run over its own nodes and then over its ghosts,
 * the nodes of other ranks that they touch. Both are in the order of the whole mesh. */
#ifndef MESH_PART_H
#define MESH_PART_H

#include "examples/mesh/mesh.h"

struct node {
    int global, owner;
    int degree, adjacent[MAX_DEGREE]; /* in local numbers; none for a ghost */
};

struct part {
    int owned, count;
    struct node *nodes;
};

struct part part_create(const struct mesh *mesh, int rank);
void part_destroy(struct part *part);

#endif
