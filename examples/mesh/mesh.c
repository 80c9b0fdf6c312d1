/* Cuts each square of a lattice along a diagonal picked at random, and gives each node to the
 * nearest of some scattered centres. Nothing outside this file knows of the lattice. */
#include "examples/mesh/mesh.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* From 0 up to 1, and the same on every rank. */
static double noise(int number, int salt)
{
    uint64_t bits = ((uint64_t)number * 4 + (uint64_t)salt + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (double)(bits >> 11) * 0x1p-53;
}

struct mesh mesh_create(int nodes, int parts)
{
    return (struct mesh){.nodes = nodes, .parts = parts, .width = (int)ceil(sqrt(nodes))};
}

static bool has_diagonal(const struct mesh *mesh, int node, int dx, int dy)
{
    int square = node - (dx < 0) - (dy < 0) * mesh->width;
    return (noise(square, 0) < 0.5) == (dx == dy);
}

int mesh_adjacent(const struct mesh *mesh, int node, int adjacent[MAX_DEGREE])
{
    int degree = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            int x = node % mesh->width + dx, other = node + dy * mesh->width + dx;
            if (x < 0 || x >= mesh->width || other < 0 || other >= mesh->nodes || other == node)
                continue;
            if (!dx || !dy || has_diagonal(mesh, node, dx, dy))
                adjacent[degree++] = other;
        }
    }
    return degree;
}

int mesh_owner(const struct mesh *mesh, int node)
{
    int x = node % mesh->width, y = node / mesh->width, owner = 0;
    double nearest = INFINITY;
    for (int part = 0; part < mesh->parts; part++) {
        double dx = x - noise(part, 1) * mesh->width, dy = y - noise(part, 2) * mesh->width;
        if (dx * dx + dy * dy < nearest) {
            nearest = dx * dx + dy * dy;
            owner = part;
        }
    }
    return owner;
}

double mesh_first_value(int node)
{
    return noise(node, 3);
}
