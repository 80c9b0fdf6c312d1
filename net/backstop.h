/* A message in memory that only a system call can read. Two copies through the ring, one on each
 * core, are faster than that call, so the sender is asked for frames. Whenever those stop coming,
 * the receiver reads the message itself, from its end backwards, and so needs the sender's
 * polling only for room in the ring that takes its requests and answers.
 *
 * Invariant: the sender's buffer is read only until its future ends. The ticket's `claimed` word
 * holds the transfer's number, and goes to the first end that swaps it: to the sender after its
 * last frame, which may then end at once, or to the receiver before it reads, which then answers.
 */
#ifndef LEAT_NET_BACKSTOP_H
#define LEAT_NET_BACKSTOP_H

#include "net/transfer.h"

/* For a receiver whose announcement has a ticket. */
void backstop_pull(struct transfer *fetch);

#endif
