/* Which addresses a host offers, and in which order it tries those of a peer. */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "net/ip/interfaces.h"
#include "net/ip/socket.h"

static struct interface own[] = {
    {"lo", {4, 8, {127, 0, 0, 1}}, .place = 0},
    {"eth0", {4, 24, {10, 1, 0, 1}}, .place = 0},
    {"docker0", {4, 16, {172, 17, 0, 1}}, .place = 1},
    {"ipmi", {4, 24, {10, 9, 0, 1}}, .place = -1},
};
static const struct interfaces host = {sizeof own / sizeof *own, own};

static void expect_addresses(const struct contact *contact, const char *expected)
{
    char text[512] = "";

    for (int i = 0, at = 0; i < contact->count; i++)
        at += snprintf(text + at, sizeof text - (size_t)at, "%s%s", i ? " " : "",
                       ip_text(&contact->entries[i].ip).text);
    cr_expect_str_eq(text, expected);
}

/* A comma, unlike a space, moves on to the next place in the peer's list. */
static void expect_choice(bool same_host, const char *offered, const char *expected)
{
    struct contact contact = {0};

    for (uint8_t place = 0; *offered; place += *offered == ',', offered += *offered != '\0') {
        struct contact_entry *entry = &contact.entries[contact.count++];
        char word[INET6_ADDRSTRLEN] = "";
        offered += strlen(memcpy(word, offered, strcspn(offered, " ,")));
        *entry = (struct contact_entry){{.size = strchr(word, ':') ? 16 : 4}, place};
        cr_assert_eq(inet_pton(entry->ip.size == 4 ? AF_INET : AF_INET6, word, entry->ip.bytes), 1);
    }
    interfaces_choose(&host, same_host, &contact);
    expect_addresses(&contact, expected);
}

Test(ranking, a_host_offers_loopback_and_to_other_hosts_what_the_list_allows)
{
    struct contact contact;

    interfaces_offer(&host, true, &contact);
    expect_addresses(&contact, "127.0.0.1");
    interfaces_offer(&host, false, &contact);
    expect_addresses(&contact, "127.0.0.1 10.1.0.1 172.17.0.1");
}

Test(ranking, a_host_with_too_many_addresses_offers_the_best)
{
    struct interface many[3 * CONTACT_ADDRESSES];
    struct contact contact;

    for (int i = 0; i < 3 * CONTACT_ADDRESSES; i++)
        many[i] = (struct interface){.ip = {4, 24, {10, (uint8_t)i}}};
    interfaces_offer(&(struct interfaces){3 * CONTACT_ADDRESSES, many}, false, &contact);
    cr_assert_eq(contact.count, CONTACT_ADDRESSES);
    cr_assert_eq(contact.entries[CONTACT_ADDRESSES - 1].ip.bytes[1], CONTACT_ADDRESSES - 1);
}

Test(ranking, loopback_is_tried_within_a_host_and_nowhere_else)
{
    expect_choice(true, "127.0.0.1 10.1.0.1", "127.0.0.1");
    expect_choice(false, "127.0.0.1 ::1 10.1.0.2", "10.1.0.2");
}

Test(ranking, the_peers_list_comes_first_and_then_neighbours)
{
    expect_choice(false, "10.5.0.2 fd00::2 10.1.0.2", "10.1.0.2 10.5.0.2 fd00::2");
    expect_choice(false, "10.5.0.2,10.1.0.2", "10.5.0.2 10.1.0.2");
}

Test(ranking, our_own_address_is_a_last_resort_and_an_excluded_network_is_none)
{
    expect_choice(false, "172.17.0.1,10.5.0.2", "10.5.0.2");
    expect_choice(false, "172.17.0.1 10.9.0.2", "172.17.0.1");
    expect_choice(false, "10.9.0.2", "");
}
