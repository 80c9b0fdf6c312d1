/* Sending, reading and checking a greeting. */
#include "net/ip/greeting.h"

#include <errno.h>
#include <sys/socket.h>

static bool is_for(const struct greeting *greeting, int self)
{
    return greeting->magic == GREETING_MAGIC && greeting->version == WIRE_VERSION &&
           greeting->to == self && greeting->timeout >= 1000;
}

bool greeting_is_hello(const struct greeting *greeting, const struct job *job, int self)
{
    return is_for(greeting, self) && greeting->kind == GREETING_HELLO &&
           job_admits(job, greeting->proof) && greeting->from != self &&
           job_has_peer(job, greeting->from);
}

bool greeting_answers(const struct greeting *greeting, int self, int peer, uint64_t name)
{
    return is_for(greeting, self) && greeting->kind != GREETING_HELLO &&
           greeting->kind < GREETING_KINDS && greeting->from == peer && greeting->proof[0] == name;
}

int greeting_send(int socket, struct greeting greeting)
{
    greeting.magic = GREETING_MAGIC;
    greeting.version = WIRE_VERSION;

    ssize_t sent = send(socket, &greeting, sizeof greeting, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EPIPE ? -ECONNRESET : -errno;
    return sent == sizeof greeting ? 0 : -ENOBUFS;
}

int greeting_read(int socket, struct greeting_reader *reader)
{
    ssize_t length = recv(socket, (char *)&reader->greeting + reader->length,
                          sizeof reader->greeting - reader->length, MSG_DONTWAIT);

    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        return -ECONNRESET;
    if (length > 0)
        reader->length += (size_t)length;
    return reader->length == sizeof reader->greeting ? 0 : -EAGAIN;
}
