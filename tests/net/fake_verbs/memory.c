/* Memory regions and their keys.
 *
 * A region of a device's memory keeps the pages that it was made with. One of host memory is
 * reached by address, so unlike a real pin it follows a remap. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/double/control.h"
#include "tests/net/fake_verbs/fabric.h"

#undef ibv_reg_mr

/* A key is a slot and the low bits of its count of lives. The two keys of a region differ. */
enum { SLOT_SHIFT = 16, REMOTE_BIT = 1 };

static uint64_t page_offset(uint64_t address)
{
    return address % (uint64_t)getpagesize();
}

static size_t whole_pages(uint64_t address, size_t length)
{
    size_t span = page_offset(address) + length;

    return span + page_offset(-span);
}

const struct mr *mr_with(uint32_t key)
{
    const struct mr *mr = &fabric->mrs[key >> SLOT_SHIFT];

    return mr->slot.owner && (key | REMOTE_BIT) == mr->ibv.rkey ? mr : NULL;
}

uint64_t translate(int pd, uint32_t key, uint64_t address, uint64_t length, unsigned access)
{
    const struct mr *mr = mr_with(key);
    bool remote = access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);

    if (!mr || mr->pd != pd || remote != (key & REMOTE_BIT) || (access & ~mr->access))
        return 0;
    uint64_t offset = address - mr->start;
    return offset <= mr->ibv.length && length <= mr->ibv.length - offset ? mr->bytes + offset : 0;
}

static int adopt_view(struct mr *draft, void *view)
{
    draft->view = view;
    draft->bytes = (uintptr_t)view;
    return view ? 0 : EFAULT;
}

static int pin(struct mr *draft)
{
    size_t span = whole_pages(draft->bytes, draft->ibv.length);
    size_t limit = fake_verbs_model.locked_limit;
    int advice = draft->access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    uintptr_t first = draft->bytes - page_offset(draft->bytes);

    REQUIRE((uintptr_t)fake_verbs_model.unpinnable - first >= span, "a pin of migrating memory");
    if (limit && fake_verbs_count().pinned_bytes + span > limit)
        return ENOMEM;
    if (madvise((void *)first, span, advice) == 0) {
        draft->pinned = span;
        return 0;
    }
    if (!fake_verbs_model.peer_memory || !cuda_double())
        return EFAULT;
    return adopt_view(draft, cuda_double()->map_device(draft->ibv.addr, draft->ibv.length));
}

static struct mr draft_of(struct ibv_pd *pd, void *address, size_t length, uint64_t start,
                          unsigned access)
{
    REQUIRE(length, "an empty region");
    REQUIRE(!(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ||
                access & IBV_ACCESS_LOCAL_WRITE,
            "a region with remote but no local write access");
    return (struct mr){.ibv = {.context = pd->context, .pd = pd, .addr = address, .length = length},
                       .access = access,
                       .start = start,
                       .bytes = (uintptr_t)address};
}

static struct ibv_mr *enrol(struct mr *draft, int error, bool dmabuf)
{
    enter();
    if (error)
        return leave_with(error);

    struct pd *pd = OWN(pd, ibv, draft->ibv.pd);
    if (fake_verbs_model.few_keys)
        fabric->last.mrs = 0;
    struct mr *mr = TAKE(mrs);
    uint32_t variant = fake_verbs_model.few_keys ? mr->slot.lives % 4 : mr->slot.lives;
    draft->slot = mr->slot;
    draft->pd = INDEX_IN(pds, pd);
    draft->ibv.lkey = (uint32_t)INDEX_IN(mrs, mr) << SLOT_SHIFT | (uint16_t)(variant << 1);
    draft->ibv.rkey = draft->ibv.lkey | REMOTE_BIT;
    *mr = *draft;
    pd->slot.users++;

    struct fake_verbs_counts *counts = counts_of(&mr->slot);
    counts->regions++;
    counts->pinned_bytes += mr->pinned;
    counts->pins += mr->pinned > 0;
    counts->on_demand_regions += !!(mr->access & IBV_ACCESS_ON_DEMAND);
    counts->dmabuf_regions += dmabuf;
    counts->peer_regions += mr->view && !dmabuf;
    return leave_made(&mr->ibv);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    struct mr draft = draft_of(pd, addr, length, iova, access);

    enter();
    int error = leave(refusal("ibv_reg_mr"));
    if (!error && access & IBV_ACCESS_ON_DEMAND)
        error = fake_verbs_model.no_paging ? EOPNOTSUPP : 0;
    else if (!error)
        error = pin(&draft);
    return enrol(&draft, error, false);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    struct mr draft = draft_of(pd, (void *)offset, length, iova, access);

    REQUIRE(page_offset(offset) == page_offset(iova), "a dmabuf's offset and address are askew");
    REQUIRE(!(access & IBV_ACCESS_ON_DEMAND), "a dmabuf region on demand");
    if (fake_verbs_model.no_dmabuf || !cuda_double())
        return enrol(&draft, EOPNOTSUPP, true);
    return enrol(&draft, adopt_view(&draft, cuda_double()->map_dmabuf(fd, offset, length)), true);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    enter();
    struct mr *own = OWN(mr, ibv, mr);
    void *view = own->view;
    size_t length = mr->length;
    counts_of(&own->slot)->regions--;
    counts_of(&own->slot)->pinned_bytes -= own->pinned;
    fabric->pds[own->pd].slot.users--;
    free_slot(&own->slot, __func__);
    leave(0);
    if (view)
        cuda_double()->unmap(view, length);
    return 0;
}

int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
              struct ibv_sge *sges, uint32_t count)
{
    unsigned access = IBV_ACCESS_ON_DEMAND |
                      (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0);

    enter();
    struct pd *own = OWN(pd, ibv, pd);
    REQUIRE(!(flags & ~IBV_ADVISE_MR_FLAG_FLUSH), "ibv_advise_mr with flags %#x", flags);
    for (const struct ibv_sge *sge = sges; sge < sges + count; sge++)
        REQUIRE(translate(INDEX_IN(pds, own), sge->lkey, sge->addr, sge->length, access),
                "a prefetch outside an on-demand region, or beyond its rights");
    counts_of(&own->slot)->prefetches++;
    return leave(0);
}
