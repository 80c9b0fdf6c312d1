/* Picks a rank's nodes and ghosts out of the mesh, and numbers them. */
#include "examples/mesh/part.h"

#include "examples/mesh/must.h"

static int by_global(const void *a, const void *b)
{
    return ((const struct node *)a)->global - ((const struct node *)b)->global;
}

static void append(struct part *part, int global, int owner)
{
    /* The array doubles whenever the count reaches a power of two. */
    if ((part->count & (part->count - 1)) == 0)
        part->nodes =
            must_have(realloc(part->nodes, (2 * (size_t)part->count + 1) * sizeof *part->nodes));
    part->nodes[part->count++] = (struct node){.global = global, .owner = owner};
}

static void add_ghosts(struct part *part, const struct mesh *mesh, int rank)
{
    for (int i = 0; i < part->owned; i++) {
        for (int j = 0; j < part->nodes[i].degree; j++) {
            int global = part->nodes[i].adjacent[j], owner = mesh_owner(mesh, global);
            if (owner != rank)
                append(part, global, owner);
        }
    }
    if (part->count == part->owned)
        return;

    int found = part->count;
    qsort(part->nodes + part->owned, (size_t)(found - part->owned), sizeof *part->nodes, by_global);
    part->count = part->owned + 1;
    for (int i = part->count; i < found; i++)
        if (part->nodes[i].global != part->nodes[part->count - 1].global)
            part->nodes[part->count++] = part->nodes[i];
}

static int local_number(const struct part *part, int global)
{
    struct node key = {.global = global};
    const struct node *node =
        bsearch(&key, part->nodes, (size_t)part->owned, sizeof key, by_global);
    if (!node)
        node = bsearch(&key, part->nodes + part->owned, (size_t)(part->count - part->owned),
                       sizeof key, by_global);
    return (int)(node - part->nodes);
}

struct part part_create(const struct mesh *mesh, int rank)
{
    struct part part = {0};
    for (int global = 0; global < mesh->nodes; global++) {
        if (mesh_owner(mesh, global) != rank)
            continue;
        append(&part, global, rank);
        struct node *node = &part.nodes[part.owned++];
        node->degree = mesh_adjacent(mesh, global, node->adjacent);
    }
    add_ghosts(&part, mesh, rank);
    for (int i = 0; i < part.owned; i++)
        for (int j = 0; j < part.nodes[i].degree; j++)
            part.nodes[i].adjacent[j] = local_number(&part, part.nodes[i].adjacent[j]);
    return part;
}

void part_destroy(struct part *part)
{
    free(part->nodes);
}
