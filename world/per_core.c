/* leat_run_per_core. A loop goes on being polled after its own body has returned, since the others
 * may still need it to take a message or serve a get. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/future.h"
#include "runtime/idle.h"
#include "world/cores.h"
#include "world/world.h"

/* How long a failure may go unmentioned while other bodies run, or wait for the one that failed. */
#define PATIENCE (2 * SECOND)

struct crew {
    leat_world *world;
    leat_body *body;
    void *arg;
    struct cores cores;

    pthread_mutex_t lock; /* held while the threads are being made, and for the first error */
    bool called_off;
    int status;
    char error[ERROR_TEXT_SIZE];
    _Atomic int running;  /* bodies */
    _Atomic int clearing; /* threads that may still have coroutines left over */
};

struct worker {
    struct crew *crew;
    leat_loop *loop;
    bool was_held; /* by the caller, who gets it back */
    pthread_t thread;
    leat_future future;
    char cause[ERROR_TEXT_SIZE / 2];
};

/* Completing the future overwrites the last error, which may be why the body gave up. */
static int run_body(leat_loop *loop, void *arg)
{
    struct worker *worker = arg;
    int result = worker->crew->body(loop, worker->crew->arg);

    if (result < 0 && this_thread.error)
        snprintf(worker->cause, sizeof worker->cause, " (its thread's last error: %s)",
                 leat_last_error());
    return result;
}

static void count_down(const struct crew *crew, _Atomic int *count)
{
    if (atomic_fetch_sub(count, 1) == 1)
        for (int i = 0; i < crew->world->job.loops; i++)
            inbox_ring(&crew->world->loops[i]->inbox);
}

static void on_body_returned(leat_future *future, void *arg)
{
    struct worker *worker = arg;
    struct crew *crew = worker->crew;

    pthread_mutex_lock(&crew->lock);
    if (future->status < 0 && !crew->status) {
        const char *reason = future_of(future)->reason;
        crew->status = future->status;
        snprintf(crew->error, sizeof crew->error, "the body on loop %d ended with: %s%s",
                 leat_loop_index(worker->loop), reason ? reason : leat_strerror(future->status),
                 worker->cause);
    }
    pthread_mutex_unlock(&crew->lock);
    count_down(crew, &crew->running);
}

static bool has_returned(void *worker)
{
    return ((struct worker *)worker)->future.status != LEAT_PENDING;
}

static bool is_zero(void *count)
{
    return atomic_load((_Atomic int *)count) == 0;
}

/* Ranks that were not bound to cores of their own spread out by their local rank. */
static void work(struct worker *worker)
{
    struct crew *crew = worker->crew;
    int core = crew->world->local_rank * crew->world->job.loops + leat_loop_index(worker->loop);

    if (!cores_pin(&crew->cores, core))
        log_write(&worker->loop->log, LOG_WARN, "this loop's thread could not be pinned to a core");
    leat_prep_coroutine(&worker->future, run_body, worker);
    leat_submit(worker->loop, leat_then(&worker->future, on_body_returned, worker));
    idle_poll_until(has_returned, worker, NEVER);
    if (worker->future.status < 0 &&
        !idle_poll_until(is_zero, &crew->running, clock_after(PATIENCE)))
        log_write(&worker->loop->log, LOG_WARN,
                  "this loop's body ended with: %s%s; leat_run_per_core still waits for the others",
                  leat_strerror(worker->future.status), worker->cause);
    idle_poll_until(is_zero, &crew->running, NEVER);

    /* Leftover coroutines may need any loop in order to end. Those of loop 0 keep their thread. */
    if (leat_loop_index(worker->loop) != 0)
        coroutines_finish(worker->loop);
    count_down(crew, &crew->clearing);
    idle_poll_until(is_zero, &crew->clearing, NEVER);
}

static void *worker_main(void *arg)
{
    struct worker *worker = arg;

    pthread_mutex_lock(&worker->crew->lock);
    bool called_off = worker->crew->called_off;
    pthread_mutex_unlock(&worker->crew->lock);
    if (called_off)
        return NULL;
    thread_pick_up(worker->loop, false);
    work(worker);
    thread_pass_on(worker->loop);
    return NULL;
}

/* No body begins unless every thread exists. Returns how many loops have one. */
static int start_threads(struct crew *crew, struct worker *workers)
{
    int count = 1;

    pthread_mutex_lock(&crew->lock);
    for (; count < crew->world->job.loops; count++) {
        int error = pthread_create(&workers[count].thread, NULL, worker_main, &workers[count]);
        if (error) {
            crew->called_off = true;
            crew->status = -error;
            snprintf(crew->error, sizeof crew->error, "cannot start a thread for loop %d: %s",
                     count, leat_strerror(-error));
            break;
        }
    }
    for (int i = 1; i < crew->world->job.loops; i++)
        thread_pass_on(workers[i].loop);
    pthread_mutex_unlock(&crew->lock);
    return count;
}

static int run(struct crew *crew, struct worker *workers)
{
    int loops = crew->world->job.loops;

    for (int i = 0; i < loops; i++) {
        leat_loop *loop = crew->world->loops[i];
        if (i > 0 && !list_empty(&loop->coroutines))
            return error_set(-EBUSY, "leat_run_per_core: loop %d has an unfinished coroutine", i);
        workers[i] = (struct worker){.crew = crew, .loop = loop, .was_held = !loop->borrowed};
    }

    int status = cores_open(&crew->cores);
    if (status < 0)
        return status;
    if (crew->cores.count < loops)
        log_write(&workers[0].loop->log, LOG_WARN,
                  "%d loops will share the %d cores that the thread in leat_run_per_core may use",
                  loops, crew->cores.count);
    atomic_init(&crew->running, loops);
    atomic_init(&crew->clearing, loops);
    int started = start_threads(crew, workers);
    if (started == loops) {
        work(&workers[0]);
        cores_unpin(&crew->cores);
    }
    for (int i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 1; i < loops; i++)
        thread_pick_up(workers[i].loop, !workers[i].was_held);
    cores_close(&crew->cores);
    return crew->status ? error_set(crew->status, "leat_run_per_core: %s", crew->error) : 0;
}

int leat_run_per_core(leat_world *world, leat_body *body, void *arg)
{
    if (!body)
        return error_set(-EINVAL, "leat_run_per_core: the body is NULL");

    int status = world_borrow_loops(world, "leat_run_per_core");
    if (status < 0)
        return status;

    struct crew crew = {
        .world = world, .body = body, .arg = arg, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct worker *workers = calloc((size_t)world->job.loops, sizeof *workers);
    status = workers ? run(&crew, workers) : error_set(-ENOMEM, "leat_run_per_core: out of memory");
    free(workers);
    thread_return_borrowed();
    return status;
}
