/* A libuv loop that drives a Leat loop. A lost wake-up shows as a uv_run that never returns. */
#include "leat/uv.h"
#include "tests/io/engines.h"

static uv_loop_t uv;
static leat_future last;

static void attach(void)
{
    require(uv_loop_init(&uv) == 0 && leat_uv_attach(loop, &uv) == 0);
}

static void run_out(void)
{
    require_eq(uv_run(&uv, UV_RUN_DEFAULT), 0);
    require_eq(uv_loop_close(&uv), 0);
}

static void detach(leat_future *f, void *arg)
{
    (void)arg;
    require_eq(f->status, 0);
    require_eq(leat_uv_detach(loop), 0);
}

static void submit_last(leat_future *f)
{
    leat_submit(loop, leat_then(f, detach, NULL));
}

static void go_idle(void)
{
    for (int i = 0; i < 5; i++)
        require(uv_run(&uv, UV_RUN_NOWAIT) != 0);
}

/* ---- Submits from each phase of libuv ---- */

static void submit_from(void *handle)
{
    submit_last(call_returning(&last, 0));
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

#define SUBMITTER(name, type)      \
    static void name(type *handle) \
    {                              \
        submit_from(handle);       \
    }

SUBMITTER(from_timer, uv_timer_t)
SUBMITTER(from_idle, uv_idle_t)
SUBMITTER(from_prepare, uv_prepare_t)
SUBMITTER(from_async, uv_async_t)
SUBMITTER(from_check, uv_check_t)
SUBMITTER(from_close, uv_handle_t)

enum phase { TIMER, IDLE, PREPARE, POLL, CHECK, CLOSE, PHASES };

static void start_in(enum phase phase, union uv_any_handle *any)
{
    if (phase == TIMER)
        require(!uv_timer_init(&uv, &any->timer) && !uv_timer_start(&any->timer, from_timer, 1, 0));
    else if (phase == IDLE)
        require(!uv_idle_init(&uv, &any->idle) && !uv_idle_start(&any->idle, from_idle));
    else if (phase == PREPARE)
        require(!uv_prepare_init(&uv, &any->prepare) &&
                !uv_prepare_start(&any->prepare, from_prepare));
    else if (phase == POLL)
        require(!uv_async_init(&uv, &any->async, from_async) && !uv_async_send(&any->async));
    else if (phase == CHECK)
        require(!uv_check_init(&uv, &any->check) && !uv_check_start(&any->check, from_check) &&
                uv_run(&uv, UV_RUN_NOWAIT));
    else if (uv_idle_init(&uv, &any->idle) == 0)
        uv_close(&any->handle, from_close);
}

WorldTest(attach, runs_what_is_submitted_in_any_phase)
{
    for (enum phase phase = TIMER; phase < PHASES; phase++) {
        union uv_any_handle any;
        set_context("phase %d", phase);
        attach();
        go_idle();
        start_in(phase, &any);
        run_out();
        require_eq(last.status, 0);
    }
}

static void submit_on_second_turn(uv_prepare_t *prepare)
{
    static int turns;

    if (++turns == 2)
        submit_from(prepare);
}

/* libuv runs the newest prepare handle first, so this one runs when the loop has been armed. */
WorldTest(attach, runs_what_is_submitted_just_before_libuv_sleeps)
{
    uv_prepare_t prepare;

    require(uv_loop_init(&uv) == 0 && uv_prepare_init(&uv, &prepare) == 0);
    require(uv_prepare_start(&prepare, submit_on_second_turn) == 0);
    require(leat_uv_attach(loop, &uv) == 0 && uv_run(&uv, UV_RUN_NOWAIT) != 0);
    run_out();
    require_eq(last.status, 0);
}

/* ---- Every kind of work ---- */

static int nap_briefly(void *arg)
{
    (void)arg;
    let_others_sleep();
    return 0;
}

static int use_everything(leat_loop *own, void *arg)
{
    struct stream stream = new_stream(PIPE);
    int fd = new_file(MIB);
    static char data[200 * 1024];
    leat_future f;

    (void)arg;
    require_eq(run(leat_prep_timer(&f, MS)), 0);
    require_eq(run(leat_prep_offload(&f, nap_briefly, NULL)), 0);
    evict(fd);
    require_eq(read_now(fd, data, sizeof data, 0), sizeof data);
    require_eq(run(leat_prep_fsync(&f, fd)), 0);
    leat_submit(own, leat_prep_read(&f, stream.in, data, 1, -1));
    require(write(stream.out, "a", 1) == 1 && outcome(&f) == 1);
    leat_submit(own, leat_prep_send(&f, 0, 1, pattern(), sizeof data));
    require_eq(leat_recv(own, 0, 1, data, sizeof data), sizeof data);
    return leat_await(&f);
}

EngineTest(attach, wakes_for_timers_files_pipes_and_offloads)
{
    attach();
    submit_last(leat_prep_coroutine(&last, use_everything, NULL));
    run_out();
    require_eq(last.status, 0);
}

EngineTest(attach, wakes_whoever_sleeps_on_libuvs_descriptor)
{
    attach();
    submit_last(leat_prep_coroutine(&last, use_everything, NULL));
    while (uv_run(&uv, UV_RUN_NOWAIT))
        while (uv_backend_timeout(&uv) != 0 && !readable(uv_backend_fd(&uv), HOUR))
            continue;
    run_out();
    require_eq(last.status, 0);
}

enum { EXCHANGES = 1000 };

static void disturb(void *arg)
{
    leat_future f;
    uint64_t seed = 1;

    (void)arg;
    require_eq(leat_acquire(spare), 0);
    for (int i = 0, echo; i < EXCHANGES; i++) {
        if (random_below(&seed, 4) == 0)
            nap(10 * US);
        require_eq(run(call_returning(&f, 0)), 0);
        require_eq(leat_send(spare, 0, 1, &i, sizeof i), 0);
        require(leat_recv(spare, 0, 2, &echo, sizeof echo) == sizeof echo && echo == i);
    }
}

static int echo_all(leat_loop *own, void *arg)
{
    (void)arg;
    for (int i = 0, value; i < EXCHANGES; i++) {
        require_eq(leat_recv(own, leat_peer(0, 1), 1, &value, sizeof value), sizeof value);
        require_eq(leat_send(own, leat_peer(0, 1), 2, &value, sizeof value), 0);
    }
    return 0;
}

static void converse(void)
{
    attach();
    submit_last(leat_prep_coroutine(&last, echo_all, NULL));

    pthread_t thread = start_thread(disturb, NULL);
    run_out();
    join(thread);
}

WorldTest(attach, wakes_for_messages_and_for_submits_from_another_thread, .loops = 2)
{
    converse();
}

EngineTest(attach, wakes_for_messages_over_tcp)
{
    const char *settings[] = {engine, "LEAT_TRANSPORTS=tcp", NULL};
    leat_config config = {.size = sizeof config, .loops = 2, .settings = settings};

    close_world();
    require_eq(leat_init(&world, &config), 0);
    loop = leat_get_loop(world, 0);
    spare = leat_get_loop(world, 1);
    converse();
    require(counter("tcp.writes") > 0);
}

EngineTest(attach, sleeps_while_futures_are_pending)
{
    struct stream stream = new_stream(PIPE);
    leat_future reading, receiving, timer;
    char letter;
    int turns = 0;

    attach();
    require_eq(read_now(new_file(1), &letter, 1, 0), 1);
    leat_submit(loop, leat_prep_read(&reading, stream.in, &letter, 1, -1));
    leat_submit(loop, leat_prep_recv(&receiving, LEAT_ANY_PEER, 1, LEAT_EXACT, NULL, 0));
    submit_last(leat_prep_timer(&timer, 50 * MS));
    while (uv_run(&uv, UV_RUN_ONCE))
        require(++turns < 20);
    run_out();
    require(leat_cancel(&reading) == 0 && leat_cancel(&receiving) == 0);
}

static void await_and_leave_work(uv_timer_t *timer)
{
    leat_future f;

    require_eq(run(leat_prep_timer(&f, MS)), 0);
    submit_from(timer);
}

WorldTest(attach, goes_on_after_an_await_in_a_libuv_callback)
{
    uv_timer_t timer;

    attach();
    require(!uv_timer_init(&uv, &timer) && !uv_timer_start(&timer, await_and_leave_work, 2, 0));
    run_out();
    require_eq(last.status, 0);
}

static void resubmit(leat_future *f, void *timer)
{
    if (uv_is_active(timer))
        leat_submit(loop, f);
}

WorldTest(attach, starves_no_libuv_handle_when_busy)
{
    uv_timer_t timer;
    leat_future busy;

    attach();
    require(!uv_timer_init(&uv, &timer) && !uv_timer_start(&timer, from_timer, 2, 0));
    leat_submit(loop, leat_then(call_returning(&busy, 0), resubmit, &timer));
    run_out();
    require_eq(busy.status, 0);
}

static void on_writable(uv_poll_t *poll, int status, int events)
{
    require(status == 0 && events == UV_WRITABLE);
    require_eq(write(((struct stream *)poll->data)->out, "a", 1), 1);
    uv_close((uv_handle_t *)poll, NULL);
}

EngineTest(attach, reads_a_descriptor_that_the_application_watches_too)
{
    struct stream stream = new_stream(SOCKET);
    uv_poll_t poll = {.data = &stream};
    char letter = 0;

    attach();
    submit_last(leat_prep_read(&last, stream.in, &letter, 1, -1));
    require(!uv_poll_init(&uv, &poll, stream.in) &&
            !uv_poll_start(&poll, UV_WRITABLE, on_writable));
    run_out();
    require_eq(letter, 'a');
}

/* ---- Beginnings and ends ---- */

static void attach_again(leat_future *f, void *arg)
{
    detach(f, arg);
    require_eq(leat_uv_attach(loop, &uv), 0);
    submit_last(leat_prep_timer(&last, MS));
}

WorldTest(attach, may_be_undone_and_redone_in_a_callback)
{
    leat_future f;

    attach();
    leat_submit(loop, leat_then(call_returning(&f, 0), attach_again, NULL));
    run_out();
    require_eq(last.status, 0);
}

static void detach_spare(leat_future *f, void *arg)
{
    (void)arg;
    require(f->status == 0 && leat_uv_detach(spare) == 0);
    submit_last(call_returning(&last, 0));
}

WorldTest(attach, takes_several_loops, .loops = 2)
{
    leat_future f;

    attach();
    require(leat_acquire(spare) == 0 && leat_uv_attach(spare, &uv) == 0);
    leat_submit(spare, leat_then(leat_prep_timer(&f, MS), detach_spare, NULL));
    run_out();
    require_eq(last.status, 0);
}

static void finalize(uv_timer_t *timer)
{
    require_eq(leat_finalize(world), 0);
    uv_close((uv_handle_t *)timer, NULL);
}

Test(attach, is_undone_by_finalize)
{
    uv_timer_t timer;

    open_world((struct shape){0});
    attach();
    new_promise(&last);
    require(!uv_timer_init(&uv, &timer) && !uv_timer_start(&timer, finalize, 1, 0));
    run_out();
    require_eq(last.status, -ECANCELED);
}

static void close_handle(uv_handle_t *handle, void *arg)
{
    static uv_handle_t *volatile remembered; /* they are never freed, by design */

    (void)arg;
    remembered = handle;
    uv_close(remembered, NULL);
}

static int close_all(leat_loop *own, void *arg)
{
    (void)own;
    uv_walk(&uv, close_handle, arg);
    return 0;
}

WorldTest(attach, survives_an_application_that_closes_every_handle)
{
    attach();
    leat_submit(loop, leat_then(leat_prep_call(&last, close_all, NULL), stop_loop, NULL));
    run_out();
    require_eq(leat_uv_detach(loop), 0);
    settle();
}

WorldTest(attach, refuses_bad_calls, .loops = 2)
{
    require_eq(leat_uv_detach(loop), -EINVAL);
    require_error("not attached");
    require_eq(leat_uv_attach(loop, NULL), -EINVAL);
    attach();
    require_eq(leat_uv_attach(loop, &uv), -EALREADY);
    require_error("attached already");
    require(leat_uv_attach(NULL, &uv) == -EINVAL && leat_uv_detach(NULL) == -EINVAL);
    require(leat_uv_attach(spare, &uv) == -EPERM && leat_uv_detach(spare) == -EPERM);
    require_eq(leat_uv_detach(loop), 0);
    run_out();
}

WorldTest(attach, says_so_and_lets_go_if_the_loop_was_released)
{
    attach();
    require_eq(leat_release(loop), 0);
    capture_log();
    require_eq(uv_run(&uv, UV_RUN_DEFAULT), 0);
    require_in(captured_log(), "does not hold the loop");
    require(leat_acquire(loop) == 0 && leat_uv_detach(loop) == 0);
    run_out();
}
