/* A loop's private libuv loop, made on first use: for the offload pool, and for sockets and files
 * where io_uring is not used. Its callbacks run inside the loop's rounds, and must not run users'
 * code. Whoever opens a handle closes it before the loop is destroyed. */
#ifndef LEAT_RUNTIME_UV_SOURCE_H
#define LEAT_RUNTIME_UV_SOURCE_H

#include <uv.h>

#include "runtime/loop.h"

/* It fails only for want of resources, and may then be tried again. */
int uv_source_get(leat_loop *loop, uv_loop_t **uv);

/* Follows whatever starts, stops or closes a handle or request. libuv acts on those when it next
 * runs, and for a while afterwards it is run often. */
void uv_source_touch(uv_loop_t *uv);

/* For another thread that is about to wake libuv: has it run often for a while. */
void uv_source_nudge(uv_loop_t *uv);

/* For a callback: counts it as work that the round has done. */
void uv_source_count(uv_loop_t *uv);

#endif
