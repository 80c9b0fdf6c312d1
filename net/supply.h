/* The end of a transfer that has the bytes, once the other has asked for them. */
#ifndef LEAT_NET_SUPPLY_H
#define LEAT_NET_SUPPLY_H

#include "net/transfer.h"

/* A grant of all its bytes as they lie, or GRANT_NONE if there can be none or is none yet. */
void supply_grant(struct transfer *transfer, struct grant *grant);

/* Supplies the bytes from `moved` on to the partner, by the best means up to that one. */
void supply_begin(struct transfer *transfer, enum means means);

/* Sends its next bytes, which must not be none, as a frame. Returns how many: 0 for want of room,
 * while they are being packed, or if the transfer has failed. */
size_t supply_frame(struct transfer *transfer, enum frame_type type, uint64_t word);

/* These return false if the peer broke the protocol. */
bool supply_on_pull(struct endpoint *endpoint, uint64_t number, const struct pull_body *pull);
bool supply_on_release(struct endpoint *endpoint, uint64_t number, uint64_t position);

/* Whether bytes that the peer might copy from where they lie are better packed first. */
bool supply_packs(const struct endpoint *endpoint, const struct buffer *buffer);

#endif
