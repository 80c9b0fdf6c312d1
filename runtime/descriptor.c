/* A bit for each adopted descriptor, and the fork handlers that read them. */
#include "runtime/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/thread.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned char *bits;
static size_t capacity; /* in descriptors */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    for (size_t fd = 0; fd < capacity; fd++)
        if (bits[fd / 8] & (1U << fd % 8))
            close((int)fd);
    if (bits)
        memset(bits, 0, capacity / 8);
    /* The child may make a world of its own, whose awaits must not poll the parent's loops. */
    this_thread.held = NULL;
    drop_lock();
}

static void install_handlers(void)
{
    pthread_atfork(take_lock, drop_lock, in_child);
}

void descriptor_begin(void)
{
    pthread_once(&once, install_handlers);
    take_lock();
}

static bool mark(size_t fd)
{
    if (fd >= capacity) {
        size_t wanted = round_up(2 * fd + 1, 1024);
        unsigned char *grown = realloc(bits, wanted / 8);
        if (!grown)
            return false;
        memset(grown + capacity / 8, 0, (wanted - capacity) / 8);
        bits = grown;
        capacity = wanted;
    }
    bits[fd / 8] |= (unsigned char)(1U << fd % 8);
    return true;
}

int descriptor_adopt(int result)
{
    if (result < 0) {
        result = -errno;
    } else if (!mark((size_t)result)) {
        close(result);
        result = -ENOMEM;
    }
    drop_lock();
    return result;
}

void descriptor_disown(int fd)
{
    take_lock();
    bits[fd / 8] &= (unsigned char)~(1U << fd % 8);
    drop_lock();
}

void descriptor_close(int fd)
{
    if (fd < 0)
        return;
    take_lock();
    bits[fd / 8] &= (unsigned char)~(1U << fd % 8);
    close(fd);
    drop_lock();
}
