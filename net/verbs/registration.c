/* A rail as a domain. Cached pins may be read by peers, for rendezvous, but never written; only a
 * region's own window gives more.
 *
 * Devices reuse keys. Most windows have addresses that no other will ever have, so a stale key
 * stays useless. One that pages on demand must have true addresses. Its key is remembered, and no
 * later registration of those addresses is left with that key. */
#include "mem/memory.h"
#include "net/verbs/rail.h"

enum { PIN_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ };
enum { KEY_TRIES = 8, PREFETCH_STEP = 1 << 30 };

/* What a window's handle adds to its aligned pointer. */
enum { TRUE_ADDRESS = 1 };

static struct rail *rail_of(struct domain *domain)
{
    return CONTAINER_OF(domain, struct rail, domain);
}

/* What to register. */
struct subject {
    struct range range;
    uintptr_t sample; /* a byte of its first page that is of its kind */
    uint64_t address; /* by which requests name its start */
    unsigned access;
};

enum { UNTRIED, WORKS, REFUSED };

/* A way that fails before it has ever worked is not tried again. */
static struct ibv_mr *learn(_Atomic int *way, struct ibv_mr *mr)
{
    int untried = UNTRIED;

    if (mr)
        store_relaxed(way, WORKS);
    else if (errno != ENOMEM)
        atomic_compare_exchange_strong(way, &untried, REFUSED);
    return mr;
}

/* That one allocation cannot be exported says nothing about the next. */
static struct ibv_mr *register_dmabuf(struct rail *rail, const struct kind *kind,
                                      struct subject subject)
{
    struct range range = subject.range, pages = range_pages(range);
    int fd = kind->ops->dmabuf((struct range){subject.sample, range.end});

    if (fd < 0)
        return NULL;

    struct ibv_mr *mr = learn(
        &rail->by_dmabuf, ibv.reg_dmabuf_mr(rail->pd, range.start - pages.start, range_size(range),
                                            subject.address, fd, (int)subject.access));
    close(fd);
    return mr;
}

/* By dmabuf, or else as if it were the host's, which works where a peer-memory module is loaded. */
static struct ibv_mr *register_device_memory(struct rail *rail, const struct kind *kind,
                                             struct subject subject)
{
    struct allocation allocation;
    struct ibv_mr *mr = NULL;
    bool reachable = kind->ops->locate && kind->ops->locate((void *)subject.sample, &allocation);

    errno = EOPNOTSUPP;
    if (reachable && ibv.reg_dmabuf_mr && kind->ops->dmabuf &&
        load_relaxed(&rail->by_dmabuf) != REFUSED)
        mr = register_dmabuf(rail, kind, subject);
    if (reachable && !mr && load_relaxed(&rail->by_peer_memory) != REFUSED)
        mr = learn(&rail->by_peer_memory,
                   rail_register(rail, subject.range, subject.address, subject.access));
    if (mr)
        store_relaxed(&rail->has_device_memory, true);
    return mr;
}

static struct ibv_mr *register_any(struct rail *rail, struct subject subject)
{
    const struct kind *kind = kind_of(&rail->domain.memory->kinds, (void *)subject.sample);

    return kind->id == LEAT_DEVICE
               ? register_device_memory(rail, kind, subject)
               : rail_register(rail, subject.range, subject.address, subject.access);
}

static bool revives_key(struct rail *rail, uint32_t key, struct range range)
{
    bool revives = false;

    pthread_mutex_lock(&rail->lock);
    for (size_t i = 0; i < min_size(rail->spent_count, SPENT_KEYS) && !revives; i++) {
        const struct spent_key *spent = &rail->spent[i];
        revives =
            spent->key == key && spent->range.start < range.end && range.start < spent->range.end;
    }
    pthread_mutex_unlock(&rail->lock);
    return revives;
}

