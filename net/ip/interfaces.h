/* This host's addresses: which to offer to peers, and which of a peer's to try. */
#ifndef LEAT_NET_IP_INTERFACES_H
#define LEAT_NET_IP_INTERFACES_H

#include <net/if.h>

#include "net/ip/contact.h"

struct interface {
    char name[IF_NAMESIZE];
    struct ip ip;
    int place; /* in LEAT_TCP_INTERFACES, or -1 if it is left out */
    int speed; /* in Mbit/s, or 0 */
    int order; /* the kernel's */
};

/* Those that are up, best first. Link-local IPv6 addresses mean nothing elsewhere, so are not here.
 */
struct interfaces {
    int count;
    struct interface *all;
};

/* `list` is the value of LEAT_TCP_INTERFACES. */
int interfaces_survey(struct interfaces *interfaces, const char *list);
void interfaces_free(struct interfaces *interfaces);

/* One loopback address, if there is any, and for a job on several hosts the best of the others. */
void interfaces_offer(const struct interfaces *interfaces, bool one_host, struct contact *contact);

/* Whether the list leaves out this address of ours. */
bool interfaces_exclude(const struct interfaces *interfaces, const struct ip *ip);

/* Leaves in a peer's contact the addresses that are worth trying, best first. */
void interfaces_choose(const struct interfaces *interfaces, bool same_host,
                       struct contact *contact);

#endif
