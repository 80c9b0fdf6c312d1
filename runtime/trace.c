/* Turning a loop's events into packets, and deciding when to write them.
 *
 * Spans on one of Perfetto's tracks must nest, and futures overlap freely. So each slot of the
 * loop's table has a track, a lane, and Perfetto shows lanes of the same name as one track. */
#include "runtime/trace.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/descriptor.h"
#include "runtime/error.h"
#include "runtime/future.h"
#include "runtime/peer.h"
#include "runtime/trace_file.h"
#include "runtime/trace_format.h"

enum { BUFFER_SIZE = 64 * 1024, MAX_PACKET = 4 * PROTO_MAX_TEXT };

/* How long a loop that is being polled keeps an event to itself. */
#define WRITE_INTERVAL (50 * MILLISECOND)

enum { HANDLER_LANE, FIRST_FUTURE_LANE };
enum lane_state { LANE_UNUSED, LANE_FREE, LANE_IN_SPAN };

/* What an identifier names. */
enum id_kind { ID_RANK, ID_SEQUENCE, ID_LANE, ID_MESSAGE };

struct trace {
    struct source source;
    leat_loop *loop;
    int fd; /* negative once it has stopped */
    pid_t process;
    uint64_t world;
    int self;          /* as a peer */
    uint32_t sequence; /* tells Perfetto whose packets these are */
    int64_t latest;    /* the last time given out */
    int64_t written;   /* on the loop's coarse clock */
    uint8_t *lanes;    /* an enum lane_state for each */
    size_t lane_count;
    uint8_t *cursor, *packet, *body; /* the last two are the starts of the open messages */
    uint8_t buffer[BUFFER_SIZE];
};

/* ---- Writing ---- */

static void stop(struct trace *trace, const char *why)
{
    if (trace->fd >= 0)
        log_write(&trace->loop->log, LOG_WARN, "this loop's timeline in %.200s ends here: %s",
                  trace->loop->settings->trace, why);
    descriptor_close(trace->fd);
    trace->fd = -1;
}

static void flush(struct trace *trace)
{
    size_t length = (size_t)(trace->cursor - trace->buffer);

    trace->cursor = trace->buffer;
    trace->written = clock_coarse();
    if (!length || trace->fd < 0)
        return;

    int status =
        trace_file_append(trace->fd, trace->buffer, length, trace->loop->settings->trace_limit);
    if (status < 0)
        stop(trace, status == -EFBIG ? "the file has reached LEAT_TRACE_LIMIT or ulimit -f"
                                     : strerrordesc_np(-status));
}

static int trace_poll(struct source *source, int budget)
{
    struct trace *trace = CONTAINER_OF(source, struct trace, source);

    (void)budget;
    if (trace->loop->tick - trace->written >= WRITE_INTERVAL)
        flush(trace);
    return 0;
}

static void trace_leave(struct source *source)
{
    flush(CONTAINER_OF(source, struct trace, source));
}

/* A job that hangs is asleep, so all that led to the hang is in the file when it is killed. */
static bool trace_arm(struct source *source)
{
    trace_leave(source);
    return true;
}

static void trace_destroy(struct source *source)
{
    struct trace *trace = CONTAINER_OF(source, struct trace, source);

    flush(trace);
    descriptor_close(trace->fd);
    trace->loop->trace = NULL;
    free(trace->lanes);
    free(trace);
}

static const struct source_ops source_ops = {
    .poll = trace_poll, .arm = trace_arm, .leave = trace_leave, .destroy = trace_destroy};

/* For a program that exits without finalizing. A forked child has a copy of the buffer. */
__attribute__((destructor)) static void flush_at_exit(void)
{
    for (leat_loop *loop = this_thread.held; loop; loop = loop->next_held)
        if (loop->trace && loop->trace->process == getpid())
            flush(loop->trace);
}

int trace_open(leat_loop *loop)
{
    struct trace *trace = calloc(1, sizeof *trace);

    if (!trace)
        return error_set(-ENOMEM, "no memory for LEAT_TRACE");

    int fd = trace_file_open(loop->settings->trace);
    if (fd < 0) {
        free(trace);
        return fd;
    }
    trace->loop = loop;
    trace->fd = fd;
    trace->process = getpid();
    trace->cursor = trace->buffer;
    source_add(loop, &trace->source, &source_ops);
    source_rest(loop, &trace->source, true);
    loop->trace = trace;
    return 0;
}

