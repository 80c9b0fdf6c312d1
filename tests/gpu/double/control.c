/* The table by which tests reach the double. */
#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/memory.h"

static struct cuda_census take_census(void)
{
    LOCKED;
    return driver.census;
}

static void poison(int error)
{
    LOCKED;
    engine_poison((CUresult)error);
}

const struct cuda_double cuda_double_control = {
    .calls = control_calls,
    .waits = control_waits,
    .census = take_census,
    .fail = control_fail,
    .poison = poison,
    .set_attribute = control_set_attribute,
    .hold = control_hold,
    .map_dmabuf = control_map_dmabuf,
    .map_device = control_map_device,
    .unmap = control_unmap,
};
