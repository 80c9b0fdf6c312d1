// Two ranks use <leat.h> and <leat/uv.h> from C++17: lambdas as continuations, exceptions that
// unwind coroutines' stacks, and uv_run as the driver.
#include <leat.h>

#include <leat/uv.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <type_traits>
#include <vector>

static_assert(std::is_trivial_v<leat_future> && std::is_standard_layout_v<leat_future>);
static_assert(sizeof(leat_future) == 256 && alignof(leat_future) == 8 && sizeof(leat_key) == 64);

#define EXPECT(condition) expect(condition, #condition)

static void expect(bool holds, const char *what)
{
    if (holds)
        return;
    std::fprintf(stderr, "%s is false; the last error is: %s\n", what, leat_last_error());
    std::exit(EXIT_FAILURE);
}

enum { LONG_TAG = 1, SHORT_TAG };
static int rank, other;

struct Thrown {
    double value;
};

struct Guard {
    bool &unwound;
    ~Guard()
    {
        unwound = true;
    }
};

[[noreturn]] static void exchange_and_throw(leat_loop *loop, bool &unwound)
{
    Guard guard{unwound};
    std::vector<double> mine(100000, rank + 0.5), theirs(mine.size());
    size_t bytes = mine.size() * sizeof(double);
    leat_future send, recv, both;
    leat_future *members[] = {
        leat_prep_recv(&recv, other, LONG_TAG, LEAT_EXACT, theirs.data(), bytes),
        leat_prep_send(&send, other, LONG_TAG, mine.data(), bytes)};

    leat_with_timeout(leat_prep_all(&both, members, 2), LEAT_FOREVER);
    EXPECT(leat_await(leat_submit(loop, &both)) == 0);
    EXPECT(recv.peer == other && recv.tag == LONG_TAG && recv.length == bytes);
    throw Thrown{theirs.back()};
}

static void run_a_coroutine(leat_loop *loop)
{
    bool unwound = false;
    leat_future coroutine;
    auto body = [](leat_loop *its_loop, void *flag) noexcept {
        try {
            exchange_and_throw(its_loop, *static_cast<bool *>(flag));
        } catch (const Thrown &thrown) {
            return static_cast<int>(2 * thrown.value);
        }
    };

    EXPECT(leat_await(leat_submit(loop, leat_prep_coroutine(&coroutine, body, &unwound))) == 0);
    EXPECT(unwound && coroutine.length == static_cast<size_t>(2 * other + 1));
}

// Yields while it is unwinding, and again while it is handling what it threw.
static int yield_amid_exceptions(leat_loop *loop, void *value) noexcept
{
    struct Yielder {
        leat_loop *loop;
        ~Yielder()
        {
            leat_yield(loop);
            EXPECT(std::uncaught_exceptions() == 1);
        }
    };

    EXPECT(!std::current_exception() && std::uncaught_exceptions() == 0);
    try {
        try {
            Yielder yielder{loop};
            throw Thrown{*static_cast<double *>(value)};
        } catch (...) {
            leat_future timer;
            EXPECT(leat_await(leat_submit(loop, leat_prep_timer(&timer, 1000))) == 0);
            throw;
        }
    } catch (const Thrown &thrown) {
        return static_cast<int>(thrown.value);
    }
}

static void keep_exceptions_apart(leat_loop *loop)
{
    double values[] = {1, 2};
    leat_future first, second;

    leat_submit(loop, leat_prep_coroutine(&first, yield_amid_exceptions, &values[0]));
    leat_submit(loop, leat_prep_coroutine(&second, yield_amid_exceptions, &values[1]));
    try {
        throw Thrown{3};
    } catch (...) {
        std::exception_ptr own = std::current_exception();
        EXPECT(leat_await(&first) == 0 && leat_await(&second) == 0);
        EXPECT(std::current_exception() == own);
    }
    EXPECT(first.length == 1 && second.length == 2);
}

static void run_under_libuv(leat_loop *loop)
{
    int heard = -1;
    leat_future send, recv;
    auto detach = [](leat_future *, void *its_loop) noexcept {
        EXPECT(leat_uv_detach(static_cast<leat_loop *>(its_loop)) == 0);
    };

    EXPECT(leat_uv_attach(loop, uv_default_loop()) == 0);
    leat_prep_recv(&recv, LEAT_ANY_PEER, SHORT_TAG, LEAT_EXACT, &heard, sizeof heard);
    leat_submit(loop, leat_then(&recv, detach, loop));
    leat_submit(loop, leat_prep_send(&send, other, SHORT_TAG, &rank, sizeof rank));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    EXPECT(recv.status == 0 && heard == other && leat_await(&send) == 0);
}

int main()
{
    leat_world *world = nullptr;
    leat_config config{};

    config.size = sizeof config;
    EXPECT(leat_init(&world, &config) == 0 && leat_ranks(world) == 2);
    rank = leat_rank(world);
    other = 1 - rank;
    run_a_coroutine(leat_get_loop(world, 0));
    keep_exceptions_apart(leat_get_loop(world, 0));
    run_under_libuv(leat_get_loop(world, 0));
    EXPECT(leat_finalize(world) == 0);
    std::puts("passed");
}
