/* Passes each frame that comes in to the protocol that it belongs to. */
#include "net/atomic.h"
#include "net/flow.h"
#include "net/intake.h"
#include "net/receive.h"
#include "net/region_service.h"
#include "net/rendezvous.h"
#include "net/supply.h"

/* Returns false for a frame that makes no sense. */
static NOINLINE bool dispatch(struct endpoint *endpoint, struct frame frame, const char *body)
{
    union frame_fields fields;

    if (!frame_decode(frame, body, &fields))
        return false;
    switch ((enum frame_type)frame.type) {
    case FRAME_ANNOUNCE:
        return receive_on_announce(endpoint, frame, &fields.announce);
    case FRAME_WITHDRAW:
        receive_on_withdraw(endpoint, frame.word);
        return true;
    case FRAME_HELP:
        return rendezvous_on_help(endpoint, frame.word, &fields.help);
    case FRAME_PULL:
        return supply_on_pull(endpoint, frame.word, &fields.pull);
    case FRAME_PIECE:
        return intake_on_piece(endpoint, frame.word, &fields.piece);
    case FRAME_RELEASE:
        return supply_on_release(endpoint, frame.word, fields.release.position);
    case FRAME_DATA:
        return intake_on_data(endpoint, frame, body);
    case FRAME_DONE:
        return transfer_on_done(endpoint, frame.word, (int)fields.done.status);
    case FRAME_GET:
        service_on_get(endpoint, frame.word, &fields.access);
        return true;
    case FRAME_PUT:
        service_on_put(endpoint, frame.word, &fields.access);
        return true;
    case FRAME_PUT_OFFER:
        service_on_put_offer(endpoint, frame.word, &fields.access);
        return true;
    case FRAME_PUT_DATA:
        return service_on_put_data(endpoint, frame.word, body, frame.length);
    case FRAME_FETCH_ADD:
    case FRAME_COMPARE_SWAP:
        atomic_on_request(endpoint, frame, &fields.atomic);
        return true;
    case FRAME_CREDIT:
        flow_on_credit(endpoint, &fields.credit, frame.word != 0);
        return true;
    case FRAME_ABORT:
        endpoint->aborted[frame.lane] = true;
        collectives_on_abort(&endpoint->net->collectives[frame.lane], frame.word);
        return true;
    case FRAME_GOODBYE:
        endpoint->departed = true;
        return true;
    default:
        return false;
    }
}

NOINLINE void endpoint_deliver(struct endpoint *endpoint, struct frame frame, const void *body)
{
    if (unlikely(endpoint->status))
        return;

    /* An eager frame has no fields to decode. */
    bool eager = frame.type == FRAME_EAGER && frame.lane < LANES && frame.length <= FRAME_MAX_EAGER;
    if (!(eager ? receive_on_eager(endpoint, frame, body) : dispatch(endpoint, frame, body)))
        endpoint_fail(endpoint, -EPROTO, NULL);
}

void *endpoint_landing(struct endpoint *endpoint, struct frame frame)
{
    if (endpoint->status)
        return NULL;
    return frame.type == FRAME_DATA ? intake_landing(endpoint, frame.word, frame.length)
                                    : service_put_landing(endpoint, frame.word, frame.length);
}

void endpoint_landed(struct endpoint *endpoint, struct frame frame)
{
    if (frame.type == FRAME_DATA)
        intake_landed(transfer_find(endpoint, frame.word), frame.length);
    else
        service_put_landed(endpoint, frame.length);
}
