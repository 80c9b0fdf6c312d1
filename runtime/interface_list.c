/* Reading and applying a list of interfaces. */
#include "runtime/interface_list.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

struct item {
    bool excludes;
    struct ip subnet; /* of size 0 for a pattern */
    char pattern[64];
};

bool ip_in_subnet(const struct ip *ip, const struct ip *subnet)
{
    unsigned whole = subnet->prefix / 8, rest = subnet->prefix % 8;

    return ip->size == subnet->size && memcmp(ip->bytes, subnet->bytes, whole) == 0 &&
           (!rest || (ip->bytes[whole] ^ subnet->bytes[whole]) >> (8 - rest) == 0);
}

static bool read_prefix(const char *text, struct ip *subnet)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long bits = strtoul(text, NULL, 10);

    subnet->prefix = (uint8_t)bits;
    return digits && !text[digits] && bits <= 8UL * subnet->size;
}

/* Takes the first item off the list, which becomes NULL after the last. False if it is bad. */
static bool take_item(const char **list, struct item *item)
{
    const char *text = *list + strspn(*list, " \t");
    size_t length = strcspn(text, ",");

    *list = text[length] ? text + length + 1 : NULL;
    *item = (struct item){.excludes = *text == '^'};
    text += item->excludes;
    length -= item->excludes;
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    if (!length || length >= sizeof item->pattern)
        return false;
    memcpy(item->pattern, text, length);

    char *slash = strchr(item->pattern, '/');
    if (slash)
        *slash = '\0';
    if (inet_pton(AF_INET, item->pattern, item->subnet.bytes) == 1)
        item->subnet.size = 4;
    else if (inet_pton(AF_INET6, item->pattern, item->subnet.bytes) == 1)
        item->subnet.size = 16;
    else
        return !slash && !strpbrk(item->pattern, " \t");
    item->subnet.prefix = (uint8_t)(8 * item->subnet.size);
    return !slash || read_prefix(slash + 1, &item->subnet);
}

bool interface_list_is_valid(const char *list)
{
    struct item item;

    while (list)
        if (!take_item(&list, &item))
            return false;
    return true;
}

static bool matches(const struct item *item, const char *name, const struct ip *ip)
{
    return item->subnet.size ? ip_in_subnet(ip, &item->subnet)
                             : fnmatch(item->pattern, name, 0) == 0;
}

bool interface_list_excludes(const char *list, const char *name, const struct ip *ip)
{
    struct item item;

    while (list && take_item(&list, &item))
        if (item.excludes && matches(&item, name, ip))
            return true;
    return false;
}

int interface_list_place(const char *list, const char *name, const struct ip *ip)
{
    int includes = 0;
    struct item item;

    if (interface_list_excludes(list, name, ip))
        return -1;
    for (; list && take_item(&list, &item); includes += !item.excludes)
        if (matches(&item, name, ip))
            return includes;
    return includes ? -1 : 0;
}
