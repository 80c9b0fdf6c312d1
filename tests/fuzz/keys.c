/* A get, put or atomic with a damaged key, or with any offset and length, ends with a status and
 * touches nothing outside the region. */
#include <errno.h>
#include <stdbool.h>

#include "leat.h"
#include "tests/fuzz/fuzz.h"

enum { SIZE = 200, ACCESSES = 8 };

static leat_world *world;
static leat_loop *loop;

static int run(leat_future *f)
{
    return leat_await(leat_submit(loop, f));
}

static void finalize(void)
{
    leat_finalize(world);
}

static size_t take_size(struct input *input)
{
    size_t size = take_byte(input);

    if (size == UINT8_MAX)
        take_bytes(input, &size, sizeof size);
    return size;
}

static int expected(unsigned access, unsigned right, size_t offset, size_t length, bool live)
{
    if (length > PTRDIFF_MAX)
        return -EINVAL;
    if (!(access & right))
        return -EACCES;
    if (offset > SIZE || length > SIZE - offset)
        return -ERANGE;
    if (right == LEAT_REMOTE_ATOMIC && offset % 8)
        return -EINVAL;
    return live ? 0 : -ESTALE;
}

static void use(struct input *input, const leat_key *sound, unsigned access, bool live)
{
    unsigned right = 1U << take_byte(input) % 3;
    size_t offset = take_size(input), length = right == LEAT_REMOTE_ATOMIC ? 8 : take_size(input);
    char local[SIZE] = {0};
    leat_key key = *sound;
    leat_future f;

    damage(input, &key, sizeof key);

    int status = run(right == LEAT_REMOTE_READ    ? leat_prep_get(&f, &key, offset, local, length)
                     : right == LEAT_REMOTE_WRITE ? leat_prep_put(&f, &key, offset, local, length)
                                                  : leat_prep_fetch_add(&f, &key, offset, 1, NULL));
    if (memcmp(&key, sound, sizeof key) == 0)
        INSIST(status == expected(access, right, offset, length, live));
    else
        INSIST(status == -EINVAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    unsigned access = take_byte(&input) % 8;
    int revoke_at = take_byte(&input) % ACCESSES;
    char *memory = calloc(1, SIZE);
    leat_region *region;
    leat_future f;
    leat_key key;

    if (!world) {
        INSIST(leat_init(&world, NULL) == 0);
        loop = leat_get_loop(world, 0);
        atexit(finalize);
    }
    INSIST(memory && run(leat_prep_register(&f, memory, SIZE, access, &region)) == 0);
    leat_region_key(region, &key);
    for (int i = 0; i < ACCESSES; i++) {
        use(&input, &key, access, i <= revoke_at);
        if (i == revoke_at) {
            INSIST(run(leat_prep_deregister(&f, region)) == 0);
            free(memory);
        }
    }
    return 0;
}
