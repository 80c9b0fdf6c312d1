/* The end of a transfer that is to get the bytes, from a partner that supplies them. */
#ifndef LEAT_NET_INTAKE_H
#define LEAT_NET_INTAKE_H

#include "net/transfer.h"

/* Reads them by a grant that the partner gave unasked, and pulls them if that does not work. */
void intake_grant(struct transfer *transfer, const struct grant *grant);

/* Waits for those from `moved` on, by those means or worse. `intake_pull` also asks for them. */
void intake_expect(struct transfer *transfer, enum means means);
void intake_pull(struct transfer *transfer, enum means means);

/* Puts its next bytes in its buffer, of any kind. */
void intake_store(struct transfer *transfer, const char *bytes, size_t length);

/* Where that many more of them belong, or NULL if they have to be delivered. */
void *intake_landing(const struct endpoint *endpoint, uint64_t number, size_t length);
/* Counts bytes that have been put there, which may end it. */
void intake_landed(struct transfer *transfer, size_t length);

/* These return false if the peer broke the protocol. */
bool intake_on_data(struct endpoint *endpoint, struct frame frame, const void *bytes);
bool intake_on_piece(struct endpoint *endpoint, uint64_t number, const struct piece_body *piece);

#endif
