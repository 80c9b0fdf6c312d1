/* A future in words. */
#include <stdio.h>

#include "runtime/error.h"
#include "runtime/future.h"

void future_describe(const struct future *future, char *text, size_t size)
{
    const struct operation *operation = future->operation;
    char arguments[160] = "";

    if (operation && operation->describe)
        operation->describe(future, arguments, sizeof arguments);
    snprintf(text, size, "%s%s%s", operation ? operation->name : "an unprepared future",
             arguments[0] ? " " : "", arguments);
}

void future_report(const struct future *future, int status)
{
    char what[200];

    future_describe(future, what, sizeof what);
    error_write("%s: %s", what, future->reason ? future->reason : leat_strerror(status));
}
