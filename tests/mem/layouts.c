/* Layouts and the copy between them, against a model that lists every byte. */
#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "mem/layout.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

enum { ROUNDS = 3000, MAX_BYTES = 6000, MAX_DIMS = 5, HALF = 1 << 16 };

struct model {
    leat_layout *layout;
    size_t size;
    ptrdiff_t places[MAX_BYTES]; /* of each packed byte */
};

static uint64_t seed;

static size_t pick(size_t limit)
{
    return random_below(&seed, limit);
}

static size_t pick_block(void)
{
    static const size_t blocks[] = {1, 3, 4, 4, 8, 8, 8, 12, 16, 24, 40, 64, 100, 264, 1030};

    return blocks[pick(COUNT_OF(blocks))];
}

static void add_block(struct model *model, ptrdiff_t offset, size_t block)
{
    for (size_t byte = 0; byte < block; byte++)
        model->places[model->size++] = offset + (ptrdiff_t)byte;
}

/* Strides of either sign, which may continue the dimension below, leave a gap or overlap it. */
static void make_strided(struct model *model, bool may_overlap)
{
    size_t block = pick_block(), counts[MAX_DIMS], blocks = 1, width = block;
    ptrdiff_t strides[MAX_DIMS];
    int dims = (int)pick(MAX_DIMS + 1);

    for (int dim = 0; dim < dims; dim++) {
        size_t step = may_overlap && !pick(3) ? pick(width) : width + pick(2) * pick(80);
        size_t most = min_size(MAX_BYTES / (block * blocks), (HALF - 1) / (step + width) + 1);

        counts[dim] = 1 + pick(min_size(most, dim ? 6 : 70));
        strides[dim] = pick(4) ? (ptrdiff_t)step : -(ptrdiff_t)step;
        blocks *= counts[dim];
        width += (counts[dim] - 1) * step;
        if (pick(2) && step * counts[dim] > width)
            width = step * counts[dim];
    }
    CHECK_EQ(leat_layout_strided(&model->layout, block, dims, counts, strides), 0);
    for (size_t number = 0; number < blocks; number++) {
        ptrdiff_t offset = 0;
        size_t rest = number;

        for (int dim = 0; dim < dims; rest /= counts[dim++])
            offset += (ptrdiff_t)(rest % counts[dim]) * strides[dim];
        add_block(model, offset, block);
    }
}

static void make_indexed(struct model *model, bool may_overlap)
{
    static size_t offsets[MAX_BYTES];
    size_t block = pick_block(), count = 1 + pick(MAX_BYTES / block), next = pick(9);

    for (size_t i = 0; i < count; i++) {
        size_t other = pick(i + 1);

        offsets[i] = offsets[other];
        offsets[other] = next;
        next += may_overlap ? pick(block + 3) : block + pick(3);
    }
    CHECK_EQ(leat_layout_indexed(&model->layout, block, count, offsets), 0);
    for (size_t i = 0; i < count; i++)
        add_block(model, (ptrdiff_t)offsets[i], block);
    memset(offsets, 0xff, count * sizeof *offsets); /* the layout has its own */
}

static void make(struct model *model, bool may_overlap)
{
    size_t kind = pick(5);

    model->layout = NULL;
    model->size = 0;
    if (kind == 0)
        add_block(model, 0, MAX_BYTES);
    else if (kind == 1)
        make_indexed(model, may_overlap);
    else
        make_strided(model, may_overlap);
}

static struct model to, from;

Test(layouts, a_copy_moves_the_bytes_of_the_model_and_no_others)
{
    static char source[2 * HALF], target[2 * HALF], expected[2 * HALF];

    seed = first_seed();
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)random_next(&seed);
    for (int round = 0; round < ROUNDS; round++) {
        make(&to, false);
        make(&from, true);
        for (int part = 0; part < 3; part++) {
            size_t to_start = part ? pick(to.size) : 0, from_start = part ? pick(from.size) : 0;
            size_t most = min_size(to.size - to_start, from.size - from_start);
            size_t length = part == 2 ? pick(most + 1) : most;

            layout_copy((struct span){target + HALF, to.layout, to_start},
                        (struct span){source + HALF, from.layout, from_start}, length);
            for (size_t i = 0; i < length; i++)
                expected[HALF + to.places[to_start + i]] =
                    source[HALF + from.places[from_start + i]];
            cr_assert(!memcmp(target, expected, sizeof target), "round %d, part %d", round, part);
        }
        leat_layout_free(to.layout);
        leat_layout_free(from.layout);
    }
}

