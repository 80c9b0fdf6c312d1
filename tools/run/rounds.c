/* Collects one request from every rank and sends each the whole, a piece at a time as the sockets
 * allow.
 * Invariant: a rank is not read from until its last reply is out. A round therefore cannot complete
 * while the one before is still being sent, and one result buffer is enough. */
#include "tools/run/rounds.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "world/launch.h"

enum phase { ASKING, JOINED, ANSWERING };

struct member {
    int socket;
    enum phase phase;
    bool gone;
    bool garbled; /* its request made no sense, so the start of its next cannot be found */
    size_t moved; /* of the request or the reply */
    struct launch_reply reply;
    struct {
        struct launch_request header;
        char bytes[LAUNCH_MAX_LENGTH];
    } request;
};

struct rounds {
    int epoll;
    int count;
    int joined;
    struct launch_reply fault; /* once set, the answer to every request */
    char *result;
    size_t result_length;
    struct member members[];
};

static int rank_of(const struct rounds *rounds, const struct member *member)
{
    return (int)(member - rounds->members);
}

static void enter(struct rounds *rounds, struct member *member, enum phase phase)
{
    static const uint32_t interest[] = {[ASKING] = EPOLLIN, [JOINED] = 0, [ANSWERING] = EPOLLOUT};

    rounds->joined += (phase == JOINED) - (member->phase == JOINED);
    member->phase = phase;
    member->moved = 0;
    if (!member->gone)
        epoll_ctl(rounds->epoll, EPOLL_CTL_MOD, member->socket,
                  &(struct epoll_event){.events = interest[phase], .data.ptr = member});
}

static void set_fault(struct rounds *rounds, const struct member *member, int status)
{
    if (!rounds->fault.status)
        rounds->fault = (struct launch_reply){.status = status, .rank = rank_of(rounds, member)};
}

static void hang_up(struct rounds *rounds, struct member *member)
{
    member->gone = true;
    epoll_ctl(rounds->epoll, EPOLL_CTL_DEL, member->socket, NULL);
    shutdown(member->socket, SHUT_RDWR);
    if (member->phase != JOINED)
        set_fault(rounds, member, -ECONNABORTED);
}

/* Returns false at the end of the stream. */
static bool receive_request(struct rounds *rounds, struct member *member)
{
    const struct launch_request *header = &member->request.header;

    for (;;) {
        size_t length = sizeof *header;
        if (member->moved >= sizeof *header) {
            member->garbled = header->magic != LAUNCH_MAGIC || header->length > LAUNCH_MAX_LENGTH;
            if (member->garbled)
                set_fault(rounds, member, -EPROTO);
            else
                length += header->length;
        }
        if (member->moved == length) {
            enter(rounds, member, JOINED);
            return true;
        }

        ssize_t got = recv(member->socket, (char *)&member->request + member->moved,
                           length - member->moved, MSG_DONTWAIT);
        if (got <= 0)
            return got < 0 && errno == EAGAIN;
        member->moved += (size_t)got;
    }
}

/* Returns false when the member is of no more use. */
static bool send_reply(struct rounds *rounds, struct member *member)
{
    size_t header = sizeof member->reply;
    size_t length = header + (member->reply.status ? 0 : rounds->result_length);

    while (member->moved < length) {
        bool in_header = member->moved < header;
        const char *next = in_header ? (const char *)&member->reply + member->moved
                                     : rounds->result + (member->moved - header);
        size_t left = (in_header ? header : length) - member->moved;

        ssize_t sent = send(member->socket, next, left, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN;
        member->moved += (size_t)sent;
    }
    enter(rounds, member, ASKING);
    return !member->garbled;
}

static struct launch_reply gather(struct rounds *rounds)
{
    size_t each = rounds->members[0].request.header.length;
    for (int rank = 0; rank < rounds->count; rank++) {
        const struct member *member = &rounds->members[rank];
        if (member->request.header.length != each)
            return (struct launch_reply){.status = -EPROTO, .rank = rank};
        memcpy(rounds->result + (size_t)rank * each, member->request.bytes, each);
    }
    rounds->result_length = (size_t)rounds->count * each;
    return (struct launch_reply){0};
}

/* Answers those who wait, if the round is complete or never can be. */
static void settle(struct rounds *rounds)
{
    if (!rounds->joined || (!rounds->fault.status && rounds->joined < rounds->count))
        return;

    struct launch_reply reply = rounds->fault.status ? rounds->fault : gather(rounds);
    for (int rank = 0; rank < rounds->count; rank++) {
        struct member *member = &rounds->members[rank];
        if (member->phase != JOINED)
            continue;
        member->reply = reply;
        enter(rounds, member, ANSWERING);
        /* It joined this round before it ended, but will not join the next. */
        if (member->gone)
            set_fault(rounds, member, -ECONNABORTED);
    }
}

static void serve(struct rounds *rounds, struct member *member)
{
    /* A member that has joined is watched for nothing but a hang-up. */
    bool open = false;
    if (member->phase == ASKING)
        open = receive_request(rounds, member);
    else if (member->phase == ANSWERING)
        open = send_reply(rounds, member);
    if (!open)
        hang_up(rounds, member);
}

void rounds_serve(struct rounds *rounds)
{
    struct epoll_event events[64];
    int ready = epoll_wait(rounds->epoll, events, sizeof events / sizeof *events, 0);
    for (int i = 0; i < ready; i++)
        serve(rounds, events[i].data.ptr);
    settle(rounds);
}

void rounds_leave(struct rounds *rounds, int rank)
{
    struct member *member = &rounds->members[rank];
    if (member->gone)
        return;
    if (member->phase == ASKING)
        receive_request(rounds, member);
    hang_up(rounds, member);
    settle(rounds);
}

int rounds_fd(const struct rounds *rounds)
{
    return rounds->epoll;
}

struct rounds *rounds_create(const struct ranks *ranks)
{
    size_t count = (size_t)ranks->count;
    struct rounds *rounds = calloc(1, sizeof *rounds + count * sizeof *rounds->members);
    if (!rounds)
        return NULL;
    rounds->count = ranks->count;
    rounds->result = malloc(count * LAUNCH_MAX_LENGTH);
    rounds->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (!rounds->result || rounds->epoll < 0)
        goto fail;

    for (int rank = 0; rank < rounds->count; rank++) {
        struct member *member = &rounds->members[rank];
        member->socket = ranks->each[rank].socket;
        if (epoll_ctl(rounds->epoll, EPOLL_CTL_ADD, member->socket,
                      &(struct epoll_event){.events = EPOLLIN, .data.ptr = member}) < 0)
            goto fail;
    }
    return rounds;

fail:
    rounds_destroy(rounds);
    return NULL;
}

void rounds_destroy(struct rounds *rounds)
{
    if (!rounds)
        return;
    if (rounds->epoll >= 0)
        close(rounds->epoll);
    free(rounds->result);
    free(rounds);
}
