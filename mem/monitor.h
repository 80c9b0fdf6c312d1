/* The unmap monitor: a userfaultfd, and a thread that copies its events to a journal. It reports
 * munmap, mremap, MAP_FIXED, a shrinking brk, MADV_DONTNEED and MADV_FREE, however they are called.
 *
 * There is one for the process. It starts on first need and stays, since a watched range whose
 * events nobody reads could not be unmapped. A forked child begins with none. */
#ifndef LEAT_MEM_MONITOR_H
#define LEAT_MEM_MONITOR_H

#include "mem/journal.h"

extern struct journal monitor_journal;

/* 0 if it runs, or why it cannot. */
int monitor_start(void);

/* Whether every later change to the range will be journalled. Watch first, then pin. */
bool monitor_watch(struct range range);

/* Whether every change so far is in the journal. It takes one system call, and waits only briefly
 * for other threads' unmapping. */
bool monitor_settle(void);

#endif
