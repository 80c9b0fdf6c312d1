/* Writes and reads of files through pinned pages, where a stale pin gives the wrong bytes. */
#include <fcntl.h>
#include <malloc.h>
#include <stdalign.h>
#include <stdio.h>

#include "tests/mem/anonymous.h"
#include "tests/mem/privileges.h"

/* One that is pinned on the loop, and one for the helper thread and the second ring. */
#define SHORT (64 * KIB)
#define LONG (3 * MIB)

static int file;

static int new_file(void)
{
    int fd = memfd_create("test", MFD_CLOEXEC);

    require(fd >= 0);
    return fd;
}

static uint64_t word_in(int fd, size_t offset)
{
    uint64_t word = 0;

    require_eq(pread(fd, &word, sizeof word, (off_t)offset), sizeof word);
    return word;
}

/* Whether each page that is written from the buffer arrives with the word. */
static bool carries(leat_loop *on, int fd, char *data, size_t size, uint64_t word)
{
    leat_future f;
    bool fresh = true;

    leat_prep_write(&f, fd, stamp(data, size, word), size, 0);
    require_eq(leat_await(leat_submit(on, &f)), 0);
    for (size_t at = 0; at < size; at += PAGE)
        fresh &= word_in(fd, at) == word;
    return fresh;
}

/* Whether new contents go out of the buffer, and come back into it. */
static bool is_fresh(char *data, size_t size)
{
    static uint64_t word;
    bool fresh = carries(loop, file, data, size, ++word);
    leat_future f;

    require_eq(run(leat_prep_read(&f, file, stamp(data, size, 0), size, 0)), 0);
    for (size_t at = 0; at < size; at += PAGE)
        fresh &= *(uint64_t *)(data + at) == word;
    return fresh;
}

static void open_eager_world(struct shape shape)
{
    setenv("LEAT_FIXED_IO", "on", 1);
    setenv("LEAT_FIXED_IO_MIN", "1", 1);
    open_world(shape);
    file = new_file();
}

/* The pin lasts until finalize. */
static void need_pins(size_t size)
{
    require(is_fresh(map_at(NULL, size), size));
    if (counter("uring.fixed_calls") < 2)
        cr_skip_test("io_uring cannot pin %zu bytes here", size);
}

static void need_cache(size_t size)
{
    need_pins(size);
    if (!counter("rcache.hits"))
        cr_skip_test("userfaultfd cannot be used here");
}

#define PinnedTest(suite, name, ...)                   \
    static void suite##_##name##_body(void);           \
    Test(suite, name)                                  \
    {                                                  \
        open_eager_world((struct shape){__VA_ARGS__}); \
        suite##_##name##_body();                       \
        close_world();                                 \
    }                                                  \
    static void suite##_##name##_body(void)

/* Provided that no pins have merged or failed. */
static uint64_t count_pins(void)
{
    return counter("rcache.misses") - counter("rcache.evictions") - counter("rcache.invalidations");
}

/* ---- Other pages at the same address ---- */

enum change { MUNMAP, MAP_OVER, MREMAP, DONTNEED, BRK, CHANGES };

static void change_pages(enum change how, char *data, size_t size)
{
    if (how == MUNMAP)
        unmap(data + size - PAGE, PAGE);
    if (how == MREMAP)
        require(syscall(SYS_mremap, data, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                        map_at(NULL, size)) != -1);
    if (how == DONTNEED)
        require_eq(syscall(SYS_madvise, data + PAGE, PAGE, MADV_DONTNEED), 0);
    else if (how == BRK)
        require(brk(data) == 0 && brk(data + size) == 0);
    else if (how == MUNMAP)
        map_at(data + size - PAGE, PAGE);
    else
        map_at(data, size);
}

/* So that malloc finds room below, and leaves the end of the heap alone. */
static char *top_of_heap(size_t size)
{
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    void *volatile room = malloc(2 * MIB);
    free(room);

    char *start = sbrk((intptr_t)(size + PAGE));
    require(start != (char *)-1);
    start += -(uintptr_t)start % PAGE;
    require_eq(brk(start + size), 0);
    return start;
}

static int count_stale_changes(size_t size, bool invalidates)
{
    int stale = 0;

    for (enum change how = 0; how < CHANGES; how++) {
        char *data = how == BRK ? top_of_heap(size) : map_at(NULL, size);
        require(is_fresh(data, size));
        change_pages(how, data, size);
        if (invalidates)
            leat_invalidate(world, data, size);
        stale += !is_fresh(data, size);
        leat_invalidate(world, data, size);
    }
    return stale;
}

PinnedTest(changed_pages, carry_the_new_bytes)
{
    need_cache(SHORT);
    require_eq(count_stale_changes(SHORT, false), 0);
    require_eq(count_stale_changes(LONG, false), 0);
}

