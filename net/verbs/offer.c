/* Checking offers, and pairing rails by the type and subnet of their GIDs, never by index. */
#include "net/verbs/offer.h"

#include <string.h>

enum { LONGEST_MTU = 5, LONGEST_BUFFER = 1024 * 1024 };

/* How likely two GIDs are to reach each other. RoCE v1 and link-local addresses show no subnet. */
enum prospect { HOPELESS, SAME_SEGMENT_V1, SAME_SEGMENT, ROUTED, NEIGHBOUR_V1, NEIGHBOUR };

static bool rail_is_sound(const struct rail_offer *rail)
{
    if (rail->number >= MAX_RAILS || rail->gid_count > OFFER_GIDS || !rail->mtu ||
        rail->mtu > LONGEST_MTU || !rail->reads || !rail->rate)
        return false;
    for (int i = 0; i < rail->gid_count; i++)
        if (rail->gids[i].type > GID_ROCE_V2 || rail->gids[i].prefix > 128)
            return false;
    return true;
}

bool offer_is_sound(const struct offer *offer)
{
    if (offer->rail_count > MAX_RAILS || offer->sizes[POOL_CONTROL] < SHORTEST_CONTROL ||
        offer->sizes[POOL_EAGER] < SHORTEST_EAGER || offer->sizes[POOL_EAGER] > LONGEST_BUFFER)
        return false;
    for (size_t i = 0; i < offer->rail_count; i++)
        if (!rail_is_sound(&offer->rails[i]))
            return false;
    return true;
}

static struct ip whole_ip(const struct gid *gid)
{
    struct ip ip = {.size = 16, .prefix = gid->prefix};

    memcpy(ip.bytes, gid->raw, sizeof ip.bytes);
    return ip;
}

static bool lies_in(const struct gid *gid, struct ip subnet)
{
    struct ip ip = whole_ip(gid);

    return ip_in_subnet(&ip, &subnet);
}

struct ip gid_ip(const struct gid *gid)
{
    struct ip ip = {.size = 4, .prefix = gid->prefix > 96 ? (uint8_t)(gid->prefix - 96) : 0};

    if (!lies_in(gid, (struct ip){16, 96, {[10] = 0xff, 0xff}}))
        return whole_ip(gid);
    memcpy(ip.bytes, gid->raw + 12, 4);
    return ip;
}

bool gid_is_link_local(const struct gid *gid)
{
    return lies_in(gid, (struct ip){16, 10, {0xfe, 0x80}});
}

bool gids_share_subnet(const struct gid *a, const struct gid *b)
{
    return lies_in(a, whole_ip(b)) && lies_in(b, whole_ip(a));
}

static enum prospect prospect_of(const struct gid *a, const struct gid *b)
{
    bool v1 = a->type == GID_ROCE_V1;

    if (a->type != b->type)
        return HOPELESS;
    if (a->type == GID_INFINIBAND)
        return gids_share_subnet(a, b) ? NEIGHBOUR : ROUTED;
    if (gid_ip(a).size != gid_ip(b).size || gid_is_link_local(a) != gid_is_link_local(b))
        return HOPELESS;
    if (gid_is_link_local(a))
        return v1 ? SAME_SEGMENT_V1 : SAME_SEGMENT;
    if (gids_share_subnet(a, b))
        return v1 ? NEIGHBOUR_V1 : NEIGHBOUR;
    return v1 ? HOPELESS : ROUTED;
}

/* Finds the first two GIDs of these rails that have that prospect. */
static bool find_gids(struct pairing *pair, enum prospect wanted)
{
    for (int i = 0; i < pair->mine->gid_count; i++) {
        for (int j = 0; j < pair->theirs->gid_count; j++) {
            pair->my_gid = &pair->mine->gids[i];
            pair->their_gid = &pair->theirs->gids[j];
            if (prospect_of(pair->my_gid, pair->their_gid) == wanted)
                return true;
        }
    }
    return false;
}

static int pair_at(const struct offer *leader, const struct offer *follower, enum prospect wanted,
                   struct pairing *pairs)
{
    unsigned taken = 0;
    int count = 0;

    for (size_t i = 0; i < leader->rail_count; i++) {
        for (size_t j = 0; j < follower->rail_count; j++) {
            struct pairing pair = {.mine = &leader->rails[i], .theirs = &follower->rails[j]};
            if (!(taken & 1U << j) && find_gids(&pair, wanted)) {
                taken |= 1U << j;
                pairs[count++] = pair;
                break;
            }
        }
    }
    return count;
}

/* Only pairs with the best prospect are used, since one that leads nowhere would fail the link. */
int offer_pair(const struct offer *mine, const struct offer *theirs, bool leads,
               struct pairing pairs[MAX_RAILS])
{
    int count = 0;

    for (enum prospect wanted = NEIGHBOUR; !count && wanted > HOPELESS; wanted--)
        count = leads ? pair_at(mine, theirs, wanted, pairs) : pair_at(theirs, mine, wanted, pairs);
    for (int i = 0; !leads && i < count; i++)
        pairs[i] =
            (struct pairing){pairs[i].theirs, pairs[i].mine, pairs[i].their_gid, pairs[i].my_gid};
    return count;
}
