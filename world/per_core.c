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

struct crew {
    leat_world *world;
    leat_body *body;
    void *arg;
    struct cores cores;

    pthread_mutex_t lock; /* held while the threads are being made, and for the first error */
    bool called_off;
    int status;
    char error[ERROR_TEXT_SIZE];
    _Atomic int running;
};

struct worker {
    struct crew *crew;
    leat_loop *loop;
    bool was_held; /* by the caller, who gets it back */
    pthread_t thread;
    leat_future future;
};

static void on_body_returned(leat_future *future, void *arg)
{
    struct worker *worker = arg;
    struct crew *crew = worker->crew;

    pthread_mutex_lock(&crew->lock);
    if (future->status < 0 && !crew->status) {
        const char *reason = future_of(future)->reason;
        crew->status = future->status;
        snprintf(crew->error, sizeof crew->error, "the body on loop %d ended with: %s",
                 leat_loop_index(worker->loop), reason ? reason : leat_strerror(future->status));
    }
    pthread_mutex_unlock(&crew->lock);
    if (atomic_fetch_sub(&crew->running, 1) == 1)
        for (int i = 0; i < crew->world->job.loops; i++)
            inbox_ring(&crew->world->loops[i]->inbox);
}

static bool all_returned(void *crew)
{
    return atomic_load(&((struct crew *)crew)->running) == 0;
}

/* Ranks that were not bound to cores of their own spread out by their local rank. */
static void work(struct worker *worker)
{
    struct crew *crew = worker->crew;
    int core = crew->world->local_rank * crew->world->job.loops + leat_loop_index(worker->loop);

    if (!cores_pin(&crew->cores, core))
        log_write(&worker->loop->log, LOG_WARN, "this loop's thread could not be pinned to a core");
    leat_prep_coroutine(&worker->future, crew->body, crew->arg);
    leat_submit(worker->loop, leat_then(&worker->future, on_body_returned, worker));
    idle_poll_until(all_returned, crew, NEVER);
}

static void *worker_main(void *arg)
{
    struct worker *worker = arg;

    pthread_mutex_lock(&worker->crew->lock);
    bool called_off = worker->crew->called_off;
    pthread_mutex_unlock(&worker->crew->lock);
    if (called_off)
        return NULL;
    /* An await on some other thread may have borrowed it for a moment. */
    while (!thread_take(worker->loop))
        sched_yield();
    work(worker);
    coroutines_finish(worker->loop);
    thread_give_up(worker->loop);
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
        thread_give_up(workers[i].loop);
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
    atomic_init(&crew->running, loops);
    int started = start_threads(crew, workers);
    if (started == loops) {
        work(&workers[0]);
        cores_unpin(&crew->cores);
    }
    for (int i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 1; i < loops; i++)
        if (workers[i].was_held)
            thread_take(workers[i].loop);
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
