/* Pairing rails, and checking what a peer offers. */
#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "net/job.h"
#include "net/verbs/offer.h"

static struct offer empty(void)
{
    return (struct offer){.sizes = {SHORTEST_CONTROL, SHORTEST_EAGER}};
}

static void add(struct offer *offer, unsigned rail, enum gid_type type, const char *text,
                int prefix)
{
    struct rail_offer *own = &offer->rails[rail];
    struct gid *gid = &own->gids[own->gid_count];

    *gid =
        (struct gid){.type = (uint8_t)type, .prefix = (uint8_t)prefix, .index = own->gid_count++};
    cr_assert_eq(inet_pton(AF_INET6, text, gid->raw), 1);
    own->number = (uint8_t)rail;
    own->mtu = own->reads = 1;
    own->rate = 100;
    offer->rail_count = rail + 1;
}

/* Pairs them from both ends, which must agree. */
static int pair(const struct offer *a, const struct offer *b, struct pairing *pairs)
{
    struct pairing other[MAX_RAILS];
    int count = offer_pair(a, b, true, pairs);

    cr_assert(offer_is_sound(a) && offer_is_sound(b));
    cr_assert_eq(offer_pair(b, a, false, other), count);
    for (int i = 0; i < count; i++)
        cr_assert(pairs[i].mine == other[i].theirs && pairs[i].theirs == other[i].mine &&
                  pairs[i].my_gid == other[i].their_gid && pairs[i].their_gid == other[i].my_gid);
    return count;
}

Test(pairing, takes_roce_v2_in_a_shared_subnet_wherever_it_is_in_the_tables)
{
    struct offer a = empty(), b = empty();
    struct pairing pairs[MAX_RAILS];

    add(&a, 0, GID_ROCE_V2, "fe80::1", 64);
    add(&a, 0, GID_ROCE_V1, "::ffff:192.0.2.1", 120);
    add(&a, 0, GID_ROCE_V2, "::ffff:198.51.100.1", 120);
    add(&a, 0, GID_ROCE_V2, "::ffff:192.0.2.1", 120);
    add(&b, 0, GID_ROCE_V2, "::ffff:203.0.113.2", 120);
    add(&b, 0, GID_ROCE_V2, "::ffff:192.0.2.2", 120);
    add(&b, 0, GID_ROCE_V1, "::ffff:192.0.2.2", 120);
    add(&b, 0, GID_ROCE_V2, "fe80::2", 64);
    cr_assert_eq(pair(&a, &b, pairs), 1);
    cr_assert(pairs->my_gid->index == 3 && pairs->their_gid->index == 1);
}

Test(pairing, joins_each_rail_to_the_one_in_its_subnet_and_leaves_out_the_rest)
{
    struct offer a = empty(), b = empty();
    struct pairing pairs[MAX_RAILS];

    add(&a, 0, GID_ROCE_V2, "::ffff:192.0.2.1", 120);
    add(&a, 1, GID_ROCE_V2, "::ffff:198.51.100.1", 120);
    add(&a, 2, GID_ROCE_V2, "::ffff:203.0.113.1", 124);
    add(&b, 0, GID_ROCE_V2, "::ffff:203.0.113.130", 124);
    add(&b, 1, GID_ROCE_V2, "::ffff:198.51.100.2", 120);
    add(&b, 2, GID_ROCE_V2, "::ffff:192.0.2.2", 120);
    cr_assert_eq(pair(&a, &b, pairs), 2);
    cr_assert(pairs[0].mine->number == 0 && pairs[0].theirs->number == 2);
    cr_assert(pairs[1].mine->number == 1 && pairs[1].theirs->number == 1);
}

Test(pairing, prefers_a_routed_address_to_a_link_local_one)
{
    struct offer a = empty(), b = empty();
    struct pairing pairs[MAX_RAILS];

    add(&a, 0, GID_ROCE_V2, "fe80::1", 64);
    add(&a, 0, GID_ROCE_V2, "::ffff:192.0.2.1", 120);
    add(&b, 0, GID_ROCE_V2, "fe80::2", 64);
    add(&b, 0, GID_ROCE_V2, "::ffff:198.51.100.2", 120);
    cr_assert_eq(pair(&a, &b, pairs), 1);
    cr_assert(pairs->my_gid->index == 1 && pairs->their_gid->index == 1);
}

Test(pairing, never_joins_unlike_kinds)
{
    struct offer infiniband = empty(), v4 = empty(), v6 = empty();
    struct pairing pairs[MAX_RAILS];

    add(&infiniband, 0, GID_INFINIBAND, "fe80::1", 64);
    add(&v4, 0, GID_ROCE_V2, "::ffff:192.0.2.1", 120);
    add(&v6, 0, GID_ROCE_V2, "2001:db8::1", 64);
    add(&v6, 0, GID_ROCE_V2, "fe80::2", 64);
    cr_assert_eq(pair(&infiniband, &v6, pairs), 0);
    cr_assert_eq(pair(&v4, &v6, pairs), 0);
    cr_assert_eq(pair(&infiniband, &infiniband, pairs), 1);
}

Test(offer, with_a_count_or_size_out_of_range_is_refused)
{
    struct offer good = empty(), bad[6];

    add(&good, 0, GID_INFINIBAND, "fe80::1", 64);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = good;
    bad[0].rail_count = MAX_RAILS + 1;
    bad[1].rails[0].number = MAX_RAILS;
    bad[2].rails[0].gid_count = OFFER_GIDS + 1;
    bad[3].rails[0].gids[0].prefix = 129;
    bad[4].rails[0].rate = 0;
    bad[5].sizes[POOL_EAGER] = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_assert(!offer_is_sound(&bad[i]), "case %zu", i);
}

Test(section, is_found_only_if_it_is_whole)
{
    static const uint8_t contact[] = {8, 1, 0, 'v', 4, 2, 0, 't', 't'};

    for (size_t length = 0; length <= sizeof contact; length++) {
        struct address address = {.contact = contact, .contact_length = length};
        cr_assert_eq(address_section(&address, 8).length, length >= 4);
        cr_assert_eq(address_section(&address, 4).length, length == sizeof contact ? 2 : 0);
    }
}
