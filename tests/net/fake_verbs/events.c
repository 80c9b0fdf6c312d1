/* Completion queues, their channels, and asynchronous events. */
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/net/fake_verbs/fabric.h"

struct mailbox *mailbox_open(void)
{
    int fd = eventfd(0, EFD_CLOEXEC);

    if (fd < 0)
        return NULL;
    struct mailbox *mailbox = TAKE(mailboxes);
    mailbox->fd = fd;
    mailbox->count = 0;
    mailbox->readable = false;
    return mailbox;
}

void mailbox_close(struct mailbox *mailbox, const char *call)
{
    free_slot(&mailbox->slot, call);
    close(mailbox->fd);
}

/* Only the owner has the descriptor, so anyone else has to ask its thread. */
static void show(struct mailbox *mailbox)
{
    eventfd_t ignored;

    if (mailbox->readable == (mailbox->count > 0))
        return;
    if (mailbox->slot.owner != self) {
        fabric->processes[mailbox->slot.owner].owes = true;
        adapter_wake(mailbox->slot.owner);
        return;
    }
    mailbox->readable = mailbox->count > 0;
    REQUIRE(
        !(mailbox->readable ? eventfd_write(mailbox->fd, 1) : eventfd_read(mailbox->fd, &ignored)),
        "an event descriptor has been closed or read");
}

void mailboxes_catch_up(void)
{
    if (!fabric->processes[self].owes)
        return;
    fabric->processes[self].owes = false;
    for (int i = 1; i < SLOTS_IN(mailboxes) && fabric->mailboxes[i].slot.lives; i++)
        if (fabric->mailboxes[i].slot.owner == self)
            show(&fabric->mailboxes[i]);
}

static void deposit(struct mailbox *mailbox, struct ibv_async_event event)
{
    REQUIRE(mailbox->count < MAX_EVENTS, "%d events are unread", MAX_EVENTS);
    mailbox->events[mailbox->count++] = event;
    show(mailbox);
}

static void withdraw(struct mailbox *mailbox, const void *object)
{
    int kept = 0;

    for (int i = 0; i < mailbox->count; i++)
        if ((void *)mailbox->events[i].element.qp != object)
            mailbox->events[kept++] = mailbox->events[i];
    mailbox->count = kept;
    show(mailbox);
}

/* Blocks, outside the lock, unless the descriptor has been made not to. */
static bool collect(struct mailbox *mailbox, struct ibv_async_event *event)
{
    while (!mailbox->count) {
        struct pollfd wait = {.fd = mailbox->fd, .events = POLLIN};
        if (fcntl(wait.fd, F_GETFL) & O_NONBLOCK) {
            errno = EAGAIN;
            return false;
        }
        leave(0);
        poll(&wait, 1, -1);
        enter();
    }
    *event = mailbox->events[0];
    memmove(mailbox->events, mailbox->events + 1, --mailbox->count * sizeof *event);
    show(mailbox);
    return true;
}

void raise_event(int context, struct ibv_async_event event)
{
    deposit(&fabric->mailboxes[fabric->contexts[context].mailbox], event);
}

void withdraw_events(int context, const void *object)
{
    withdraw(&fabric->mailboxes[fabric->contexts[context].mailbox], object);
}

static struct slot *subject_of(const struct ibv_async_event *event)
{
    if (event->event_type == IBV_EVENT_PORT_ERR || event->event_type == IBV_EVENT_PORT_ACTIVE)
        return NULL;
    return &OWN(qp, ex, event->element.qp)->slot;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    enter();
    if (!collect(&fabric->mailboxes[OWN(context, verbs.context, context)->mailbox], event))
        return leave(-1);
    if (subject_of(event))
        subject_of(event)->events++;
    if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
        OWN(qp, ex, event->element.qp)->may_receive = false;
    return leave(0);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    enter();
    REQUIRE(!subject_of(event) || subject_of(event)->events--, "an event acknowledged twice");
    leave(0);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    enter();
    int error = refusal(__func__);
    struct mailbox *mailbox = error ? NULL : mailbox_open();
    if (!mailbox)
        return leave_with(error ? error : errno);
    OWN(context, verbs.context, context)->slot.users++;
    mailbox->channel = (struct ibv_comp_channel){.context = context, .fd = mailbox->fd};
    return leave_made(&mailbox->channel);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    enter();
    mailbox_close(OWN(mailbox, channel, channel), __func__);
    OWN(context, verbs.context, channel->context)->slot.users--;
    return leave(0);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    enter();
    REQUIRE(cqe > 0 && cqe <= MAX_CQE && comp_vector == 0, "a CQ of %d entries, on vector %d", cqe,
            comp_vector);
    int error = refusal(__func__);
    if (error)
        return leave_with(error);

