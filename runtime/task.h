/* A task is a step that a loop will run. It is in at most one queue at a time. */
#ifndef LEAT_RUNTIME_TASK_H
#define LEAT_RUNTIME_TASK_H

#include "runtime/compiler.h"

struct task {
    struct task *next;
    void (*run)(struct task *task);
};

struct task_queue {
    struct task *first, **end;
    size_t count;
};

static inline void task_queue_init(struct task_queue *queue)
{
    *queue = (struct task_queue){.end = &queue->first};
}

static inline void task_queue_push(struct task_queue *queue, struct task *task)
{
    task->next = NULL;
    *queue->end = task;
    queue->end = &task->next;
    queue->count++;
}

/* The queue must not be empty. */
static inline struct task *task_queue_pop(struct task_queue *queue)
{
    struct task *task = queue->first;

    queue->first = task->next;
    if (--queue->count == 0)
        queue->end = &queue->first;
    return task;
}

#endif
