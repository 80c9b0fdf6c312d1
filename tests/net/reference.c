/* The reference model of matching. */
#include "tests/net/reference.h"

#include "leat.h"
#include "tests/support/random.h"

static bool matches(const struct envelope *request, const struct envelope *message)
{
    return (request->peer == LEAT_ANY_PEER || request->peer == message->peer) &&
           ((message->tag ^ request->tag) & request->mask) == 0;
}

int reference_add(struct envelopes *list, struct envelope envelope)
{
    list->at[list->count] = envelope;
    return list->count++;
}

int reference_find_request(const struct envelopes *requests, const struct envelope *message)
{
    for (int i = 0; i < requests->count; i++)
        if (requests->at[i].waiting && matches(&requests->at[i], message))
            return i;
    return NO_ENTRY;
}

int reference_find_message(const struct envelopes *messages, const struct envelope *request)
{
    for (int i = 0; i < messages->count; i++)
        if (messages->at[i].waiting && matches(request, &messages->at[i]))
            return i;
    return NO_ENTRY;
}

int reference_pick(const struct envelopes *list, uint64_t *random)
{
    int start = (int)random_below(random, REFERENCE_ENTRIES);

    for (int i = 0; i < list->count; i++)
        if (list->at[(start + i) % list->count].waiting)
            return (start + i) % list->count;
    return NO_ENTRY;
}

/* Spreads four bits over both halves of a word. */
static uint64_t spread(uint64_t bits)
{
    return (bits & 1) | (bits & 2) << 16 | (bits & 4) << 30 | (bits & 8) << 59;
}

uint64_t reference_tag(uint64_t *random)
{
    return spread(random_below(random, 16));
}

uint64_t reference_mask(uint64_t *random, unsigned variety)
{
    return ~spread(random_below(random, variety));
}
