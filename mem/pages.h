/* What the kernel is told about the pages of a new range. It is advice: a refusal is ignored. */
#ifndef LEAT_MEM_PAGES_H
#define LEAT_MEM_PAGES_H

#include <stddef.h>
#include <sys/mman.h>

/* Linux 5.14 has these, and older headers do not. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

enum { HUGE_PAGE = 2 * 1024 * 1024 };

/* Asks for the calling thread's NUMA node, or follows its memory policy if it has one. For shared
 * memory this holds whichever thread or process touches a page first. */
void pages_keep_near(void *base, size_t size);

/* `base` and its offset in the file must be multiples of HUGE_PAGE, if `size` is as much. */
void pages_prefer_huge(void *base, size_t size);

/* Fills each whole 2 MiB with a huge page now. Most systems give shared memory none in any other
 * way. */
void pages_make_huge(void *base, size_t size);

#endif
