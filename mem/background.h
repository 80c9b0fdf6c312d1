/* Threads that work behind the loops. */
#ifndef LEAT_MEM_BACKGROUND_H
#define LEAT_MEM_BACKGROUND_H

#include <pthread.h>

/* The thread receives none of the program's signals. Returns a status. */
int background_start(pthread_t *thread, const char *name, void *(*body)(void *arg), void *arg);

/* Lets the thread leave the core of the loop that started it, for any in the cpuset but `avoided`.
 * That may be -1. Nothing changes if there is no other. */
void background_unbind(pthread_t thread, int avoided);

#endif
