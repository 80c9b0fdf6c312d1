/* What keeps a region registered: a lease with each eager domain of the loop that registered it,
 * and a window on each rail, through which peers reach exactly its bytes with exactly its rights.
 * Other loops' domains pin it on first use. */
#ifndef LEAT_MEM_HOLDING_H
#define LEAT_MEM_HOLDING_H

#include "runtime/future.h"

struct holdings;

/* These three return true if they have finished. Otherwise `done` runs once they have. */
bool holdings_take(struct leat_region *region, void (*done)(struct future *future),
                   struct future *future);
/* For that future, once it has been asked to cancel. */
bool holdings_cancel(struct leat_region *region);
/* On any loop. Afterwards no peer's device touches the region. */
bool holdings_shut(struct leat_region *region, void (*done)(struct future *future),
                   struct future *future);

/* On any loop, once nothing is pending. It may block if the windows are open. */
void holdings_drop(struct leat_region *region);

#endif
