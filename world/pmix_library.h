/* The calls that Leat makes to PMIx, in plain types. The library is loaded on first need, and a
 * build without its headers says so then. Whatever fails here has set the last error, but for
 * pmix_library_ask. */
#ifndef LEAT_WORLD_PMIX_LIBRARY_H
#define LEAT_WORLD_PMIX_LIBRARY_H

#include "runtime/compiler.h"

/* Where the launcher has put this process. */
struct placement {
    int rank, ranks, local_rank;
    bool one_host;
    uint64_t job; /* a hash of the namespace */
};

/* A request for what a rank has published. It must stay as it is until it has been answered. */
struct question {
    int rank;
    const char *key;
    /* Runs once, on any thread, and must not call PMIx. The status is 0, -EAGAIN if asking again
     * may help, or another error. The bytes last only for the call. */
    void (*answer)(struct question *question, int status, const void *bytes, size_t length);
};

/* One thread at a time. Gives the library's name for itself. */
int pmix_library_load(const char **version);

/* Once in a process, after loading. The calls below are for between these two. */
int pmix_library_connect(struct placement *placement);
void pmix_library_disconnect(void);

int pmix_library_publish(const char *key, const void *bytes, size_t length);

/* Does not block, but may answer before it returns. */
void pmix_library_ask(struct question *question);

#endif
