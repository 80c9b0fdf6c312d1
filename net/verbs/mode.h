/* The seam between routes and the queues that serve them: how a route gets a send queue, and a
 * number by which the peer can reach it. All else is the same in every mode. */
#ifndef LEAT_NET_VERBS_MODE_H
#define LEAT_NET_VERBS_MODE_H

#include "net/verbs/library.h"
#include "runtime/settings.h"

struct port;
struct rail;
struct route;

struct mode {
    const char *name;
    uint32_t id;      /* both ends of a link must have the same */
    bool signals_all; /* every post ends in a signalled request, so that a route comes to rest */

    /* Optional. Whether a rail can work in this mode. If not, the last error is set. */
    int (*admit)(const struct rail *rail);
    /* The IBV_ODP_SUPPORT_* bits of its queues. */
    uint32_t (*paging)(const struct rail *rail, const struct ibv_device_attr_ex *device);
    /* Optional. The second comes once no route is left, and before the port's own queues go, even
     * if the first has failed or not come. */
    int (*open_port)(struct port *port);
    void (*close_port)(struct port *port);
    /* Optional. An event of one of the port's queue pairs. It may come outside a round. */
    void (*event)(struct port *port, enum ibv_event_type type, uint32_t number);

    /* Sets `local` and `inline_limit`. For messages, the port's pools are open by now. */
    int (*open)(struct route *route);
    /* Once `remote` is known. */
    int (*connect)(struct route *route);
    /* When it returns, the device has let go of all that was posted, and the peer of what a
     * PURPOSE_SERVE route gave it. Completions that still come are ignored. It follows any error.
     */
    void (*close)(struct route *route);

    /* Optional. Whether the route has a send queue to post to now, of ROUTE_DEPTH requests. A post
     * follows a true, and route_resume must follow a false. */
    bool (*borrow)(struct route *route);
    /* With that: all that the route posted has completed. */
    void (*rest)(struct route *route);
    int (*post)(struct route *route, struct ibv_send_wr *requests);
};

extern const struct mode rc_mode, dc_mode;

const struct mode *mode_of(const struct settings *settings);

/* Some providers take 7 to mean for ever. */
enum { MODE_RETRIES = 6 };
/* A packet that finds no buffer goes again every 640 us, for ever. */
enum { MODE_RNR_TIMER = 12, MODE_RNR_RETRIES = 7 };

/* Changes a queue pair's state, along with the attributes in `mask`. */
int mode_modify(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask);

/* The exponent of 4.096 us that a request waits for its acknowledgement: about a second, or less so
 * that all tries fit in half of LEAT_PEER_TIMEOUT. */
static inline uint8_t mode_ack_timeout(const struct settings *settings)
{
    uint8_t exponent = 18;

    while ((MODE_RETRIES + 1) * (UINT64_C(4096) << exponent) > settings->peer_timeout / 2)
        exponent--;
    return exponent;
}

#endif
