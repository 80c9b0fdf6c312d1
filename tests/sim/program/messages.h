/* Sends, receives, probes and active messages. No two messages between two loops have the same tag
 * and length, so an envelope says which one was matched. */
#ifndef LEAT_TESTS_SIM_MESSAGES_H
#define LEAT_TESTS_SIM_MESSAGES_H

#include "tests/sim/program/op.h"

/* These return an op that is prepared. */
struct op *send_make(struct actor *actor, struct actor *to, size_t length);
struct op *active_make(struct actor *actor, struct actor *to, size_t length);
struct op *request_make(struct actor *actor, bool probe);
/* A receive that takes any message whole or in part. */
struct op *sweeper_make(struct actor *actor);

void handler_set(struct actor *actor, unsigned handler, bool set);

/* What has come to the actor has matched as it should, so far. */
void messages_check_order(const struct actor *actor);
/* With the job at rest: whatever could be handled has been. */
void messages_check_handled(const struct actor *actor);

#endif
