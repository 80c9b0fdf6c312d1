/* The frames that loops exchange: a fixed head, and a body whose form depends on the type.
 * A link delivers them whole and in order. Numbers are in the host's byte order. */
#ifndef LEAT_NET_FRAME_H
#define LEAT_NET_FRAME_H

#include "net/grant.h"
#include "runtime/compiler.h"

enum frame_type {
    /*                 word                  body */
    FRAME_EAGER,    /* the tag               the message */
    FRAME_ANNOUNCE, /* the tag               announce_body: a message that stays with its sender */
    FRAME_WITHDRAW, /* the sender's transfer none: forget that announcement */
    FRAME_HELP,     /* your transfer         help_body: copy chunks of it to this place */
    FRAME_PULL,     /* your transfer         pull_body: supply it */
    FRAME_DATA,     /* your transfer         its next bytes */
    FRAME_DONE,     /* your transfer         done_body */
    FRAME_GET,      /* my transfer           access_body */
    FRAME_PUT,      /* my transfer           access_body; one put is open at a time */
    FRAME_PUT_DATA, /* my transfer           the next bytes of the open put */
    FRAME_CREDIT,   /* 1 if I am dry         credit_body */
    FRAME_ABORT,    /* 0, or a disputed tag  none: I take no more part in this lane's collectives */
    FRAME_GOODBYE,  /* unused                none: all are in finalize; my leaving is no death */
    FRAME_FETCH_ADD,    /* my transfer           atomic_body; the old value comes back as data */
    FRAME_COMPARE_SWAP, /* my transfer           the same */
    FRAME_PIECE,        /* your transfer         piece_body: read these bytes of it */
    FRAME_RELEASE,      /* your transfer         release_body: I have read all before there */
    FRAME_PUT_OFFER,    /* my transfer           access_body: pull it into your region */
    FRAME_TYPES
};

/* How a transfer's bytes may be supplied, from the worst to the best. */
enum means {
    BY_FRAMES,
    BY_STAGES, /* grants of pieces that have been packed into pool memory */
    BY_GRANT,  /* one, of the bytes as they lie */
    NOT_ASKED
};

/* Messages match, and wait, only within their lane. */
enum lane { LANE_TAGGED, LANE_COLLECTIVE, LANE_FINALIZE, LANE_ACTIVE, LANES };

static inline bool lane_is_for_collectives(enum lane lane)
{
    return lane == LANE_COLLECTIVE || lane == LANE_FINALIZE;
}

enum { FRAME_MAX_BODY = 32 * 1024, FRAME_INLINE_BODY = 104, NO_TICKET = 0xffff };

/* For an eager frame, on a link that has `long_eager`. */
enum { FRAME_MAX_EAGER = 128 * 1024 };

struct frame {
    union {
        struct {
            uint8_t type;
            uint8_t lane;
            uint16_t ticket; /* of an announcement; in data, 1 if a backstop may overtake it */
            uint32_t length; /* of the body */
        };
        uint64_t head; /* those four, to be copied as one */
    };
    uint64_t word;
};

struct announce_body {
    uint64_t transfer;
    uint64_t length;
    struct grant grant;
};

struct piece_body {
    uint64_t transfer;
    uint64_t start, length;
    uint64_t means; /* of the request that it answers */
    struct grant grant;
};

struct release_body {
    uint64_t position;
};

struct help_body {
    struct place place;
    uint64_t length, chunk;
};

struct pull_body {
    uint64_t transfer;
    uint64_t start, length; /* the second is that of the whole transfer */
    uint32_t means;
    uint32_t has_backstop;
};

struct done_body {
    int64_t status;
};

struct access_body {
    uint64_t generation, index;
    uint64_t offset, length;
};

struct atomic_body {
    uint64_t generation, index;
    uint64_t offset;
    uint64_t operand, expected;
};

struct credit_body {
    uint64_t eager, announce, active;
};

/* The body of a frame that carries no payload. */
union frame_fields {
    struct announce_body announce;
    struct piece_body piece;
    struct release_body release;
    struct help_body help;
    struct pull_body pull;
    struct done_body done;
    struct access_body access;
    struct atomic_body atomic;
    struct credit_body credit;
};

/* Whether its body is the next bytes of a transfer, and so means the same when cut in pieces. */
static inline bool frame_is_stream(struct frame frame)
{
    return frame.type == FRAME_DATA || frame.type == FRAME_PUT_DATA;
}

/* Whether a future of its sender stays pending at least until it has left. */
static inline bool frame_is_request(struct frame frame)
{
    return frame.type == FRAME_EAGER || frame.type == FRAME_ANNOUNCE || frame.type == FRAME_GET ||
           frame.type == FRAME_PUT_OFFER || frame.type == FRAME_FETCH_ADD ||
           frame.type == FRAME_COMPARE_SWAP;
}

/* A pure decoder: checks all that can be checked without state, and copies the fields out. */
bool frame_decode(struct frame frame, const void *body, union frame_fields *fields);

#endif
