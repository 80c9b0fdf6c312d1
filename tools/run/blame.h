/* Among ranks that failed together, finds the one that the others followed. */
#ifndef LEAT_TOOLS_RUN_BLAME_H
#define LEAT_TOOLS_RUN_BLAME_H

#include <stdbool.h>

#include "tools/run/ranks.h"

/* Starts to record the order in which ranks end. Returns the record's descriptor, or -1. */
int blame_open(const struct ranks *ranks);

/* False while a rank is on its way out with a status that cannot be read yet. */
bool blame_has_all_evidence(const struct ranks *ranks);

/* Uses up the record. At least one rank must have failed. */
int blame_first_cause(int record, const struct ranks *ranks);

#endif
