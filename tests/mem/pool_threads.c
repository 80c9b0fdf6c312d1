/* Pool memory that crosses threads. */
#include <sys/mman.h>

#include "tests/mem/blocks.h"

enum { THREADS = 4, BATCH = 2000 };

static struct block batch[BATCH];

static void take_batch(void *arg)
{
    (void)arg;
    for (int i = 0; i < BATCH; i++)
        batch[i] = take_block(loop, (size_t)i % 3 * 500, (unsigned char)i);
}

static void return_batch(void *arg)
{
    (void)arg;
    for (int i = 0; i < BATCH; i++)
        return_block(&batch[i]);
}

WorldTest(pool_threads, blocks_freed_by_another_thread_are_reused)
{
    take_batch(NULL);

    uint64_t created = counter("pool.segments_created");
    for (int round = 0; round < 3; round++) {
        on_another_thread(return_batch, NULL);
        take_batch(NULL);
    }
    require_eq(counter("pool.segments_created"), created);
}

WorldTest(pool_threads, blocks_outlive_a_thread_that_held_no_loop)
{
    capture_log();
    on_another_thread(take_batch, NULL);
    return_batch(NULL);
    require_text(captured_log(), "");
}

static void take_batch_as_holder(void *arg)
{
    require_eq(leat_acquire(loop), 0);
    take_batch(arg);
}

WorldTest(pool_threads, blocks_outlive_the_holder_that_took_them)
{
    require_eq(leat_release(loop), 0);
    capture_log();
    for (int round = 0; round < 2; round++) {
        on_another_thread(take_batch_as_holder, NULL);
        return_batch(NULL);
    }
    require_text(captured_log(), "");
}

WorldTest(pool_threads, a_second_free_is_caught_on_either_thread)
{
    void *block = leat_alloc(loop, 100, LEAT_HOST);

    on_another_thread(leat_free, block);
    capture_log();
    on_another_thread(leat_free, block);
    require_in(captured_log(), "free already");
    capture_log();
    leat_free(block);
    require_in(captured_log(), "free already");
    require(leat_alloc(loop, 100, LEAT_HOST) != leat_alloc(loop, 100, LEAT_HOST));
}

static void free_and_wait_for_the_release(void *block)
{
    int64_t deadline = now() + 20000 * MS;
    unsigned char resident;

    let_others_sleep();
    leat_free(block);
    while (mincore(block, 1, &resident) == 0) {
        require(now() < deadline);
        nap(MS);
    }
    leat_stop(loop);
}

WorldTest(pool_threads, a_sleeping_owner_gives_back_what_another_thread_frees,
          .setting = "LEAT_HEAP_IDLE_LIMIT=0")
{
    for (uint64_t round = 1; round <= 2; round++) {
        void *block = leat_alloc(loop, 8 * MIB, LEAT_HOST);
        pthread_t other = start_thread(free_and_wait_for_the_release, block);
        require_eq(leat_run(loop), 0);
        join(other);
        require_eq(counter("pool.segments_released"), round);
    }
}

WorldTest(pool_threads, finalize_copes_with_blocks_still_on_their_way_home)
{
    take_batch(NULL);
    on_another_thread(return_batch, NULL);
}

static _Atomic(struct block *) shelf[64];

static void discard(struct block *block)
{
    if (block)
        return_block(block);
    free(block);
}

/* Thread 0 holds loop 0, thread 1 takes loop 1, and the rest hold nothing. */
static void trade(void *number)
{
    leat_loop *from = (intptr_t)number % 2 ? spare : loop;
    uint64_t state = (uintptr_t)number;

    if ((intptr_t)number == 1)
        require_eq(leat_acquire(spare), 0);
    for (int step = 0; step < 10000; step++) {
        struct block *block = malloc(sizeof *block);
        require(block);
        *block = take_block(from, random_size(&state, 14), (unsigned char)step);
        discard(atomic_exchange(&shelf[random_below(&state, LENGTH(shelf))], block));
    }
}

WorldTest(pool_threads, holders_and_strangers_trade_blocks_that_never_overlap, .loops = 2,
          .setting = "LEAT_HEAP_IDLE_LIMIT=4M")
{
    pthread_t threads[THREADS];

    for (int i = 1; i < THREADS; i++)
        threads[i] = start_thread(trade, NUMBER(i));
    trade(NUMBER(0));
    for (int i = 1; i < THREADS; i++)
        join(threads[i]);
    for (int i = 0; i < LENGTH(shelf); i++)
        discard(shelf[i]);
}

static int register_and_deregister(leat_loop *own, void *arg)
{
    leat_loop *next = leat_get_loop(world, (leat_loop_index(own) + 1) % THREADS);
    char byte;

    (void)arg;
    for (int i = 0; i < 300; i++) {
        leat_region *region;
        leat_future f;
        require_eq(leat_await(leat_submit(own, leat_prep_register(&f, &byte, 1, 0, &region))), 0);
        require_eq(leat_await(leat_submit(next, leat_prep_deregister(&f, region))), 0);
    }
    return 0;
}

WorldTest(region_threads, loops_register_at_once_and_deregister_each_others, .loops = THREADS)
{
    require_eq(leat_run_per_core(world, register_and_deregister, NULL), 0);
}
