/* A treap in the order of starts. A node's own address breaks ties and gives its priority. */
#include "mem/range.h"

static bool precedes(const struct range_node *a, const struct range_node *b)
{
    return a->range.start != b->range.start ? a->range.start < b->range.start
                                            : (uintptr_t)a < (uintptr_t)b;
}

static uint64_t priority(const struct range_node *node)
{
    uint64_t bits = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);

    return (bits ^ bits >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
}

static struct range_node *refresh(struct range_node *node)
{
    node->reach = node->range.end;
    if (node->left && node->left->reach > node->reach)
        node->reach = node->left->reach;
    if (node->right && node->right->reach > node->reach)
        node->reach = node->right->reach;
    return node;
}

static void split(struct range_node *root, const struct range_node *at, struct range_node **before,
                  struct range_node **after)
{
    if (!root) {
        *before = *after = NULL;
    } else if (precedes(root, at)) {
        split(root->right, at, &root->right, after);
        *before = refresh(root);
    } else {
        split(root->left, at, before, &root->left);
        *after = refresh(root);
    }
}

static struct range_node *join(struct range_node *before, struct range_node *after)
{
    if (!before || !after)
        return before ? before : after;
    if (priority(before) > priority(after)) {
        before->right = join(before->right, after);
        return refresh(before);
    }
    after->left = join(before, after->left);
    return refresh(after);
}

void range_tree_add(struct range_tree *tree, struct range_node *node)
{
    struct range_node *before, *after;

    split(tree->root, node, &before, &after);
    node->left = node->right = NULL;
    tree->root = join(join(before, refresh(node)), after);
}

static struct range_node *without(struct range_node *root, const struct range_node *node)
{
    if (root == node)
        return join(root->left, root->right);
    if (precedes(node, root))
        root->left = without(root->left, node);
    else
        root->right = without(root->right, node);
    return refresh(root);
}

void range_tree_remove(struct range_tree *tree, struct range_node *node)
{
    tree->root = without(tree->root, node);
}

static struct range_node *search(struct range_node *node, uintptr_t latest_start,
                                 uintptr_t earliest_end, const struct range_node *after)
{
    for (; node && node->reach >= earliest_end; node = node->right) {
        if (after && !precedes(after, node))
            continue;

        struct range_node *found = search(node->left, latest_start, earliest_end, after);
        if (found || node->range.start > latest_start)
            return found;
        if (node->range.end >= earliest_end)
            return node;
    }
    return NULL;
}

struct range_node *range_tree_covering(const struct range_tree *tree, struct range range,
                                       const struct range_node *after)
{
    return search(tree->root, range.start, range.end, after);
}

struct range_node *range_tree_overlapping(const struct range_tree *tree, struct range range,
                                          const struct range_node *after)
{
    return range.start < range.end ? search(tree->root, range.end - 1, range.start + 1, after)
                                   : NULL;
}
