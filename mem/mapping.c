/* Linux 6.11 answers a question about one address. Before it, the list is read as text. */
#include "mem/mapping.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* The kernel's struct procmap_query, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, protection, page_size, offset, inode;
    uint32_t device[2], unused[6];
};

#define QUERY _IOWR('f', 17, struct query)
enum { QUERY_WRITABLE = 2, QUERY_SHARED = 8 };

struct mapping {
    struct range range;
    bool is_private;
};

/* A line is: start-end rwxp offset major:minor inode name. */
static bool parse(const char *line, struct mapping *mapping)
{
    char *rest, rights[5], inode[3];

    mapping->range.start = strtoumax(line, &rest, 16);
    if (*rest != '-')
        return false;
    mapping->range.end = strtoumax(rest + 1, &rest, 16);
    if (sscanf(rest, "%4s %*s %*s %2s", rights, inode) != 2 || strlen(rights) != 4)
        return false;
    mapping->is_private = rights[1] == 'w' && rights[3] == 'p' && strcmp(inode, "0") == 0;
    return true;
}

static bool read_on_to(FILE *maps, uintptr_t address, struct mapping *mapping)
{
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;

    while (!found && getline(&line, &capacity, maps) > 0 && parse(line, mapping))
        found = address < mapping->range.end;
    free(line);
    return found && mapping->range.start <= address;
}

/* The addresses asked for must rise. */
static bool find(FILE *maps, uintptr_t address, struct mapping *mapping)
{
    struct query query = {.size = sizeof query, .address = address};

    if (ioctl(fileno(maps), QUERY, &query) < 0)
        return errno != ENOENT && read_on_to(maps, address, mapping);
    mapping->range = (struct range){query.start, query.end};
    mapping->is_private =
        (query.protection & (QUERY_WRITABLE | QUERY_SHARED)) == QUERY_WRITABLE && !query.inode;
    return true;
}

bool mapping_is_private(struct range range, struct range *whole)
{
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    uintptr_t next = range.start;
    struct mapping mapping = {0};

    if (!maps)
        return false;
    *whole = range;
    while (next < range.end && find(maps, next, &mapping) && mapping.is_private) {
        *whole = range_hull(*whole, mapping.range);
        next = mapping.range.end;
    }
    fclose(maps);
    return next >= range.end;
}
