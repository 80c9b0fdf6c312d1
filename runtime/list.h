/* An intrusive, circular, doubly linked list. A node outside any list points to itself. */
#ifndef LEAT_RUNTIME_LIST_H
#define LEAT_RUNTIME_LIST_H

#include "runtime/compiler.h"

struct list {
    struct list *next, *previous;
};

/* The body may remove `node`, and no other. */
#define LIST_FOR_EACH(node, head)                                                     \
    for (struct list *node = (head)->next, *node##_next = node->next; node != (head); \
         node = node##_next, node##_next = node->next)

static inline void list_init(struct list *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *node)
{
    struct list *last = head->previous;

    node->next = head;
    node->previous = last;
    last->next = node;
    head->previous = node;
}

static inline void list_prepend(struct list *head, struct list *node)
{
    list_append(head->next, node);
}

/* For a node that will not be looked at again before it is put in a list. */
static inline void list_unlink(struct list *node)
{
    struct list *next = node->next, *previous = node->previous;

    previous->next = next;
    next->previous = previous;
}

static inline void list_remove(struct list *node)
{
    list_unlink(node);
    list_init(node);
}

/* Removes and returns the first node; NULL when empty. */
static inline struct list *list_pop(struct list *head)
{
    struct list *node = head->next;

    if (node == head)
        return NULL;
    head->next = node->next;
    node->next->previous = head;
    list_init(node);
    return node;
}

#endif
