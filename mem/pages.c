/* NUMA placement and huge pages, by the system calls themselves: loading a topology would add
 * milliseconds to every init. */
#include "mem/pages.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_NODES = 1024, WORD_BITS = 8 * sizeof(unsigned long) };

void pages_keep_near(void *base, size_t size)
{
    unsigned long nodes[MAX_NODES / WORD_BITS] = {0};
    unsigned long bits = MAX_NODES + 1; /* both calls take one more than the mask has */
    unsigned node;
    int mode;

    if (syscall(SYS_get_mempolicy, &mode, nodes, bits, NULL, 0UL) < 0)
        return;
    if (mode == MPOL_DEFAULT || mode == MPOL_LOCAL) {
        if (getcpu(NULL, &node) < 0 || node >= MAX_NODES)
            return;
        /* Preferred rather than bound, so that a full node spills over. */
        mode = MPOL_PREFERRED;
        nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    }
    syscall(SYS_mbind, base, size, (unsigned long)mode, nodes, bits, 0UL);
}

/* Not for the tail, where a huge page would reach into the next range of the file. */
void pages_prefer_huge(void *base, size_t size)
{
    if (size >= HUGE_PAGE)
        madvise(base, size - size % HUGE_PAGE, MADV_HUGEPAGE);
}

/* The kernel collapses only where there is a page already. */
void pages_make_huge(void *base, size_t size)
{
    size -= size % HUGE_PAGE;
    for (size_t offset = 0; offset < size; offset += HUGE_PAGE)
        if (madvise((char *)base + offset, 1, MADV_POPULATE_WRITE) < 0)
            return;
    madvise(base, size, MADV_COLLAPSE);
}