Test(layouts, two_copies_in_one_sweep_do_what_each_does_alone)
{
    static char source[2 * HALF], targets[2][2 * HALF], expected[2][2 * HALF];

    seed = first_seed();
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)random_next(&seed);
    for (int round = 0; round < ROUNDS / 10; round++) {
        struct stretch twins[2];

        make(&to, false);
        make(&from, true);
        for (int i = 0; i < 2; i++) {
            size_t most = min_size(to.size, from.size), start = pick(most);

            twins[i] = (struct stretch){{targets[i] + HALF, to.layout, start},
                                        {source + HALF, from.layout, start},
                                        1 + pick(most - start)};
            layout_copy((struct span){expected[i] + HALF, to.layout, start}, twins[i].from,
                        twins[i].length);
        }
        layout_copy_twins(twins);
        cr_assert(!memcmp(targets, expected, sizeof targets), "round %d", round);
        leat_layout_free(to.layout);
        leat_layout_free(from.layout);
    }
}

/* Blocks of each size that has a loop of its own, and of one that has not. */
Test(layouts, twins_packed_from_their_ends_come_out_in_order)
{
    enum { ROWS = 5000, STRIDE = 80 };
    static const size_t blocks[] = {4, 8, 16, 24};
    static char field[ROWS * STRIDE], packed[2][ROWS * 24], expected[2][ROWS * 24];

    seed = first_seed();
    for (size_t i = 0; i < sizeof field; i++)
        field[i] = (char)random_next(&seed);
    for (size_t round = 0; round < 200; round++) {
        size_t block = blocks[round % COUNT_OF(blocks)], start = pick(ROWS * block / 4);
        const leat_layout column = {
            .block = block, .dims = 2, .counts = {50, ROWS / 50}, .strides = {STRIDE, 50 * STRIDE}};
        struct stretch twins[2];

        for (size_t i = 0; i < 2; i++) {
            twins[i] = (struct stretch){
                {.base = packed[i]}, {field + 40 * i, &column, start}, pick(ROWS * block - start)};
            for (size_t at = start; at < start + twins[i].length; at++)
                expected[i][at - start] = field[40 * i + at / block * STRIDE + at % block];
        }
        layout_pack_twins(twins);
        cr_assert(!memcmp(packed, expected, sizeof packed), "round %zu", round);
    }
}

Test(layouts, twins_have_one_sparse_shape_and_lie_within_a_stride)
{
    static char grid[256];
    const leat_layout column = {.block = 8, .dims = 1, .counts = {4}, .strides = {-64}};
    const leat_layout wider = {.block = 8, .dims = 1, .counts = {4}, .strides = {-72}};
    const leat_layout rows = {.block = 64, .dims = 1, .counts = {4}, .strides = {128}};
    const struct span first = {grid + 64, &column, 0};

    CHECK(spans_are_twins(first, (struct span){grid + 120, &column, 0}));
    CHECK(spans_are_twins(first, (struct span){grid + 8, &column, 0}));
    CHECK(!spans_are_twins(first, (struct span){grid + 128, &column, 0}));
    CHECK(!spans_are_twins(first, (struct span){grid + 8, &column, 8}));
    CHECK(!spans_are_twins(first, (struct span){grid + 8, &wider, 0}));
    CHECK(!spans_are_twins(first, (struct span){grid + 8, NULL, 0}));
    CHECK(!spans_are_twins((struct span){grid, &rows, 0}, (struct span){grid + 64, &rows, 0}));
}

