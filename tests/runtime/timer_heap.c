/* The timer heap against a plain array of deadlines. */
#include "runtime/timer.h"
#include "tests/runtime/fixture.h"

enum { TIMERS = 200 };

static struct timer_heap heap;
static struct timer timers[TIMERS];
static int64_t model[TIMERS]; /* NEVER while stopped */
static uint64_t state;
static int64_t present = 1;
static int fired;

static int64_t earliest(void)
{
    int64_t least = NEVER;

    for (int i = 0; i < TIMERS; i++)
        least = model[i] < least ? model[i] : least;
    return least;
}

static void on_fire(struct timer *timer);

static void toggle_one(void)
{
    uint64_t i = random_below(&state, TIMERS);

    require_eq(timer_running(&timers[i]), model[i] != NEVER);
    if (model[i] == NEVER) {
        model[i] = present + (int64_t)random_below(&state, 300);
        timer_start(&heap, &timers[i], model[i], on_fire);
    } else {
        model[i] = NEVER;
        timer_stop(&heap, &timers[i]);
    }
}

static void on_fire(struct timer *timer)
{
    require_eq(model[timer - timers], earliest());
    require(earliest() <= present && !timer_running(timer));
    model[timer - timers] = NEVER;
    fired++;
    toggle_one();
}

Test(timer_heap, agrees_with_a_model_under_random_starts_stops_and_expiries)
{
    for (int i = 0; i < TIMERS; i++)
        model[i] = NEVER;
    for (int step = 0; step < 100000; step++) {
        toggle_one();
        if (random_below(&state, 4) == 0) {
            int budget = 1 + (int)random_below(&state, 4), before = fired;
            present += (int64_t)random_below(&state, 8);
            int count = timer_expire(&heap, present, budget);
            require_eq(count, fired - before);
            require(count == budget || (count < budget && earliest() > present));
        }
        require_eq(timer_next(&heap), earliest());
    }
    require(fired > 10000);
}

static void check_order(struct timer *timer)
{
    (void)timer;
    require(timer_next(&heap) >= ++present);
}

Test(timer_heap, a_million_timers_in_order_do_not_exhaust_the_stack)
{
    enum { COUNT = 1000000 };
    static struct timer many[COUNT];

    for (int i = 0; i < COUNT; i++)
        timer_start(&heap, &many[i], i + 1, check_order);
    require_eq(timer_expire(&heap, COUNT, INT32_MAX), COUNT);
}
