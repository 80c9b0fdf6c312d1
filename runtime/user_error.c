/* leat_set_last_error. */
#include <stdio.h>

#include "runtime/error.h"

int leat_set_last_error(int status, const char *cause)
{
    char copy[ERROR_TEXT_SIZE]; /* the cause may be the last error itself */

    snprintf(copy, sizeof copy, "%s", cause ? cause : leat_strerror(status));
    return error_set(status, "%s", copy);
}