static void check_measures(const leat_layout *layout, const struct model *model)
{
    ptrdiff_t low = PTRDIFF_MAX, high = PTRDIFF_MIN;

    for (size_t i = 0; i < model->size; i++) {
        low = model->places[i] < low ? model->places[i] : low;
        high = model->places[i] >= high ? model->places[i] + 1 : high;
    }
    CHECK_EQ(layout->size, model->size);
    CHECK_EQ(layout->low, low);
    CHECK_EQ(layout->high, high);
}

Test(layouts, size_and_bounds_are_exact_and_survive_the_wire)
{
    int travelled = 0;

    seed = first_seed();
    for (int round = 0; round < ROUNDS; round++) {
        struct wire_layout wire;
        leat_layout decoded;

        make(&from, true);
        if (!from.layout)
            continue;
        check_measures(from.layout, &from);
        CHECK_EQ(layout_encode(from.layout, &wire),
                 !from.layout->offsets && from.layout->dims <= WIRE_DIMS);
        if (layout_encode(from.layout, &wire)) {
            CHECK(layout_decode(&wire, &decoded));
            check_measures(&decoded, &from);
            CHECK_EQ(decoded.block, from.layout->block);
            CHECK_EQ(decoded.dims, from.layout->dims);
            CHECK(!memcmp(decoded.counts, from.layout->counts, sizeof decoded.counts));
            CHECK(!memcmp(decoded.strides, from.layout->strides, sizeof decoded.strides));
            travelled++;
        }
        leat_layout_free(from.layout);
    }
    CHECK(travelled > ROUNDS / 4);
}

static uint64_t pick_extreme(void)
{
    uint64_t bits = random_next(&seed) >> pick(64);

    return pick(4) ? bits : -bits;
}

Test(layouts, the_decoder_refuses_exactly_what_overflows)
{
    int accepted = 0, refused = 0;

    seed = first_seed();
    for (int round = 0; round < 20 * ROUNDS; round++) {
        struct wire_layout wire = {.block = pick_extreme() | 1};
        __int128 size = wire.block, width = wire.block;
        bool fits = size <= PTRDIFF_MAX;
        leat_layout decoded;

        for (int dim = 0; dim < WIRE_DIMS; dim++) {
            uint32_t count = wire.counts[dim] = (uint32_t)(random_next(&seed) >> 32 >> pick(33));
            __int128 stride = wire.strides[dim] = (int64_t)pick_extreme();

            if (fits && count) {
                size *= count;
                width += (count - 1) * (stride < 0 ? -stride : stride);
                fits = size <= PTRDIFF_MAX && width <= PTRDIFF_MAX;
            }
        }
        CHECK_EQ(layout_decode(&wire, &decoded), fits);
        if (fits)
            CHECK(decoded.size == size && decoded.high - decoded.low == width);
        *(fits ? &accepted : &refused) += 1;
    }
    CHECK(accepted > 100 && refused > 100);
}

Test(layouts, a_count_beyond_32_bits_does_not_travel)
{
    struct wire_layout wire;
    leat_layout *layout;

    CHECK_EQ(leat_layout_strided(&layout, 1, 1, &(size_t){1UL << 32}, &(ptrdiff_t){2}), 0);
    CHECK(!layout_encode(layout, &wire));
    leat_layout_free(layout);
}

Test(layouts, dimensions_that_continue_one_another_merge)
{
    size_t counts[] = {4, 1, 3, 5, 6};
    ptrdiff_t strides[] = {8, 999, 32, -100, -500};
    leat_layout *layout;

    CHECK_EQ(leat_layout_strided(&layout, 8, 3, counts, strides), 0);
    CHECK(layout_is_contiguous(layout) && layout->block == 96);
    leat_layout_free(layout);
    CHECK_EQ(leat_layout_strided(&layout, 8, 5, counts, strides), 0);
    CHECK(layout->dims == 1 && layout->counts[0] == 30 && layout->strides[0] == -100);
    leat_layout_free(layout);
}