/* ---- Packets ---- */

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Every loop of the world derives the same identifier for a thing, without being told. */
static uint64_t id_of(const struct trace *trace, enum id_kind kind, int peer, uint64_t number)
{
    return mix(mix(mix(trace->world, kind), (uint64_t)peer), number);
}

static uint64_t message_id(const struct trace *trace, int from, int to, uint32_t number)
{
    return id_of(trace, ID_MESSAGE, from, (uint64_t)to << 32 | number);
}

static void open_packet(struct trace *trace, int64_t time, unsigned body)
{
    if (trace->buffer + BUFFER_SIZE - trace->cursor < MAX_PACKET)
        flush(trace);
    trace->packet = proto_open(&trace->cursor, TRACE_PACKET);
    proto_number(&trace->cursor, PACKET_TIME, (uint64_t)time);
    proto_number(&trace->cursor, PACKET_SEQUENCE, trace->sequence);
    trace->body = proto_open(&trace->cursor, body);
}

static void close_packet(struct trace *trace)
{
    proto_close(&trace->cursor, trace->body);
    proto_close(&trace->cursor, trace->packet);
}

/* The time of day is the one clock that hosts share. It may be set back, but the timeline is not.
 */
int64_t trace_now(leat_loop *loop)
{
    struct trace *trace = loop->trace;
    int64_t now = clock_read(CLOCK_REALTIME);

    return trace->latest = now > trace->latest ? now : trace->latest + 1;
}

void trace_join(leat_loop *loop, uint64_t world)
{
    struct trace *trace = loop->trace;
    char name[48];

    trace->world = world;
    trace->self = leat_peer(loop->log.rank, loop->log.loop);
    trace->sequence =
        (uint32_t)id_of(trace, ID_SEQUENCE, trace->self, 0) | 2; /* 0 and 1 are taken */
    snprintf(name, sizeof name, "rank %d of world %04x", loop->log.rank, (uint16_t)world);
    open_packet(trace, trace_now(loop), PACKET_TRACK);
    proto_number(&trace->cursor, TRACK_ID, id_of(trace, ID_RANK, loop->log.rank, 0));

    uint8_t *process = proto_open(&trace->cursor, TRACK_PROCESS);
    proto_number(&trace->cursor, PROCESS_ID, (uint64_t)trace->process);
    proto_text(&trace->cursor, PROCESS_NAME, name);
    proto_close(&trace->cursor, process);
    close_packet(trace);
}

static void declare_lane(struct trace *trace, size_t lane)
{
    char name[24];

    snprintf(name, sizeof name, "loop %d", peer_loop(trace->self));
    open_packet(trace, trace->latest, PACKET_TRACK);
    proto_number(&trace->cursor, TRACK_ID, id_of(trace, ID_LANE, trace->self, lane));
    proto_number(&trace->cursor, TRACK_PARENT, id_of(trace, ID_RANK, peer_rank(trace->self), 0));
    proto_text(&trace->cursor, TRACK_NAME, name);
    close_packet(trace);
    trace->lanes[lane] = LANE_FREE;
}

/* False if nothing can be recorded there. */
static bool ready_lane(struct trace *trace, size_t lane)
{
    if (trace->fd < 0)
        return false;
    if (lane >= trace->lane_count) {
        size_t count = 2 * (lane + 1);
        uint8_t *lanes = realloc(trace->lanes, count);
        if (!lanes) {
            flush(trace);
            stop(trace, "out of memory");
            return false;
        }
        memset(lanes + trace->lane_count, LANE_UNUSED, count - trace->lane_count);
        trace->lanes = lanes;
        trace->lane_count = count;
    }
    if (trace->lanes[lane] == LANE_UNUSED)
        declare_lane(trace, lane);
    return true;
}

static void open_event(struct trace *trace, size_t lane, enum event_type type, const char *name,
                       int64_t time)
{
    open_packet(trace, time, PACKET_EVENT);
    proto_number(&trace->cursor, EVENT_TYPE, type);
    proto_number(&trace->cursor, EVENT_TRACK, id_of(trace, ID_LANE, trace->self, lane));
    if (name)
        proto_text(&trace->cursor, EVENT_NAME, name);
}

