/* Reads and writes that outlive their thread, or its hold on the loop. */
#include "tests/io/engines.h"

enum { PIECES = 32, PIECE = 64 * 1024 };

static char buffer[PIECES * PIECE], letter;
static leat_future pieces[PIECES], piped;
static struct stream stream;
static int file;
static pthread_barrier_t meeting;

static void submit_and_release(bool writes)
{
    require_eq(leat_acquire(spare), 0);
    for (int i = 0; i < PIECES; i++) {
        int at = i * 13 % PIECES * PIECE; /* out of order, so that little is read ahead */
        leat_submit(spare, writes ? leat_prep_write(&pieces[i], file, pattern() + at, PIECE, at)
                                  : leat_prep_read(&pieces[i], file, buffer + at, PIECE, at));
    }
    leat_submit(spare, leat_prep_read(&piped, stream.in, &letter, 1, -1));
    require_eq(leat_release(spare), 0);
}

static void submit_and_exit(void *writes)
{
    submit_and_release(writes);
}

static void submit_and_block(void *arg)
{
    (void)arg;
    submit_and_release(false);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
}

static void see_them_through(void)
{
    for (int i = 0; i < PIECES; i++)
        require_eq(outcome(&pieces[i]), PIECE);
    require_eq(leat_test(&piped), LEAT_PENDING);
    require(write(stream.out, "a", 1) == 1 && outcome(&piped) == 1);
}

EngineTest(io_hand_over, reads_survive_the_exit_of_their_thread)
{
    file = new_file(sizeof buffer);
    stream = new_stream(PIPE);
    for (int round = 0; round < 10; round++) {
        evict(file);
        memset(buffer, 0, sizeof buffer);
        on_another_thread(submit_and_exit, NULL);
        see_them_through();
        require(memcmp(buffer, pattern(), sizeof buffer) == 0);
    }
}

EngineTest(io_hand_over, writes_survive_the_exit_of_their_thread)
{
    file = new_file(0);
    stream = new_stream(PIPE);
    for (int round = 0; round < 10; round++) {
        require_eq(ftruncate(file, 0), 0);
        on_another_thread(submit_and_exit, &file);
        see_them_through();
        require_eq(pread(file, buffer, sizeof buffer, 0), sizeof buffer);
        require(memcmp(buffer, pattern(), sizeof buffer) == 0);
    }
}

EngineTest(io_hand_over, reads_do_not_wait_for_a_thread_that_has_released_the_loop)
{
    file = new_file(sizeof buffer);
    stream = new_stream(PIPE);
    evict(file);
    pthread_barrier_init(&meeting, NULL, 2);

    pthread_t thread = start_thread(submit_and_block, NULL);
    pthread_barrier_wait(&meeting);
    see_them_through();
    require(memcmp(buffer, pattern(), sizeof buffer) == 0);
    pthread_barrier_wait(&meeting);
    join(thread);
}

static void use_from_afar(void *arg)
{
    leat_future f;

    (void)arg;
    let_others_sleep();
    require_eq(read_now(file, buffer, 100, 0), 100);
    leat_cancel(leat_submit(loop, leat_prep_read(&f, stream.in, &letter, 1, -1)));
    require_eq(leat_await(&f), -ECANCELED);
    leat_submit(loop, &f);
    let_others_sleep();
    require(write(stream.out, "a", 1) == 1 && outcome(&f) == 1);
    leat_stop(loop);
}

EngineTest(io_hand_over, a_sleeping_loop_serves_another_thread)
{
    file = new_file(100);
    stream = new_stream(PIPE);

    pthread_t thread = start_thread(use_from_afar, NULL);
    require_eq(leat_run(loop), 0);
    join(thread);
}
