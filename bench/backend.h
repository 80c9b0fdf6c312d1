/* What the tests need from a communication library, between two ranks.
 *
 * The tests are compiled once for each library, so all do the same work and none pays for a call
 * through a pointer. Every operation is with the other rank, and any error ends the program. */
#ifndef LEAT_BENCH_BACKEND_H
#define LEAT_BENCH_BACKEND_H

#include <stdbool.h>
#include <stddef.h>

/* Pool memory is the library's own: leat_alloc, MPI_Alloc_mem, or allocated by ucp_mem_map. */
enum memory { MEMORY_POOL, MEMORY_MALLOC, MEMORY_KINDS };

/* What to do with a message as soon as it has arrived. */
struct arrival {
    void (*consume)(struct arrival *arrival);
};

extern const char backend_library[];
extern const char backend_launcher[]; /* the command that starts two bound ranks */
const char *backend_version(void);

/* Collective, for a job of any size. Nothing below may be used unless it has two ranks. */
void backend_start(int *rank, int *ranks);
void backend_stop(void);

/* One block of pool memory at a time. */
void *backend_alloc(size_t size);
void backend_free(void *data);

/* Collective, one region at a time: memory of this rank from which the other may get. */
void *backend_region_create(size_t size, enum memory memory);
void backend_region_destroy(void);
void backend_region_written(void); /* follows the owner's stores, before it tells the other rank */

/* This header defines backend_op, the storage of one operation in flight, and inline functions:
 *
 *   backend_send, backend_recv, backend_get   return once the buffer may be used again
 *   backend_start_send, backend_start_recv    start an operation
 *   backend_wait_all                          waits for an array of those
 *   backend_start_arrival                     starts a receive that has a struct arrival
 *   backend_consume_all                       consumes an array of those, each as it arrives */
#include BENCH_BACKEND_OPS

#endif
