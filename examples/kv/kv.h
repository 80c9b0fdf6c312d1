/* What the parts of the store share. Each loop of each rank is a shard, and each key is on two. */
#ifndef KV_H
#define KV_H

#include <leat.h>

enum { REQUEST_TAG = 1, REPLY_TAG = 2 };
enum verb { GET, PUT, GOODBYE };

/* A reply is its request, with the value filled in. A key that was never put has the value 0. */
struct message {
    uint64_t key, value;
    uint64_t ticket; /* numbers a client's requests, so that a late reply is known as such */
    int32_t client;
    int16_t verb, replica;
};

enum { ANSWERS, WRONG_ANSWERS, SECOND_REPLICA_WINS, TIMEOUTS, TALLIES };

/* Only the shard's own thread touches it, so nothing needs a lock. */
struct shard {
    leat_world *world;
    int index, count; /* among the shards of the whole job */
    int client_count;
    uint64_t tallies[TALLIES];
};

static inline int peer_of_shard(const struct shard *shard, int index)
{
    return leat_peer(index / leat_loops(shard->world), index % leat_loops(shard->world));
}

/* Coroutines that take the shard. The server returns once all shards' clients have finished. */
leat_body serve, run_clients;

void must_succeed(int64_t status);
void *must_allocate(size_t count, size_t size); /* zeroed */
uint64_t hash(uint64_t number);

#endif
