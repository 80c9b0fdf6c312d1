/* The loop over a ring's frames lives above the seam, so that the commonest frame costs no call. */
#include "net/ring_delivery.h"

#include "net/receive.h"
#include "runtime/sanitizer.h"

int ring_deliver(struct ring_end *end, struct link *link, int budget)
{
    struct endpoint *endpoint = link->endpoint;
    int count = 0;

    for (; count < budget && ring_has_frame(end); count++) {
        struct frame frame;
        const void *body = ring_read(end, &frame);

        tsan_acquire(link->tsan_word);
        if (unlikely(!body)) {
            endpoint_fail(endpoint, -EPROTO);
            break;
        }
        if (unlikely(!receive_in_order(endpoint, frame, body)))
            endpoint_deliver(endpoint, frame, body);
        ring_consume(end);
    }
    return count;
}
