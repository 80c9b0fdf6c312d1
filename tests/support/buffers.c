/* Buffers, their contents, and the commonest things to do with them. */
#include "tests/support/buffers.h"

#include <stdalign.h>
#include <stdlib.h>

#include "tests/support/random.h"

#define STRIDE UINT64_C(0x9e3779b97f4a7c15)

struct loan {
    struct loan *next;
    alignas(max_align_t) char bytes[];
};

void *borrow(struct actor *me, size_t size)
{
    struct loan *loan = calloc(1, sizeof *loan + size);

    CHECK(loan);
    loan->next = me->loans;
    me->loans = loan;
    return loan->bytes;
}

char *buffer_in(struct actor *me, enum home home, size_t size)
{
    char *data = home == POOL ? leat_alloc(me->loop, size, LEAT_HOST) : borrow(me, size);

    CHECK(data);
    return data;
}

void return_loans(struct actor *me)
{
    while (me->loans) {
        struct loan *loan = me->loans;
        me->loans = loan->next;
        free(loan);
    }
}

/* Whole blocks go through memcpy and memcmp, which the sanitizers check far faster than words. */
enum { BLOCK_WORDS = 256 };

__attribute__((no_sanitize("address", "thread", "undefined"))) static size_t
next_block(uint64_t *block, uint64_t *word, size_t left)
{
    size_t length = left < BLOCK_WORDS * sizeof *block ? left : BLOCK_WORDS * sizeof *block;
    uint64_t next = *word;

    for (size_t i = 0; i < BLOCK_WORDS && i * sizeof *block < length; i++)
        block[i] = next += STRIDE;
    *word = next;
    return length;
}

void *fill(void *data, size_t length, uint64_t seed)
{
    uint64_t block[BLOCK_WORDS], word = random_next(&seed);

    for (size_t at = 0; at < length; at += sizeof block)
        memcpy((char *)data + at, block, next_block(block, &word, length - at));
    return data;
}

bool holds(const void *data, size_t length, uint64_t seed)
{
    uint64_t block[BLOCK_WORDS], word = random_next(&seed);

    for (size_t at = 0; at < length; at += sizeof block)
        if (memcmp((const char *)data + at, block, next_block(block, &word, length - at)) != 0)
            return false;
    return true;
}

void *blank(void *data, size_t length)
{
    return memset(data, BLANK, length);
}

bool is_blank(const void *data, size_t length)
{
    const unsigned char *bytes = data;

    return !length || (bytes[0] == BLANK && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void send_filled(struct actor *me, int peer, uint64_t tag, size_t length)
{
    CHECK_OK(leat_send(me->loop, peer, tag, fill(borrow(me, length), length, tag), length));
}

void recv_filled(struct actor *me, int peer, uint64_t tag, size_t length)
{
    void *data = borrow(me, length);

    CHECK_EQ(leat_recv(me->loop, peer, tag, data, length), length);
    CHECK(holds(data, length, tag));
}

leat_region *expose(struct actor *me, int owner, void *data, size_t length, unsigned access,
                    leat_key *key)
{
    leat_region *region = NULL;
    leat_future f;

    if (me->index == owner) {
        CHECK_OK(perform(me, leat_prep_register(&f, data, length, access, &region)));
        leat_region_key(region, key);
    }
    share(me, owner, key, sizeof *key);
    return region;
}

void use_everything(struct actor *me)
{
    for (enum home home = HEAP; home < HOMES; home++) {
        char *data = buffer_in(me, home, HUGE);
        leat_future f;
        leat_key key;
        for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++) {
            size_t length = protocol_lengths[i];
            post_send(me, &f, me->other, 2 * i + me->index, fill(data, length, 2 * i + me->index),
                      length);
            recv_filled(me, me->other, 2 * i + me->other, length);
            CHECK_OK(leat_await(&f));
        }
        expose(me, 1, fill(data, HUGE, 10 + (uint64_t)me->index), HUGE,
               LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
        if (me->index == 0) {
            CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, HUGE)));
            CHECK(holds(data, HUGE, 11));
            CHECK_OK(perform(me, leat_prep_put(&f, &key, 0, fill(data, HUGE, 12), HUGE)));
        }
        meet(me);
        CHECK(holds(data, HUGE, 12));
    }
}

static void count_completion(leat_future *future, void *counted)
{
    (void)future;
    ((struct counted *)counted)->completions++;
}

void submit_counted(struct actor *me, struct counted *counted)
{
    counted->completions = 0;
    leat_submit(me->loop, leat_then(&counted->future, count_completion, counted));
}

int await_counted(struct actor *me, struct counted *counted)
{
    while (!counted->completions)
        linger(me, MS / 10);
    return leat_test(&counted->future);
}
