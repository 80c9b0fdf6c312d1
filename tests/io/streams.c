/* Reading and writing pipes, sockets and terminals. */
#include <netinet/in.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "tests/io/engines.h"

static char buffer[PATTERN_SIZE];

static void read_fully(int fd, size_t length)
{
    for (size_t done = 0; done < length;) {
        int64_t count = read_now(fd, buffer + done, length - done, -1);
        require(count > 0);
        done += (size_t)count;
    }
}

EngineTest(streams, wait_for_data_and_keep_their_flags_blocking_or_not)
{
    for (enum stream_kind kind = PIPE; kind < STREAM_KINDS; kind++) {
        for (int flag = 0; flag <= O_NONBLOCK; flag += O_NONBLOCK) {
            struct stream stream = new_stream(kind);
            leat_future f;
            require(!fcntl(stream.in, F_SETFL, flag) && !fcntl(stream.out, F_SETFL, flag));
            leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 100, -1));
            require_eq(leat_await_for(&f, MS), LEAT_PENDING);
            require_eq(fcntl(stream.in, F_GETFL) & O_NONBLOCK, flag);
            require_eq(write_now(stream.out, "hello", 6, -1), 6);
            require_eq(outcome(&f), 6);
            require_text(buffer, "hello");
            require_eq(fcntl(stream.out, F_GETFL) & O_NONBLOCK, flag);
            close_stream(stream);
        }
    }
}

EngineTest(streams, write_in_full_and_in_order)
{
    enum { COUNT = 5, PIECE = 150001 };

    for (enum stream_kind kind = PIPE; kind < STREAM_KINDS; kind++) {
        struct stream stream = new_stream(kind);
        leat_future f[COUNT];
        for (int i = 0; i < COUNT; i++)
            leat_submit(loop, leat_prep_write(&f[i], stream.out, pattern() + i * PIECE, PIECE, -1));
        memset(buffer, 0, COUNT * PIECE);
        read_fully(stream.in, COUNT * PIECE);
        require(memcmp(buffer, pattern(), COUNT * PIECE) == 0);
        for (int i = 0; i < COUNT; i++)
            require_eq(outcome(&f[i]), PIECE);
        close_stream(stream);
    }
}

EngineTest(streams, serve_reads_in_order_and_give_0_at_the_end)
{
    for (enum stream_kind kind = PIPE; kind < TERMINAL; kind++) {
        struct stream stream = new_stream(kind);
        leat_future f[4];
        for (int i = 0; i < 3; i++)
            leat_submit(loop, leat_prep_read(&f[i], stream.in, buffer + 2 * i, 2, -1));
        require(write(stream.out, "abc", 3) == 3 && close(stream.out) == 0);
        leat_submit(loop, leat_prep_read(&f[3], stream.in, buffer + 6, 2, -1));
        require(outcome(&f[0]) == 2 && outcome(&f[1]) == 1 && !outcome(&f[2]) && !outcome(&f[3]));
        require_text(buffer, "abc");
    }
}

EngineTest(streams, read_and_write_one_socket_at_once)
{
    struct stream stream = new_stream(SOCKET);
    leat_future reading, writing;
    char answer[4];

    leat_submit(loop, leat_prep_write(&writing, stream.out, pattern(), MIB, -1));
    leat_submit(loop, leat_prep_read(&reading, stream.out, answer, sizeof answer, -1));
    require_eq(write(stream.in, "one", 4), 4);
    require_eq(outcome(&reading), 4);
    leat_submit(loop, &reading);
    read_fully(stream.in, MIB);
    require_eq(outcome(&writing), MIB);
    require_eq(write(stream.in, "two", 4), 4);
    require_eq(outcome(&reading), 4);
    require_text(answer, "two");
}

EngineTest(streams, keep_datagrams_apart)
{
    int ends[2];

    require_eq(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
    require(write_now(ends[0], "ab", 2, -1) == 2 && write_now(ends[0], "cde", 3, -1) == 3);
    require_eq(read_now(ends[1], NULL, 0, -1), 0);
    require_eq(read_now(ends[1], buffer, 9, -1), 2);
    require_eq(read_now(ends[1], buffer, 9, -1), 3);
}

EngineTest(streams, report_a_reset_connection_in_the_systems_words)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    leat_future f;

    require(!bind(listener, generic, size) && !listen(listener, 1));
    require(!getsockname(listener, generic, &size) && !connect(client, generic, size));
    int server = accept(listener, NULL, NULL);
    require(write_now(client, "ab", 2, -1) == 2 && read_now(server, buffer, 1, -1) == 1);
    leat_submit(loop, leat_prep_read(&f, client, buffer, 9, -1));
    close(server); /* with a byte unread */
    require_eq(leat_await(&f), -ECONNRESET);
    require_error("Connection reset by peer");
}