PinnedTest(changed_pages, are_stale_with_the_monitor_off_unless_invalidated,
           .setting = "LEAT_RCACHE=manual")
{
    need_pins(SHORT);
    require_eq(count_stale_changes(SHORT, false), CHANGES);
    require_eq(count_stale_changes(SHORT, true), 0);
}

PinnedTest(changed_pages, of_a_long_buffer_are_stale_with_the_monitor_off,
           .setting = "LEAT_RCACHE=manual")
{
    char *data = map_at(NULL, LONG);

    need_pins(LONG);
    require(is_fresh(data, LONG));
    require(!is_fresh(map_at(data, LONG), LONG));
}

Test(changed_pages, carry_the_new_bytes_whatever_is_denied)
{
    const unsigned calls[] = {SYS_userfaultfd, SYS_io_uring_register, SYS_io_uring_setup};

    for (int i = 0; i < LENGTH(calls); i++) {
        leat_region *region;
        leat_future f;
        forbid(calls[i]);
        open_eager_world((struct shape){0});
        require_eq(count_stale_changes(SHORT, false), 0);
        require_eq(counter("rcache.hits"), 0);
        require_eq(run(leat_prep_register(&f, map_at(NULL, LONG), LONG, 0, &region)), 0);
        close_world();
    }
}

PinnedTest(changed_pages, of_shared_memory_and_of_the_pool_carry_the_new_bytes,
           .setting = "LEAT_HEAP_IDLE_LIMIT=0")
{
    char *shared = map_shared(SHORT);

    need_pins(SHORT);
    for (int round = 0; round < 3; round++) {
        char *block = leat_alloc(loop, LONG, LEAT_HOST);
        require(is_fresh(block, SHORT) && is_fresh(shared, SHORT));
        leat_free(block);
        require_eq(madvise(shared, SHORT, MADV_REMOVE), 0);
    }
}

PinnedTest(changed_pages, that_are_protected_do_not_spoil_a_range_that_overlapped_them)
{
    char *data = map_at(NULL, 12 * PAGE);

    need_cache(SHORT);
    require(is_fresh(data, 8 * PAGE));
    require_eq(mprotect(data, 2 * PAGE, PROT_NONE), 0);

    uint64_t before = counter("uring.fixed_calls");
    require(is_fresh(data + 4 * PAGE, 8 * PAGE));
    require_eq(counter("uring.fixed_calls"), before + 2);
}

PinnedTest(changed_pages, are_noticed_among_more_changes_than_the_journal_holds)
{
    char *data = map_at(NULL, SHORT + PAGE);

    need_cache(SHORT);
    require(is_fresh(data, SHORT));
    change_pages(DONTNEED, data, SHORT);
    for (int i = 0; i < 2100; i++)
        require_eq(madvise(data + SHORT, PAGE, MADV_DONTNEED), 0);
    require(is_fresh(data, SHORT));
}

PinnedTest(changed_pages, are_noticed_in_a_mapping_that_has_grown_and_been_moved_onto)
{
    char *data = map_at(NULL, 2 * SHORT);

    need_cache(SHORT);
    require(is_fresh(data, 2 * SHORT));
    require_eq(syscall(SYS_mremap, data, 2 * SHORT, SHORT, 0), (long)data);
    require_eq(syscall(SYS_mremap, data, SHORT, 2 * SHORT, 0), (long)data);
    require(is_fresh(data, 2 * SHORT));
    require(syscall(SYS_mremap, map_at(NULL, PAGE), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                    data + SHORT) != -1);
    require(is_fresh(data, 2 * SHORT));
    require(is_fresh(map_at(data + SHORT, PAGE), PAGE));
}

static void write_from_the_stack(void *word)
{
    alignas(uint64_t) char data[SHORT];

    require_eq(leat_acquire(spare), 0);
    require(carries(spare, file, data, SHORT, (uintptr_t)word));
    require_eq(leat_release(spare), 0);
}

/* The C library drops the pages of a stack when its thread ends, and gives it to the next. */
PinnedTest(changed_pages, of_an_ended_threads_stack_carry_the_new_bytes, .loops = 2)
{
    need_cache(SHORT);
    for (int word = 1; word <= 3; word++)
        join(start_thread(write_from_the_stack, NUMBER(word)));
}

PinnedTest(changed_pages, are_noticed_by_every_world)
{
    char *data = map_at(NULL, SHORT);
    leat_world *second;

    need_cache(SHORT);
    require_eq(leat_init(&second, NULL), 0);
    for (uint64_t word = 100; word < 103; word++) {
        require(carries(leat_get_loop(second, 0), file, map_at(data, SHORT), SHORT, word));
        require(is_fresh(data, SHORT));
    }
    require_eq(leat_finalize(second), 0);
    require(is_fresh(map_at(data, SHORT), SHORT));
}

