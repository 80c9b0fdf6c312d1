/* Descriptors that a forked child must not keep. A socket left open in a child would hide its
 * parent's death from the peers, so an at-fork handler closes all that are listed here. */
#ifndef LEAT_RUNTIME_DESCRIPTOR_H
#define LEAT_RUNTIME_DESCRIPTOR_H

#include <errno.h>
#include <stdbool.h>

/* Holds off forks until descriptor_adopt, so that none falls between the two. */
void descriptor_begin(void);

/* Takes the result of the call that made a descriptor. Returns the descriptor or -errno. */
int descriptor_adopt(int result);

/* For a descriptor that a library is about to close. */
void descriptor_disown(int fd);

/* Does nothing for a negative `fd`. */
void descriptor_close(int fd);

/* Whether the status says that this host is short of descriptors or memory. */
static inline bool is_shortage(int status)
{
    return status == -EMFILE || status == -ENFILE || status == -ENOMEM || status == -ENOBUFS ||
           status == -ENOSPC;
}

#endif
