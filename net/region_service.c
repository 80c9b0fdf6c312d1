/* Host memory is checked anew for every frame, so a deregistration never waits for more than one,
 * and a transfer that it interrupts ends -ESTALE. A device's copies cannot be interrupted, so its
 * memory is guarded for the whole transfer. */
#include "net/region_service.h"

#include "net/bytes.h"
#include "net/direct.h"
#include "net/intake.h"
#include "net/outbox.h"
#include "net/supply.h"

/* ---- Other kinds ---- */

/* Lends the transfer the region's memory. If false, it has refused the request and is gone. */
static bool borrow_region(struct transfer *transfer, const struct access_body *access,
                          enum direction direction)
{
    struct memory *memory = transfer->endpoint->net->station.memory;
    const struct leat_region *region = regions_find(&memory->regions, (uint32_t)access->index);

    transfer->guarded = true;
    guard_enter(&transfer->region.in_use, access->generation);
    guard_add(&memory->regions, &transfer->region.guard, &transfer->region.in_use, NULL);

    int status = region_check(region, access->generation, right_for(direction), access->offset,
                              access->length);
    if (status == 0 && access->length) {
        transfer->buffer.base = (char *)(uintptr_t)(region->place.address + access->offset);
        transfer->buffer.kind = memory->kinds.by_id[region->kind];
        return true;
    }
    outbox_send_done(transfer->endpoint, transfer->partner, status ? status : -EINVAL, NULL, 0);
    transfer_end(transfer, 0);
    return false;
}

/* NULL if it has refused the request. */
static struct transfer *create(struct endpoint *endpoint, uint64_t partner, size_t length)
{
    struct transfer *transfer = transfer_create(endpoint, NULL, host_buffer(NULL), length);

    if (transfer)
        transfer->partner = partner;
    else
        outbox_send_done(endpoint, partner, -ENOMEM, NULL, 0);
    return transfer;
}

void service_on_put_offer(struct endpoint *endpoint, uint64_t partner,
                          const struct access_body *access)
{
    struct transfer *put = create(endpoint, partner, access->length);

    if (put && borrow_region(put, access, TO_PEER)) {
        put->is_put = true;
        intake_pull(put, BY_GRANT);
    }
}

/* ---- Host memory ---- */

/* Finds where an access begins. Whatever the status, guard_leave must follow. */
static int enter_region(struct net *net, const struct access_body *access, enum direction direction,
                        void **bytes)
{
    const struct leat_region *region =
        regions_find(&net->station.memory->regions, (uint32_t)access->index);

    guard_enter(&net->in_use, access->generation);
    int status = region_check(region, access->generation, right_for(direction), access->offset,
                              access->length);
    if (status == 0 && access->length && region->kind != LEAT_HOST)
        status = -EOPNOTSUPP;
    *bytes = status == 0 ? (void *)(uintptr_t)(region->place.address + access->offset) : NULL;
    return status;
}

static size_t serve_get_step(struct transfer *get)
{
    struct endpoint *endpoint = get->endpoint;
    struct access_body rest = get->served;
    rest.offset += get->moved;
    rest.length -= get->moved;

    size_t length = endpoint_stream_length(endpoint, rest.length);
    struct frame frame = {.type = FRAME_DATA, .length = (uint32_t)length, .word = get->partner};
    void *bytes;
    int status = enter_region(endpoint->net, &rest, FROM_PEER, &bytes);
    bool blocked = status == 0 && !endpoint_send(endpoint, frame, bytes);

    guard_leave(&endpoint->net->in_use);
    if (blocked)
        return 0;
    if (status < 0)
        outbox_send_done(endpoint, get->partner, status, NULL, 0);
    if (status < 0 || (get->moved += length) == get->length)
        transfer_end(get, status);
    return sizeof frame + length;
}

void service_on_get(struct endpoint *endpoint, uint64_t partner, const struct access_body *access)
{
    struct transfer *get = create(endpoint, partner, access->length);
    void *bytes;

    if (!get)
        return;

    bool is_host = enter_region(endpoint->net, access, FROM_PEER, &bytes) != -EOPNOTSUPP;
    guard_leave(&endpoint->net->in_use);
    if (is_host) {
        get->served = *access;
        transfer_stream(get, serve_get_step);
    } else if (borrow_region(get, access, FROM_PEER)) {
        supply_begin(get, BY_GRANT);
    }
}

/* After enter_region, and whatever was to be written. */
static void advance_put(struct endpoint *endpoint, size_t length, int status)
{
    struct access_body *rest = &endpoint->put;
    uint64_t partner = endpoint->put_number;

    guard_leave(&endpoint->net->in_use);
    rest->offset += length;
    rest->length -= length;
    if (status < 0 || !rest->length) {
        endpoint->put_number = 0;
        outbox_send_done(endpoint, partner, status, NULL, 0);
    }
}

bool service_on_put_data(struct endpoint *endpoint, uint64_t partner, const void *data,
                         size_t length)
{
    void *bytes;

    if (partner != endpoint->put_number)
        return true; /* sent before our refusal arrived */
    if (length > endpoint->put.length)
        return false;

    int status = enter_region(endpoint->net, &endpoint->put, TO_PEER, &bytes);
    if (status == 0)
        copy_bytes(bytes, data, length);
    advance_put(endpoint, length, status);
    return true;
}

void *service_put_landing(struct endpoint *endpoint, uint64_t partner, size_t length)
{
    void *bytes;

    if (partner != endpoint->put_number || length > endpoint->put.length)
        return NULL;
    enter_region(endpoint->net, &endpoint->put, TO_PEER, &bytes);
    if (!bytes)
        guard_leave(&endpoint->net->in_use);
    return bytes;
}

void service_put_landed(struct endpoint *endpoint, size_t length)
{
    advance_put(endpoint, length, 0);
}

void service_on_put(struct endpoint *endpoint, uint64_t partner, const struct access_body *access)
{
    endpoint->put = *access;
    endpoint->put_number = partner;
    if (!access->length)
        service_on_put_data(endpoint, partner, NULL, 0);
}
