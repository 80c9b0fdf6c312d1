/* Sources that users add. */
#include <errno.h>
#include <stdlib.h>

#include "runtime/error.h"
#include "runtime/loop.h"

struct user_source {
    struct source source;
    int (*poll)(void *arg, int budget); /* NULL once removed */
    void *arg;
    int wake_fd;
    int number;
    struct task disposal;
};

static int user_poll(struct source *source, int budget)
{
    struct user_source *user = CONTAINER_OF(source, struct user_source, source);
    int did = user->poll ? user->poll(user->arg, budget) : 0;

    if (did < 0)
        return 0;
    return did < budget ? did : budget;
}

static bool user_arm(struct source *source)
{
    return CONTAINER_OF(source, struct user_source, source)->wake_fd >= 0;
}

static void user_destroy(struct source *source)
{
    free(CONTAINER_OF(source, struct user_source, source));
}

static const struct source_ops user_ops = {
    .poll = user_poll,
    .arm = user_arm,
    .destroy = user_destroy,
};

int leat_add_source(leat_loop *loop, int (*poll)(void *arg, int budget), void *arg, int wake_fd)
{
    int status = loop_check_holder(loop, "leat_add_source");

    if (status < 0)
        return status;
    if (!poll)
        return error_set(-EINVAL, "leat_add_source: the poll function is NULL");

    struct user_source *user = malloc(sizeof *user);
    if (!user)
        return error_set(-ENOMEM, "leat_add_source: out of memory");
    status = wake_fd >= 0 ? watch_add(loop, wake_fd, NULL) : 0;
    if (status < 0) {
        free(user);
        return error_set(status, "leat_add_source: descriptor %d cannot be watched: %s", wake_fd,
                         status == -EEXIST ? "another source has it" : leat_strerror(status));
    }
    *user = (struct user_source){.poll = poll,
                                 .arg = arg,
                                 .wake_fd = wake_fd,
                                 .number = (int)(loop->sources_added++ & INT32_MAX)};
    loop_enter(loop);
    source_add(loop, &user->source, &user_ops);
    return user->number;
}

static void dispose(struct task *task)
{
    free(CONTAINER_OF(task, struct user_source, disposal));
}

void leat_remove_source(leat_loop *loop, int source)
{
    if (loop_check_holder(loop, "leat_remove_source") < 0) {
        log_write(loop ? &loop->log : NULL, LOG_ERROR, "%s", leat_last_error());
        return;
    }
    for (struct source *each = loop->sources; each; each = each->next) {
        struct user_source *user = CONTAINER_OF(each, struct user_source, source);
        if (each->ops != &user_ops || user->number != source)
            continue;
        loop_enter(loop);
        source_remove(loop, each);
        if (user->wake_fd >= 0)
            watch_remove(loop, user->wake_fd, NULL);
        if (!this_thread.polling) {
            free(user);
            return;
        }
        /* The round in progress may still pass through it. */
        user->poll = NULL;
        loop_schedule(loop, &user->disposal, dispose);
        return;
    }
    log_write(&loop->log, LOG_ERROR, "leat_remove_source: there is no source %d", source);
}
