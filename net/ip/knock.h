/* A listener whose queue is full drops connections without a word, just as a cut link does. A knock
 * at a closed port of the same host tells the two apart, since a kernel refuses that at once. */
#ifndef LEAT_NET_IP_KNOCK_H
#define LEAT_NET_IP_KNOCK_H

#include "runtime/interface_list.h"

struct knock {
    int socket; /* or negative */
    int unanswered;
    int64_t due;
};

enum knock_verdict { KNOCK_UNDECIDED, KNOCK_ANSWERED, KNOCK_SILENCE };

/* Does nothing if it has begun already. Its socket must be -1 at first. */
void knock_begin(struct knock *knock, int64_t now, int64_t timeout);

/* Once it is due: looks for an answer, and knocks again if there is none. Asked on time, it decides
 * well within the timeout; time that the loop spends elsewhere does not count. */
enum knock_verdict knock_again(struct knock *knock, const struct ip *ip, uint16_t port, int64_t now,
                               int64_t timeout);

void knock_end(struct knock *knock);

#endif
