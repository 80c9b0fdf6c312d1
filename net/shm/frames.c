/* Frames through the rings, and who wakes whom.
 *
 * Rings that were active lately are polled directly. To retire one, the consumer sets its doorbell
 * flag, fences, and looks once more. The producer stores a frame, fences, and reads the flag; if it
 * is set, it clears it and sets a bit on the consumer's board. To sleep is to retire every ring and
 * mark the board, and only a producer that finds that mark makes a system call. */
#include <errno.h>
#include <sys/socket.h>

#include "net/ring_delivery.h"
#include "net/shm/state.h"
#include "runtime/sanitizer.h"

enum { QUIET_POLLS_TO_RETIRE = 4096 };

/* A full socket has wake-ups enough, and a closed one shows in its own way. */
static void wake(struct shm_link *link, int socket)
{
    int saved_errno = errno;

    send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    link->shm->loop->counters[COUNTER_SHM_DOORBELLS]++;
    errno = saved_errno;
}

/* ---- The producer ---- */

static bool has_drained(const struct shm_link *link)
{
    return load_relaxed(&link->out.ring->consumed) != link->blocked_at;
}

void shm_ring_doorbell(struct link *base)
{
    struct shm_link *link = shm_link_of(base);
    uint32_t bell = atomic_exchange(&link->out.ring->doorbell, 0);

    if (!bell)
        return;
    /* Until the peer's hello has been read, its board is unknown. */
    if (link->arena) {
        _Atomic uint64_t *board = (_Atomic uint64_t *)(link->arena + link->board_offset);
        if (!(atomic_fetch_or(board, UINT64_C(1) << (bell - 1) % BOARD_BELLS) & BOARD_ASLEEP))
            return;
    }
    wake(link, link->out_socket);
}

bool shm_send(struct link *base, struct frame frame, const void *body)
{
    struct shm_link *link = shm_link_of(base);

    if (unlikely(!link->dialled))
        return false;
    tsan_release(base->tsan_word);
    ring_look_ahead(&link->out, link->shm->loop->round, frame.length);
    if (likely(ring_write(&link->out, frame, body))) {
        if (unlikely(ring_wants_doorbell(&link->out)))
            shm_ring_doorbell(base);
        return true;
    }
    if (list_empty(&link->blocked_node)) {
        link->blocked_at = link->out.consumed;
        list_append(&link->shm->blocked, &link->blocked_node);
    }
    return false;
}

static NOINLINE int poll_blocked(struct shm *shm)
{
    int did = 0;

    LIST_FOR_EACH (node, &shm->blocked) {
        struct shm_link *link = CONTAINER_OF(node, struct shm_link, blocked_node);
        if (!has_drained(link))
            continue;
        list_remove(node);
        endpoint_writable(link->link.endpoint);
        did++;
    }
    return did;
}

/* ---- The consumer ---- */

static NOINLINE void tell_of_room(struct shm_link *link)
{
    full_fence(); /* pairs with the fence in arm_blocked */
    if (load_relaxed(&link->in.ring->wants_room) && atomic_exchange(&link->in.ring->wants_room, 0))
        wake(link, link->in_socket);
}

static int deliver(struct shm_link *link, int budget)
{
    uint32_t limit = link->in.slot_limit;
    int count = ring_deliver(&link->in, &link->link, budget);

    if (unlikely(link->in.slot_limit != limit))
        tell_of_room(link);
    return count;
}

void shm_refresh(struct link *base)
{
    struct shm_link *link = shm_link_of(base);

    if (!link->in.ring)
        shm_read_hellos(link->shm);
    for (int left = RING_SLOTS; left > 0 && link->in.ring && ring_has_frame(&link->in);)
        left -= deliver(link, left);
}

void shm_heat(struct shm_link *link)
{
    store_relaxed(&link->in.ring->doorbell, 0);
    link->quiet_polls = 0;
    list_remove(&link->in_node);
    list_append(&link->shm->hot, &link->in_node);
}

