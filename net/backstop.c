/* The receiver's watch over a stream, as a step of the copier. */
#include "net/backstop.h"

#include "net/direct.h"
#include "net/intake.h"

/* About as long as the system calls would take, so that waiting in vain at most doubles the time.
 */
static int64_t patience_for(const struct transfer *fetch)
{
    return 10 * MICROSECOND + (int64_t)min_size(fetch->length / 8, 200 * MICROSECOND);
}

static _Atomic uint64_t *word_of(const struct transfer *fetch)
{
    return &fetch->endpoint->link->theirs->tickets[fetch->message.ticket].claimed;
}

/* A peer's streams go one after another, so any of them counts as a sign of life. */
static bool has_stalled(struct transfer *fetch)
{
    int64_t now = clock_now();

    if (fetch->message.frames_seen != fetch->endpoint->data_frames) {
        fetch->message.frames_seen = fetch->endpoint->data_frames;
        fetch->message.deadline = now + patience_for(fetch);
    }
    return now >= fetch->message.deadline;
}

static bool may_read(struct transfer *fetch)
{
    uint64_t number = fetch->partner;

    if (!fetch->answers && !fetch->endpoint->status)
        fetch->answers = atomic_compare_exchange_strong(word_of(fetch), &number, 0);
    fetch->endpoint->has_overtaken |= fetch->answers;
    return fetch->answers;
}

static size_t watch(struct transfer *fetch)
{
    if (!has_stalled(fetch)) {
        transfer_work(fetch, watch); /* behind the others */
        return 0;
    }

    size_t end = fetch->length - fetch->tail;
    size_t length = min_size(fetch->message.chunk, end - fetch->moved);
    if (!may_read(fetch) || !direct_copy_message(fetch->endpoint, FROM_PEER,
                                                 place_after(fetch->message.remote, end - length),
                                                 fetch->buffer.base + end - length, length)) {
        transfer_rest(fetch); /* the frames have been sent, or are the only way */
        return 0;
    }
    fetch->tail += length;
    if (fetch->moved + fetch->tail == fetch->length)
        transfer_end(fetch, 0);
    return length;
}

void backstop_pull(struct transfer *fetch)
{
    store_relaxed(word_of(fetch), fetch->partner); /* the pull publishes it */
    fetch->has_backstop = true;
    fetch->message.frames_seen = fetch->endpoint->data_frames;
    fetch->message.deadline = clock_after(patience_for(fetch));
    intake_pull(fetch, BY_FRAMES);
    transfer_work(fetch, watch);
}
