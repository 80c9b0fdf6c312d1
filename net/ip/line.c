/* The life of a switchboard and of its lines, and watching those for signs of life. */
#include "net/ip/line.h"

#include <errno.h>

#include "runtime/error.h"

static int find_addresses(struct switchboard *board)
{
    const char *list = board->loop->settings->tcp_interfaces, *name = board->transport->ops->name;
    const struct contact *contact = &board->contact;
    bool one_host = board->station->job->one_host;
    int status = interfaces_survey(&board->interfaces, list);

    if (status < 0)
        return error_set(status, "the %s transport cannot list this host's addresses: %s", name,
                         leat_strerror(status));
    interfaces_offer(&board->interfaces, one_host, &board->contact);
    if (one_host && !contact->count)
        return error_set(-EADDRNOTAVAIL, "the %s transport needs the loopback interface to be up",
                         name);
    if (!one_host && (!contact->count || ip_is_loopback(&contact->entries[contact->count - 1].ip)))
        return error_set(-EADDRNOTAVAIL,
                         "the job is on several hosts, and this one has no address but loopback "
                         "that is up and that LEAT_TCP_INTERFACES=%.200s allows; see leat-info",
                         list);
    return 0;
}

int switchboard_open(struct switchboard *board, const struct switchboard_ops *ops,
                     struct transport *transport, struct station *station)
{
    *board = (struct switchboard){
        .ops = ops, .transport = transport, .station = station, .loop = station->loop};
    list_init(&board->lines);

    int status = find_addresses(board);
    if (status == 0 && (status = listener_open(board)) < 0)
        error_write("the %s transport cannot listen: %s", transport->ops->name,
                    leat_strerror(status));
    if (status < 0)
        interfaces_free(&board->interfaces);
    return status;
}

void switchboard_close(struct switchboard *board)
{
    listener_close(board);
    timer_stop(&board->loop->timers, &board->checkup);
    interfaces_free(&board->interfaces);
}

size_t switchboard_advertise(const struct switchboard *board, uint8_t *contact)
{
    return contact_encode(&board->contact, peer_loop(board->station->peer),
                          board->station->job->loops, contact);
}

int line_open(struct line *line, struct switchboard *board, struct link *link, int peer,
              const struct address *address, struct section contact)
{
    *line = (struct line){.link = link, .board = board, .peer = peer, .socket = -1};

    int status = address ? dial_start(line, &address->identity, contact) : 0;
    if (status == 0)
        list_append(&board->lines, &line->node);
    return status;
}

static void end_dial(struct line *line)
{
    if (line->dial)
        dial_free(line->dial);
    line->dial = NULL;
}

void line_close(struct line *line)
{
    end_dial(line);
    list_remove(&line->node);
}

struct greeting line_greeting(const struct switchboard *board, enum greeting_kind kind, int peer)
{
    return (struct greeting){.kind = kind,
                             .timeout = (uint32_t)(switchboard_timeout(board) / MILLISECOND),
                             .from = board->station->peer,
                             .to = peer};
}

static void check_up(struct timer *timer)
{
    struct switchboard *board = CONTAINER_OF(timer, struct switchboard, checkup);
    int64_t now = clock_now(), timeout = switchboard_timeout(board);

    LIST_FOR_EACH (node, &board->lines) {
        struct line *line = CONTAINER_OF(node, struct line, node);
        if (line->socket >= 0 &&
            pulse_has_stopped(&line->pulse, line->socket, now, line->timeout)) {
            line->silent = true;
            shutdown(line->socket, SHUT_RD);
        }
    }
    if (!list_empty(&board->lines))
        timer_start(&board->loop->timers, timer, now + pulse_interval(timeout), check_up);
}

void line_establish(struct line *line, int socket, const struct greeting *theirs)
{
    struct switchboard *board = line->board;
    int64_t timeout = switchboard_timeout(board), their_timeout = theirs->timeout * MILLISECOND;

    end_dial(line);
    line->socket = socket;
    line->link->tentative = false;
    /* A dialler probes by its own timeout until it has read the welcome. */
    line->timeout =
        theirs->kind == GREETING_HELLO && their_timeout > timeout ? their_timeout : timeout;
    socket_tune(socket, their_timeout < timeout ? their_timeout : timeout);
    if (!timer_running(&board->checkup))
        timer_start(&board->loop->timers, &board->checkup, clock_after(pulse_interval(timeout)),
                    check_up);
    endpoint_confirm(line->link->endpoint);
    board->ops->established(line);
}
