/* Damaged hellos, greetings and cards: what is accepted is from this job, and safe to act on. */
#include "net/ip/greeting.h"
#include "net/ring.h"
#include "net/shm/hello.h"
#include "tests/fuzz/fuzz.h"
#include "world/card.h"

enum { SELF = 0, PEER = 2, NAME = 77 };

static const struct job job = {.ranks = 3, .loops = 2, .self.identity.token = {5, 6}};

static bool is_another_loop(int peer)
{
    return peer > 0 && leat_peer_rank(peer) < job.ranks && leat_peer_loop(peer) < job.loops;
}

static void try_hello(struct input *input)
{
    struct hello hello = {HELLO_MAGIC,  WIRE_VERSION, {5, 6},
                          .from = PEER, .to = SELF,   .buffer_size = RING_MIN_BUFFER};

    INSIST(hello_is_valid(&hello, &job, SELF));
    damage(input, &hello, sizeof hello);
    if (!hello_is_valid(&hello, &job, SELF))
        return;
    INSIST(hello.version == WIRE_VERSION && hello.token[0] == 5 && hello.token[1] == 6);
    INSIST(hello.to == SELF && is_another_loop(hello.from));
    INSIST(__builtin_popcountll(hello.buffer_size) == 1 && hello.buffer_size <= INT32_MAX &&
           hello.buffer_size >= RING_MIN_BUFFER);
}

static void try_greetings(struct input *input)
{
    struct greeting hello = {GREETING_MAGIC, WIRE_VERSION, GREETING_HELLO, 1000,
                             PEER,           SELF,         {5, 6}};
    struct greeting answer = {GREETING_MAGIC, WIRE_VERSION, GREETING_WELCOME, 1000, PEER,
                              SELF,           {NAME}};

    INSIST(greeting_is_hello(&hello, &job, SELF) && greeting_answers(&answer, SELF, PEER, NAME));
    damage(input, &hello, sizeof hello);
    damage(input, &answer, sizeof answer);
    if (greeting_is_hello(&hello, &job, SELF))
        INSIST(hello.version == WIRE_VERSION && hello.proof[0] == 5 && hello.proof[1] == 6 &&
               hello.timeout && is_another_loop(hello.from) &&
               !greeting_answers(&hello, SELF, hello.from, 5));
    if (greeting_answers(&answer, SELF, PEER, NAME))
        INSIST(answer.version == WIRE_VERSION && answer.proof[0] == NAME && answer.from == PEER &&
               answer.kind < GREETING_KINDS && answer.timeout);
}

static void try_card(struct input *input)
{
    const struct card own = {.version = WIRE_VERSION, .loops = 2};
    struct card card = {.version = WIRE_VERSION, .rank = PEER, .loops = 2};
    const char *cause = NULL;

    damage(input, &card, sizeof card);

    int gathered = card_check(&card, PEER, &own), fetched = card_compare(&card, PEER, &own, &cause);
    INSIST(gathered < 0 ? *leat_last_error() : card.loops == 2 && card.version == WIRE_VERSION);
    INSIST(fetched < 0 ? cause != NULL : gathered == 0 && !card.unexpected_limit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};

    try_hello(&input);
    try_greetings(&input);
    try_card(&input);
    return 0;
}
