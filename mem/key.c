/* Encoding and decoding keys. The check catches mistakes; it is no defence against forgery. */
#include "mem/key.h"

#include <string.h>

#include "mem/memory.h"
#include "runtime/log.h"

enum { KEY_VERSION = 1 };

/* Both halves of a product, so that a change to a high bit reaches many others too. */
static uint64_t mix(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The four products do not wait for each other. The constants keep their factors far from 0. */
static uint64_t check_of(const struct key *key, uint64_t salt)
{
    uint64_t words[7];

    memcpy(words, key, sizeof words);
    return mix(words[0] ^ 0x6a09e667f3bcc908, words[1] ^ 0xbb67ae8584caa73b) +
           mix(words[2] ^ 0x3c6ef372fe94f82b, words[3] ^ 0xa54ff53a5f1d36f1) +
           mix(words[4] ^ 0x510e527fade682d1, words[5] ^ 0x9b05688c2b3e6c1f) +
           mix(words[6] ^ 0x1f83d9abfb41bd6b, salt ^ 0x5be0cd19137e2179);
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
