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
        [FRAME_ANNOUNCE] = {sizeof(struct announce_body), sizeof(struct announce_body)},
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
    /* Its first words are good as the fields of every type. */
    static const uint64_t body[AREA / 8] = {0, 0, 0, AREA};

    for (enum frame_type type = 0; type < FRAME_TYPES; type++) {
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

Test(frame, fields_come_out_as_they_went_in)
{
    cr_assert(DECODE(FRAME_ANNOUNCE, announce_body, .transfer = 1, .length = 2, .place = {3, 4}));
    cr_assert(fields.announce.transfer == 1 && fields.announce.length == 2);
    cr_assert(fields.announce.place.address == 3 && fields.announce.place.offset == 4);
}

Test(frame, a_place_that_wraps_is_refused)
{
    cr_assert(DECODE(FRAME_ANNOUNCE, announce_body, .length = 9, .place = {8, OUTSIDE_ARENA}));
    cr_assert_not(
        DECODE(FRAME_ANNOUNCE, announce_body, .length = 9, .place.address = UINT64_MAX - 7));
    cr_assert_not(DECODE(FRAME_ANNOUNCE, announce_body, .length = 9, .place = {8, INT64_MAX}));
    cr_assert_not(DECODE(FRAME_ANNOUNCE, announce_body, .length = UINT64_MAX));
    cr_assert_not(
        DECODE(FRAME_HELP, help_body, .place.address = UINT64_MAX, .length = 9, .chunk = 1));
}

Test(frame, numbers_out_of_their_range_are_refused)
{
    cr_assert_not(DECODE(FRAME_HELP, help_body, .length = 9, .chunk = 0));
    cr_assert_not(DECODE(FRAME_HELP, help_body, .length = 9, .chunk = UINT64_MAX));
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
