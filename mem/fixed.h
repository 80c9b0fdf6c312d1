/* io_uring's fixed buffers as a domain, one for each loop's ring. A pin's handle is its index. */
#ifndef LEAT_MEM_FIXED_H
#define LEAT_MEM_FIXED_H

#include "mem/domain.h"

/* The loop's domain, opened on first use. NULL where LEAT_FIXED_IO or the system rules it out; the
 * loop's `why_not_fixed` then has the reason. */
struct domain *fixed_domain(leat_loop *loop);

#endif
