/* Messages that stay with their sender until a receive takes them.
 *
 * The receiver copies the bytes directly and answers "done". For a long message it invites the
 * sender to help, and the two claim chunks from the ticket. Where it cannot copy directly, it
 * pulls: the sender streams the bytes as frames, and no answer is needed. */
#ifndef LEAT_NET_RENDEZVOUS_H
#define LEAT_NET_RENDEZVOUS_H

#include "net/transfer.h"

struct announcement {
    uint64_t transfer;
    uint64_t length;
    struct place place;
    uint16_t ticket;
    uint32_t number; /* see net/arrow.h */
};

/* ---- The sender ---- */

/* Announces a message with the lane and the tag of `frame`. -EAGAIN for want of room, or -ENOMEM.
 */
int rendezvous_offer(struct endpoint *endpoint, struct future *future, struct frame frame,
                     const void *data, size_t length, struct transfer **offered);

/* Returns what leat_cancel does. */
int rendezvous_withdraw(struct transfer *offer);

/* These return false if the receiver broke the protocol. */
bool rendezvous_on_help(struct endpoint *endpoint, uint64_t number, const struct help_body *help);
bool rendezvous_on_pull(struct endpoint *endpoint, uint64_t number, const struct pull_body *pull);

/* ---- The receiver ---- */

bool rendezvous_is_on_offer(const struct endpoint *endpoint,
                            const struct announcement *announcement);

/* True if it was still on offer. Then it cannot be withdrawn, and rendezvous_fetch must follow. */
bool rendezvous_claim(const struct endpoint *endpoint, const struct announcement *announcement);

void rendezvous_fetch(struct endpoint *endpoint, struct future *future,
                      const struct announcement *announcement, void *data, size_t capacity);

#endif
