/* CUDA events as futures, and what a loop asks of CUDA while it polls. */
#include <cuda.h>
#include <poll.h>
#include <pthread.h>

#include "tests/gpu/fixture.h"

static leat_future *post_event(struct actor *me, leat_future *f, cudaEvent_t event)
{
    return leat_submit(me->loop, leat_prep_cuda_event(f, event));
}

LONE_TEST(events, one_ends_after_its_work_and_not_before)
{
    char *data = any_blank(memory_in(me, ON_DEVICE, 64), 64), *seen = memory_in(me, IN_PINNED, 64);
    cudaStream_t stream = new_stream();
    struct brake *brake = brake_on(me, stream);
    leat_future f;

    CUDA(cudaMemcpyAsync(memset(seen, 0, 64), data, 64, cudaMemcpyDefault, stream));
    check_stays_pending(post_event(me, &f, record(stream)));
    lift(brake);
    CHECK_OK(leat_await(&f));
    CHECK(is_blank(seen, 64));
    CHECK_OK(perform(me, &f));
}

LONE_TEST(events, one_that_was_never_recorded_ends_at_once_and_null_is_refused)
{
    cudaEvent_t event;
    leat_future f;

    CUDA(cudaEventCreateWithFlags(&event, cudaEventDefault));
    CHECK_OK(leat_await(post_event(me, &f, event)));
    CHECK_EQ(leat_await(post_event(me, &f, NULL)), -EINVAL);
    CHECK_ERROR("the event is NULL");
}

LONE_TEST(events, slow_ones_do_not_hide_a_quick_one_from_a_small_budget)
{
    cudaStream_t slow = new_stream(), quick = new_stream();
    cudaEvent_t early = record(quick);
    leat_future waiting[100], f;

    CUDA(cudaStreamSynchronize(quick));
    struct brake *brake = brake_on(me, slow);
    for (size_t i = 0; i < LENGTH_OF(waiting); i++)
        post_event(me, &waiting[i], record(slow));
    post_event(me, &f, early);
    for (size_t i = 0; i <= LENGTH_OF(waiting); i++)
        leat_poll(me->loop, 1);
    CHECK_OK(leat_test(&f));
    CHECK_EQ(leat_pending(me->loop), LENGTH_OF(waiting));
    lift(brake);
    for (size_t i = 0; i < LENGTH_OF(waiting); i++)
        CHECK_OK(leat_await(&waiting[i]));
}

LONE_TEST(events, one_can_be_cancelled_time_out_or_be_left_to_finalize)
{
    cudaStream_t stream = new_stream();
    struct brake *brake = brake_on(me, stream);
    cudaEvent_t event = record(stream);
    leat_future f;

    CHECK_OK(leat_cancel(post_event(me, &f, event)));
    CHECK_EQ(leat_await(&f), -ECANCELED);
    CHECK_EQ(perform(me, leat_with_timeout(leat_prep_cuda_event(&f, event), MS)), -ETIMEDOUT);
    post_event(me, &f, event);
    CHECK_OK(finalize(me));
    CHECK_EQ(leat_test(&f), -ECANCELED);
    lift(brake);
    CUDA(cudaStreamSynchronize(stream));
}

LONE_TEST(events, a_loop_that_sleeps_on_its_descriptor_is_woken)
{
    cudaStream_t stream = new_stream();
    struct brake *brake = brake_on(me, stream);
    struct pollfd fd = {.fd = leat_loop_fd(me->loop), .events = POLLIN};
    leat_future f;

    post_event(me, &f, record(stream));
    while (!counter(me, "loop.sleeps"))
        check_stays_pending(&f);
    while (leat_arm(me->loop) < 0)
        leat_poll(me->loop, 0);
    lift(brake);
    do {
        CHECK_EQ(poll(&fd, 1, 20000), 1);
        do
            leat_poll(me->loop, 0);
        while (leat_arm(me->loop) < 0);
    } while (leat_test(&f) == LEAT_PENDING);
    CHECK_OK(leat_test(&f));

    /* With nothing outstanding, nothing wakes it. */
    do
        leat_poll(me->loop, 0);
    while (leat_arm(me->loop) < 0 || poll(&fd, 1, 0));
    CHECK_EQ(poll(&fd, 1, 10), 0);
}

static CUcontext current_context(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    CUresult (*get)(CUcontext *) = (CUresult(*)(CUcontext *))dlsym(driver, "cuCtxGetCurrent");
    CUcontext context;

    CHECK_OK(get(&context));
    return context;
}

struct errand {
    leat_loop *loop;
    leat_future *futures[3];
    cudaStream_t stream;
};

