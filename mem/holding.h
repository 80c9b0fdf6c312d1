/* The leases that keep a region registered: one with each eager domain of the loop that registered
 * it. Other loops' domains pin it on first use. */
#ifndef LEAT_MEM_HOLDING_H
#define LEAT_MEM_HOLDING_H

#include "runtime/future.h"

struct holding;

/* These two return true if no lease is pending. Otherwise `done` runs once none is. */
bool holdings_take(struct holding **holdings, leat_loop *loop, const void *data, size_t length,
                   void (*done)(struct future *future), struct future *future);
bool holdings_cancel(struct holding *holdings);

/* On any loop, once none is pending. */
void holdings_drop(struct holding **holdings);

#endif
