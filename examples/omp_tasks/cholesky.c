/* The factorisation, as OpenMP tasks.
 *
 * The owner of a finished tile sends an empty message to the ranks that need it. There a detached
 * task has submitted a chain, which receives that message and then gets the tile. The chain's
 * callback fulfils the task's event, and OpenMP starts the tasks that depend on the tile.
 * No task ever waits, and the loop has a thread of its own, so one OpenMP thread is enough. */
#include "examples/omp_tasks/cholesky.h"

#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* With more than 64 unfinished tasks for each thread, GCC's runtime runs new ones on the spot,
 * which can hang when some are detached. */
enum { TASKS_PER_THREAD = 60 };

struct fetch {
    leat_future notice, get, chain, *steps[2];
    omp_event_handle_t event;
};

static const struct matrix *a;
static leat_loop *the_loop;
static leat_key *keys;        /* for each rank */
static struct fetch *fetches; /* for each tile */

/* A row's tiles are needed for the rows below it. */
static bool needs_row(int rank, int i)
{
    for (int below = i + 1; below < a->tiles; below++)
        if (owner_of_row(a, below) == rank)
            return rank != owner_of_row(a, i);
    return false;
}

static void on_sent(leat_future *send, void *arg)
{
    (void)arg;
    must_succeed(send->status);
    free(send);
}

static void announce(int i, int j)
{
    for (int rank = 0; rank < a->ranks; rank++) {
        if (!needs_row(rank, i))
            continue;
        leat_future *send = must_have(malloc(sizeof *send));
        leat_prep_send(send, rank, tile_number(i, j), NULL, 0);
        leat_submit(the_loop, leat_then(send, on_sent, NULL));
    }
}

static void on_fetched(leat_future *chain, void *fetch)
{
    must_succeed(chain->status);
    omp_fulfill_event(((struct fetch *)fetch)->event);
}

static void start_fetch(int i, int j, omp_event_handle_t event)
{
    size_t number = tile_number(i, j), bytes = tile_bytes(a);
    struct fetch *fetch = &fetches[number];
    int owner = owner_of_row(a, i);

    fetch->event = event;
    fetch->steps[0] = leat_prep_recv(&fetch->notice, owner, number, LEAT_EXACT, NULL, 0);
    fetch->steps[1] =
        leat_prep_get(&fetch->get, &keys[owner], number * bytes, tile_at(a, i, j), bytes);
    leat_prep_chain(&fetch->chain, fetch->steps, 2);
    leat_submit(the_loop, leat_then(&fetch->chain, on_fetched, fetch));
}

/* All ranks make their tasks in the order of the serial algorithm, so this cannot deadlock. */
static void make_room_for_task(void)
{
    static int made;

    if (++made % (TASKS_PER_THREAD * omp_get_num_threads()) == 0) {
#pragma omp taskwait
    }
}

/* Makes the task after which this rank has tile (i, k) of L, if it needs that. */
static void add_final_task(int i, int k)
{
    double *tile = tile_at(a, i, k), *diagonal = tile_at(a, k, k);

    if (owner_of_row(a, i) == a->rank) {
        make_room_for_task();
#pragma omp task depend(in : diagonal[0]) depend(inout : tile[0])
        {
            if (i == k)
                tile_factor(a->width, tile);
            else
                tile_solve(a->width, diagonal, tile);
            announce(i, k);
        }
    } else if (needs_row(a->rank, i)) {
        omp_event_handle_t event = 0;
        make_room_for_task();
#pragma omp task detach(event) depend(out : tile[0])
        start_fetch(i, k, event);
    }
}

static void add_update_task(int i, int j, int k)
{
    double *left = tile_at(a, i, k), *right = tile_at(a, j, k), *tile = tile_at(a, i, j);

    make_room_for_task();
#pragma omp task depend(in : left[0], right[0]) depend(inout : tile[0])
    tile_update(a->width, left, right, tile);
}

static void run_tasks(void)
{
#ifdef KMP_VERSION_MAJOR /* LLVM's runtime aborts on a detached task in a team of one */
    if (omp_get_max_threads() == 1)
        omp_set_num_threads(2);
#endif
#pragma omp parallel
#pragma omp single
    {
        for (int k = 0; k < a->tiles; k++) {
            for (int i = k; i < a->tiles; i++)
                add_final_task(i, k);
            for (int j = k + 1; j < a->tiles; j++)
                for (int i = j; i < a->tiles; i++)
                    if (owner_of_row(a, i) == a->rank)
                        add_update_task(i, j, k);
        }
#pragma omp taskwait
    }
}

static void *run_loop(void *loop)
{
    must_succeed(leat_acquire(loop));
    must_succeed(leat_run(loop));
    must_succeed(leat_release(loop));
    return NULL;
}

static void run_tasks_beside_loop(void)
{
    pthread_t thread;

    must_succeed(leat_release(the_loop));
    int error = pthread_create(&thread, NULL, run_loop, the_loop);
    if (error)
        must_succeed(leat_set_last_error(-error, "cannot start a thread for the loop"));
    run_tasks();
    leat_stop(the_loop);
    pthread_join(thread, NULL);
    must_succeed(leat_acquire(the_loop));
}

static void perform(leat_future *f)
{
    must_succeed(leat_await(leat_submit(the_loop, f)));
}

void cholesky(const struct matrix *matrix, leat_loop *loop)
{
    leat_region *region;
    leat_future f;
    leat_key key;

    a = matrix;
    the_loop = loop;
    keys = must_have(calloc((size_t)a->ranks, sizeof *keys));
    fetches = must_have(calloc(tile_count(a), sizeof *fetches));
    perform(
        leat_prep_register(&f, a->cells, tile_count(a) * tile_bytes(a), LEAT_REMOTE_READ, &region));
    leat_region_key(region, &key);
    perform(leat_prep_allgather(&f, &key, keys, sizeof key));

    run_tasks_beside_loop();

    perform(leat_prep_barrier(&f)); /* the others may still be getting this rank's tiles */
    perform(leat_prep_deregister(&f, region));
    free(fetches);
    free(keys);
}