    struct cq *cq = TAKE(cqs);
    cq->ibv = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    cq->mailbox = channel ? INDEX_IN(mailboxes, OWN(mailbox, channel, channel)) : 0;
    cq->handle = &cq->ibv;
    cq->armed = false;
    cq->count = cq->first = 0;
    fabric->mailboxes[cq->mailbox].slot.users++;
    OWN(context, verbs.context, context)->slot.users++;
    return leave_made(&cq->ibv);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    enter();
    struct cq *own = OWN(cq, ibv, cq);
    free_slot(&own->slot, __func__);
    withdraw(&fabric->mailboxes[own->mailbox], cq);
    fabric->mailboxes[own->mailbox].slot.users--;
    OWN(context, verbs.context, cq->context)->slot.users--;
    return leave(0);
}

static struct completion *entry_at(struct cq *cq, unsigned position)
{
    return &cq->entries[(cq->first + position) % (unsigned)cq->ibv.cqe];
}

void complete(int cq, struct completion completion)
{
    struct cq *queue = &fabric->cqs[cq];
    struct ibv_wc valid = completion.wc;

    REQUIRE(queue->count < (unsigned)queue->ibv.cqe, "a CQ of %d entries overran", queue->ibv.cqe);
    if (valid.status != IBV_WC_SUCCESS) {
        /* The rest is undefined, and here as misleading as it can be. */
        memset(&completion.wc, 0xa5, sizeof valid);
        completion.wc.opcode = completion.of_send ? IBV_WC_RECV : IBV_WC_SEND;
        completion.wc.wr_id = valid.wr_id;
        completion.wc.status = valid.status;
        completion.wc.qp_num = valid.qp_num;
    }
    *entry_at(queue, queue->count) = completion;
    queue->count++;
    if (queue->armed) {
        queue->armed = false;
        deposit(&fabric->mailboxes[queue->mailbox],
                (struct ibv_async_event){.element.cq = queue->handle});
    }
}

static void purge(struct cq *cq, const struct qp *qp)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < cq->count; i++) {
        const struct completion *entry = entry_at(cq, i);
        if (entry->qp != INDEX_IN(qps, qp)) {
            *entry_at(cq, kept++) = *entry;
        } else if (!entry->of_send) {
            fabric->srqs[qp->srq].unpolled--;
            fabric->srqs[qp->srq].leaky = true;
        }
    }
    cq->count = kept;
}

/* As mlx5 does when a queue pair is reset or destroyed. */
void purge_completions(struct qp *qp)
{
    purge(&fabric->cqs[qp->send_cq], qp);
    purge(&fabric->cqs[qp->receive_cq], qp);
}

int poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *wcs)
{
    struct cq *own = OWN(cq, ibv, cq);
    int count = 0;

    if (!own->count && !fabric->processes[self].has_work)
        return 0;
    enter();
    if (fabric->processes[self].has_work)
        wire_run(own->armed ? PROMPT : LAZY);
    for (; count < capacity && own->count; own->first++, own->count--) {
        const struct completion *entry = entry_at(own, 0);
        struct qp *qp = &fabric->qps[entry->qp];
        if (entry->of_send)
            retire(qp, entry->retires, entry->wc.status == IBV_WC_SUCCESS);
        else
            fabric->srqs[qp->srq].unpolled--;
        wcs[count++] = entry->wc;
    }
    own->first = own->count ? own->first % (unsigned)cq->cqe : 0;
    return leave(count);
}

/* Entries that are there already raise no event. */
int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    enter();
    struct cq *own = OWN(cq, ibv, cq);
    REQUIRE(own->mailbox, "ibv_req_notify_cq on a CQ with no channel");
    REQUIRE(!solicited_only, "solicited events are not modelled");
    wire_run(PROMPT);
    own->armed = true;
    return leave(0);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct ibv_async_event event;

    enter();
    if (!collect(OWN(mailbox, channel, channel), &event))
        return leave(-1);
    *cq = event.element.cq;
    *cq_context = (*cq)->cq_context;
    OWN(cq, ibv, *cq)->slot.events++;
    return leave(0);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    enter();
    struct slot *slot = &OWN(cq, ibv, cq)->slot;
    REQUIRE(nevents <= slot->events, "more CQ events acknowledged than delivered");
    slot->events -= nevents;
    leave(0);
}
