/* Threads that work behind the loops. */
#ifndef LEAT_MEM_BACKGROUND_H
#define LEAT_MEM_BACKGROUND_H

#include <pthread.h>

/* The thread receives none of the program's signals. Returns a status. */
int background_start(pthread_t *thread, const char *name, void *(*body)(void *arg), void *arg);

/* Lets the calling thread leave the core of the loop that started it. */
void background_unbind(void);

#endif
