/* Passing loops between threads. Invariant: a loop is on the list of its holder and no other. */
#include "runtime/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/loop.h"

_Thread_local struct thread this_thread;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key;

/* A later thread may get the same thread-local address, so no loop may go on naming this one. */
static void on_thread_exit(void *arg)
{
    struct thread *thread = arg;

    thread->polling = false;
    thread->coroutine = NULL;
    while (thread->held) {
        leat_loop *loop = thread->held;
        coroutines_finish(loop);
        thread_give_up(loop);
    }
    free(thread->error);
    *thread = (struct thread){0};
}

static void make_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

void thread_register(struct thread *thread)
{
    if (thread->registered)
        return;
    pthread_once(&once, make_exit_key);
    thread->registered = have_exit_key && pthread_setspecific(exit_key, thread) == 0;
}

static void hold(leat_loop *loop, bool borrowed)
{
    struct thread *thread = &this_thread;

    thread_register(thread);
    store_relaxed(&loop->submitter, load_relaxed(&loop->closing) || loop->trace ? NULL : thread);
    loop->sheds_coroutines = false;
    loop->borrowed = borrowed;
    thread->keeps_borrowed |= borrowed;
    loop->next_held = thread->held;
    thread->held = loop;
}

static void let_go(leat_loop *loop)
{
    leat_loop **link = &this_thread.held;

    for (struct source *source = loop->sources; source; source = source->next)
        if (source->ops->leave)
            source->ops->leave(source);
    while (*link != loop)
        link = &(*link)->next_held;
    *link = loop->next_held;
    store_relaxed(&loop->submitter, NULL);
}

static bool hold_if_free(leat_loop *loop, bool borrowed)
{
    struct thread *nobody = NULL;

    /* Pairs with the store in waiters_hand_over. The load spares a held loop's cache line. */
    if (atomic_load(&loop->holder) ||
        !atomic_compare_exchange_strong(&loop->holder, &nobody, &this_thread))
        return false;
    hold(loop, borrowed);
    return true;
}

bool thread_take(leat_loop *loop)
{
    return hold_if_free(loop, false);
}

bool thread_borrow(leat_loop *loop)
{
    return hold_if_free(loop, true);
}

void thread_pass_on(leat_loop *loop)
{
    static struct thread courier;

    let_go(loop);
    atomic_store(&loop->holder, &courier);
}

void thread_pick_up(leat_loop *loop, bool borrowed)
{
    atomic_store(&loop->holder, &this_thread);
    hold(loop, borrowed);
}

void thread_give_up(leat_loop *loop)
{
    let_go(loop);
    waiters_hand_over(loop);
}

void thread_return_borrowed(void)
{
    struct thread *thread = &this_thread;

    thread->keeps_borrowed = false;
    for (leat_loop *loop = thread->held, *next; loop; loop = next) {
        next = loop->next_held;
        if (!loop->borrowed)
            continue;
        if (list_empty(&loop->coroutines))
            thread_give_up(loop);
        else
            thread->keeps_borrowed = true;
    }
}

int thread_poll(void)
{
    leat_loop *first = this_thread.held;
    int did = 0;

    for (leat_loop *loop = first; loop; loop = loop->next_held)
        did += loop_poll(loop, LOOP_BUDGET);
    return did || !first || first->next_held ? did : loop_spin(first, QUICK_ROUNDS);
}

int leat_acquire(leat_loop *loop)
{
    if (!loop)
        return error_set(-EINVAL, "leat_acquire: the loop is NULL");
    if (loop_is_mine(loop)) {
        if (!loop->borrowed || this_thread.polling)
            return error_set(-EALREADY, "leat_acquire: this thread holds the loop already");
        loop->borrowed = false;
        return 0;
    }
    if (!thread_take(loop))
        return error_set(-EBUSY, "leat_acquire: another thread holds the loop, or has borrowed it "
                                 "for an await");
    return 0;
}

int leat_release(leat_loop *loop)
{
    int status = loop_check_holder(loop, "leat_release");

    if (status < 0)
        return status;
    if (this_thread.polling)
        return error_set(-EBUSY, "leat_release: not allowed inside a callback or coroutine");
    if (!list_empty(&loop->coroutines))
        return error_set(-EBUSY, "leat_release: a coroutine is unfinished and cannot change "
                                 "thread; await or cancel it first");
    thread_give_up(loop);
    return 0;
}
