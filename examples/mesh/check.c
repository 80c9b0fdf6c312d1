/* Rank 0 solves the whole mesh by itself, with no parts and no ghosts, and gathers the others'
 * values to compare. An index list puts each rank's contiguous message in its places. */
#include "examples/mesh/check.h"

#include <math.h>

#include "examples/mesh/must.h"

enum { RESULT_TAG = 100 }; /* clear of the exchange's tag */

static double *solve_serially(const struct mesh *mesh, int steps)
{
    double *now = new_array(mesh->nodes, sizeof *now), *next = new_array(mesh->nodes, sizeof *next);
    for (int node = 0; node < mesh->nodes; node++)
        now[node] = mesh_first_value(node);
    for (int step = 0; step < steps; step++) {
        for (int node = 0; node < mesh->nodes; node++) {
            int adjacent[MAX_DEGREE], degree = mesh_adjacent(mesh, node, adjacent);
            next[node] = diffuse(now, node, adjacent, degree);
        }
        double *used = now;
        now = next;
        next = used;
    }
    free(next);
    return now;
}

static void gather_from(leat_loop *loop, const struct mesh *mesh, int rank, double *all)
{
    size_t *offsets = new_array(mesh->nodes, sizeof *offsets), count = 0;
    for (int node = 0; node < mesh->nodes; node++)
        if (mesh_owner(mesh, node) == rank)
            offsets[count++] = (size_t)node * sizeof *all;

    leat_layout *layout;
    leat_future recv;
    must_succeed(leat_layout_indexed(&layout, sizeof *all, count, offsets));
    leat_prep_recv(&recv, rank, RESULT_TAG, LEAT_EXACT, all, count * sizeof *all);
    must_succeed(leat_await(leat_submit(loop, leat_with_layout(&recv, layout))));
    leat_layout_free(layout);
    free(offsets);
}

static bool compare(leat_loop *loop, const struct mesh *mesh, int steps)
{
    double *serial = solve_serially(mesh, steps), *all = new_array(mesh->nodes, sizeof *all);
    int wrong = 0;
    for (int rank = 0; rank < mesh->parts; rank++)
        gather_from(loop, mesh, rank, all);
    for (int node = 0; node < mesh->nodes; node++)
        wrong += !(fabs(all[node] - serial[node]) <= 1e-12);
    free(all);
    free(serial);

    if (wrong)
        printf("check          FAILED: %d nodes differ from the serial run\n", wrong);
    else
        printf("check          matches the serial run\n");
    return !wrong;
}

bool check_result(leat_world *world, const struct mesh *mesh, const struct part *part,
                  const double *values, int steps)
{
    leat_loop *loop = leat_get_loop(world, 0);
    leat_future send;
    leat_prep_send(&send, 0, RESULT_TAG, values, (size_t)part->owned * sizeof *values);
    leat_submit(loop, &send);

    bool right = leat_rank(world) != 0 || compare(loop, mesh, steps);
    must_succeed(leat_await(&send));
    return right;
}