/* The kernel may drop such pages until it sees them written, and a pin bypasses the page tables. */
PinnedTest(changed_pages, that_were_freed_lazily_keep_what_is_read_into_them)
{
    char *data = map_stamped(NULL, SHORT, 1), *source = map_at(NULL, SHORT);
    leat_future f;

    need_pins(SHORT);
    require(carries(loop, file, source, SHORT, 7));
    require_eq(madvise(data, SHORT, MADV_FREE), 0);
    require_eq(run(leat_prep_read(&f, file, data, SHORT, 0)), 0);
    leat_invalidate(world, data, SHORT);
    require(is_fresh(source, SHORT)); /* which undoes the other pin */
    madvise(data, SHORT, MADV_PAGEOUT);
    for (size_t at = 0; at < SHORT; at += PAGE)
        require_eq(*(uint64_t *)(data + at), 7);
}

/* ---- The rest of the process ---- */

static void allocate_write_and_free(void *index)
{
    leat_loop *own = leat_get_loop(world, (int)(intptr_t)index);
    uint64_t state = (uintptr_t)index;
    int fd = new_file();

    require_eq(leat_acquire(own), 0);
    for (uint64_t round = 1; round <= 150; round++) {
        size_t size = (1 + random_below(&state, round % 30 ? 64 : 600)) * PAGE;
        char *data = malloc(size);
        require(data && carries(own, fd, data, size, round));
        free(data);
    }
    require_eq(leat_release(own), 0);
}

PinnedTest(process, whose_threads_free_at_once_does_not_deadlock, .loops = 4,
           .setting = "LEAT_RCACHE_MAX_REGIONS=2")
{
    pthread_t threads[3];

    need_cache(SHORT);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 0);
    mallopt(M_TOP_PAD, 0);
    for (int i = 0; i < LENGTH(threads); i++)
        threads[i] = start_thread(allocate_write_and_free, NUMBER(i + 1));
    for (int i = 0; i < LENGTH(threads); i++)
        join(threads[i]);
}

static void use_the_other_half(void *page)
{
    require_eq(((char *)page)[PAGE - 1], 'x');
    memset(page, 0, PAGE);
    open_eager_world((struct shape){0});
    require_eq(count_stale_changes(SHORT, false), 0);
    close_world();
}

PinnedTest(process, may_fork_with_half_a_page_registered)
{
    char *page = aligned_alloc(PAGE, PAGE);
    leat_region *region;
    leat_future f;

    need_pins(SHORT);
    memset(page, 'x', PAGE);
    require_eq(run(leat_prep_register(&f, page, PAGE / 2, 0, &region)), 0);
    require_eq(in_child(use_the_other_half, page), 0);
    require(is_fresh(page, PAGE / 2));
    require_eq(page[PAGE - 1], 'x');
    require_eq(run(leat_prep_deregister(&f, region)), 0);
    free(page);
}

Test(process, with_64_kib_of_locked_memory_moves_64_mib)
{
    char *data = map_at(NULL, 64 * MIB);
    leat_region *region;
    leat_future f;

    limit_locked_memory(64 * KIB);
    open_eager_world((struct shape){0});
    for (size_t at = 0; at < 256 * KIB; at += 8 * KIB)
        require(is_fresh(data + at, 8 * KIB));
    require_eq(run(leat_prep_register(&f, data, 64 * MIB, LEAT_REMOTE_READ, &region)), 0);
    require(carries(loop, file, data, 64 * MIB, 1));
    close_world();
}

Test(process, at_its_locked_memory_limit_evicts_and_goes_on_pinning)
{
    char *data = map_at(NULL, 12 * MIB);

    limit_locked_memory(4 * MIB);
    open_eager_world((struct shape){0});
    need_cache(SHORT);
    for (size_t at = 0; at < 12 * MIB; at += 256 * KIB)
        require(is_fresh(data + at, 256 * KIB));
    require(counter("rcache.evictions") > 0);
    require(counter("uring.fixed_calls") > 2 * 16 + 2);
    close_world();
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    int count = 0;

    require(maps);
    for (int letter; (letter = getc(maps)) != EOF;)
        count += letter == '\n';
    fclose(maps);
    return count;
}

