/* Stands between kv and the library, and changes the value in every put of one key. */
#include "examples/kv/kv.h"

int __real_leat_send(leat_loop *loop, int peer, uint64_t tag, const void *data, size_t length);

int __wrap_leat_send(leat_loop *loop, int peer, uint64_t tag, const void *data, size_t length)
{
    struct message message = *(const struct message *)data;

    message.value += tag == REQUEST_TAG && message.key == 1;
    return __real_leat_send(loop, peer, tag, &message, length);
}
