/* What the calling process holds, and what it may do. */
#ifndef LEAT_TESTS_SUPPORT_PROCESS_H
#define LEAT_TESTS_SUPPORT_PROCESS_H

#include "tests/support/job.h"

int count_descriptors(void);
int count_threads(void);
/* The mappings whose line in /proc/self/maps contains the text. */
int count_mappings(const char *text);

/* Leaves room for exactly `spare` more descriptors. */
void limit_descriptors(int spare);
void unlimit_descriptors(void);

/* From now on the call fails on this thread, by default with EPERM. Skips the test without seccomp.
 */
void deny_system_call_with(unsigned number, int error);
void deny_system_call(unsigned number);

/* Skips the test unless actor 1 may read the memory of actor 0 by system call. */
void require_peer_access(struct actor *me);

#endif
