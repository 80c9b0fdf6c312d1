/* A shard's clients, each a coroutine that writes keys and reads them back.
 *
 * A client waits on promises, and one coroutine receives the replies for all. Were each to receive
 * its own, a reply that came after a lost race or a timeout would lie unmatched for ever. */
#include <errno.h>
#include <stdlib.h>

#include "examples/kv/kv.h"

enum { REPLICAS = 2, KEYS_EACH = 2, VERSIONS = 2, ATTEMPTS = 10 };
#define MICROSECOND INT64_C(1000)

struct client {
    struct shard *shard;
    int index;
    leat_future coroutine;
    uint64_t ticket; /* of the request in hand */
    leat_future replied[REPLICAS];
    uint64_t values[REPLICAS];
};

static int hand_out_replies(leat_loop *loop, void *arg)
{
    struct client *clients = arg;

    for (int goodbyes = 0; goodbyes < clients->shard->count;) {
        struct message reply;
        must_succeed(leat_recv(loop, LEAT_ANY_PEER, REPLY_TAG, &reply, sizeof reply));

        struct client *client = &clients[reply.client];
        if (reply.verb == GOODBYE) {
            goodbyes++;
        } else if (reply.ticket == client->ticket) {
            client->values[reply.replica] = reply.value;
            leat_fulfil(&client->replied[reply.replica], 0); /* refused if it has lost the race */
        }
    }
    return 0;
}

/* Sends the request to both replicas. A put waits for both, and a get for the quicker. */
static int ask_once(leat_loop *loop, struct client *client, struct message *request,
                    int64_t timeout)
{
    struct shard *shard = client->shard;
    leat_future outcome, *replies[REPLICAS];

    request->client = client->index;
    request->ticket = ++client->ticket;
    for (int i = 0; i < REPLICAS; i++)
        replies[i] = leat_prep_promise(&client->replied[i]);
    if (request->verb == PUT)
        leat_prep_all(&outcome, replies, REPLICAS);
    else
        leat_prep_race(&outcome, replies, REPLICAS);
    leat_submit(loop, leat_with_timeout(&outcome, timeout));

    for (request->replica = 0; request->replica < REPLICAS; request->replica++) {
        uint64_t home = (hash(request->key) + (uint64_t)request->replica) % (uint64_t)shard->count;
        int peer = peer_of_shard(shard, (int)home);
        must_succeed(leat_send(loop, peer, REQUEST_TAG, request, sizeof *request));
    }

    int status = leat_await(&outcome);
    if (status == 0 && request->verb == GET) {
        request->value = client->values[outcome.tag]; /* a race's tag is its winner */
        shard->tallies[SECOND_REPLICA_WINS] += outcome.tag;
    }
    return status;
}

/* The timeout allows for queueing behind every other client, and doubles with each attempt. */
static uint64_t ask(leat_loop *loop, struct client *client, struct message request)
{
    int64_t timeout = (50000 + 50 * client->shard->client_count) * MICROSECOND;
    int status = -ETIMEDOUT;

    for (int i = 0; i < ATTEMPTS && status == -ETIMEDOUT; i++) {
        status = ask_once(loop, client, &request, timeout << i);
        client->shard->tallies[TIMEOUTS] += status == -ETIMEDOUT;
    }
    must_succeed(status);
    return request.value;
}

/* No two clients share a key, so each knows what it must read. */
static int run_client(leat_loop *loop, void *arg)
{
    struct client *client = arg;
    struct shard *shard = client->shard;
    uint64_t first = (uint64_t)shard->index << 32 | (uint64_t)client->index * KEYS_EACH;

    for (uint64_t version = 1; version <= VERSIONS; version++) {
        for (uint64_t key = first; key < first + KEYS_EACH; key++)
            ask(loop, client, (struct message){.verb = PUT, .key = key, .value = key * version});
        for (uint64_t key = first; key < first + KEYS_EACH; key++) {
            uint64_t value = ask(loop, client, (struct message){.verb = GET, .key = key});
            shard->tallies[ANSWERS]++;
            shard->tallies[WRONG_ANSWERS] += value != key * version;
        }
    }
    return 0;
}

int run_clients(leat_loop *loop, void *arg)
{
    struct shard *shard = arg;
    struct client *clients = must_allocate((size_t)shard->client_count, sizeof *clients);
    const struct message goodbye = {.verb = GOODBYE};
    leat_future replies;

    /* First, so that it has a stack even if there are too few for the clients. */
    leat_submit(loop, leat_prep_coroutine(&replies, hand_out_replies, clients));
    for (int i = 0; i < shard->client_count; i++) {
        clients[i] = (struct client){.shard = shard, .index = i};
        leat_submit(loop, leat_prep_coroutine(&clients[i].coroutine, run_client, &clients[i]));
    }
    for (int i = 0; i < shard->client_count; i++)
        must_succeed(leat_await(&clients[i].coroutine));

    /* A server answers this after all else, so no message is left on its way. */
    for (int i = 0; i < shard->count; i++)
        must_succeed(
            leat_send(loop, peer_of_shard(shard, i), REQUEST_TAG, &goodbye, sizeof goodbye));
    must_succeed(leat_await(&replies));
    free(clients);
    return 0;
}
