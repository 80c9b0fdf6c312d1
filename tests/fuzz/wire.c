/* It reads or writes every byte that it is given, so that a sanitizer checks them. */
#include "tests/fuzz/wire.h"

#include "tests/fuzz/fuzz.h"

enum { ARENA = 32 * 1024 };

struct wire wire;
static struct transport_ops ops;
static struct link_words mine, theirs;
static alignas(CACHE_LINE) char arena[ARENA];

static void touch(enum direction direction, void *local, size_t length)
{
    static char sink[ARENA];

    for (size_t at = 0; at < length && at < 16 * ARENA; at += ARENA) {
        char *part = (char *)local + at;
        memcpy(direction == FROM_PEER ? part : sink, direction == FROM_PEER ? sink : part,
               min_size(length - at, ARENA));
    }
}

static int connect_link(struct transport *transport, int peer, const struct address *address,
                        struct link **link)
{
    (void)transport, (void)peer, (void)address;
    wire.connected = true;
    *link = &wire.link;
    return 0;
}

static void disconnect(struct link *link)
{
    (void)link;
    wire.connected = false;
}

static void note_number(uint64_t number)
{
    if (number >> 63)
        wire.numbers[wire.number_count++ % WIRE_NUMBERS] = number;
}

/* Whatever the peer has said, what this end says must make sense. */
static bool send_frame(struct link *link, struct frame frame, const void *body)
{
    union frame_fields fields;

    (void)link;
    INSIST(wire.connected && frame_decode(frame, body, &fields));
    if (wire.full)
        return false;
    touch(TO_PEER, (void *)body, frame.length);
    if (frame.type == FRAME_ANNOUNCE || frame.type == FRAME_PULL || frame.type == FRAME_PIECE)
        note_number(fields.pull.transfer);
    else if (frame_is_request(frame) || frame.type == FRAME_PUT)
        note_number(frame.word);
    return true;
}

static void *view(struct link *link, struct place place, size_t length)
{
    (void)link;
    return range_fits(place.offset, length, ARENA) ? arena + place.offset : NULL;
}

static bool copy(struct link *link, enum direction direction, uint64_t address, void *local,
                 size_t length)
{
    (void)link;
    touch(direction, local, length);
    return address % 3 != 2;
}

static int expose(struct link *link, struct exposure *exposure, const void *data, size_t length)
{
    (void)link, (void)data;
    exposure->window = (struct window){0, {1}};
    return length % 3 ? 0 : -EOPNOTSUPP;
}

static bool conceal(struct exposure *exposure)
{
    (void)exposure;
    return true;
}

static void post(struct link *link, struct rdma *rdma)
{
    (void)link;
    INSIST(wire.connected && rdma->length && wire.post_count < WIRE_POSTS);
    wire.posts[wire.post_count++] = rdma;
}

static void sever(struct link *link)
{
    (void)link;
}

bool wire_complete(int status)
{
    struct rdma *oldest = wire.posts[0];

    if (!wire.post_count)
        return false;
    memmove(wire.posts, wire.posts + 1, --wire.post_count * sizeof(void *));
    touch(oldest->direction, oldest->local, oldest->length);
    oldest->done(oldest, status);
    return true;
}

void wire_connect(leat_loop *loop, int peer, unsigned offers)
{
    static struct transport transport = {.ops = &ops};
    struct link *link;

    ops = (struct transport_ops){
        .name = "wire", .connect = connect_link, .disconnect = disconnect, .send = send_frame};
    wire = (struct wire){.link = {.ops = &ops, .lifeline = -1}};
    if (offers & (OFFERS_VIEW | OFFERS_COPY)) {
        ops.view = offers & OFFERS_VIEW ? view : NULL;
        ops.copy = offers & OFFERS_COPY ? copy : NULL;
        memset(&mine, 0, sizeof mine);
        memset(&theirs, 0, sizeof theirs);
        wire.link.mine = &mine;
        wire.link.theirs = &theirs;
        wire.link.direct = true;
    } else if (offers & OFFERS_RDMA) {
        ops.expose = expose;
        ops.conceal = conceal;
        ops.post = post;
        ops.sever = sever;
    }
    INSIST(endpoint_accept(&loop->net->station, &transport, peer, &(struct address){0}, &link) ==
           0);
}
