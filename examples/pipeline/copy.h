/* The copy itself. Rank 0 reads, and the other ranks write; alone, it does both. */
#ifndef LEAT_EXAMPLES_PIPELINE_COPY_H
#define LEAT_EXAMPLES_PIPELINE_COPY_H

#include <leat.h>

struct totals {
    uint64_t bytes, checksum;
};

struct file {
    const char *name;
    int fd;
    struct totals totals; /* of this rank's pieces; those of all ranks add up to the whole file's */
};

struct copy {
    size_t piece;
    struct file input, output;
};

/* Does this rank's part. A failure ends the process. */
void copy_run(leat_world *world, struct copy *copy);

/* For a negative status, exits with Leat's last error. */
void must_succeed(int64_t status, const char *subject);

#endif
