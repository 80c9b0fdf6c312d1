/* LEAT_TRACE: one loop's part of the timeline. A traced loop takes none of the short paths, so only
 * the general ones test `loop->trace`. All of this is for the holder. */
#ifndef LEAT_RUNTIME_TRACE_H
#define LEAT_RUNTIME_TRACE_H

#include "leat.h"
#include "runtime/compiler.h"

struct future;

/* Gives a loop that has no holder yet a trace, which ends with it. On failure the last error is
 * set. */
int trace_open(leat_loop *loop);

/* Before any event. `world` is the same on every rank, and differs between worlds. */
void trace_join(leat_loop *loop, uint64_t world);

/* A future's span. It ends before the future leaves the loop's table, and need not have begun. */
COLD void trace_begin(const struct future *future);
COLD void trace_end(const struct future *future, int status);

/* The two ends of an arrow. `number` counts the messages from one loop to another, and is all that
 * the two have to agree on. A message may be received before its sender knows that it has left, so
 * `time` is what trace_now gave before that. */
COLD int64_t trace_now(leat_loop *loop);
COLD void trace_sent(const struct future *future, int to, uint32_t number, int64_t time);
COLD void trace_received(const struct future *future, int from, uint32_t number);

/* The span of an active message's handler, at which that message's arrow ends. */
COLD void trace_handler_begin(leat_loop *loop, unsigned handler, int from, uint32_t number);
COLD void trace_handler_end(leat_loop *loop);

#endif
