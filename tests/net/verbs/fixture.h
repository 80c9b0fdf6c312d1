/* What the tests of the verbs transport share. */
#ifndef LEAT_TESTS_NET_VERBS_FIXTURE_H
#define LEAT_TESTS_NET_VERBS_FIXTURE_H

#include "tests/support/buffers.h"

#define OVER_VERBS "LEAT_TRANSPORTS=verbs"

bool is_guest(void);

/* For a suite's .init: each skips the test unless it holds. */
void require_devices(void);
void require_guest(void);

/* How many RDMA devices this machine has. */
int count_devices(void);

/* For a bare plan in the guest: actor 0 joins on rxe0 and the rest on rxe1, so that all traffic
 * crosses the link. */
void join_across(struct actor *me);

/* The sum of a counter of Soft-RoCE over both devices. */
uint64_t device_counter(const char *name);

/* Runs a shell command, which must succeed. */
void shell(const char *command);

char *map_pages(void *at, size_t length);

/* The sender fills its buffer from the tag, and the other of actors 0 and 1 checks its own. */
void pass(struct actor *me, int sender, uint64_t tag, void *buffer, size_t length);

/* Round trips between actors 0 and 1. */
void ping_pong(struct actor *me, int rounds, size_t length);

#endif
