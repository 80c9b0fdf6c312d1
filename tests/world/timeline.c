/* The numbers of the fields are those of Perfetto's trace.proto and the files that it imports. */
#include "tests/world/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { BEGIN = 1, END, INSTANT };
enum { SHORTEST_PACKET = 20 };

struct track {
    uint64_t id;
    char name[32];
    const struct track *parent;
    struct span *open;
    uint64_t time;
};

struct bytes {
    const uint8_t *at, *end;
};

struct field {
    uint64_t number, value;
    struct bytes body;
};

static uint64_t take_varint(struct bytes *bytes)
{
    uint64_t value = 0;

    for (int shift = 0;; shift += 7) {
        CHECK(bytes->at < bytes->end && shift < 64);
        value |= (uint64_t)(*bytes->at & 0x7f) << shift;
        if (*bytes->at++ < 0x80)
            return value;
    }
}

static struct field take_field(struct bytes *bytes)
{
    uint64_t key = take_varint(bytes);
    struct field field = {.number = key >> 3};

    CHECK_LE(key % 8, 2);
    if (key % 8 == 0) {
        field.value = take_varint(bytes);
        return field;
    }

    uint64_t length = key % 8 == 1 ? sizeof field.value : take_varint(bytes);
    CHECK(length <= (uint64_t)(bytes->end - bytes->at));
    field.body = (struct bytes){bytes->at, bytes->at + length};
    if (key % 8 == 1)
        memcpy(&field.value, bytes->at, sizeof field.value);
    bytes->at += length;
    return field;
}

/* All zero if there is none. */
static struct field find(struct bytes message, uint64_t number)
{
    while (message.at != message.end) {
        struct field field = take_field(&message);
        if (field.number == number)
            return field;
    }
    return (struct field){0};
}

static void copy_text(char *text, size_t size, struct field field)
{
    if (field.number)
        snprintf(text, size, "%.*s", (int)(field.body.end - field.body.at), field.body.at);
}

static struct track *find_track(const struct timeline *timeline, uint64_t id)
{
    for (size_t i = 0; i < timeline->track_count; i++)
        if (timeline->tracks[i].id == id)
            return &timeline->tracks[i];
    return NULL;
}

static void read_track(struct timeline *timeline, struct bytes message)
{
    struct field process = find(message, 3);
    struct track *track = &timeline->tracks[timeline->track_count];

    track->id = find(message, 1).value;
    if (process.number) {
        copy_text(track->name, sizeof track->name, find(process.body, 6));
    } else {
        copy_text(track->name, sizeof track->name, find(message, 2));
        track->parent = find_track(timeline, find(message, 5).value);
        CHECK(track->parent && !find_track(timeline, track->id));
    }
    timeline->track_count++;
}

static void read_note(struct span *span, struct bytes note)
{
    char name[16] = "";

    copy_text(name, sizeof name, find(note, 10));
    if (strcmp(name, "what") == 0)
        copy_text(span->what, sizeof span->what, find(note, 6));
    else if (strcmp(name, "error") == 0)
        copy_text(span->error, sizeof span->error, find(note, 6));
    else if (strcmp(name, "tag") == 0)
        span->tag = find(note, 7).value;
    else if (strcmp(name, "length") == 0)
        span->length = find(note, 3).value;
}

static void read_event(struct timeline *timeline, struct bytes event, uint64_t time)
{
    struct track *track = find_track(timeline, find(event, 11).value);
    uint64_t type = find(event, 9).value;

    CHECK(track && track->parent && time >= track->time);
    CHECK_IN(type, BEGIN, INSTANT);
    CHECK(type == BEGIN ? !track->open : track->open != NULL);
    track->time = time;
    if (type == BEGIN) {
        track->open = &timeline->spans[timeline->span_count++];
        *track->open =
            (struct span){.rank = track->parent->name, .loop = track->name, .begin = time};
        copy_text(track->open->name, sizeof track->open->name, find(event, 23));
    }

    struct span *span = track->open;
    while (event.at != event.end) {
        struct field field = take_field(&event);
        if (field.number == 4)
            read_note(span, field.body);
        if (field.number == 47) {
            CHECK(!span->flow);
            span->flow = field.value;
            span->flow_time = time;
        }
    }
    if (type == END) {
        span->end = time;
        track->open = NULL;
    }
}

/* As in Perfetto, an arrow points from the earlier mention of a flow to the later. */
static void draw_arrows(const struct timeline *timeline)
{
    FOR_EACH_SPAN (to, timeline) {
        for (size_t i = 0; to->flow && i < timeline->span_count; i++) {
            struct span *from = &timeline->spans[i];
            if (from->flow != to->flow || from->flow_time >= to->flow_time)
                continue;
            CHECK(!to->from);
            to->from = from;
            from->arrows_out++;
        }
    }
}

struct timeline timeline_read(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct stat status;

    CHECK(file && fstat(fileno(file), &status) == 0);

    size_t size = (size_t)status.st_size, most = size / SHORTEST_PACKET + 1;
    uint8_t *data = malloc(size + 1);
    struct timeline timeline = {.spans = calloc(most, sizeof(struct span)),
                                .tracks = calloc(most, sizeof(struct track))};
    CHECK(data && timeline.spans && timeline.tracks);
    CHECK(fread(data, 1, size, file) == size && fclose(file) == 0);
    for (struct bytes rest = {data, data + size}; rest.at != rest.end;) {
        struct field packet = take_field(&rest), event = find(packet.body, 11);
        CHECK(packet.number == 1 && find(packet.body, 10).value);
        if (event.number)
            read_event(&timeline, event.body, find(packet.body, 8).value);
        else
            read_track(&timeline, find(packet.body, 60).body);
    }
    free(data);
    draw_arrows(&timeline);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->spans);
    free(timeline->tracks);
}
