/* What /proc/self says about pool memory. */
#ifndef LEAT_TESTS_MEM_MAPPINGS_H
#define LEAT_TESTS_MEM_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mappings {
    int count;
    uint64_t fingerprint; /* of their addresses */
    size_t size, resident, huge;
    bool huge_advised;
};

/* Sums up the mapping that holds `address`, or with NULL all the mappings of any arena. */
struct mappings read_mappings(const void *address);

/* The bytes of all the page tables of this process. */
size_t read_page_tables(void);

#endif
