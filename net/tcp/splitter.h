/* A pure decoder that finds frames in a stream of bytes, however that was cut up. */
#ifndef LEAT_NET_TCP_SPLITTER_H
#define LEAT_NET_TCP_SPLITTER_H

#include "net/frame.h"

/* Zero it to begin. */
struct splitter {
    struct frame frame; /* the current one, once its head is whole */
    size_t head_length;
    size_t left; /* of its body; 0 while a head is being read */
};

/* The next bytes of the current frame's body. The fragment is the last if nothing is `left`. */
struct fragment {
    const char *bytes;
    size_t offset, length;
};

enum split { SPLIT_FRAGMENT, SPLIT_INCOMPLETE, SPLIT_BAD };

/* Takes bytes off the input, all of them if the result is SPLIT_INCOMPLETE. A fragment is empty
 * only if its frame's body is. A stream's frame may have any length, and comes in fragments of at
 * most FRAME_MAX_BODY. */
enum split splitter_next(struct splitter *splitter, const char **input, const char *end,
                         struct fragment *fragment);

#endif