EngineTest(streams, include_an_eventfd)
{
    int fd = eventfd(0, 0);
    uint64_t value = 0;
    leat_future f;

    leat_submit(loop, leat_prep_read(&f, fd, &value, sizeof value, -1));
    require_eq(leat_await_for(&f, MS), LEAT_PENDING);
    require_eq(write_now(fd, &(uint64_t){5}, sizeof value, -1), sizeof value);
    require(outcome(&f) == sizeof value && value == 5);
}

EngineTest(streams, take_offset_0_but_no_other_and_no_fsync)
{
    for (enum stream_kind kind = PIPE; kind < STREAM_KINDS; kind++) {
        struct stream stream = new_stream(kind);
        leat_future f;
        require_eq(write_now(stream.out, "a", 1, 0), 1);
        require_eq(read_now(stream.in, buffer, 9, 1), -ESPIPE);
        require_error("has no offsets; give -1");
        require_eq(run(leat_prep_fsync(&f, stream.out)), -EINVAL);
        require_error("cannot be synced");
        require_eq(write_now(stream.out, NULL, 0, -1), 0);
        require_eq(read_now(stream.in, buffer, 9, 0), 1);
        if (kind < SOCKET) {
            require_eq(read_now(stream.out, buffer, 9, -1), -EBADF);
            require_eq(write_now(stream.in, buffer, 9, -1), -EBADF);
        }
    }
}

static bool sigpipe_is_pending(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);
}

static void write_to_closed_ends(void)
{
    for (enum stream_kind kind = PIPE; kind < TERMINAL; kind++) {
        struct stream stream = new_stream(kind);
        leat_future f;
        leat_submit(loop, leat_prep_write(&f, stream.out, pattern(), MIB, -1));
        close(stream.in);
        require_eq(leat_await(&f), -EPIPE);
        require_error("the other end has been closed");
        require_eq(write_now(stream.out, "a", 1, -1), -EPIPE);
    }
}

EngineTest(streams, raise_no_sigpipe_and_take_none_of_the_users)
{
    sigset_t only, before;

    signal(SIGPIPE, SIG_DFL);
    write_to_closed_ends();
    sigemptyset(&only);
    sigaddset(&only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &only, &before);
    require(!sigismember(&before, SIGPIPE));
    write_to_closed_ends();
    require(!sigpipe_is_pending());
    raise(SIGPIPE);
    write_to_closed_ends();
    require(sigpipe_is_pending());
}

EngineTest(streams, lose_nothing_to_a_cancelled_or_timed_out_read)
{
    for (enum stream_kind kind = PIPE; kind < STREAM_KINDS; kind++) {
        struct stream stream = new_stream(kind);
        char unused[4] = "";
        leat_future f[3];
        leat_submit(loop, leat_with_timeout(leat_prep_read(&f[0], stream.in, unused, 4, -1), MS));
        leat_submit(loop, leat_prep_read(&f[1], stream.in, unused, 4, -1));
        leat_submit(loop, leat_prep_read(&f[2], stream.in, buffer, 4, -1));
        require_eq(leat_await(&f[0]), -ETIMEDOUT);
        require_eq(write(stream.out, "abc", 4), 4);
        require_eq(leat_cancel(&f[1]), 0);
        require(leat_await(&f[1]) == -ECANCELED && outcome(&f[2]) == 4);
        require_text(buffer, "abc");
        require_text(unused, "");
    }
}

EngineTest(streams, deliver_nothing_of_cancelled_writes)
{
    for (enum stream_kind kind = PIPE; kind < TERMINAL; kind++) {
        struct stream stream = new_stream(kind);
        size_t held = fill_up(stream.out);
        leat_future f[2], all;
        leat_future *members[] = {leat_prep_write(&f[0], stream.out, "a", 1, -1),
                                  leat_prep_write(&f[1], stream.out, "b", 1, -1)};
        leat_submit(loop, leat_prep_all(&all, members, 2));
        require_eq(read(stream.in, buffer, sizeof buffer), held);
        leat_cancel(&all);
        require(leat_await(&all) == -ECANCELED && f[1].status == -ECANCELED);
        close(stream.out);
        require_eq(read(stream.in, buffer, 1), 0);
    }
}

EngineTest(streams, say_so_when_a_write_is_stopped_part_way)
{
    for (enum stream_kind kind = PIPE; kind < TERMINAL; kind++) {
        struct stream stream = new_stream(kind);
        leat_future f;
        leat_prep_write(&f, stream.out, pattern(), PATTERN_SIZE, -1);
        require_eq(run(leat_with_timeout(&f, MS)), -EINTR);
        require_error("a part had been written");
        close(stream.out);
        require(f.length > 0 && f.length < PATTERN_SIZE);
        require_eq(read(stream.in, buffer, sizeof buffer), f.length);
    }
}

static int answer(void *arg)
{
    (void)arg;
    return 42;
}

