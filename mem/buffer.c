/* Telling what a buffer is, and choosing who copies it. */
#include "mem/buffer.h"

struct range buffer_bounds(const struct buffer *buffer, size_t length)
{
    const leat_layout *layout = buffer->layout;

    return layout ? range_of(buffer->base + layout->low, (size_t)(layout->high - layout->low))
                  : range_of(buffer->base, length);
}

static const char *fault_of(const struct future *future, const void *data, size_t length)
{
    const char *fault = buffer_fault(data, length);

    if (!fault && future->extras & FUTURE_LAYOUT && length > future->layout->size)
        return "the length is more than the layout holds; it counts packed bytes";
    return fault;
}

/* NULL for a kind that the world lacks. No bytes are of no particular kind. */
static const struct kind *kind_for(const struct future *future, const char *data, size_t length)
{
    const struct kinds *kinds = &future_loop(future)->pool->memory->kinds;

    if (future->hint && !kinds->by_id[future->hint - 1])
        return NULL;
    if (!length)
        return &host_kind;
    if (future->hint)
        return kinds->by_id[future->hint - 1];
    return kind_of(kinds, future->extras & FUTURE_LAYOUT ? data + future->layout->low : data);
}

bool buffer_check_slowly(struct future *future, const void *data, size_t length)
{
    const char *fault = fault_of(future, data, length);

    if (fault) {
        future_end(future, -EINVAL, fault);
        return false;
    }

    const struct kind *kind = kind_for(future, data, length);
    if (!kind) {
        future_end(future, -EOPNOTSUPP, future_loop(future)->pool->memory->kinds.why_only_host);
        return false;
    }
    future->kind = (uint8_t)kind->id;
    future_set_extra(future, FUTURE_NOT_HOST, kind != &host_kind || future->hint > 1 + LEAT_HOST);
    return true;
}

int copy_begin(leat_loop *loop, struct copy *copy)
{
    const struct kind *kind = copy->to_kind->ops ? copy->to_kind : copy->from_kind;

    if (!kind->ops) {
        layout_copy(copy->to, copy->from, copy->length);
        return 0;
    }
    kind->ops->copy(loop, copy);
    return LEAT_PENDING;
}

void *stage_take(leat_loop *loop, const struct kind *kind, size_t size)
{
    return kind->ops ? kind->ops->take_stage(loop, size) : pool_alloc(loop->pool, size);
}

void stage_return(leat_loop *loop, const struct kind *kind, void *stage)
{
    if (kind->ops)
        kind->ops->return_stage(loop, stage);
    else
        pool_free(stage);
}
