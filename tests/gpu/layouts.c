/* Layouts on device and managed memory, against a byte-by-byte reference. */
#include <cuda.h>
#include <stdlib.h>

#include "tests/gpu/fixture.h"

struct shape {
    const char *name;
    size_t block;
    int dims; /* 0: contiguous; -1: counts[0] blocks at scattered offsets, strides[0] apart */
    size_t counts[5];
    ptrdiff_t strides[5];
};

/* Between them they need each width of the kernel. All hold SMALL bytes. */
enum { SMALL = 960 };
static const struct shape small_shapes[] = {
    {"contiguous", SMALL, 0, {0}, {0}},
    {"rows", 48, 2, {5, 4}, {64, 512}},
    {"a face of doubles", 8, 2, {12, 10}, {40, 600}},
    {"backwards", 20, 2, {6, 8}, {-28, -200}},
    {"odd", 5, 1, {192}, {7}},
    {"five dimensions", 4, 5, {2, 3, 4, 5, 2}, {8, 20, 64, 300, 1600}},
    {"indexed", 24, -1, {40}, {32}},
};

/* Several pieces, which begin inside blocks. The last has more offsets than a piece can carry. */
enum { LARGE = 288000 };
static const struct shape large_shapes[] = {
    {"long rows", 4800, 2, {10, 6}, {4864, 50000}},
    {"many indexed", 48, -1, {6000}, {64}},
};

struct shaped {
    leat_layout *layout;
    size_t size, extent, origin; /* the base is `origin` bytes into the extent */
    size_t *places;              /* of each block, in the extent */
    size_t block;
    char *memory;
};

static ptrdiff_t place_of(const struct shape *shape, size_t index)
{
    ptrdiff_t place = 0;

    if (shape->dims < 0)
        return (ptrdiff_t)(index * 7 % shape->counts[0] + 1) * shape->strides[0];
    for (int dim = 0; dim < shape->dims; index /= shape->counts[dim++])
        place += (ptrdiff_t)(index % shape->counts[dim]) * shape->strides[dim];
    return place;
}

static struct shaped make(struct actor *me, const struct shape *shape, size_t size, char *memory)
{
    size_t blocks = size / shape->block;
    struct shaped made = {.size = size, .block = shape->block, .memory = memory};

    made.places = borrow(me, blocks * sizeof *made.places);
    made.origin = shape->strides[0] < 0 ? (size_t)-place_of(shape, blocks - 1) : 0;
    for (size_t i = 0; i < blocks; i++) {
        made.places[i] = made.origin + (size_t)place_of(shape, i);
        if (made.places[i] + made.block + 16 > made.extent)
            made.extent = made.places[i] + made.block + 16;
    }
    if (shape->dims < 0)
        CHECK_OK(leat_layout_indexed(&made.layout, made.block, blocks, made.places));
    else if (shape->dims)
        CHECK_OK(leat_layout_strided(&made.layout, made.block, shape->dims, shape->counts,
                                     shape->strides));
    return made;
}

/* What the extent should be, with that much of the seed's bytes in its blocks. */
static char *image(const struct shaped *shaped, size_t length, uint64_t seed)
{
    char *bytes = malloc(shaped->extent), *packed = malloc(length + 1);

    CHECK(bytes && packed);
    blank(bytes, shaped->extent);
    fill(packed, length, seed);
    for (size_t i = 0; i < length; i++)
        bytes[shaped->places[i / shaped->block] + i % shaped->block] = packed[i];
    free(packed);
    return bytes;
}

static char *lay_out(const struct shaped *shaped, size_t length, uint64_t seed)
{
    char *bytes = image(shaped, length, seed);

    store(shaped->memory, bytes, shaped->extent);
    free(bytes);
    return shaped->memory + shaped->origin;
}

static void check_image(const struct shaped *shaped, size_t length, uint64_t seed)
{
    char *expected = image(shaped, length, seed), *actual = malloc(shaped->extent);

    CHECK(actual &&
          memcmp(load(actual, shaped->memory, shaped->extent), expected, shaped->extent) == 0);
    free(expected);
    free(actual);
}

static leat_future *with(leat_future *f, const struct shaped *shaped)
{
    return shaped->layout ? leat_with_layout(f, shaped->layout) : f;
}