/* False if a frame came meanwhile, in which case the ring stays hot. */
static NOINLINE bool retire(struct shm_link *link)
{
    store_relaxed(&link->in.ring->doorbell, link->bell + 1);
    full_fence(); /* pairs with the fence in ring_publish */
    if (ring_has_frame(&link->in)) {
        store_relaxed(&link->in.ring->doorbell, 0);
        link->quiet_polls = 0;
        return false;
    }
    list_remove(&link->in_node);
    list_append(&link->shm->retired[link->bell], &link->in_node);
    link->shm->loop->counters[COUNTER_SHM_RINGS_RETIRED]++;
    return true;
}

/* Rings share bells; those that were rung are the ones whose flag has been cleared. */
static NOINLINE void answer_bells(struct shm *shm)
{
    for (uint64_t bells = atomic_exchange(shm->board, 0) & ~BOARD_ASLEEP; bells;
         bells &= bells - 1) {
        LIST_FOR_EACH (node, &shm->retired[__builtin_ctzll(bells)]) {
            struct shm_link *link = CONTAINER_OF(node, struct shm_link, in_node);
            if (!load_relaxed(&link->in.ring->doorbell))
                shm_heat(link);
        }
    }
}

/* In a conversation, the slot for the next reply can travel while this frame is being handled. */
static void expect_reply(struct shm_link *link)
{
    if (link->out.slot == link->replied)
        return;
    link->replied = link->out.slot;
    ring_fetch_slot(&link->out, 0);
}

static int shm_poll(struct source *source, int budget)
{
    struct shm *shm = CONTAINER_OF(source, struct shm, source);
    int did = 0;

    if (unlikely(load_relaxed(shm->board)))
        answer_bells(shm);
    LIST_FOR_EACH (node, &shm->hot) {
        struct shm_link *link = CONTAINER_OF(node, struct shm_link, in_node);
        /* Replies tend to be as long as requests. Fetched now, both lines travel together. */
        if (unlikely(link->out.wide))
            __builtin_prefetch((char *)ring_slot(&link->in) + CACHE_LINE);
        if (!ring_has_frame(&link->in)) {
            if (unlikely(link->out.to_warm))
                ring_warm(&link->out);
            if (unlikely(++link->quiet_polls > QUIET_POLLS_TO_RETIRE))
                retire(link);
            continue;
        }
        link->quiet_polls = 0;
        expect_reply(link);
        did += deliver(link, budget - did);
        if (unlikely(did == budget)) {
            /* The next round begins with the ring after this one. */
            list_remove(&shm->hot);
            list_prepend(node, &shm->hot);
            break;
        }
    }
    if (unlikely(!list_empty(&shm->blocked)))
        did += poll_blocked(shm);
    return did;
}

static bool arm_blocked(struct shm_link *link)
{
    store_relaxed(&link->out.ring->wants_room, 1);
    full_fence(); /* pairs with the fence in tell_of_room */
    return !has_drained(link);
}

static bool shm_arm(struct source *source)
{
    struct shm *shm = CONTAINER_OF(source, struct shm, source);
    uint64_t no_bells = 0;

    LIST_FOR_EACH (node, &shm->hot)
        if (!retire(CONTAINER_OF(node, struct shm_link, in_node)))
            return false;
    LIST_FOR_EACH (node, &shm->blocked)
        if (!arm_blocked(CONTAINER_OF(node, struct shm_link, blocked_node)))
            return false;
    return atomic_compare_exchange_strong(shm->board, &no_bells, BOARD_ASLEEP);
}

static void shm_disarm(struct source *source)
{
    atomic_fetch_and(CONTAINER_OF(source, struct shm, source)->board, ~BOARD_ASLEEP);
}

const struct source_ops shm_source_ops = {
    .is_light = true, .poll = shm_poll, .arm = shm_arm, .disarm = shm_disarm};
