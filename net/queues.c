/* Growing the table, and deleting from it. */
#include "net/queues.h"

#include <stdlib.h>

void queues_destroy(struct queues *queues)
{
    free(queues->entries);
    *queues = (struct queues){0};
}

COLD bool queues_grow(struct queues *queues)
{
    struct queues grown = {.size = queues->size ? 2 * queues->size : 32, .used = queues->used};

    grown.shift = 64 - (unsigned)__builtin_ctzll(grown.size);
    grown.entries = calloc(grown.size, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < queues->size; i++) {
        const struct queue *queue = &queues->entries[i];
        if (queue->first)
            *queues_entry(&grown, queue->peer, queue->word) = *queue;
    }
    free(queues->entries);
    *queues = grown;
    return true;
}

/* Moves later entries back, so that no search stops short at the gap and none needs a tombstone. */
void queues_close_gap(struct queues *queues, struct queue *gap)
{
    size_t mask = queues->size - 1, hole = (size_t)(gap - queues->entries);

    for (size_t index = (hole + 1) & mask; queues->entries[index].first;
         index = (index + 1) & mask) {
        const struct queue *queue = &queues->entries[index];
        size_t distance = (index - queues_home(queues, queue->peer, queue->word)) & mask;
        if (distance >= ((index - hole) & mask)) {
            queues->entries[hole] = *queue;
            hole = index;
        }
    }
    queues->entries[hole].first = NULL;
    queues->used--;
}
