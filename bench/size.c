/* Reads and writes sizes with binary units. */
#include "bench/size.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { UNITS = 4 };

static const struct {
    const char *name, *short_name;
    size_t bytes;
} units[UNITS] = {{"B", "", 1}, {"KiB", "K", KIB}, {"MiB", "M", MIB}, {"GiB", "G", GIB}};

size_t size_parse(const char *text)
{
    if (!isdigit((unsigned char)*text))
        return 0;
    char *suffix;
    unsigned long long count = strtoull(text, &suffix, 10);
    for (int i = 0; i < UNITS; i++) {
        if (strcasecmp(suffix, units[i].name) == 0 || strcasecmp(suffix, units[i].short_name) == 0)
            return count <= GIB / units[i].bytes ? (size_t)count * units[i].bytes : 0;
    }
    return 0;
}

struct size_text size_format(size_t size)
{
    int i = UNITS - 1;
    while (i > 0 && size % units[i].bytes != 0)
        i--;
    struct size_text result;
    snprintf(result.text, sizeof result.text, "%zu %s", size / units[i].bytes, units[i].name);
    return result;
}

struct size_text count_format(size_t count)
{
    struct size_text result;
    snprintf(result.text, sizeof result.text, "%zu", count);
    return result;
}
