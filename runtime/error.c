/* Statuses and failures in words. */
#include "runtime/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "leat.h"
#include "runtime/thread.h"

void error_write(const char *format, ...)
{
    struct thread *thread = &this_thread;
    va_list arguments;

    if (!thread->error) {
        thread_register(thread);
        thread->error = malloc(ERROR_TEXT_SIZE);
    }
    thread->error_lost = !thread->error;
    if (!thread->error)
        return;
    va_start(arguments, format);
    vsnprintf(thread->error, ERROR_TEXT_SIZE, format, arguments);
    va_end(arguments);
}

int error_from_errno(const char *what)
{
    int status = errno > 0 ? -errno : -EIO;

    return error_set(status, "%s: %s", what, leat_strerror(status));
}

const char *leat_last_error(void)
{
    if (this_thread.error_lost)
        return leat_strerror(-ENOMEM);
    return this_thread.error ? this_thread.error : "no error";
}

const char *leat_strerror(int status)
{
    switch (status) {
    case 0:
        return "success";
    case LEAT_PENDING:
        return "still pending";
    case -EINVAL:
        return "invalid argument";
    case -ECANCELED:
        return "cancelled";
    case -ETIMEDOUT:
        return "timed out";
    case -ESHUTDOWN:
        return "the world is being finalized";
    case -EDEADLK:
        return "not allowed inside a callback";
    case -EMSGSIZE:
        return "the message is longer than the receive buffer";
    case -ECONNRESET:
        return "the peer has died";
    case -ECONNABORTED:
        return "a collective failed on this or another rank";
    case -EPROTO:
        return "the peer broke the protocol";
    case -EHOSTUNREACH:
        return "the peer cannot be reached";
    case -ERANGE:
        return "outside the bounds of the region";
    case -EACCES:
        return "the region was registered without that right";
    case -ESTALE:
        return "the region has been deregistered";
    case -EMFILE:
        return "the process has no free descriptor; raise RLIMIT_NOFILE (ulimit -n)";
    default:
        break;
    }
    const char *text = status < 0 && status > -4096 ? strerrordesc_np(-status) : NULL;
    return text ? text : "unknown status";
}
