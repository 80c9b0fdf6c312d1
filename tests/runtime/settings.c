/* Settings and the log, as a user meets them. */
#include "tests/runtime/fixture.h"

static const char *logged;

static int init_with(const char *const *settings)
{
    leat_config config = {.size = sizeof config, .settings = settings};

    capture_log();
    int status = leat_init(&world, &config);
    logged = captured_log();
    if (status == 0)
        close_world();
    return status;
}

#define INIT_WITH(...) init_with((const char *const[]){__VA_ARGS__, NULL})

Test(settings, the_usual_spellings_are_taken_quietly)
{
    const char *const good[] = {"LEAT_UNEXPECTED_LIMIT=16M",
                                "LEAT_UNEXPECTED_LIMIT=16mIb",
                                "LEAT_SENDER_HELP=On",
                                "LEAT_SENDER_HELP=YES",
                                "LEAT_SENDER_HELP=1",
                                "LEAT_SPIN=0",
                                "LEAT_SPIN=20US",
                                "LEAT_TRANSPORTS=SHM,tcp",
                                "LEAT_LOG=Error"};

    for (int i = 0; i < LENGTH(good); i++) {
        set_context("%s", good[i]);
        require_eq(INIT_WITH(good[i]), 0);
        require_text(logged, "");
    }
}

Test(settings, a_bad_value_fails_init_and_is_named)
{
    const char *const bad[] = {"LEAT_STACK_SIZE=big",    "LEAT_STACK_SIZE=1", "LEAT_SPIN=-1",
                               "LEAT_SENDER_HELP=maybe", "LEAT_LOG=loud",     "LEAT_SPIN",
                               "LEAT_TRANSPORTS=shm,ib"};

    for (int i = 0; i < LENGTH(bad); i++) {
        require_eq(INIT_WITH(bad[i]), -EINVAL);
        require_error(bad[i]);
    }
}

Test(settings, the_error_says_what_would_be_accepted)
{
    setenv("LEAT_LOG", "loud", 1);
    require_eq(init_with(NULL), -EINVAL);
    require_error("LEAT_LOG=loud");
    require_error("debug");
}

Test(settings, an_unknown_name_is_a_warning_that_suggests_the_right_one)
{
    require_eq(INIT_WITH("LEAT_STAK_SIZE=1M"), 0);
    require_in(logged, "LEAT_STAK_SIZE");
    require_in(logged, "LEAT_STACK_SIZE");
    setenv("LEAT_NO_SUCH_THING", "1", 1);
    require_eq(init_with(NULL), 0);
    require_in(logged, "LEAT_NO_SUCH_THING");
}

Test(settings, the_config_wins_over_the_environment_and_its_last_entry_over_its_first)
{
    setenv("LEAT_SPIN", "nonsense", 1);
    require_eq(INIT_WITH("LEAT_SPIN=0"), 0);
    setenv("LEAT_SPIN", "0", 1);
    require_eq(INIT_WITH("LEAT_SPIN=nonsense"), -EINVAL);
    require_eq(INIT_WITH("LEAT_LOG=info", "LEAT_LOG=off"), 0);
    require_text(logged, "");
}

Test(settings, an_empty_variable_means_the_default)
{
    setenv("LEAT_STACK_SIZE", "", 1);
    require_eq(init_with(NULL), 0);
    require_text(logged, "");
}

Test(log, the_level_chooses_what_is_written)
{
    require_eq(INIT_WITH("LEAT_LOG=info"), 0);
    require_in(logged, "info");
    require_eq(INIT_WITH("LEAT_LOG=warn", "LEAT_ODD=1"), 0);
    require(strstr(logged, "warning") && !strstr(logged, "info:"));
    require_eq(INIT_WITH("LEAT_LOG=error", "LEAT_ODD=1"), 0);
    require_text(logged, "");
}

static const char *log_of_misuse(void)
{
    void *block = leat_alloc(loop, 1, LEAT_HOST);
    leat_future f;

    capture_log();
    leat_then(leat_submit(loop, new_promise(&f)), NULL, NULL);
    leat_cancel(&f);
    leat_free(block);
    leat_free(block);
    return captured_log();
}

Test(log, off_in_the_environment_silences_errors)
{
    setenv("LEAT_LOG", "off", 1);
    open_world((struct shape){0});
    require_text(log_of_misuse(), "");
    close_world();
}

WorldTest(log, off_in_the_config_silences_errors, .setting = "LEAT_LOG=off")
{
    require_text(log_of_misuse(), "");
}

WorldTest(log, a_line_names_its_rank_and_loop, .loops = 2)
{
    require_eq(leat_acquire(spare), 0);
    capture_log();
    leat_remove_source(spare, 5);
    require_in(captured_log(), "leat rank 0 loop 1: error: ");
}