static void *run_errand(void *arg)
{
    struct errand *errand = arg;

    CHECK(!current_context());
    CHECK_OK(leat_acquire(errand->loop));
    CHECK_OK(leat_await(leat_submit(errand->loop, errand->futures[0])));
    CHECK_OK(leat_await(leat_submit(errand->loop, errand->futures[1])));
    CHECK_OK(leat_submit_on_stream(errand->loop, errand->futures[2], errand->stream));
    CHECK_OK(leat_await(errand->futures[2]));
    CHECK_OK(leat_release(errand->loop));
    CHECK(!current_context());
    return NULL;
}

LONE_TEST(events, a_thread_with_no_context_can_poll_and_is_left_with_none)
{
    char *first = memory_in(me, ON_DEVICE, LONG), *second = memory_in(me, ON_DEVICE_ASYNC, LONG);
    char *seen = borrow(me, LONG);
    cudaStream_t stream = new_stream();
    leat_future event, copy, step;
    struct errand errand = {me->loop,
                            {leat_prep_cuda_event(&event, record(stream)),
                             leat_prep_copy(&copy, second, any_fill(first, LONG, 1), LONG),
                             leat_prep_copy(&step, seen, second, LONG)},
                            stream};
    pthread_t thread;

    CHECK_OK(leat_release(me->loop));
    CHECK_OK(pthread_create(&thread, NULL, run_errand, &errand));
    CHECK_OK(pthread_join(thread, NULL));
    CHECK_OK(leat_acquire(me->loop));
    CHECK(holds(seen, LONG, 1));
}

LONE_TEST(events, polling_and_copying_do_not_spoil_a_capture)
{
    char *data = any_fill(memory_in(me, ON_DEVICE, LONG), LONG, 1), *seen = borrow(me, LONG);
    cudaStream_t captured = new_stream();
    cudaEvent_t event = record(new_stream());
    cudaGraph_t graph;
    leat_future f;

    use_device(me);
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    CHECK_OK(leat_await(post_event(me, &f, event)));
    CHECK_OK(perform(me, leat_prep_copy(&f, seen, data, LONG)));
    CUDA(cudaStreamEndCapture(captured, &graph));
    CUDA(cudaGraphDestroy(graph));
    CHECK(holds(seen, LONG, 1));
}

LONE_TEST(events, a_fault_ends_them_with_the_message_of_cuda, .settings = {"LEAT_SPIN=0"})
{
    const struct cuda_double *control = need_double();
    char *data = memory_in(me, ON_DEVICE, 64);
    cudaStream_t stream = new_stream();
    leat_future f;

    control->hold(true);
    CUDA(cudaMemsetAsync(data, 0, 64, stream));
    check_stays_pending(post_event(me, &f, record(stream)));
    control->poison(CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQ(leat_await(&f), -EIO);
    CHECK_ERROR("illegal memory access");
}

LONE_TEST(cost, a_loop_with_nothing_outstanding_makes_no_cuda_call)
{
    const struct cuda_double *control = need_double();

    use_device(me);
    uint64_t calls = control->calls(NULL);
    linger(me, 5 * MS);
    CHECK_EQ(control->calls(NULL), calls);
}

GPU_TEST(cost, host_messages_start_nothing_and_a_hint_or_a_pool_spares_the_question, VIA_IPC,
         .actors = 2)
{
    const struct cuda_double *control = need_double();
    char *pooled = memory_in(me, IN_POOL, LONG), *heap = memory_in(me, IN_HEAP, LONG);
    leat_future send, receive;

    post_send(me, &send, me->other, 1, pooled, LONG);
    CHECK_OK(
        perform(me, leat_with_kind(leat_prep_recv(&receive, me->other, 1, LEAT_EXACT, heap, LONG),
                                   LEAT_HOST)));
    CHECK_OK(leat_await(&send));
    CHECK_EQ(control->calls(NULL), 0);
    use_everything(me);
    CHECK_EQ(control->calls("cuInit"), 0);
    CHECK_EQ(control->census().contexts, 0);
}

LONE_TEST(cost, with_cuda_off_each_call_says_so, .settings = {"LEAT_CUDA=off"})
{
    char byte = 0;
    leat_future f;

    CHECK_EQ(leat_await(post_event(me, &f, NULL)), -EOPNOTSUPP);
    CHECK_ERROR("LEAT_CUDA is off");
    CHECK_EQ(leat_submit_on_stream(me->loop, leat_prep_timer(&f, 0), NULL), -EOPNOTSUPP);
    CHECK_EQ(leat_await(&f), -EOPNOTSUPP);
    CHECK(!leat_alloc(me->loop, 1, LEAT_DEVICE));
    CHECK_ERROR("LEAT_CUDA is off");
    CHECK_EQ(perform(me, leat_with_kind(leat_prep_send(&f, 0, 0, &byte, 1), LEAT_MANAGED)),
             -EOPNOTSUPP);
}
