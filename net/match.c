/* Requests and messages in their tables. */
#include "net/match.h"

void match_init(struct matcher *matcher)
{
    *matcher = (struct matcher){0};
    list_init(&matcher->fresh);
    list_init(&matcher->unhashed);
    list_init(&matcher->arrivals);
}

void match_destroy(struct matcher *matcher)
{
    for (unsigned i = 0; i < MATCH_PATTERNS; i++) {
        queues_destroy(&matcher->patterns[i].requests);
        queues_destroy(&matcher->patterns[i].messages);
    }
}

static bool index_message(struct matcher *matcher, unsigned index, struct match_message *message)
{
    struct match_pattern *pattern = &matcher->patterns[index];

    return queues_push(&pattern->messages, message->peer | pattern->wildcard,
                       message->tag & pattern->mask, &message->nodes[index]);
}

static void unindex_message(struct matcher *matcher, unsigned count, struct match_message *message)
{
    for (unsigned index = 0; index < count; index++) {
        struct match_pattern *pattern = &matcher->patterns[index];
        queues_remove(&pattern->messages, message->peer | pattern->wildcard,
                      message->tag & pattern->mask, &message->nodes[index]);
    }
}

/* Where a new pattern may go: a fresh place, or that of one whose tables are both empty. */
static unsigned vacancy(const struct matcher *matcher)
{
    if (matcher->pattern_count < MATCH_PATTERNS)
        return matcher->pattern_count;
    for (unsigned index = MATCH_PATTERNS; list_empty(&matcher->arrivals) && index-- > 0;)
        if (!matcher->patterns[index].requests.used)
            return index;
    return MATCH_LISTED;
}

static NOINLINE unsigned add_pattern(struct matcher *matcher, uint64_t mask, int32_t wildcard)
{
    unsigned index = vacancy(matcher);

    if (index == MATCH_LISTED)
        return index;
    matcher->patterns[index].mask = mask;
    matcher->patterns[index].wildcard = wildcard;
    LIST_FOR_EACH (node, &matcher->arrivals) {
        if (!index_message(matcher, index, CONTAINER_OF(node, struct match_message, arrival))) {
            queues_destroy(&matcher->patterns[index].messages);
            return MATCH_LISTED;
        }
    }
    matcher->pattern_count += index == matcher->pattern_count;
    return index;
}

static ALWAYS_INLINE unsigned pattern_of(struct matcher *matcher,
                                         const struct match_request *request)
{
    int32_t wildcard = request->peer == LEAT_ANY_PEER ? LEAT_ANY_PEER : 0;

    for (unsigned index = 0; index < matcher->pattern_count; index++)
        if (matcher->patterns[index].mask == request->mask &&
            matcher->patterns[index].wildcard == wildcard)
            return index;
    return add_pattern(matcher, request->mask, wildcard);
}

struct match_message *match_search_messages(struct matcher *matcher,
                                            const struct match_request *request)
{
    unsigned index = pattern_of(matcher, request);
    if (likely(index != MATCH_LISTED)) {
        struct list *node = queues_first(&matcher->patterns[index].messages, request->peer,
                                         request->tag & request->mask);
        return node ? CONTAINER_OF(node - index, struct match_message, nodes) : NULL;
    }
    LIST_FOR_EACH (node, &matcher->arrivals) {
        struct match_message *message = CONTAINER_OF(node, struct match_message, arrival);
        if (match_accepts(request, message->peer, message->tag))
            return message;
    }
    return NULL;
}

/* Hashes the fresh requests before the first that such a message matches, and returns that or NULL.
 * The list also takes what there is no memory to hash. */
static NOINLINE struct match_request *pass_until(struct matcher *matcher, int peer, uint64_t tag)
{
    struct match_request *found = NULL;
    struct list *node = matcher->fresh.next;
    uint64_t order = matcher->order;

    while (node != &matcher->fresh) {
        struct match_request *request = CONTAINER_OF(node, struct match_request, node);
        if (match_accepts(request, peer, tag)) {
            found = request;
            break;
        }
        node = node->next;
        request->order = ++order;
        request->pattern = pattern_of(matcher, request);
        if (likely(request->pattern != MATCH_LISTED &&
                   queues_push(&matcher->patterns[request->pattern].requests, request->peer,
                               request->tag & request->mask, &request->node))) {
            matcher->patterns[request->pattern].passed++;
            continue;
        }
        request->pattern = MATCH_LISTED;
        list_append(&matcher->unhashed, &request->node);
    }
    match_unpost_until(matcher, node);
    matcher->passed += order - matcher->order;
    matcher->order = order;
    return found;
}

NOINLINE void match_unpost_passed(struct matcher *matcher, struct match_request *request)
{
    matcher->passed--;
    if (unlikely(request->pattern == MATCH_LISTED)) {
        list_unlink(&request->node);
        return;
    }

    struct match_pattern *pattern = &matcher->patterns[request->pattern];
    pattern->passed--;
    queues_remove(&pattern->requests, request->peer, request->tag & request->mask, &request->node);
}

static struct match_request *find_passed(const struct matcher *matcher, int peer, uint64_t tag)
{
    struct match_request *best = NULL;

    for (unsigned index = 0; index < matcher->pattern_count; index++) {
        const struct match_pattern *pattern = &matcher->patterns[index];
        struct list *node =
            queues_first(&pattern->requests, peer | pattern->wildcard, tag & pattern->mask);
        struct match_request *request =
            node ? CONTAINER_OF(node, struct match_request, node) : NULL;
        if (request && (!best || request->order < best->order))
            best = request;
    }
    LIST_FOR_EACH (node, &matcher->unhashed) {
        struct match_request *request = CONTAINER_OF(node, struct match_request, node);
        if (best && best->order < request->order)
            break;
        if (match_accepts(request, peer, tag))
            return request;
    }
    return best;
}

struct match_request *match_find_request(struct matcher *matcher, int peer, uint64_t tag)
{
    struct match_request *request = matcher->passed ? find_passed(matcher, peer, tag) : NULL;

    return request ? request : pass_until(matcher, peer, tag);
}

bool match_store(struct matcher *matcher, struct match_message *message)
{
    for (unsigned index = 0; index < matcher->pattern_count; index++) {
        if (!index_message(matcher, index, message)) {
            unindex_message(matcher, index, message);
            return false;
        }
    }
    list_append(&matcher->arrivals, &message->arrival);
    return true;
}

void match_unstore(struct matcher *matcher, struct match_message *message)
{
    unindex_message(matcher, matcher->pattern_count, message);
    list_remove(&message->arrival);
}
