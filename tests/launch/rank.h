/* For programs that a launcher starts. A failed check ends the process, and so the job. */
#ifndef LEAT_TESTS_LAUNCH_RANK_H
#define LEAT_TESTS_LAUNCH_RANK_H

#include <errno.h>
#include <leat.h>
#include <stdbool.h>

#define MS INT64_C(1000000)

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(status) REQUIRE((status) == 0)
#define REQUIRE_FAILURE(call, status, cause) REQUIRE((call) == (status) && last_error_has(cause))

_Noreturn void give_up(const char *file, int line, const char *condition);
bool last_error_has(const char *text);

/* Each rank sends `word` plus its rank to the next, and checks what the one before has sent. */
void pass_around(leat_world *world, int word);

#endif
