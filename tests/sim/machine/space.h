/* Memory, as the simulated processes get it. Their heaps and mappings are counted, and come from a
 * few real mappings, of which the kernel allows too few for each segment to have its own. No
 * address is mapped twice. */
#ifndef LEAT_TESTS_SIM_SPACE_H
#define LEAT_TESTS_SIM_SPACE_H

#include "tests/sim/machine/process.h"

/* Whether a touch of a segment that has been unmapped crashes. That takes real mappings. */
extern bool space_is_strict;

/* For the simulator itself, and counted against no process. Both give zeroed memory. */
void *space_take(size_t size);
void *sim_alloc(size_t size);
void sim_free(void *block);

/* Where that range of a process's arena is mapped, or NULL. */
void *space_find(const struct process *process, uint64_t offset, size_t length);

/* How much of its arena has been touched. */
int64_t space_resident(const struct process *process);

#endif
