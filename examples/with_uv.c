/* A libuv application that talks to the other ranks:  leat-run -n 3 with-uv
 * A libuv timer sends ticks around the ring, and a Leat callback hears them, all in one uv_run. */
#include <leat/uv.h>
#include <stdio.h>
#include <stdlib.h>

enum { TAG = 1, TICKS = 3, INTERVAL_MS = 20 };

static leat_loop *loop;
static int rank, next;
static int unfinished = 2 * TICKS; /* sends and receives */

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "with-uv: %s\n", leat_last_error());
        exit(EXIT_FAILURE);
    }
}

/* An attached loop keeps uv_run going, as an active handle does. */
static void on_finished(leat_future *f, void *arg)
{
    (void)arg;
    check(f->status);
    if (--unfinished == 0)
        check(leat_uv_detach(loop));
}

static void on_timer(uv_timer_t *timer)
{
    static leat_future sends[TICKS];
    static int ticks[TICKS], count;

    ticks[count] = count + 1;
    leat_prep_send(&sends[count], next, TAG, &ticks[count], sizeof ticks[count]);
    leat_submit(loop, leat_then(&sends[count], on_finished, NULL));
    if (++count == TICKS)
        uv_close((uv_handle_t *)timer, NULL);
}

static void on_heard(leat_future *recv, void *arg)
{
    int tick = *(int *)arg;

    on_finished(recv, NULL);
    printf("rank %d: tick %d from rank %d\n", rank, tick, recv->peer);
    if (tick < TICKS)
        leat_submit(loop, recv);
}

int main(void)
{
    uv_loop_t *uv = uv_default_loop();
    leat_world *world;

    check(leat_init(&world, NULL));
    loop = leat_get_loop(world, 0);
    rank = leat_rank(world);
    next = (rank + 1) % leat_ranks(world);
    check(leat_uv_attach(loop, uv));

    uv_timer_t timer;
    uv_timer_init(uv, &timer);
    uv_timer_start(&timer, on_timer, INTERVAL_MS, INTERVAL_MS);

    leat_future recv;
    int tick = 0, previous = (rank ? rank : leat_ranks(world)) - 1;
    leat_prep_recv(&recv, previous, TAG, LEAT_EXACT, &tick, sizeof tick);
    leat_submit(loop, leat_then(&recv, on_heard, &tick));

    uv_run(uv, UV_RUN_DEFAULT);
    uv_loop_close(uv);
    check(leat_finalize(world));
    return EXIT_SUCCESS;
}
