/* Stands in for the transport in a build without the headers of libibverbs. */
#include <errno.h>

#include "net/verbs/verbs.h"
#include "runtime/error.h"
#include "runtime/settings.h"

const struct transport_ops verbs_transport = {.name = "verbs", .bit = TRANSPORT_VERBS};

int verbs_open_rails(struct memory *memory)
{
    (void)memory;
    return error_set(-ENODEV, "Leat was built without the headers of libibverbs 35 or later");
}

/* No rail is open, so the rest have nothing to do. */

void verbs_retire_rails(struct memory *memory)
{
    (void)memory;
}

size_t verbs_advertise(const struct transport *transport, uint8_t *section)
{
    (void)transport, (void)section;
    return 0;
}

void verbs_describe_rails(struct memory *memory,
                          void (*row)(const char *name, const char *verdict, const char *detail))
{
    (void)memory, (void)row;
}
