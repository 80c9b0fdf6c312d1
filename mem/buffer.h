/* An operation's local bytes, of any kind and shape. */
#ifndef LEAT_MEM_BUFFER_H
#define LEAT_MEM_BUFFER_H

#include "mem/memory.h"
#include "runtime/future.h"

struct buffer {
    char *base;
    const leat_layout *layout; /* NULL if it is contiguous */
    const struct kind *kind;
};

static inline struct buffer host_buffer(const void *data)
{
    return (struct buffer){(char *)data, NULL, &host_kind};
}

static inline bool buffer_is_host(const struct buffer *buffer)
{
    return buffer->kind == &host_kind;
}

/* Whether memcpy could copy it. */
static inline bool buffer_is_simple(const struct buffer *buffer)
{
    return buffer_is_host(buffer) && !buffer->layout;
}

static inline struct span buffer_span(const struct buffer *buffer, size_t start)
{
    return (struct span){buffer->base, buffer->layout, start};
}

/* Where its first `length` packed bytes may lie. */
struct range buffer_bounds(const struct buffer *buffer, size_t length);

/* ---- A future's buffer ---- */

bool buffer_check_slowly(struct future *future, const void *data, size_t length);

/* Checks the buffer against the future's layout, and settles its kind. If false, it has ended the
 * future. */
static inline bool buffer_check(struct future *future, const void *data, size_t length)
{
    return likely(!(future->extras & FUTURE_NOT_SIMPLE) && buffer_is_plain(data, length) &&
                  !future_loop(future)->detects_kinds) ||
           buffer_check_slowly(future, data, length);
}

/* These two come after that. */
static inline bool buffer_of_is_simple(const struct future *future)
{
    return likely(!(future->extras & FUTURE_NOT_SIMPLE));
}

static inline struct buffer buffer_of(const struct future *future, const void *data)
{
    struct buffer buffer = host_buffer(data);

    if (unlikely(future->extras & FUTURE_NOT_HOST))
        buffer.kind = future_loop(future)->pool->memory->kinds.by_id[future->kind];
    if (unlikely(future->extras & FUTURE_LAYOUT) && !layout_is_contiguous(future->layout))
        buffer.layout = future->layout;
    return buffer;
}

/* For a short way through submit, on a loop that detects kinds. */
static inline bool buffer_proves_host(const leat_loop *loop, const struct future *future,
                                      const void *data)
{
    return future->hint == 1 + LEAT_HOST || kind_of(&loop->pool->memory->kinds, data) == &host_kind;
}

/* ---- Copying ---- */

/* Returns 0 if it is done, or LEAT_PENDING if the copy's `done` will say so. */
int copy_begin(leat_loop *loop, struct copy *copy);

/* Pool memory through which buffers of that kind are staged; NULL when there is none. */
void *stage_take(leat_loop *loop, const struct kind *kind, size_t size);
void stage_return(leat_loop *loop, const struct kind *kind, void *stage);

#endif
