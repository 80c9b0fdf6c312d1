/* One receive and one send for each neighbouring rank, each with an index list into the values.
 *
 * The lists of two ranks agree without a word between them: edges run both ways, and both list the
 * nodes along their border in the order of the whole mesh. */
#include "examples/mesh/exchange.h"

#include <stdbool.h>

#include "examples/mesh/must.h"

enum { GHOST_TAG };

struct message {
    leat_future future;
    leat_layout *layout;
};

static bool comes_from(const struct part *part, const struct node *node, int peer)
{
    return node >= part->nodes + part->owned && node->owner == peer;
}

static bool goes_to(const struct part *part, const struct node *node, int peer)
{
    for (int i = 0; i < node->degree; i++)
        if (comes_from(part, &part->nodes[node->adjacent[i]], peer))
            return true;
    return false;
}

/* Makes the layout of the nodes that pass the test, and returns their packed length. */
static size_t select_nodes(leat_layout **layout, const struct part *part, int peer,
                           bool (*test)(const struct part *, const struct node *, int))
{
    size_t *offsets = new_array(part->count, sizeof *offsets), count = 0;
    for (int i = 0; i < part->count; i++)
        if (test(part, &part->nodes[i], peer))
            offsets[count++] = (size_t)i * sizeof(double);
    must_succeed(leat_layout_indexed(layout, sizeof(double), count, offsets));
    free(offsets);
    return count * sizeof(double);
}

static void prepare_pair(struct message *in, struct message *out, const struct part *part, int peer,
                         double *values)
{
    size_t length = select_nodes(&in->layout, part, peer, comes_from);
    leat_prep_recv(&in->future, peer, GHOST_TAG, LEAT_EXACT, values, length);
    leat_with_layout(&in->future, in->layout);

    length = select_nodes(&out->layout, part, peer, goes_to);
    leat_prep_send(&out->future, peer, GHOST_TAG, values, length);
    leat_with_layout(&out->future, out->layout);
}

void exchange_create(struct exchange *exchange, const struct part *part, int ranks, double *values)
{
    bool *is_neighbour = new_array(ranks, sizeof *is_neighbour);
    int count = 0;
    for (int i = part->owned; i < part->count; i++) {
        count += !is_neighbour[part->nodes[i].owner];
        is_neighbour[part->nodes[i].owner] = true;
    }

    /* Receives first, so that each message finds its place waiting. */
    struct message *messages = new_array(2 * count, sizeof *messages);
    for (int peer = 0, i = 0; peer < ranks; i += is_neighbour[peer++])
        if (is_neighbour[peer])
            prepare_pair(&messages[i], &messages[count + i], part, peer, values);
    free(is_neighbour);

    exchange->neighbours = count;
    exchange->messages = messages;
    exchange->members = new_array(2 * count, sizeof(leat_future *));
    for (int i = 0; i < 2 * count; i++)
        exchange->members[i] = &messages[i].future;
    leat_prep_all(&exchange->all, exchange->members, 2 * count);
}

void exchange_destroy(struct exchange *exchange)
{
    for (int i = 0; i < 2 * exchange->neighbours; i++)
        leat_layout_free(exchange->messages[i].layout);
    free(exchange->messages);
    free(exchange->members);
}
