/* Builds each form of buffer, and places its bytes block by block without the library's help. */
#include "tests/net/conformance/shapes.h"

#include <stdlib.h>

enum { MARGIN = 64, MAX_DIMS = 5 };

/* The last count is 0, for as many as the length needs. */
static const struct recipe {
    size_t block;
    size_t counts[MAX_DIMS];
    ptrdiff_t strides[MAX_DIMS];
} recipes[FORMS] = {
    [DOUBLES] = {8, {7}, {16, 120}},
    [BACKWARDS] = {4, {33}, {-8, -272}},
    [ROWS] = {264, {3, 2}, {272, 832, 1700}},
    [DEEP] = {20, {2, 2, 3, 2}, {21, 50, 104, -330, 700}},
    [INDEXED] = {12, {0}, {16}},
};

static void *must(void *memory)
{
    CHECK(memory);
    return memory;
}

static void shuffle(size_t *places, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        size_t other = i - (i * 2654435761U >> 8) % (i < 500 ? i + 1 : 500), place = places[i];
        places[i] = places[other];
        places[other] = place;
    }
}

struct shape shape_create(struct actor *me, enum form form, enum home home, size_t length)
{
    struct recipe recipe = form == FLAT ? (struct recipe){.block = length + 1} : recipes[form];
    size_t count = 1, below = MARGIN, above = recipe.block + MARGIN;
    int dims = 0;

    for (bool last = false; !last; dims++) {
        last = !recipe.counts[dims];
        if (last)
            recipe.counts[dims] = length / (count * recipe.block) + 1;
        count *= recipe.counts[dims];
        *(recipe.strides[dims] < 0 ? &below : &above) +=
            (recipe.counts[dims] - 1) * (size_t)labs(recipe.strides[dims]);
    }

    struct shape shape = {
        .size = count * recipe.block, .block = recipe.block, .extent = below + above, .home = home};

    shape.places = must(calloc(count, sizeof *shape.places));
    shape.memory =
        must(home == POOL ? leat_alloc(me->loop, shape.extent, LEAT_HOST) : malloc(shape.extent));
    shape.base = (char *)blank(shape.memory, shape.extent) + (form == INDEXED ? 0 : below);
    shape.places[0] = below;
    for (size_t dim = 0, known = 1; dim < (size_t)dims; known *= recipe.counts[dim++])
        for (size_t i = known; i < known * recipe.counts[dim]; i++)
            shape.places[i] = shape.places[i - known] + (size_t)recipe.strides[dim];

    leat_layout *layout = NULL;

    if (form == INDEXED) {
        shuffle(shape.places, count);
        CHECK_OK(leat_layout_indexed(&layout, shape.block, count, shape.places));
    } else if (form != FLAT) {
        CHECK_OK(leat_layout_strided(&layout, shape.block, dims, recipe.counts, recipe.strides));
    }
    shape.layout = layout;
    return shape;
}

void shape_destroy(struct shape *shape)
{
    (shape->home == POOL ? leat_free : free)(shape->memory);
    leat_layout_free(shape->layout);
    free(shape->places);
}

static char *draw(const struct shape *shape, char *memory, size_t length, uint64_t seed)
{
    char *packed = fill(must(malloc(length + 1)), length, seed);

    blank(memory, shape->extent);
    for (size_t done = 0, i = 0; done < length; done += shape->block)
        memcpy(memory + shape->places[i++], packed + done,
               length - done < shape->block ? length - done : shape->block);
    free(packed);
    return memory;
}

void shape_fill(const struct shape *shape, size_t length, uint64_t seed)
{
    draw(shape, shape->memory, length, seed);
}

bool shape_holds(const struct shape *shape, size_t length, uint64_t seed)
{
    char *expected = draw(shape, must(malloc(shape->extent)), length, seed);
    bool same = memcmp(shape->memory, expected, shape->extent) == 0;

    free(expected);
    return same;
}
