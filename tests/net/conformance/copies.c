/* leat_prep_copy in host memory. */
#include "tests/net/conformance/shapes.h"

JOB_TEST(copies, any_length_is_copied_between_heap_and_pool, .actors = 1)
{
    leat_future f;

    for (int pairing = 0; pairing < 4; pairing++) {
        for (size_t i = 0; i < LENGTH_OF(protocol_lengths); i++) {
            size_t length = protocol_lengths[i];
            char *from = fill(buffer_in(me, pairing & 1, length), length, i);
            char *to = blank(buffer_in(me, pairing >> 1, length + 2), length + 2);

            CHECK_OK(perform(me, leat_prep_copy(&f, to + 1, from, length)));
            CHECK_EQ(f.length, length);
            CHECK(holds(to + 1, length, i) && is_blank(to, 1) && is_blank(to + 1 + length, 1));
        }
    }
    CHECK_OK(perform(me, leat_prep_copy(&f, NULL, NULL, 0)));
}

JOB_TEST(copies, a_layout_shapes_both_buffers, .actors = 1)
{
    for (enum form form = DOUBLES; form < FORMS; form++) {
        struct shape from = shape_create(me, form, POOL, HUGE);
        struct shape to = shape_create(me, form, HEAP, HUGE);
        leat_future f;

        shape_fill(&from, from.size, form);
        CHECK_OK(perform(me, shaped(leat_prep_copy(&f, to.base, from.base, HUGE - 1), &to)));
        CHECK(shape_holds(&to, HUGE - 1, form));
        CHECK_EQ(perform(me, shaped(leat_prep_copy(&f, to.base, from.base, to.size + 1), &to)),
                 -EINVAL);
        CHECK_ERROR("more than the layout holds");
        shape_destroy(&from);
        shape_destroy(&to);
    }
}

JOB_TEST(copies, a_column_is_copied_to_another_of_the_same_array, .actors = 1)
{
    double cells[3][2] = {{1, 0}, {2, 0}, {3, 0}};
    leat_layout *column;
    leat_future f;

    CHECK_OK(leat_layout_strided(&column, 8, 1, &(size_t){3}, &(ptrdiff_t){sizeof *cells}));
    leat_prep_copy(&f, &cells[0][1], &cells[0][0], 3 * sizeof(double));
    CHECK_OK(perform(me, leat_with_layout(&f, column)));
    for (int row = 0; row < 3; row++)
        CHECK(cells[row][0] == row + 1 && cells[row][1] == row + 1);
    leat_layout_free(column);
}

JOB_TEST(copies, a_null_or_overlapping_buffer_is_refused, .actors = 1)
{
    char data[32];
    leat_future f;

    fill(data, sizeof data, 1);
    CHECK_EQ(perform(me, leat_prep_copy(&f, NULL, data, 8)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_copy(&f, data, NULL, 8)), -EINVAL);
    CHECK_ERROR("NULL");
    CHECK_EQ(perform(me, leat_prep_copy(&f, data + 15, data, 16)), -EINVAL);
    CHECK_EQ(perform(me, leat_prep_copy(&f, data, data + 15, 16)), -EINVAL);
    CHECK_ERROR("overlap");
    CHECK(holds(data, sizeof data, 1));
    CHECK_OK(perform(me, leat_prep_copy(&f, data + 16, data, 16)));
    CHECK(holds(data + 16, 16, 1));
}

JOB_TEST(copies, a_copy_in_a_chain_waits_its_turn_and_can_be_cancelled_until_then, .actors = 1)
{
    char from[8], to[8];
    leat_future gate, copy, chain, *members[] = {&gate, &copy};

    fill(from, sizeof from, 1);
    blank(to, sizeof to);
    leat_prep_copy(&copy, to, from, sizeof to);
    for (int cancels = 1; cancels >= 0; cancels--) {
        leat_prep_promise(&gate);
        leat_submit(me->loop, leat_prep_chain(&chain, members, 2));
        if (cancels)
            CHECK_OK(leat_cancel(&copy));
        CHECK(is_blank(to, sizeof to));
        CHECK_OK(leat_fulfil(&gate, 0));
        CHECK_EQ(leat_await(&chain), cancels ? -ECANCELED : 0);
    }
    CHECK(holds(to, sizeof to, 1));
}
