/* Knocking, and counting the knocks that go unanswered. */
#include "net/ip/knock.h"

#include "net/ip/socket.h"
#include "runtime/descriptor.h"

enum { KNOCKS = 6 };

void knock_begin(struct knock *knock, int64_t now, int64_t timeout)
{
    if (!knock->due)
        knock->due = now + pulse_interval(timeout);
}

void knock_end(struct knock *knock)
{
    descriptor_close(knock->socket);
    *knock = (struct knock){.socket = -1};
}

enum knock_verdict knock_again(struct knock *knock, const struct ip *ip, uint16_t port, int64_t now,
                               int64_t timeout)
{
    bool answered = knock->socket >= 0 && socket_was_answered(knock->socket);
    int unanswered = answered ? 0 : knock->unanswered + 1;

    knock_end(knock);
    knock_begin(knock, now, timeout);
    if (answered)
        return KNOCK_ANSWERED;
    if (unanswered > KNOCKS)
        return KNOCK_SILENCE;
    knock->unanswered = unanswered;
    knock->socket = socket_dial(ip, port);
    return KNOCK_UNDECIDED;
}
