/* A shard's table, and the coroutine that answers requests for it. */
#include <stdbool.h>
#include <stdlib.h>

#include "examples/kv/kv.h"

enum { BUCKETS = 1 << 14, IGNORES_ONE_IN = 64 };

struct entry {
    uint64_t key, value;
    struct entry *next;
};

struct table {
    struct entry *buckets[BUCKETS];
};

static struct entry *find_or_add(struct table *table, uint64_t key)
{
    struct entry **link = &table->buckets[(hash(key) >> 32) % BUCKETS];

    while (*link && (*link)->key != key)
        link = &(*link)->next;
    if (!*link) {
        *link = must_allocate(1, sizeof **link);
        (*link)->key = key;
    }
    return *link;
}

static void free_table(struct table *table)
{
    for (int i = 0; i < BUCKETS; i++) {
        for (struct entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    free(table);
}

/* Plays an overloaded server, so that races and timeouts have something to do. */
static bool ignores(const struct message *request)
{
    uint64_t attempt = 2 * request->ticket + (uint64_t)request->replica;

    return hash(hash(request->key) + attempt) % IGNORES_ONE_IN == 0;
}

/* One loop's requests come in the order sent, so a repeated put never undoes a later one. */
int serve(leat_loop *loop, void *arg)
{
    const struct shard *shard = arg;
    struct table *table = must_allocate(1, sizeof *table);

    for (int goodbyes = 0; goodbyes < shard->count;) {
        struct message message;
        leat_future recv;
        leat_prep_recv(&recv, LEAT_ANY_PEER, REQUEST_TAG, LEAT_EXACT, &message, sizeof message);
        must_succeed(leat_await(leat_submit(loop, &recv)));

        if (message.verb == GOODBYE)
            goodbyes++;
        else if (ignores(&message))
            continue;
        else if (message.verb == PUT)
            find_or_add(table, message.key)->value = message.value;
        else
            message.value = find_or_add(table, message.key)->value;
        must_succeed(leat_send(loop, recv.peer, REPLY_TAG, &message, sizeof message));
    }
    free_table(table);
    return 0;
}
