/* Registering memory, and what its keys are good for. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static char memory[64] = "registered";

static leat_region *enrol(void *data, size_t length, leat_key *key)
{
    leat_region *region = NULL;
    leat_future f;

    require_eq(run(leat_prep_register(&f, data, length, LEAT_REMOTE_READ, &region)), 0);
    require(region);
    leat_region_key(region, key);
    return region;
}

static int deregister(leat_region *region)
{
    leat_future f;

    return run(leat_prep_deregister(&f, region));
}

/* The first byte of the region, or a status. */
static int first_byte(const leat_key *key)
{
    unsigned char byte;
    leat_future f;
    int status = run(leat_prep_get(&f, key, 0, &byte, 1));

    return status < 0 ? status : byte;
}

WorldTest(region, every_set_of_access_flags_is_accepted)
{
    for (unsigned access = 0; access < 2 * LEAT_MIGRATABLE; access++) {
        leat_region *region;
        leat_future f;
        leat_key key;
        require_eq(run(leat_prep_register(&f, memory, sizeof memory, access, &region)), 0);
        leat_region_key(region, &key);
        require_eq(first_byte(&key), access & LEAT_REMOTE_READ ? 'r' : -EACCES);
        require_eq(deregister(region), 0);
    }
}

WorldTest(region, that_is_read_only_at_either_end_is_refused_for_remote_writes)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    leat_region *region;
    leat_future f;
    leat_key key;

    require(pages != MAP_FAILED);
    require_eq(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    if (madvise(pages + page, page, MADV_POPULATE_WRITE) < 0)
        cr_skip_test("this kernel cannot tell whether a page is writable");
    for (size_t start = 0; start <= page; start += page) {
        leat_prep_register(&f, pages + start, 2 * page, LEAT_REMOTE_WRITE, &region);
        require_eq(run(&f), -EINVAL);
        require_error("writable");
    }
    require_eq(run(leat_prep_register(&f, pages + page, page, LEAT_REMOTE_WRITE, &region)), 0);
    require_eq(deregister(region), 0);
    require_eq(deregister(enrol(pages, 3 * page, &key)), 0);
    munmap(pages, 3 * page);
}

WorldTest(region, may_be_empty)
{
    leat_key key;
    leat_region *region = enrol(NULL, 0, &key);

    require_eq(first_byte(&key), -ERANGE);
    require_eq(deregister(region), 0);
}

WorldTest(region, bad_arguments_end_a_registration_invalid)
{
    leat_region *region;
    leat_future f;

    require_eq(run(leat_prep_register(&f, NULL, 1, 0, &region)), -EINVAL);
    require_error("NULL");
    require_eq(run(leat_prep_register(&f, memory, SIZE_MAX, 0, &region)), -EINVAL);
    require_error("length");
    require_eq(run(leat_prep_register(&f, memory, 1, 1U << 31, &region)), -EINVAL);
    require_error("access");
    require_eq(run(leat_prep_register(&f, memory, 1, 0, NULL)), -EINVAL);
    require_error("region");
}

WorldTest(region, deregistering_null_or_twice_is_invalid)
{
    leat_key key;
    leat_region *region = enrol(memory, sizeof memory, &key);

    require_eq(deregister(NULL), -EINVAL);
    require_eq(deregister(region), 0);
    require_eq(deregister(region), -EINVAL);
    require_error("already");
}

WorldTest(region, may_be_deregistered_on_any_loop_of_its_world_but_not_of_another, .loops = 2)
{
    leat_world *second;
    leat_future f;
    leat_key key;

    leat_prep_deregister(&f, enrol(memory, sizeof memory, &key));
    require_eq(leat_init(&second, NULL), 0);
    require_eq(leat_await(leat_submit(leat_get_loop(second, 0), &f)), -EINVAL);
    require_eq(leat_finalize(second), 0);
    require_eq(first_byte(&key), 'r');
    require_eq(leat_await(leat_submit(spare, &f)), 0);
    require_eq(first_byte(&key), -ESTALE);
}

WorldTest(region, overlapping_ones_are_independent)
{
    leat_key whole, same, part;
    leat_region *region = enrol(memory, sizeof memory, &whole);

    enrol(memory, sizeof memory, &same);
    enrol(memory + 2, 4, &part);
    require_eq(deregister(region), 0);
    require_eq(first_byte(&whole), -ESTALE);
    require_eq(first_byte(&same), 'r');
    require_eq(first_byte(&part), 'g');
}

WorldTest(region, thousands_keep_their_own_keys_and_old_keys_stay_stale)
{
    enum { COUNT = 5000 };
    static leat_key old[COUNT], keys[COUNT];
    static leat_region *regions[COUNT];
    unsigned char *bytes = leat_alloc(loop, COUNT, LEAT_HOST);

    for (int i = 0; i < COUNT; i++) {
        bytes[i] = (unsigned char)(i % 251);
        regions[i] = enrol(&bytes[i], 1, &old[i]);
    }
    for (int i = 0; i < COUNT; i++)
        require_eq(deregister(regions[i]), 0);
    for (int i = 0; i < COUNT; i++)
        enrol(&bytes[i], 1, &keys[i]);
    for (int i = 0; i < COUNT; i++) {
        require_eq(first_byte(&old[i]), -ESTALE);
        require_eq(first_byte(&keys[i]), i % 251);
    }
}

WorldTest(key, is_the_same_bytes_every_time)
{
    leat_key first, second;

    memset(&first, 0x00, sizeof first);
    memset(&second, 0xff, sizeof second);
    leat_region_key(enrol(memory, sizeof memory, &first), &second);
    require(memcmp(&first, &second, sizeof first) == 0);
}

WorldTest(key, any_flipped_bit_makes_it_invalid)
{
    leat_key key;

    enrol(memory, sizeof memory, &key);
    for (unsigned bit = 0; bit < 8 * sizeof key; bit++) {
        leat_key damaged = key;
        damaged.opaque[bit / 64] ^= UINT64_C(1) << bit % 64;
        set_context("bit %u", bit);
        require_eq(first_byte(&damaged), -EINVAL);
    }
}

Test(key, one_of_another_job_is_invalid)
{
    leat_key old, fresh;

    open_world((struct shape){0});
    enrol(memory, sizeof memory, &old);
    close_world();
    open_world((struct shape){0});
    enrol(memory, sizeof memory, &fresh);
    require_eq(first_byte(&old), -EINVAL);
    close_world();
}

WorldTest(key, that_of_a_null_region_is_logged_and_invalid)
{
    leat_key key;
    leat_region *region = enrol(memory, sizeof memory, &key);

    capture_log();
    leat_region_key(region, NULL);
    leat_region_key(NULL, &key);
    require_in(captured_log(), "NULL");
    require_eq(first_byte(&key), -EINVAL);
}

WorldTest(key, one_taken_after_deregistration_is_stale)
{
    leat_key key;
    leat_region *region = enrol(memory, sizeof memory, &key);

    require_eq(deregister(region), 0);
    leat_region_key(region, &key);
    require_eq(first_byte(&key), -ESTALE);
}
