/* The frame decoder. Bodies end at a guard page, so that reading past one would fault. */
#include "net/frame.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { AREA = 64 * 1024 };

static char *guard;
static union frame_fields fields;

static void map_guard(void)
{
    char *area =
        mmap(NULL, (size_t)2 * AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    cr_assert_neq(area, MAP_FAILED);
    guard = area + AREA;
    cr_assert_eq(mprotect(guard, AREA, PROT_NONE), 0);
}

TestSuite(frame, .init = map_guard);

static bool decode(enum frame_type type, const void *body, size_t length)
{
    struct frame frame = {.type = (uint8_t)type, .length = (uint32_t)length};

    return frame_decode(frame, memcpy(guard - length, body, length), &fields);
}

#define DECODE(type, name, ...) decode(type, &(struct name){__VA_ARGS__}, sizeof(struct name))

Test(frame, each_type_takes_only_the_lengths_of_its_body)
{
    static const struct {
        size_t shortest, longest;
    } shapes[FRAME_TYPES] = {
        [FRAME_EAGER] = {0, FRAME_MAX_BODY},
        [FRAME_ANNOUNCE] = {24, 24}, /* with a grant of nothing */
        [FRAME_PIECE] = {40, 40},
        [FRAME_RELEASE] = {sizeof(struct release_body), sizeof(struct release_body)},
        [FRAME_PUT_OFFER] = {sizeof(struct access_body), sizeof(struct access_body)},
        [FRAME_HELP] = {sizeof(struct help_body), sizeof(struct help_body)},
        [FRAME_PULL] = {sizeof(struct pull_body), sizeof(struct pull_body)},
        [FRAME_DATA] = {0, FRAME_MAX_BODY},
        [FRAME_DONE] = {sizeof(struct done_body), sizeof(struct done_body)},
        [FRAME_GET] = {sizeof(struct access_body), sizeof(struct access_body)},
        [FRAME_PUT] = {sizeof(struct access_body), sizeof(struct access_body)},
        [FRAME_PUT_DATA] = {0, FRAME_MAX_BODY},
        [FRAME_CREDIT] = {sizeof(struct credit_body), sizeof(struct credit_body)},
        [FRAME_FETCH_ADD] = {sizeof(struct atomic_body), sizeof(struct atomic_body)},
        [FRAME_COMPARE_SWAP] = {sizeof(struct atomic_body), sizeof(struct atomic_body)},
    };
    static uint64_t body[AREA / 8];

    for (enum frame_type type = 0; type < FRAME_TYPES; type++) {
        body[3] = type == FRAME_HELP; /* its chunk; all other fields may be 0 */
        for (size_t i = 0; i < 68; i++) {
            size_t length = i < 65 ? i : FRAME_MAX_BODY + i - 66;
            if (decode(type, body, length) !=
                (length >= shapes[type].shortest && length <= shapes[type].longest))
                cr_assert_fail("type %d with %zu bytes", type, length);
        }
    }
}

Test(frame, an_unknown_type_or_lane_is_refused)
{
    cr_assert(frame_decode((struct frame){.lane = LANES - 1}, guard, &fields));
    cr_assert_not(frame_decode((struct frame){.lane = LANES}, guard, &fields));
    cr_assert_not(frame_decode((struct frame){.type = FRAME_TYPES}, guard, &fields));
    cr_assert_not(frame_decode((struct frame){.type = UINT8_MAX}, guard, &fields));
}

static bool announces(uint64_t length, struct grant grant)
{
    return decode(FRAME_ANNOUNCE, &(struct announce_body){1, length, grant},
                  offsetof(struct announce_body, grant) + grant_size(&grant));
}

#define ANNOUNCES(length, ...) announces(length, (struct grant){__VA_ARGS__})

Test(frame, fields_come_out_as_they_went_in)
{
    cr_assert(ANNOUNCES(2, .way = GRANT_PLACE, .place = {3, 4}));
    cr_assert(fields.announce.transfer == 1 && fields.announce.length == 2);
    cr_assert(fields.announce.grant.place.address == 3 && fields.announce.grant.place.offset == 4);
}

Test(frame, a_grant_has_the_length_of_its_way_and_a_known_kind)
{
    for (uint32_t way = 0; way <= GRANT_WAYS; way++) {
        struct announce_body body = {.grant = {.way = way, .layout.block = 8}};
        for (size_t size = 0; size <= sizeof body.grant; size++)
            cr_assert_eq(
                decode(FRAME_ANNOUNCE, &body, offsetof(struct announce_body, grant) + size),
                way < GRANT_WAYS && size == grant_size(&body.grant));
    }
    cr_assert_not(ANNOUNCES(1, .way = GRANT_STAGE, .kind = KIND_COUNT));
}

Test(frame, a_granted_layout_must_hold_the_message_and_not_wrap)
{
    struct wire_layout layout = {.block = 8, .counts = {4}, .strides = {64}};

    cr_assert(ANNOUNCES(32, .way = GRANT_STRIDED, .layout = layout));
    cr_assert_not(ANNOUNCES(33, .way = GRANT_STRIDED, .layout = layout));
    cr_assert_not(ANNOUNCES(33, .way = GRANT_SHARE, .layout = layout));
    cr_assert_not(
        ANNOUNCES(32, .way = GRANT_STRIDED, .place.offset = INT64_MAX - 64, .layout = layout));
    layout.strides[0] = INT64_MAX;
    cr_assert_not(ANNOUNCES(32, .way = GRANT_STRIDED, .layout = layout));
}

Test(frame, a_place_that_wraps_is_refused)
{
    cr_assert(ANNOUNCES(9, .way = GRANT_PLACE, .place = {8, OUTSIDE_ARENA}));
    cr_assert_not(ANNOUNCES(9, .way = GRANT_PLACE, .place.address = UINT64_MAX - 7));
    cr_assert_not(ANNOUNCES(9, .way = GRANT_WINDOW, .window.address = UINT64_MAX - 7));
    cr_assert_not(ANNOUNCES(9, .way = GRANT_STAGE, .place = {8, INT64_MAX}));
    cr_assert_not(ANNOUNCES(UINT64_MAX, .way = GRANT_NONE));
    cr_assert_not(
        DECODE(FRAME_HELP, help_body, .place.address = UINT64_MAX, .length = 9, .chunk = 1));
}

Test(frame, numbers_out_of_their_range_are_refused)
{
    cr_assert_not(DECODE(FRAME_HELP, help_body, .length = 9, .chunk = 0));
    cr_assert_not(DECODE(FRAME_HELP, help_body, .length = 9, .chunk = UINT64_MAX));
    cr_assert_not(DECODE(FRAME_PULL, pull_body, .means = NOT_ASKED));
    cr_assert(DECODE(FRAME_DONE, done_body, -ESTALE));
    cr_assert_not(DECODE(FRAME_DONE, done_body, 1));
    cr_assert_not(DECODE(FRAME_DONE, done_body, INT64_MIN));
    cr_assert_not(DECODE(FRAME_GET, access_body, .index = UINT64_C(1) << 32));
    cr_assert_not(DECODE(FRAME_FETCH_ADD, atomic_body, .index = UINT64_C(1) << 32));
    cr_assert_not(DECODE(FRAME_COMPARE_SWAP, atomic_body, .offset = 4));
    cr_assert_not(DECODE(FRAME_CREDIT, credit_body, .active = UINT64_MAX));
    cr_assert_not(DECODE(FRAME_CREDIT, credit_body, .eager = UINT64_MAX));
    cr_assert_not(DECODE(FRAME_CREDIT, credit_body, .announce = UINT64_MAX));
}
