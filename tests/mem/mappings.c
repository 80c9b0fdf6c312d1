/* Reading /proc/self. */
#include "tests/mem/mappings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t bytes_if(const char *line, const char *field)
{
    size_t length = strlen(field);

    return strncmp(line, field, length) == 0 ? strtoul(line + length, NULL, 10) * 1024 : 0;
}

struct mappings read_mappings(const void *address)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    struct mappings sum = {0};
    bool chosen = false;
    char line[512], *rest;

    if (!file)
        abort();
    while (fgets(line, sizeof line, file)) {
        uintptr_t start = strtoul(line, &rest, 16), wanted = (uintptr_t)address;
        if (*rest == '-') {
            uintptr_t end = strtoul(rest + 1, NULL, 16);
            chosen = address ? start <= wanted && wanted < end : strstr(line, "leat-pool") != NULL;
            sum.count += chosen;
            sum.fingerprint += chosen ? start * 31 + end : 0;
        } else if (chosen) {
            sum.size += bytes_if(line, "Size:");
            sum.resident += bytes_if(line, "Rss:");
            sum.huge += bytes_if(line, "ShmemPmdMapped:");
            sum.huge_advised |= strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " hg");
        }
    }
    fclose(file);
    return sum;
}

size_t read_page_tables(void)
{
    FILE *file = fopen("/proc/self/status", "re");
    size_t bytes = 0;
    char line[512];

    if (!file)
        abort();
    while (fgets(line, sizeof line, file))
        bytes += bytes_if(line, "VmPTE:");
    fclose(file);
    return bytes;
}
