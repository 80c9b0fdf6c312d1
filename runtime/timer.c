/* The pairing heap. Invariant: no timer is due before its parent. */
#include "runtime/timer.h"

/* Joins two heaps; the first wins a tie. */
static struct timer *meld(struct timer *first, struct timer *second)
{
    if (!first || !second)
        return first ? first : second;

    struct timer *parent = second->deadline < first->deadline ? second : first;
    struct timer *child = parent == first ? second : first;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->previous = child;
    child->previous = parent;
    parent->child = child;
    return parent;
}

/* Melds in pairs from the left, then the pairs from the right, which keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *next)
{
    struct timer *pairs = NULL, *root = NULL;

    while (next) {
        struct timer *first = next, *second = first->sibling;
        next = second ? second->sibling : NULL;
        struct timer *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
    }
    while (pairs) {
        struct timer *pair = pairs;
        pairs = pair->sibling;
        pair->sibling = NULL;
        root = meld(root, pair);
    }
    return root;
}

void timer_start(struct timer_heap *heap, struct timer *timer, int64_t deadline,
                 void (*fire)(struct timer *timer))
{
    *timer = (struct timer){.deadline = deadline, .fire = fire};
    heap->root = meld(heap->root, timer);
}

void timer_remove(struct timer_heap *heap, struct timer *timer)
{
    struct timer *children = meld_siblings(timer->child);

    timer->deadline = 0;
    if (timer == heap->root) {
        heap->root = children;
        return;
    }
    if (timer->previous->child == timer)
        timer->previous->child = timer->sibling;
    else
        timer->previous->sibling = timer->sibling;
    if (timer->sibling)
        timer->sibling->previous = timer->previous;
    heap->root = meld(heap->root, children);
}

int timer_expire(struct timer_heap *heap, int64_t now, int budget)
{
    int fired = 0;

    for (; fired < budget && heap->root && heap->root->deadline <= now; fired++) {
        struct timer *timer = heap->root;
        timer_remove(heap, timer);
        timer->fire(timer);
    }
    return fired;
}