EngineTest(streams, that_are_idle_by_the_hundred_hold_no_thread_and_let_finalize_return)
{
    enum { COUNT = 200 };
    static leat_future reads[COUNT], f;
    struct stream streams[COUNT];

    for (int i = 0; i < COUNT; i++) {
        streams[i] = new_stream(i % 2 ? PIPE : SOCKET);
        leat_submit(loop, leat_prep_read(&reads[i], streams[i].in, buffer + i, 1, -1));
    }
    require_eq(outcome(leat_submit(loop, leat_prep_offload(&f, answer, NULL))), 42);
    require_eq(write_now(new_file(0), "a", 1, 0), 1);
    for (int i = 0; i < COUNT / 2; i++)
        require_eq(write(streams[i].out, "a", 1), 1);
    for (int i = 0; i < COUNT / 2; i++)
        require_eq(outcome(&reads[i]), 1);
    leat_submit(loop, leat_prep_write(&f, streams[1].out, pattern(), MIB, -1));
    require_eq(leat_finalize(world), 0);
    require_eq(f.status, -EINTR);
    for (int i = COUNT / 2; i < COUNT; i++)
        require_eq(reads[i].status, -ECANCELED);
    open_world((struct shape){0});
}

static void resubmit(leat_future *f, void *stop)
{
    if (!*(bool *)stop)
        leat_submit(loop, f);
}

EngineTest(streams, are_noticed_by_a_busy_loop_and_by_an_armed_one)
{
    struct stream stream = new_stream(PIPE);
    leat_future f, busy;
    bool stop = false;

    leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 1, -1));
    leat_submit(loop, leat_then(call_returning(&busy, 0), resubmit, &stop));
    for (int i = 0; i < 10000; i++)
        leat_poll(loop, 0);
    require(write(stream.out, "a", 1) == 1 && poll_until_done(&f) == 0);
    stop = true;

    leat_submit(loop, &f);
    while (leat_arm(loop) < 0 || readable(leat_loop_fd(loop), 0))
        leat_poll(loop, 0);
    require(write(stream.out, "a", 1) == 1 && readable(leat_loop_fd(loop), 0));
    leat_poll(loop, 0);
    require_eq(leat_test(&f), 0);
}

static void write_a_byte(void *stream)
{
    require_eq(write(((struct stream *)stream)->out, "a", 1), 1);
}

EngineTest(streams, that_have_long_been_quiet_do_not_wait_for_a_busy_loops_tick)
{
    struct stream stream = new_stream(PIPE);
    leat_future f;

    require_end_between_ticks(leat_prep_read(&f, stream.in, buffer, 1, -1), write_a_byte, &stream);
}

static int read_beside_other_work(leat_loop *own, void *stream)
{
    leat_future other;

    for (int i = 0; i < 1000; i++) {
        if (i % 100 == 0)
            leat_submit(own, call_returning(&other, 0));
        require_eq(read_now(((struct stream *)stream)->in, buffer + i, 1, -1), 1);
        require(i % 100 < 99 || leat_test(&other) == 0);
    }
    return 0;
}

EngineTest(streams, that_are_always_ready_do_not_let_a_coroutine_starve_the_loop)
{
    struct stream stream = new_stream(PIPE);
    leat_future f;

    require_eq(write(stream.out, pattern(), 1000), 1000);
    require_eq(run(leat_prep_coroutine(&f, read_beside_other_work, &stream)), 0);
    require(memcmp(buffer, pattern(), 1000) == 0);
}

static int write_many_and_cancel_the_first_delayed(leat_loop *own, void *stream)
{
    static leat_future f[100];
    int first = 0;

    for (int i = 0; i < 100; i++)
        leat_submit(own, leat_prep_write(&f[i], ((struct stream *)stream)->out, "a", 1, -1));
    while (first < 99 && leat_test(&f[first]) == 0)
        first++;
    require(first > 0 && leat_cancel(&f[first]) == 0);
    return leat_await(&f[99]);
}

EngineTest(streams, go_on_when_a_coroutines_delayed_write_is_cancelled)
{
    struct stream stream = new_stream(PIPE);
    leat_future f;

    require_eq(run(leat_prep_coroutine(&f, write_many_and_cancel_the_first_delayed, &stream)), 0);
    require_eq(read(stream.in, buffer, 200), 99);
}

EngineTest(streams, that_are_closed_too_early_can_still_be_cancelled)
{
    struct stream stream = new_stream(PIPE);
    int copy = dup(stream.in), file = new_file(10);
    leat_future f;

    leat_submit(loop, leat_prep_read(&f, stream.in, buffer, 1, -1));
    close(stream.in);
    require(leat_cancel(&f) == 0 && leat_await(&f) == -ECANCELED);
    require_eq(write(stream.out, "a", 1), 1);
    require_eq(run(leat_prep_timer(&f, 2 * MS)), 0);
    require_eq(read_now(copy, buffer, 9, -1), 1);
    require_eq(read_now(dup2(file, stream.in), buffer, 9, 3), 7);
}