static void note_text(struct trace *trace, const char *name, const char *text)
{
    uint8_t *note = proto_open(&trace->cursor, EVENT_NOTE);

    proto_text(&trace->cursor, NOTE_NAME, name);
    proto_text(&trace->cursor, NOTE_TEXT, text);
    proto_close(&trace->cursor, note);
}

static void note_number(struct trace *trace, const char *name, unsigned style, uint64_t value)
{
    uint8_t *note = proto_open(&trace->cursor, EVENT_NOTE);

    proto_text(&trace->cursor, NOTE_NAME, name);
    proto_number(&trace->cursor, style, value);
    proto_close(&trace->cursor, note);
}

/* ---- Events ---- */

/* False if the future cannot be recorded. */
static bool find_lane(const struct future *future, size_t *lane)
{
    uint32_t slot = load_relaxed(&future->slot);

    *lane = FIRST_FUTURE_LANE + (size_t)slot;
    return slot != TABLE_NONE && ready_lane(future_loop(future)->trace, *lane);
}

void trace_begin(const struct future *future)
{
    leat_loop *loop = future_loop(future);
    struct trace *trace = loop->trace;
    char what[PROTO_MAX_TEXT];
    size_t lane;

    if (!find_lane(future, &lane) || trace->lanes[lane] == LANE_IN_SPAN)
        return;
    trace->lanes[lane] = LANE_IN_SPAN;
    open_event(trace, lane, EVENT_BEGIN, future->operation->name, trace_now(loop));
    if (future->operation->describe) {
        future_describe(future, what, sizeof what);
        note_text(trace, "what", what);
    }
    close_packet(trace);
}

void trace_end(const struct future *future, int status)
{
    leat_loop *loop = future_loop(future);
    struct trace *trace = loop->trace;
    size_t lane;

    trace_begin(future);
    if (!find_lane(future, &lane))
        return;
    trace->lanes[lane] = LANE_FREE;
    open_event(trace, lane, EVENT_END, NULL, trace_now(loop));
    if (future->length)
        note_number(trace, "length", NOTE_NUMBER, future->length);
    if (future->tag)
        note_number(trace, "tag", NOTE_HEXADECIMAL, future->tag);
    if (status < 0)
        note_text(trace, "error", future->reason ? future->reason : leat_strerror(status));
    close_packet(trace);
    /* The program may well abort when it hears of this. */
    if (status < 0 && status != -ECANCELED && status != -ETIMEDOUT)
        flush(trace);
}

/* An arrow between the spans themselves would point backwards whenever the receive came first. So
 * its ends are instants inside them. */
static void mark(const struct future *future, const char *name, uint64_t message, int64_t time)
{
    struct trace *trace = future_loop(future)->trace;
    size_t lane;

    if (!find_lane(future, &lane))
        return;
    open_event(trace, lane, EVENT_INSTANT, name, time);
    proto_fixed64(&trace->cursor, EVENT_FLOW, message);
    close_packet(trace);
}

void trace_sent(const struct future *future, int to, uint32_t number, int64_t time)
{
    const struct trace *trace = future_loop(future)->trace;

    mark(future, "sent", message_id(trace, trace->self, to, number), time);
}

void trace_received(const struct future *future, int from, uint32_t number)
{
    leat_loop *loop = future_loop(future);

    mark(future, "matched", message_id(loop->trace, from, loop->trace->self, number),
         trace_now(loop));
}

void trace_handler_begin(leat_loop *loop, unsigned handler, int from, uint32_t number)
{
    struct trace *trace = loop->trace;
    char name[24];

    if (!ready_lane(trace, HANDLER_LANE))
        return;
    snprintf(name, sizeof name, "handler %u", handler);
    open_event(trace, HANDLER_LANE, EVENT_BEGIN, name, trace_now(loop));
    proto_fixed64(&trace->cursor, EVENT_FLOW, message_id(trace, from, trace->self, number));
    close_packet(trace);
}

void trace_handler_end(leat_loop *loop)
{
    if (!ready_lane(loop->trace, HANDLER_LANE))
        return;
    open_event(loop->trace, HANDLER_LANE, EVENT_END, NULL, trace_now(loop));
    close_packet(loop->trace);
}
