/* Ranges of the arena. */
#include <unistd.h>

#include "mem/arena.h"
#include "tests/runtime/fixture.h"

enum { RANGES = 40, MAX_UNITS = 6 };

struct range {
    char *base;
    uint64_t offset, units;
};

static struct arena arena;
static bool used[RANGES * MAX_UNITS * 2];

static uint64_t first_fit(uint64_t units)
{
    uint64_t start = 1; /* after the list of vacancies */

    for (uint64_t unit = 1; unit < start + units; unit++)
        start = used[unit] ? unit + 1 : start;
    return start * SEGMENT_UNIT;
}

static void mark(const struct range *range, bool value)
{
    for (uint64_t unit = 0; unit < range->units; unit++)
        used[range->offset / SEGMENT_UNIT + unit] = value;
}

static void take(struct range *range, uint64_t units)
{
    range->units = units;
    range->base = arena_map(&arena, units * SEGMENT_UNIT, &range->offset);
    require(range->base);
    require_eq((uintptr_t)range->base % SEGMENT_UNIT, 0);
    require_eq(range->offset, first_fit(units));
    mark(range, true);
    for (uint64_t unit = 0; unit < units; unit++)
        require_eq(range->base[unit * SEGMENT_UNIT]++, 0);
}

static void give_back(struct range *range)
{
    arena_unmap(&arena, range->base, range->offset, range->units * SEGMENT_UNIT);
    mark(range, false);
    range->base = NULL;
}

Test(arena, random_ranges_are_zeroed_aligned_and_placed_first_fit)
{
    struct range ranges[RANGES] = {0};
    uint64_t state = 1;

    require_eq(arena_open(&arena), 0);
    for (int step = 0; step < 3000; step++) {
        struct range *range = &ranges[random_below(&state, RANGES)];
        if (range->base)
            give_back(range);
        else
            take(range, 1 + random_below(&state, MAX_UNITS));
    }
    arena_close(&arena);
}

Test(arena, a_range_is_the_file_at_its_offset_and_its_pages_go_with_it)
{
    struct range first, second;
    char byte = 0;

    require_eq(arena_open(&arena), 0);
    take(&first, 2);
    take(&second, 1);
    second.base[5] = 'x';
    require_eq(pread(arena.fd, &byte, 1, (off_t)second.offset + 5), 1);
    require_eq(byte, 'x');
    give_back(&first);
    give_back(&second);
    require_eq(lseek(arena.fd, SEGMENT_UNIT, SEEK_DATA), -1);
    arena_close(&arena);
}

Test(arena, a_range_of_a_huge_page_is_aligned_and_what_it_skips_is_not_lost)
{
    struct range first, second;
    uint64_t offset;

    require_eq(arena_open(&arena), 0);
    take(&first, 1);
    char *huge = arena_map(&arena, 3 * MIB, &offset);
    require_eq((uintptr_t)huge % (2 * MIB), 0);
    require_eq(offset, 2 * MIB);
    take(&second, 30);
    give_back(&first);
    arena_unmap(&arena, huge, offset, 3 * MIB);
    give_back(&second);
    require(arena_map(&arena, 64 * MIB, &offset));
    require_eq(offset, 2 * MIB);
    take(&first, 31);
    arena_close(&arena);
}

Test(arena, lists_the_whole_huge_pages_that_are_vacant_and_counts_releases_that_add_to_them)
{
    struct range small;
    uint64_t offset, last;

    require_eq(arena_open(&arena), 0);
    const struct vacancies *vacancies = arena.vacancies;
    char *block = arena_map(&arena, 5 * MIB, &offset);
    require(block && arena_map(&arena, 2 * MIB, &last));
    take(&small, 1);
    give_back(&small);
    require(vacancies->releases == 0 && vacancies->count == 1);
    arena_unmap(&arena, block, offset, 5 * MIB);
    require(vacancies->releases == 1 && vacancies->count == 2);
    require(vacancies->ranges[0].start == offset && vacancies->ranges[0].end == last);
    require_eq(vacancies->ranges[1].start, last + 2 * MIB);
    arena_close(&arena);
}

Test(arena, cannot_be_overdrawn_or_shrunk)
{
    uint64_t offset;

    require_eq(arena_open(&arena), 0);
    require(!arena_map(&arena, arena.size + SEGMENT_UNIT, &offset));
    require(ftruncate(arena.fd, 0) < 0);
    arena_close(&arena);
}
