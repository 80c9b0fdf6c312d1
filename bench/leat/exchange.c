/* The exchange of bench/strided/strided.h, on Leat: layouts and a group. */
#include "bench/backend.h"
#include "bench/strided/strided.h"

static leat_layout *layouts[SIDES];
static leat_future messages[2 * SIDES], *members[2 * SIDES], exchange;

static double *corner(const struct cube *cube, const struct slab *slab)
{
    return cube_at(cube, slab->from[0], slab->from[1], slab->from[2]);
}

static void add_side(const struct cube *cube, int side)
{
    const struct slab *face = &cube->faces[side];
    size_t counts[AXES], length = sizeof(double);
    ptrdiff_t strides[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        counts[axis] = (size_t)face->counts[axis];
        strides[axis] = axis ? strides[axis - 1] * cube->width : (ptrdiff_t)sizeof(double);
        length *= counts[axis];
    }
    require(leat_layout_strided(&layouts[side], sizeof(double), AXES, counts, strides), "layout");

    leat_future *receive = &messages[side], *send = &messages[SIDES + side];
    uint64_t tag = TAG_DATA + (uint64_t)side;
    leat_prep_recv(receive, backend.peer, tag, LEAT_EXACT, corner(cube, &cube->ghosts[side]),
                   length);
    leat_prep_send(send, backend.peer, tag, corner(cube, face), length);
    members[side] = leat_with_layout(receive, layouts[side]);
    members[SIDES + side] = leat_with_layout(send, layouts[side]);
}

void backend_exchange_create(const struct cube *cube)
{
    for (int side = 0; side < SIDES; side++)
        add_side(cube, side);
    leat_prep_all(&exchange, members, 2 * SIDES);
}

void backend_exchange_step(void)
{
    require(leat_await(leat_submit(backend.loop, &exchange)), "exchange");
}

void backend_exchange_destroy(void)
{
    for (int side = 0; side < SIDES; side++)
        leat_layout_free(layouts[side]);
}
