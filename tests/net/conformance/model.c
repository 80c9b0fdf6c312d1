/* Random sends, receives, probes and cancels, against the reference model.
 *
 * Every actor draws the same numbers and keeps the same model. Actor 0 receives. A fence message
 * follows each send, so that the order of arrival from different peers is known. */
#include <inttypes.h>

#include "tests/net/reference.h"
#include "tests/support/buffers.h"
#include "tests/support/random.h"

#define FENCE (UINT64_C(1) << 63)

enum { SEEDS = 4, STEPS = 250 };

struct operation {
    leat_future future;
    char *data;
    size_t length;
    int actor;
    bool probe;
};

struct game {
    struct actor *me;
    uint64_t random;
    unsigned mask_variety;
    struct envelopes requests, messages;
    struct operation receives[STEPS], sends[STEPS];
};

static size_t any_length(struct game *game)
{
    static const size_t lengths[] = {0, 8, 41, 2000, 6000, 33000, 33000, 140000};

    return lengths[random_below(&game->random, LENGTH_OF(lengths))];
}

static int any_sender(struct game *game)
{
    return 1 + (int)random_below(&game->random, (size_t)game->me->count - 1);
}

static void expect_match(struct game *game, int request, int message)
{
    struct operation *receive = &game->receives[request], *send = &game->sends[message];
    bool truncated = !receive->probe && send->length > receive->length;

    game->requests.at[request].waiting = false;
    game->messages.at[message].waiting = receive->probe;
    if (game->me->index == send->actor && !receive->probe)
        CHECK_OK(leat_await(&send->future));
    if (game->me->index != 0)
        return;
    CHECK_EQ(leat_await(&receive->future), truncated ? -EMSGSIZE : 0);
    CHECK_EQ(receive->future.peer, game->messages.at[message].peer);
    CHECK_EQ(receive->future.tag, game->messages.at[message].tag);
    CHECK_EQ(receive->future.length, send->length);
    if (!receive->probe)
        CHECK(holds(receive->data, truncated ? receive->length : send->length, (uint64_t)message));
}

static void play_send(struct game *game)
{
    struct actor *me = game->me;
    int actor = any_sender(game);
    struct envelope message = {peer_of(me, actor), reference_tag(&game->random), 0, true};
    int index = reference_add(&game->messages, message), request;
    struct operation *send = &game->sends[index];

    send->actor = actor;
    send->length = any_length(game);
    if (me->index == actor) {
        send->data = buffer_in(me, index % HOMES, send->length + 1);
        post_send(me, &send->future, me->other, message.tag,
                  fill(send->data, send->length, (uint64_t)index), send->length);
        send_filled(me, me->other, FENCE, 0);
    } else if (me->index == 0) {
        recv_filled(me, message.peer, FENCE, 0);
    }
    while (game->messages.at[index].waiting &&
           (request = reference_find_request(&game->requests, &message)) != NO_ENTRY)
        expect_match(game, request, index);
}

static void play_request(struct game *game, bool probe)
{
    struct actor *me = game->me;
    struct envelope request = {.waiting = true};

    request.peer = random_below(&game->random, 3) ? peer_of(me, any_sender(game)) : LEAT_ANY_PEER;
    request.tag = reference_tag(&game->random);
    request.mask = reference_mask(&game->random, game->mask_variety);

    int index = reference_add(&game->requests, request);
    struct operation *receive = &game->receives[index];
    receive->probe = probe;
    receive->length = random_below(&game->random, 4) ? 140000 : any_length(game);
    if (me->index == 0 && probe) {
        leat_submit(me->loop,
                    leat_prep_probe(&receive->future, request.peer, request.tag, request.mask));
    } else if (me->index == 0) {
        receive->data = buffer_in(me, index % HOMES, receive->length + 1);
        leat_submit(me->loop, leat_prep_recv(&receive->future, request.peer, request.tag,
                                             request.mask, receive->data, receive->length));
    }

    int message = reference_find_message(&game->messages, &request);
    if (message != NO_ENTRY)
        expect_match(game, index, message);
}

static void cancel_request(struct game *game, int index)
{
    game->requests.at[index].waiting = false;
    if (game->me->index != 0)
        return;
    CHECK_OK(leat_cancel(&game->receives[index].future));
    CHECK_EQ(leat_await(&game->receives[index].future), -ECANCELED);
}

/* Whether a short send has completed yet is the library's choice, so the model is told. */
static void cancel_send(struct game *game, int index)
{
    struct operation *send = &game->sends[index];
    bool completed = false;

    if (game->me->index == send->actor) {
        completed = leat_test(&send->future) == 0;
        leat_cancel(&send->future);
        CHECK_EQ(leat_await(&send->future), completed ? 0 : -ECANCELED);
    }
    share(game->me, send->actor, &completed, sizeof completed);
    game->messages.at[index].waiting = completed;
}

static void play_step(struct game *game, size_t send_weight)
{
    size_t choice = random_below(&game->random, send_weight + 8);
    int index;

    if (choice >= 8)
        play_send(game);
    else if (choice >= 2)
        play_request(game, choice == 2);
    else if (choice == 1 && (index = reference_pick(&game->requests, &game->random)) != NO_ENTRY)
        cancel_request(game, index);
    else if (choice == 0 && (index = reference_pick(&game->messages, &game->random)) != NO_ENTRY)
        cancel_send(game, index);
}

/* What the model says is left must be there, in its order, and nothing else. */
static void clear_up(struct game *game)
{
    struct operation *sweep = &game->receives[game->requests.count];

    for (int i = 0; i < game->requests.count; i++)
        if (game->requests.at[i].waiting)
            cancel_request(game, i);
    for (int i = 0; i < game->messages.count; i++) {
        if (!game->messages.at[i].waiting)
            continue;
        if (game->me->index == 0)
            leat_submit(game->me->loop,
                        leat_prep_recv(&sweep->future, LEAT_ANY_PEER, 0, 0, NULL, 0));
        expect_match(game, game->requests.count, i);
    }
    meet(game->me);
    CHECK(game->me->layout == AS_ONE_LOOP || leat_pending(game->me->loop) == 0);
    CHECK_EQ(counter(game->me, "net.unexpected_bytes"), 0);
    meet(game->me);
}

CONFORMANCE(model, random_traffic_from_several_peers_matches_as_the_reference_does, .actors = 4)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + SEEDS; seed++) {
        struct game *game = borrow(me, sizeof *game);
        game->me = me;
        game->random = seed;
        game->mask_variety = seed % 4 ? 16 : 2;
        for (int step = 0; step < STEPS - 1; step++) {
            check_context("TEST_SEED=%" PRIu64 ", step %d", seed, step);
            /* By turns messages pile up, and requests do. */
            play_step(game, step / 50 % 2 ? 3 : 14);
            meet(me);
        }
        clear_up(game);
    }
}
