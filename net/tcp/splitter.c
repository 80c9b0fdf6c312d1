/* A frame on the wire is its head and then its body, with no padding. */
#include "net/tcp/splitter.h"

#include <string.h>

static bool read_head(struct splitter *splitter, const char **input, const char *end)
{
    size_t length =
        min_size(sizeof splitter->frame - splitter->head_length, (size_t)(end - *input));

    if (likely(length == sizeof splitter->frame))
        memcpy(&splitter->frame, *input, sizeof splitter->frame);
    else if (length)
        memcpy((char *)&splitter->frame + splitter->head_length, *input, length);
    *input += length;
    splitter->head_length = (splitter->head_length + length) % sizeof splitter->frame;
    return length && !splitter->head_length;
}

enum split splitter_next(struct splitter *splitter, const char **input, const char *end,
                         struct fragment *fragment)
{
    const struct frame *frame = &splitter->frame;

    if (!splitter->left) {
        if (!read_head(splitter, input, end))
            return SPLIT_INCOMPLETE;
        if (!frame_is_stream(*frame) &&
            frame->length > (frame->type == FRAME_EAGER ? FRAME_MAX_EAGER : FRAME_MAX_BODY))
            return SPLIT_BAD;
        splitter->left = frame->length;
    }
    if (splitter->left && *input == end)
        return SPLIT_INCOMPLETE;
    *fragment = (struct fragment){.bytes = *input,
                                  .offset = frame->length - splitter->left,
                                  .length = min_size(splitter->left, (size_t)(end - *input))};
    if (frame_is_stream(*frame))
        fragment->length = min_size(fragment->length, FRAME_MAX_BODY);
    *input += fragment->length;
    splitter->left -= fragment->length;
    return SPLIT_FRAGMENT;
}
