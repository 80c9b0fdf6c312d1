/* One mistake is likelier than two, and a tag that is nearly right than one that is far off. */
#include "net/near_miss.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/receive.h"
#include "net/unexpected.h"

enum { SHOWN = 4, MISTAKE = 100 /* more than a tag has bits */ };

struct miss {
    const struct unexpected *message; /* the oldest with this peer and tag */
    size_t count;
    int distance;
};

static uint64_t wrong_bits(const struct match_request *request, const struct match_message *message)
{
    return (request->tag ^ message->tag) & request->mask;
}

static bool is_wrong_peer(const struct match_request *request, const struct match_message *message)
{
    return request->peer != LEAT_ANY_PEER && request->peer != message->peer;
}

static int distance_of(const struct match_request *request, const struct match_message *message)
{
    uint64_t bits = wrong_bits(request, message);

    return MISTAKE * ((bits != 0) + is_wrong_peer(request, message)) + __builtin_popcountll(bits);
}

/* Keeps the nearest in order, and of equals the oldest. */
static void consider(struct miss *nearest, const struct unexpected *message, int distance)
{
    int place = 0;

    for (; place < SHOWN && nearest[place].count && nearest[place].distance <= distance; place++) {
        const struct match_message *known = &nearest[place].message->match;
        if (known->peer == message->match.peer && known->tag == message->match.tag) {
            nearest[place].count++;
            return;
        }
    }
    for (int i = SHOWN - 1; i > place; i--)
        nearest[i] = nearest[i - 1];
    if (place < SHOWN)
        nearest[place] = (struct miss){.message = message, .count = 1, .distance = distance};
}

static const char *difference(const struct match_request *request,
                              const struct match_message *message)
{
    if (!is_wrong_peer(request, message))
        return "only the tag differs";
    return wrong_bits(request, message) ? "the peer and the tag differ" : "only the peer differs";
}

void near_miss_explain(const struct future *future, int indent)
{
    const leat_loop *loop = future_loop(future);
    const struct receive *receive = receive_of(future);
    struct miss nearest[SHOWN] = {0};
    size_t left = 0;

    if (!receive->tally)
        return; /* it has matched */
    LIST_FOR_EACH (node, &loop->net->matchers[receive->lane].arrivals) {
        const struct unexpected *message = CONTAINER_OF(node, struct unexpected, match.arrival);
        consider(nearest, message, distance_of(&receive->match, &message->match));
        left++;
    }
    if (!left)
        log_write(&loop->log, LOG_WARN, "%*sthis loop has no unexpected message", indent, "");
    for (const struct miss *miss = nearest; miss < nearest + SHOWN && miss->count; miss++) {
        const struct match_message *message = &miss->message->match;
        char others[48] = "";
        if (miss->count > 1)
            snprintf(others, sizeof others, ", and %zu more like it", miss->count - 1);
        log_write(&loop->log, LOG_WARN,
                  "%*sunexpected: %" PRIu64 " bytes from %s, tag 0x%" PRIx64 "%s: %s", indent, "",
                  miss->message->announcement.length, peer_name(message->peer).text, message->tag,
                  others, difference(&receive->match, message));
        left -= miss->count;
    }
    if (left)
        log_write(&loop->log, LOG_WARN, "%*sand %zu more, none of them nearer", indent, "", left);
}
