/* A mesh of triangles and its partition, as a mesh generator and a partitioner would supply them.
 * Both are computed on demand, so no rank has to store more than its own part. */
#ifndef MESH_MESH_H
#define MESH_MESH_H

enum { MAX_DEGREE = 8 };

struct mesh {
    int nodes, parts;
    int width; /* of the lattice that the nodes come from */
};

struct mesh mesh_create(int nodes, int parts);

/* Returns how many nodes share an edge with this one. */
int mesh_adjacent(const struct mesh *mesh, int node, int adjacent[MAX_DEGREE]);
/* Parts differ in size and shape, and some may be empty. */
int mesh_owner(const struct mesh *mesh, int node);
double mesh_first_value(int node);

/* One step of diffusion at a node. `adjacent` holds indices into `values`. */
static inline double diffuse(const double *values, int node, const int *adjacent, int degree)
{
    double flow = 0;
    for (int i = 0; i < degree; i++)
        flow += values[adjacent[i]] - values[node];
    return values[node] + flow / (MAX_DEGREE + 1);
}

#endif
