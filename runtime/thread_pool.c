/* libuv starts its threads for the first work in each process, and aborts if it cannot. So as many
 * are started here first, as a trial. */
#include "runtime/thread_pool.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_THREADS = 4, MOST_THREADS = 1024 };

/* The process whose pool has passed the trial. A forked child gets a new pool. */
static _Atomic pid_t tried_in;

struct trial {
    pthread_t thread;
    pid_t id;
    pthread_mutex_t *gate;
};

static unsigned pool_size(void)
{
    const char *text = getenv("UV_THREADPOOL_SIZE");
    unsigned size = text ? (unsigned)strtol(text, NULL, 10) : DEFAULT_THREADS;

    return size ? (unsigned)min_size(size, MOST_THREADS) : 1;
}

static void wait_at_gate(void *arg)
{
    struct trial *trial = arg;

    trial->id = gettid();
    pthread_mutex_lock(trial->gate);
    pthread_mutex_unlock(trial->gate);
}

static int try_threads(void)
{
    unsigned size = pool_size(), started = 0;
    struct trial *trials = calloc(size, sizeof *trials);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

    if (!trials)
        return -ENOMEM;
    pthread_mutex_lock(&gate);
    for (; started < size; started++) {
        trials[started].gate = &gate;
        if (uv_thread_create(&trials[started].thread, wait_at_gate, &trials[started]) < 0)
            break;
    }
    pthread_mutex_unlock(&gate);
    for (unsigned i = 0; i < started; i++) {
        pthread_join(trials[i].thread, NULL);
        /* A joined thread counts against the limits until the kernel has let go of it. */
        int64_t deadline = clock_after(100 * MILLISECOND);
        while (tgkill(getpid(), trials[i].id, 0) == 0 && clock_now() < deadline)
            sched_yield();
    }
    free(trials);
    return started == size ? 0 : -EAGAIN;
}

static void do_nothing(uv_work_t *request)
{
    (void)request;
}

/* At exit, after this, libuv joins its threads. In a forked child that has given it no work those
 * are the parent's, and it crashes. So the child gets threads of its own to be joined. */
__attribute__((destructor)) static void replace_inherited_pool(void)
{
    pid_t owner = load_acquire(&tried_in);
    uv_work_t request;
    uv_loop_t uv;

    if (!owner || owner == getpid() || try_threads() < 0 || uv_loop_init(&uv) < 0)
        return;
    uv_queue_work(&uv, &request, do_nothing, NULL);
    uv_run(&uv, UV_RUN_DEFAULT);
    uv_loop_close(&uv);
}

static void on_thread(uv_work_t *request)
{
    struct work *work = CONTAINER_OF(request, struct work, request);

    work->result = work->run(work);
    uv_source_nudge(request->loop);
}

static void on_done(uv_work_t *request, int status)
{
    struct work *work = CONTAINER_OF(request, struct work, request);

    uv_source_count(request->loop);
    work->done(work, status < 0 ? -ECANCELED : work->result);
}

int work_queue(leat_loop *loop, struct work *work)
{
    pid_t process = getpid();
    uv_loop_t *uv;
    int status = uv_source_get(loop, &uv);

    if (status == 0 && load_acquire(&tried_in) != process)
        status = try_threads();
    if (status < 0)
        return status;
    work->cancelled = false;
    uv_queue_work(uv, &work->request, on_thread, on_done);
    uv_source_touch(uv);
    store_release(&tried_in, process);
    return 0;
}

const char *work_refusal(int status)
{
    return status == -EAGAIN ? "libuv's threads cannot be started; raise RLIMIT_NPROC (ulimit -u) "
                               "or lower UV_THREADPOOL_SIZE"
                             : NULL;
}

bool work_cancel(struct work *work)
{
    if (!work->cancelled && uv_cancel((uv_req_t *)&work->request) == 0) {
        work->cancelled = true;
        uv_source_touch(work->request.loop);
    }
    return work->cancelled;
}