Test(layouts, no_blocks_or_blocks_of_nothing_make_an_empty_layout)
{
    size_t counts[] = {SIZE_MAX, 0};
    ptrdiff_t strides[] = {PTRDIFF_MAX, 8};
    leat_layout *empty[4];

    CHECK_EQ(leat_layout_strided(&empty[0], 8, 2, counts, strides), 0);
    CHECK_EQ(leat_layout_strided(&empty[1], 0, 1, counts, strides), 0);
    CHECK_EQ(leat_layout_indexed(&empty[2], 8, 0, NULL), 0);
    CHECK_EQ(leat_layout_indexed(&empty[3], 0, 2, counts), 0);
    for (size_t i = 0; i < COUNT_OF(empty); i++) {
        CHECK(!empty[i]->size && !empty[i]->low && !empty[i]->high);
        CHECK(layout_is_contiguous(empty[i]));
        leat_layout_free(empty[i]);
    }
    leat_layout_free(NULL);
}

Test(layouts, an_indexed_layout_never_repeats_a_serial)
{
    leat_layout *layout;

    CHECK_EQ(leat_layout_indexed(&layout, 8, 1, &(size_t){8}), 0);

    uint64_t first = layout->serial;

    leat_layout_free(layout);
    CHECK_EQ(leat_layout_indexed(&layout, 8, 1, &(size_t){8}), 0);
    CHECK(first && layout->serial && layout->serial != first);
    leat_layout_free(layout);
}

static leat_layout *refused_layout;

static leat_layout **stale(void)
{
    refused_layout = (leat_layout *)&to;
    return &refused_layout;
}

static void check_refusal(int status, int expected, const char *cause)
{
    cr_assert(status == expected && strstr(leat_last_error(), cause), "'%s': %d, '%s'", cause,
              status, leat_last_error());
    CHECK(!refused_layout);
}

Test(layouts, bad_arguments_are_refused_by_name)
{
    size_t two[] = {2, 2, 2, 2, 2, 2, 2, 2, 2}, many[] = {1UL << 32, 1UL << 32};
    ptrdiff_t apart[] = {3, 7, 17, 37, 79, 163, 331, 673, 1361}, none[] = {0, 0};
    ptrdiff_t far[] = {PTRDIFF_MAX / 2 + 1, PTRDIFF_MIN / 2};
    leat_layout *deepest;

    check_refusal(leat_layout_strided(NULL, 8, 1, two, apart), -EINVAL, "layout is NULL");
    check_refusal(leat_layout_strided(stale(), 8, -1, two, apart), -EINVAL, "dims is -1");
    check_refusal(leat_layout_strided(stale(), 8, 1, NULL, apart), -EINVAL, "counts is NULL");
    check_refusal(leat_layout_strided(stale(), 8, 1, two, NULL), -EINVAL, "strides is NULL");
    check_refusal(leat_layout_strided(stale(), 1, 9, two, apart), -EINVAL, "more than 8 dim");
    check_refusal(leat_layout_strided(stale(), SIZE_MAX, 0, NULL, NULL), -EOVERFLOW, "hold");
    check_refusal(leat_layout_strided(stale(), 1, 2, many, none), -EOVERFLOW, "hold");
    check_refusal(leat_layout_strided(stale(), 1, 2, two, far), -EOVERFLOW, "span");
    check_refusal(leat_layout_indexed(NULL, 8, 1, two), -EINVAL, "layout is NULL");
    check_refusal(leat_layout_indexed(stale(), 8, 1, NULL), -EINVAL, "offsets is NULL");
    check_refusal(leat_layout_indexed(stale(), 1, SIZE_MAX, two), -EOVERFLOW, "no array holds");
    check_refusal(leat_layout_indexed(stale(), 1UL << 62, 2, two), -EOVERFLOW, "hold");
    check_refusal(leat_layout_indexed(stale(), 8, 1, &(size_t){-8UL}), -EOVERFLOW, "span");
    CHECK_EQ(leat_layout_strided(&deepest, 1, LAYOUT_MAX_DIMS, two, apart), 0);
    leat_layout_free(deepest);
}