PinnedTest(process, that_writes_from_100000_separate_pages_keeps_few_pins_and_mappings)
{
    enum { COUNT = 100000 };
    char *data = map_at(NULL, 2 * PAGE * COUNT);
    leat_future f;

    need_cache(SHORT);
    int mappings = count_mappings(), sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT; i++) {
        require_eq(run(leat_prep_write(&f, sink, data + 2 * i * PAGE, PAGE, 0)), 0);
        /* Gives memory back, but only that whose pins were evicted long ago. */
        if (i % 2000 == 0 && i >= 4000)
            madvise(data + 2 * (i - 4000) * PAGE, 4000 * PAGE, MADV_DONTNEED);
    }
    require(counter("rcache.evictions") > COUNT / 2);
    require(count_pins() <= 1024);
    require(count_mappings() < mappings + 100);
}

/* ---- Regions ---- */

PinnedTest(region, is_pinned_once_for_all_the_calls_inside_it, .setting = "LEAT_RCACHE=off")
{
    char *data = map_shared(LONG);
    leat_region *region;
    leat_future f;

    need_pins(LONG);
    require_eq(run(leat_prep_register(&f, data, LONG, 0, &region)), 0);
    uint64_t misses = counter("rcache.misses");
    require(is_fresh(data + PAGE, SHORT) && is_fresh(data, LONG));
    require_eq(counter("rcache.misses"), misses);
    require_eq(run(leat_prep_deregister(&f, region)), 0);
    require(is_fresh(map_at(data, LONG), LONG));
}

PinnedTest(region, that_is_migratable_is_never_pinned)
{
    char *data = map_at(NULL, SHORT);
    leat_region *region;
    leat_future f;

    require_eq(run(leat_prep_register(&f, data, SHORT, LEAT_MIGRATABLE, &region)), 0);
    require(is_fresh(data, SHORT) && is_fresh(map_at(data, SHORT), SHORT));
    require_eq(counter("uring.fixed_calls"), 0);
}

PinnedTest(region, long_ones_that_come_and_go_leave_the_others_pinned, .setting = "LEAT_RCACHE=off")
{
    char *data = map_at(NULL, 2 * LONG);
    leat_region *first, *second;
    leat_future f;

    need_pins(2 * LONG);
    require_eq(run(leat_prep_register(&f, data, LONG, 0, &first)), 0);
    require_eq(run(leat_prep_register(&f, data + LONG, LONG, 0, &second)), 0);
    require_eq(run(leat_prep_deregister(&f, first)), 0);
    uint64_t before = counter("uring.fixed_calls");
    require(is_fresh(data, LONG) && is_fresh(data + LONG, LONG));
    require_eq(counter("uring.fixed_calls"), before + 4);
}

/* ---- By default ---- */

static int open_direct(void)
{
    int fd = open(LEAT_TEST_BIN_DIR, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

    if (fd < 0)
        cr_skip_test("no file with O_DIRECT can be made in the build folder");
    return fd;
}

WorldTest(by_default, a_limit_on_locked_memory_is_left_for_rings)
{
    int direct = open_direct();
    char *data = map_at(NULL, 256 * KIB);
    leat_future f;

    limit_locked_memory(4 * MIB);
    for (int i = 0; i < 3; i++)
        require_eq(run(leat_prep_write(&f, direct, data, 256 * KIB, 0)), 0);
    require_eq(counter("rcache.misses"), 0);
}

WorldTest(by_default, registration_and_buffered_files_pin_nothing)
{
    char *data = map_at(NULL, LONG);
    leat_region *region;
    leat_future f;

    file = new_file();
    leat_submit(loop, leat_prep_register(&f, data, LONG, 0, &region));
    require_eq(leat_test(&f), 0);
    require(is_fresh(data, LONG) && is_fresh(data, LONG));
    require_eq(counter("rcache.misses"), 0);
}

static bool pins_by_default(void)
{
    FILE *info = popen(LEAT_BIN_DIR "/leat-info", "re");
    char text[8192] = "";

    require(info && fread(text, 1, sizeof text - 1, info) > 0);
    pclose(info);
    return strstr(text, "where that pays") && strstr(text, "are cached");
}

WorldTest(by_default, direct_io_pins_a_buffer_that_is_used_again)
{
    char *data = map_at(NULL, 256 * KIB);
    int direct = open_direct();
    leat_future f;

    if (!pins_by_default())
        cr_skip_test("this needs io_uring, userfaultfd and no limit on locked memory");
    for (uint64_t word = 1; word <= 3; word++) {
        uint64_t before = counter("uring.fixed_calls");
        stamp(map_at(data, 256 * KIB), 256 * KIB, word);
        require_eq(run(leat_prep_write(&f, direct, data, 256 * KIB, 0)), 0);
        require_eq(counter("uring.fixed_calls"), before);
        require_eq(run(leat_prep_read(&f, direct, stamp(data, 256 * KIB, 0), 256 * KIB, 0)), 0);
        require_eq(*(uint64_t *)(data + 256 * KIB - PAGE), word);
        require_eq(counter("uring.fixed_calls"), before + 1);
    }
}