/* Actor 0 sends and actor 1 receives, each with its own shape. */
static void exchange(struct actor *me, const struct shape *shape, size_t size, char *memory,
                     size_t length, uint64_t seed)
{
    struct shaped own = make(me, shape, size, memory);
    char *base = lay_out(&own, me->index ? 0 : length, seed);
    leat_future f;

    if (me->index)
        leat_prep_recv(&f, me->other, 1, LEAT_EXACT, base, size);
    else
        leat_prep_send(&f, me->other, 1, base, length);
    CHECK_OK(perform(me, with(&f, &own)));
    CHECK_EQ(f.length, length);
    check_image(&own, length, seed);
    leat_layout_free(own.layout);
}

/* Some messages end inside a block. With no eager limit, a short one takes a long one's path. */
static void exchange_every_pair(struct actor *me)
{
    static const enum where pairs[][2] = {{ON_DEVICE, ON_DEVICE},
                                          {ON_DEVICE, IN_HEAP},
                                          {IN_POOL, ON_DEVICE},
                                          {IN_MANAGED, ON_DEVICE_ASYNC}};
    size_t count = LENGTH_OF(small_shapes);

    for (size_t pair = 0; pair < LENGTH_OF(pairs); pair++) {
        char *memory = memory_in(me, pairs[pair][me->index], 8 * KIB);
        for (size_t turn = 0; turn < count * (pair ? 2 : count); turn++) {
            const struct shape *shape =
                &small_shapes[(turn + (size_t)me->index * (turn / count)) % count];
            check_context("%s in %s, turn %zu", shape->name, where_names[pairs[pair][me->index]],
                          turn);
            exchange(me, shape, SMALL, memory, turn % 4 == 3 ? SMALL - 13 : SMALL, turn);
        }
    }
}

GPU_TEST(layouts, short_messages_go_between_any_two, VIA_IPC | VIA_SELF, .actors = 2)
{
    exchange_every_pair(me);
}

GPU_TEST(layouts, rendezvous_go_between_any_two, ALL_WAYS & ~VIA_WORLDS, .actors = 2,
         .settings = {"LEAT_EAGER_LIMIT=0"})
{
    exchange_every_pair(me);
}

GPU_TEST(layouts, long_messages_are_cut_inside_blocks, VIA_IPC | VIA_STAGES | VIA_TCP | VIA_LOOPS,
         .actors = 2)
{
    char *memory = memory_in(me, ON_DEVICE, MIB);

    for (size_t turn = 0; turn < 2; turn++)
        exchange(me, &large_shapes[turn ^ (size_t)me->index], LARGE, memory, LARGE, turn);
}

GPU_TEST(layouts, gets_and_puts_take_them, VIA_IPC | VIA_TCP | VIA_SELF, .actors = 2)
{
    char *memory = memory_in(me, ON_DEVICE, 8 * KIB);
    leat_future f;
    leat_key key;

    expose(me, 1, memory, SMALL, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
    for (size_t i = 0; me->index == 0 && i < LENGTH_OF(small_shapes); i++) {
        struct shaped own = make(me, &small_shapes[i], SMALL, memory);
        check_context("%s", small_shapes[i].name);
        CHECK_OK(
            perform(me, with(leat_prep_put(&f, &key, 0, lay_out(&own, SMALL, i), SMALL), &own)));
        CHECK_OK(perform(me, with(leat_prep_get(&f, &key, 0, lay_out(&own, 0, 0), SMALL), &own)));
        check_image(&own, SMALL, i);
        leat_layout_free(own.layout);
    }
    meet(me);
    CHECK(me->index == 0 || any_holds(memory, SMALL, LENGTH_OF(small_shapes) - 1));
}

GPU_TEST(layouts, they_cross_between_devices, VIA_IPC | VIA_LOOPS, .actors = 2,
         .settings = {"LEAT_EAGER_LIMIT=0"})
{
    need_two_devices();
    CUDA(cudaSetDevice(me->index));

    char *memory = memory_in(me, ON_DEVICE, 8 * KIB);
    size_t count = LENGTH_OF(small_shapes);
    for (size_t i = 0; i < count; i++)
        exchange(me, &small_shapes[(i + (size_t)me->index) % count], SMALL, memory, SMALL, i);
}

LONE_TEST(layouts, without_the_kernel_they_fail_in_its_words_and_plain_copies_work)
{
    const struct cuda_double *control = need_double();
    struct shaped own = make(me, &small_shapes[1], SMALL, memory_in(me, ON_DEVICE, 8 * KIB));
    leat_future f;

    control->fail("cuModuleLoadData", 0, 1, CUDA_ERROR_NOT_FOUND);
    use_device(me);
    CHECK_EQ(perform(me, with(leat_prep_copy(&f, own.memory, own.memory + 4 * KIB, SMALL), &own)),
             -EIO);
    CHECK_ERROR("not found");
    leat_layout_free(own.layout);
}
