/* The transport's pure decoders. Input ends at a guard page, so that reading past it would fault.
 */
#include <criterion/criterion.h>

#include "net/ip/contact.h"
#include "net/ip/greeting.h"
#include "net/tcp/splitter.h"
#include "tests/support/guard.h"
#include "tests/support/random.h"

/* ---- Contacts ---- */

enum { LOOPS = 3 };

static struct contact sample_contact(uint8_t count)
{
    struct contact contact = {.count = count};

    for (uint8_t i = 0; i < count; i++)
        contact.entries[i] = (struct contact_entry){{.size = i == 1 ? 4 : 16, .bytes = {10, i}}, i};
    return contact;
}

static size_t encode(struct contact contact, uint8_t *bytes)
{
    size_t length = 0;

    for (int loop = 0; loop < LOOPS; loop++) {
        contact.port = (uint16_t)(60000 + loop);
        contact.witness_port = loop == 0 ? 50000 : 0;
        length = contact_encode(&contact, loop, LOOPS, bytes);
    }
    return length;
}

static bool decode(const uint8_t *bytes, size_t length, int loop, struct contact *contact)
{
    return contact_decode(against_guard(bytes, length), length, loop, LOOPS, contact);
}

Test(contact, each_loop_gets_its_port_and_every_address)
{
    for (int count = 0; count <= CONTACT_ADDRESSES; count++) {
        struct contact sent = sample_contact((uint8_t)count), got;
        uint8_t bytes[MAX_CONTACT_LENGTH];
        size_t length = encode(sent, bytes);
        cr_assert_leq(length, contact_longest(LOOPS));
        cr_assert(decode(bytes, length, count % LOOPS, &got));
        cr_assert(got.port == 60000 + count % LOOPS && got.witness_port == 50000 &&
                  got.count == count);
        cr_assert_eq(memcmp(got.entries, sent.entries, sizeof got.entries), 0);
    }
    cr_assert_leq(contact_longest(LEAT_MAX_LOOPS), MAX_CONTACT_LENGTH);
}

Test(contact, one_that_is_cut_short_or_too_long_is_refused)
{
    uint8_t bytes[MAX_CONTACT_LENGTH] = {0};
    size_t whole = encode(sample_contact(3), bytes);
    struct contact got;

    for (size_t length = 0; length < whole + 20; length++)
        if (decode(bytes, length, LOOPS - 1, &got) != (length == whole))
            cr_assert_fail("%zu bytes of %zu", length, whole);
}

Test(contact, no_wrong_byte_yields_a_count_or_size_out_of_range)
{
    uint8_t bytes[MAX_CONTACT_LENGTH];
    size_t length = encode(sample_contact(CONTACT_ADDRESSES), bytes), refused = 0;
    struct contact got;

    for (size_t i = 0; i < 256 * length; i++) {
        bytes[i / 256]++;
        if (!decode(bytes, length, 0, &got)) {
            refused++;
            continue;
        }
        for (int n = 0; n < got.count; n++)
            if (n >= CONTACT_ADDRESSES ||
                (got.entries[n].ip.size != 4 && got.entries[n].ip.size != 16))
                cr_assert_fail("byte %zu", i / 256);
    }
    cr_assert_geq(refused, 254 * (1 + CONTACT_ADDRESSES));
}

/* ---- Greetings ---- */

static const struct job job = {.ranks = 4, .loops = 2, .self.identity.token = {11, 22}};

#define GREETING(...)                                                                          \
    (struct greeting)                                                                          \
    {                                                                                          \
        .magic = GREETING_MAGIC, .version = WIRE_VERSION, .timeout = 2000, .from = 3, .to = 1, \
        __VA_ARGS__                                                                            \
    }

static bool is_hello(struct greeting greeting)
{
    return greeting_is_hello(against_guard(&greeting, sizeof greeting), &job, 1);
}

static bool answers(struct greeting greeting)
{
    return greeting_answers(against_guard(&greeting, sizeof greeting), 1, 3, 33);
}

