/* The list in LEAT_TCP_INTERFACES. */
#include "runtime/interface_list.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <string.h>

#include "tests/support/guard.h"

static int place(const char *list, const char *name, const char *address)
{
    struct ip ip = {.size = strchr(address, ':') ? 16 : 4};

    cr_assert_eq(inet_pton(ip.size == 4 ? AF_INET : AF_INET6, address, ip.bytes), 1);
    cr_assert(interface_list_is_valid(list), "%s", list);
    return interface_list_place(list, name, &ip);
}

Test(interface_list, the_first_item_that_includes_gives_the_place)
{
    cr_assert_eq(place("ib*,eth0,*", "ib1", "10.0.0.1"), 0);
    cr_assert_eq(place("ib*, eth0 ,*", "eth0", "10.0.0.1"), 1);
    cr_assert_eq(place("ib*,^lo,eth0,*", "eth00", "10.0.0.1"), 2);
    cr_assert_eq(place("ib?,eth[0-3]", "eth4", "10.0.0.1"), -1);
}

Test(interface_list, an_exclusion_wins_wherever_it_stands)
{
    cr_assert_eq(place("*,^docker*", "docker0", "172.17.0.1"), -1);
    cr_assert_eq(place("^172.16.0.0/12,docker0", "docker0", "172.17.0.1"), -1);
    cr_assert_eq(place("^docker*,^virbr*", "eth0", "172.17.0.1"), 0);
}

Test(interface_list, a_subnet_holds_exactly_its_addresses)
{
    cr_assert_eq(place("10.1.16.0/20", "eth0", "10.1.15.255"), -1);
    cr_assert_eq(place("10.1.16.0/20", "eth0", "10.1.16.0"), 0);
    cr_assert_eq(place("10.1.16.9/20", "eth0", "10.1.31.255"), 0);
    cr_assert_eq(place("10.1.16.0/20", "eth0", "10.1.32.0"), -1);
    cr_assert_eq(place("10.0.0.2,10.0.0.3", "eth0", "10.0.0.3"), 1);
    cr_assert_eq(place("fd00::2/128,fd00::/127", "eth0", "fd00::1"), 1);
    cr_assert_eq(place("0.0.0.0/0,::/0", "eth0", "a00:1::"), 1);
    cr_assert_eq(place("::/0,0.0.0.0/0", "eth0", "10.0.0.1"), 1);
}

Test(interface_list, a_bad_item_spoils_the_list)
{
    static const char *const lists[] = {
        "",       ",",        "eth0,",    ",eth0",       "eth0,,ib0", "^",
        " ",      "eth0 ib0", "eth0/24",  "10.0.0.0/",   "10.0/16",   "10.0.0.0/33",
        "::/129", "::/-1",    "::/64/64", "10.0.0.0/8x", "::/256",    "::/18446744073709551616",
    };

    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        cr_expect_not(interface_list_is_valid(lists[i]), "'%s'", lists[i]);
}

Test(interface_list, nothing_past_the_end_of_a_list_is_read)
{
    static const char list[] =
        " ^ib*, 10.1.0.0/16 "
        ",^fd00::/8,^,an-item-that-is-longer-than-any-interface-name-or-subnet-can-be-by-far";
    const struct ip ip = {.size = 4, .bytes = {10, 1, 0, 1}};

    for (size_t length = 0; length < sizeof list; length++) {
        char *text = against_guard(list, length + 1);
        text[length] = '\0';
        if (interface_list_is_valid(text))
            cr_assert_leq(interface_list_place(text, "eth0", &ip), 0);
    }
    cr_assert_not(interface_list_is_valid(strrchr(list, ',') + 1));
}
