/* The buffers of operations, of any kind and shape. Every byte of one is blank but for those that
 * carry data, the gaps of its layout and a margin on each side included. No data has a blank byte.
 */
#ifndef LEAT_TESTS_SIM_PAYLOAD_H
#define LEAT_TESTS_SIM_PAYLOAD_H

#include "leat.h"
#include "runtime/compiler.h"

enum { LONGEST_PAYLOAD = 384 * 1024, BLANK = 0xdb };
enum home { HOME_HEAP, HOME_POOL, HOME_DEVICE };

struct payload {
    char *base; /* as Leat is given it */
    leat_layout *layout;
    size_t length; /* packed */
    enum home home;

    char *allocation;
    unsigned char
        *bytes; /* the whole allocation, where the simulator reaches it; NULL once freed */
    size_t size;
    size_t block;
    size_t *offsets; /* of each block, in `bytes` */
};

void payload_prepare(void);

/* At least LONGEST_PAYLOAD bytes, which depend on the number. */
const unsigned char *payload_data(unsigned number);

void payload_make(struct payload *payload, leat_loop *loop, size_t length, enum home home,
                  bool shaped);
void payload_fill(const struct payload *payload, const void *data);
/* Whether its first `length` packed bytes are those. */
bool payload_holds(const struct payload *payload, const void *data, size_t length);
/* Frees its layout and blanks its first `length` packed bytes. */
void payload_retire(struct payload *payload, size_t length);
bool payload_is_blank(const struct payload *payload);
/* For pool memory, by its own process. */
void payload_free(struct payload *payload);

#endif