#define REFUSED_WITH(accepts, field, value)                \
    do {                                                   \
        struct greeting spoilt = good;                     \
        spoilt.field = value;                              \
        cr_expect_not(accepts(spoilt), #field " " #value); \
    } while (0)

Test(greeting, a_hello_needs_the_version_the_whole_token_and_another_loop_of_the_job)
{
    const struct greeting good = GREETING(.kind = GREETING_HELLO, .proof = {11, 22});

    cr_assert(is_hello(good));
    REFUSED_WITH(is_hello, magic, 0);
    REFUSED_WITH(is_hello, version, WIRE_VERSION + 1);
    REFUSED_WITH(is_hello, kind, GREETING_WELCOME);
    REFUSED_WITH(is_hello, timeout, 0);
    REFUSED_WITH(is_hello, proof[0], 10);
    REFUSED_WITH(is_hello, proof[1], 23);
    REFUSED_WITH(is_hello, to, 0);
    REFUSED_WITH(is_hello, from, 1);
    REFUSED_WITH(is_hello, from, 4);
    REFUSED_WITH(is_hello, from, -1);
    REFUSED_WITH(is_hello, from, leat_peer(3, 2));
}

Test(greeting, an_answer_needs_the_version_and_the_name_of_the_peer_that_was_dialled)
{
    const struct greeting good = GREETING(.kind = GREETING_WELCOME, .proof = {33});

    cr_assert(answers(good));
    REFUSED_WITH(answers, magic, 0);
    REFUSED_WITH(answers, version, WIRE_VERSION + 1);
    REFUSED_WITH(answers, kind, GREETING_HELLO);
    REFUSED_WITH(answers, kind, GREETING_KINDS);
    REFUSED_WITH(answers, timeout, 0);
    REFUSED_WITH(answers, proof[0], 11);
    REFUSED_WITH(answers, from, 2);
    REFUSED_WITH(answers, to, 0);
}

/* ---- Frames ---- */

static const struct frame frames[] = {
    {.type = FRAME_EAGER, .length = 5, .word = 0},
    {.type = FRAME_GOODBYE, .word = 1},
    {.type = FRAME_DATA, .length = 2 * FRAME_MAX_BODY + 1, .word = 2},
    {.type = FRAME_EAGER, .word = 3},
    {.type = FRAME_EAGER, .length = FRAME_MAX_EAGER, .word = 4},
    {.type = FRAME_PUT_DATA, .length = 1, .word = 5},
    {.type = FRAME_GOODBYE, .word = 6},
};
enum { FRAMES = sizeof frames / sizeof *frames };

static char wire[3 * FRAME_MAX_BODY + FRAME_MAX_EAGER];
static size_t bodies[FRAMES]; /* where each starts on the wire */

static size_t lay_out_wire(uint64_t *random)
{
    size_t at = 0;

    for (size_t i = 0; i < sizeof wire; i++)
        wire[i] = (char)random_next(random);
    for (size_t i = 0; i < FRAMES; i++) {
        memcpy(wire + at, &frames[i], sizeof *frames);
        bodies[i] = at + sizeof *frames;
        at = bodies[i] + frames[i].length;
    }
    return at;
}

static bool splits_rightly(size_t length, size_t longest_cut, uint64_t *random)
{
    struct splitter splitter = {0};
    struct fragment piece;
    size_t frame = 0, offset = 0;

    for (size_t at = 0, cut; at < length; at += cut) {
        cut = min_size(random_below(random, longest_cut + 1), length - at);
        const char *input = against_guard(wire + at, cut), *end = input + cut;
        while (splitter_next(&splitter, &input, end, &piece) == SPLIT_FRAGMENT) {
            if (frame == FRAMES || splitter.frame.head != frames[frame].head ||
                splitter.frame.word != frame || piece.offset != offset ||
                (frame_is_stream(splitter.frame) && piece.length > FRAME_MAX_BODY) ||
                (!piece.length && frames[frame].length) ||
                memcmp(piece.bytes, wire + bodies[frame] + offset, piece.length) != 0)
                return false;
            offset = splitter.left ? offset + piece.length : 0;
            frame += !splitter.left;
        }
        if (input != end)
            return false;
    }
    return frame == FRAMES && !splitter.left && !splitter.head_length;
}

Test(splitter, finds_the_same_frames_however_the_stream_is_cut)
{
    uint64_t random = first_seed();
    size_t length = lay_out_wire(&random);

    for (size_t longest = 1; longest < 8 * sizeof wire; longest += 1 + longest / 2)
        cr_assert(splits_rightly(length, longest, &random), "cuts of up to %zu", longest);
}

Test(splitter, only_a_stream_may_be_longer_than_a_frame)
{
    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        uint32_t longest = type == FRAME_EAGER ? FRAME_MAX_EAGER : FRAME_MAX_BODY;
        struct frame head = {.type = (uint8_t)type, .length = type % 2 ? UINT32_MAX : longest + 1};
        const char *input = against_guard(&head, sizeof head);
        bool stream = type == FRAME_DATA || type == FRAME_PUT_DATA;
        if (splitter_next(&(struct splitter){0}, &input, input + sizeof head,
                          &(struct fragment){0}) != (stream ? SPLIT_INCOMPLETE : SPLIT_BAD))
            cr_assert_fail("type %u", type);
    }
}
