/* What the files of the shared-memory transport have in common.
 *
 * Each direction of a link is a ring in a memfd and a Unix socket, both made by the sender. The
 * socket passes the ring and the sender's arena, and afterwards carries only wake-ups and, by its
 * end of file, news of a death. Since each side dials for itself, dials never collide, and a frame
 * can be sent before the peer has polled at all. */
#ifndef LEAT_NET_SHM_STATE_H
#define LEAT_NET_SHM_STATE_H

#include <sys/types.h>

#include "mem/memory.h"
#include "net/door.h"
#include "net/ring.h"
#include "runtime/loop.h"

/* A loop's board is one shared word: a bit for each group of retired rings, and this one. */
enum { BOARD_BELLS = 63 };
#define BOARD_ASLEEP (UINT64_C(1) << BOARD_BELLS)

struct shm {
    struct source source;
    _Atomic uint64_t *board; /* in the arena */

    struct list hot;     /* links whose incoming ring is polled directly */
    struct list blocked; /* links whose outgoing ring was found full */

    struct transport transport;
    struct station *station;
    leat_loop *loop;
    struct list retired[BOARD_BELLS];
    unsigned accepted;
    struct list grown; /* links whose mapping of the peer's arena is above its least */
    struct timer trim; /* runs while there are any */

    uid_t user;
    struct door door;
    struct list visitors; /* connections that have not said who they are */
    bool short_now;       /* of descriptors or memory */
    int64_t short_since;  /* with a connection waiting; or 0 */
    int turned_away;      /* the shortage for which a peer has been; or 0 */
};

struct shm_link {
    struct link link;
    struct ring_end out, in; /* `in.ring` is NULL until the peer's hello */
    struct list in_node;     /* among the hot or the retired */
    unsigned quiet_polls;
    uint32_t replied; /* the outgoing position when frames last came in */

    unsigned bell;
    bool dialled; /* our hello has gone */
    struct list blocked_node;
    uint64_t blocked_at; /* the consumer's position then */

    struct shm *shm;
    int peer;
    struct identity identity; /* the peer's */
    int ring_fd;              /* until dialled */
    int out_socket, in_socket;
    struct watch out_watch, in_watch;
    struct timer later; /* to dial again, or to hang up */
    unsigned hang_ups;  /* tries at it so far */

    /* The peer's memory. */
    bool same_world;
    char *arena;
    size_t arena_mapped, arena_size;
    uint64_t board_offset;
    size_t arena_needed; /* the end of the view for which the mapping last grew, or less */
    uint64_t releases;   /* of the peer's, that the mapping has followed */
    struct list grown_node;
    pid_t pid; /* 0 if its memory cannot be copied by system call */
    bool pid_checked;
    uint64_t identity_address; /* reading its name there shows that the process id is right */
};

static inline struct shm_link *shm_link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct shm_link, link);
}

static inline size_t shm_ring_bytes(uint32_t buffer_size)
{
    return sizeof(struct ring) + buffer_size;
}

/* ---- frames.c ---- */

extern const struct source_ops shm_source_ops;
bool shm_send(struct link *base, struct frame frame, const void *body);
void shm_ring_doorbell(struct link *base);
void shm_refresh(struct link *base);
/* Has the link's incoming ring polled directly. */
void shm_heat(struct shm_link *link);

/* ---- accept.c, dial.c and sockets.c ---- */

int shm_listen(struct shm *shm);
void shm_stop_listening(struct shm *shm);
/* Lets in every peer that has dialled, without waiting for the watches. */
void shm_read_hellos(struct shm *shm);
/* Fails only for want of local resources. */
int shm_dial(struct shm_link *link);
void shm_close_sockets(struct shm_link *link);

/* ---- peer_memory.c ---- */

/* Maps the start of the peer's arena, which must hold its board. */
int shm_map_arena(struct shm_link *link, int fd);
void *shm_view(struct link *base, struct place place, size_t length);
bool shm_copy(struct link *base, enum direction direction, uint64_t address, void *local,
              size_t length);

#endif
