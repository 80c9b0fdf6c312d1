/* For a stalled receive: the unexpected messages that come closest to matching it. */
#ifndef LEAT_NET_NEAR_MISS_H
#define LEAT_NET_NEAR_MISS_H

#include "runtime/future.h"

/* The `explain` of receives and probes. */
COLD void near_miss_explain(const struct future *future, int indent);

#endif
