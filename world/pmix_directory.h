/* A world's addresses, fetched from PMIx when they are first needed and kept from then on. */
#ifndef LEAT_WORLD_PMIX_DIRECTORY_H
#define LEAT_WORLD_PMIX_DIRECTORY_H

#include "net/job.h"
#include "runtime/log.h"
#include "world/card.h"

/* Fetched cards must agree with `own`. On failure the last error is set. */
int pmix_directory_open(struct directory **directory, const char *key, const struct card *own,
                        const struct log *log);

#endif
