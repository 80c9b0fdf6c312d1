/* Perfetto's own format: protocol buffers, of which this is all that a timeline needs. A trace is
 * any sequence of packets, so loops may append theirs in any order, and files may be joined. */
#ifndef LEAT_RUNTIME_TRACE_FORMAT_H
#define LEAT_RUNTIME_TRACE_FORMAT_H

#include <string.h>

#include "runtime/compiler.h"

/* The numbers of fields, by the message that they are in. */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_TRACK = 60 };
enum { TRACK_ID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_PARENT = 5 };
enum { PROCESS_ID = 1, PROCESS_NAME = 6 };
enum { EVENT_NOTE = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_NAME = 23, EVENT_FLOW = 47 };
enum { NOTE_NUMBER = 3, NOTE_TEXT = 6, NOTE_HEXADECIMAL = 7, NOTE_NAME = 10 };

enum event_type { EVENT_BEGIN = 1, EVENT_END, EVENT_INSTANT };
enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES };

enum { PROTO_MAX_TEXT = 200 };

/* Each of these writes at the cursor and moves it on. The caller sees to it that there is room. */

static inline void proto_varint(uint8_t **cursor, uint64_t value)
{
    uint8_t *at = *cursor;

    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    *cursor = at;
}

static inline void proto_key(uint8_t **cursor, unsigned field, enum wire_type type)
{
    proto_varint(cursor, field << 3 | type);
}

static inline void proto_number(uint8_t **cursor, unsigned field, uint64_t value)
{
    proto_key(cursor, field, WIRE_VARINT);
    proto_varint(cursor, value);
}

static inline void proto_fixed64(uint8_t **cursor, unsigned field, uint64_t value)
{
    proto_key(cursor, field, WIRE_FIXED64);
    for (int shift = 0; shift < 64; shift += 8)
        *(*cursor)++ = (uint8_t)(value >> shift);
}

static inline void proto_text(uint8_t **cursor, unsigned field, const char *text)
{
    size_t length = min_size(strlen(text), PROTO_MAX_TEXT);

    proto_key(cursor, field, WIRE_BYTES);
    proto_varint(cursor, length);
    memcpy(*cursor, text, length);
    *cursor += length;
}

/* Begins a message of less than 16 KiB inside another, and returns where its fields start. */
static inline uint8_t *proto_open(uint8_t **cursor, unsigned field)
{
    proto_key(cursor, field, WIRE_BYTES);
    return *cursor += 2;
}

/* The length always takes two bytes, which the format allows, so that nothing has to move. */
static inline void proto_close(uint8_t *const *cursor, uint8_t *start)
{
    size_t length = (size_t)(*cursor - start);

    start[-2] = (uint8_t)(length | 0x80);
    start[-1] = (uint8_t)(length >> 7);
}

#endif
