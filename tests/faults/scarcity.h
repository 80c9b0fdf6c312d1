/* Makes the library's requests for resources fail, and keeps account of those that succeed. It is
 * linked into a copy of the library with --wrap, so nobody else's requests are touched. */
#ifndef LEAT_TESTS_FAULTS_SCARCITY_H
#define LEAT_TESTS_FAULTS_SCARCITY_H

#include <stdbool.h>
#include <stddef.h>

enum resource { MEMORY, MAPPING, DESCRIPTOR, REGISTRATION, RESOURCES };

/* Grants `spared` more requests for the resource and refuses the next. If `lasting`, it refuses all
 * that follow too. */
void scarcity_begin(enum resource resource, int spared, bool lasting);
void scarcity_end(void);

struct refusal {
    const char *call; /* NULL if there has been none since scarcity_begin */
    size_t caller;    /* an offset in the library, for addr2line */
    int error;
};

struct refusal scarcity_first_refusal(void);

/* For the double of libibverbs: 0, or the errno with which the call is to fail. */
int scarcity_judge_verbs(const char *call);

struct holdings {
    size_t blocks, mapped_bytes;
    size_t last_caller; /* who asked for the newest block */
};

struct holdings scarcity_holdings(void);

#endif
