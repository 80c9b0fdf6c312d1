/* What leat-run and the ranks that it starts agree on.
 *
 * Each rank inherits one end of a stream socket. For every leat_init it writes a request and then
 * `length` bytes. Once all ranks have done so, each is sent a reply and then, if the status is 0,
 * the bytes of all ranks in rank order. Rounds repeat for as long as the job lives. */
#ifndef LEAT_WORLD_LAUNCH_H
#define LEAT_WORLD_LAUNCH_H

#include <stdint.h>

#define LAUNCH_RANK "LEAT_RANK"
#define LAUNCH_RANKS "LEAT_RANKS"
/* "DESCRIPTOR:INODE". The inode shows that the number still names the launcher's socket. */
#define LAUNCH_SOCKET "LEAT_RUN_SOCKET"

enum { LAUNCH_MAGIC = 0x4c520001, LAUNCH_MAX_LENGTH = 4096 };

struct launch_request {
    uint32_t magic;
    uint32_t length; /* the same on every rank, and at most LAUNCH_MAX_LENGTH */
};

struct launch_reply {
    int32_t status; /* 0; -ECONNABORTED: a rank ended without joining; -EPROTO: a bad request */
    int32_t rank;   /* the rank at fault */
};

#endif