/* Those with a spent key are held while the next is made, which must then get another. */
static int make(struct rail *rail, struct subject subject, uint64_t *handle)
{
    struct ibv_mr *held[KEY_TRIES];
    int count = 0, status = -EEXIST;

    while (status == -EEXIST && count < KEY_TRIES) {
        struct ibv_mr *mr = register_any(rail, subject);
        if (!mr) {
            status = errno == EEXIST ? -EIO : verbs_errno();
        } else if (subject.address == subject.range.start &&
                   revives_key(rail, mr->rkey, subject.range)) {
            held[count++] = mr;
        } else {
            *handle = (uintptr_t)mr;
            status = 0;
        }
    }
    while (count)
        ibv.dereg_mr(held[--count]);
    return status;
}

/* Read-only memory is refused, and so copied. Its pin could not serve a later receive, and on some
 * kernels would keep the old pages once they had been made writable. */
static int pin(struct domain *domain, struct range range, uint64_t *handle)
{
    struct range pages = range_pages(range);

    return make(rail_of(domain), (struct subject){pages, range.start, pages.start, PIN_ACCESS},
                handle);
}

static int map_on_demand(struct domain *domain, struct range range, uint64_t *handle)
{
    return make(
        rail_of(domain),
        (struct subject){range, range.start, range.start, PIN_ACCESS | IBV_ACCESS_ON_DEMAND},
        handle);
}

static void unpin(struct domain *domain, uint64_t handle)
{
    (void)domain;
    ibv.dereg_mr((struct ibv_mr *)(uintptr_t)handle);
}

/* Without the flag to flush, it does not wait. A provider that lacks it just takes the faults. */
static void prefetch(struct domain *domain, struct range range, uint64_t handle)
{
    const struct ibv_mr *mr = (struct ibv_mr *)(uintptr_t)handle;

    for (uintptr_t at = range.start; at < range.end; at += PREFETCH_STEP) {
        struct ibv_sge part = {at, (uint32_t)min_size(range.end - at, PREFETCH_STEP), mr->lkey};
        if (ibv_advise_mr(rail_of(domain)->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &part, 1))
            break;
    }
}

static int open_window(struct domain *domain, const struct window_request *request,
                       uint64_t *handle, uint32_t *key)
{
    unsigned access = request->on_demand ? IBV_ACCESS_ON_DEMAND : 0;

    /* Reading alone takes local writing too, for the reason that pins do. */
    access |= IBV_ACCESS_LOCAL_WRITE;
    if (request->access & LEAT_REMOTE_READ)
        access |= IBV_ACCESS_REMOTE_READ;
    if (request->access & LEAT_REMOTE_WRITE)
        access |= IBV_ACCESS_REMOTE_WRITE;

    struct subject subject = {request->bytes, request->bytes.start, request->address, access};
    int status = make(rail_of(domain), subject, handle);
    if (status < 0)
        return status;
    *key = ((struct ibv_mr *)(uintptr_t)*handle)->rkey;
    if (request->on_demand)
        prefetch(domain, request->bytes, *handle);
    if (request->address == request->bytes.start)
        *handle |= TRUE_ADDRESS;
    return 0;
}

static void close_window(struct domain *domain, uint64_t handle)
{
    struct rail *rail = rail_of(domain);
    struct ibv_mr *mr = (struct ibv_mr *)(uintptr_t)(handle & ~(uint64_t)TRUE_ADDRESS);

    if (handle & TRUE_ADDRESS) {
        pthread_mutex_lock(&rail->lock);
        rail->spent[rail->spent_count++ % SPENT_KEYS] =
            (struct spent_key){mr->rkey, range_of(mr->addr, mr->length)};
        pthread_mutex_unlock(&rail->lock);
    }
    ibv.dereg_mr(mr);
}

static void close_domain(struct domain *domain)
{
    rail_release(rail_of(domain));
}

const struct domain_ops rail_domain_ops = {
    .name = "verbs",
    .pin = pin,
    .unpin = unpin,
    .map_on_demand = map_on_demand,
    .prefetch = prefetch,
    .open_window = open_window,
    .close_window = close_window,
    .close = close_domain,
};
