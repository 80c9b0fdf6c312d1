/* Encoding and decoding keys. The check catches mistakes; it is no defence against forgery. */
#include "mem/key.h"

#include <string.h>

#include "mem/memory.h"
#include "runtime/log.h"

enum { KEY_VERSION = 1 };

/* The multipliers are odd, so a change to any one word changes the sum. */
static uint64_t check_of(const struct key *key, uint64_t salt)
{
    uint64_t words[7];

    memcpy(words, key, sizeof words);
    return salt + words[0] * 0x2545f491 + words[1] * 0x4f6cdd1d + words[2] * 0x1ce4e5b9 +
           words[3] * 0x133111eb + words[4] * 0x7f4a7c15 + words[5] * 0x27d4eb2f +
           words[6] * 0x165667b1;
}

void leat_region_key(const leat_region *region, leat_key *key)
{
    if (!region || !key) {
        log_write(NULL, LOG_ERROR, "leat_region_key: the region or the key is NULL");
        if (key)
            *key = (leat_key){0};
        return;
    }

    struct key contents = {
        .version = KEY_VERSION,
        .access = region->access & 15,
        .kind = region->kind & 3,
        .owner = region->owner,
        .generation = load_acquire(&region->generation),
        .length = region->length,
        .record = region->record_offset,
        .window = region->window,
        .index = region->index & (REGIONS_PER_CHUNK * REGION_CHUNKS - 1),
    };
    contents.check = check_of(&contents, region->memory->key_salt);
    memcpy(key, &contents, sizeof contents);
}

bool key_decode(const leat_key *bytes, uint64_t salt, struct key *key)
{
    memcpy(key, bytes, sizeof *key);
    return key->version == KEY_VERSION && key->check == check_of(key, salt);
}
