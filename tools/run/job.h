/* The supervisor: the process that runs a job from start to end. */
#ifndef LEAT_TOOLS_RUN_JOB_H
#define LEAT_TOOLS_RUN_JOB_H

#include "tools/run/options.h"

/* Returns leat-run's exit status once nothing of the job is left. `relay` carries caught signals
 * from the front process, and closes when that dies. */
int job_run(const struct options *options, int relay);

#endif
