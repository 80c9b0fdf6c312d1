/* Letting a peer read a buffer: a lease on each rail that its read may take. */
#include "net/verbs/state.h"

struct showing {
    struct exposure *exposure;
    struct verbs *verbs;
    int count, leasing;
    bool reporting, concealed;
    struct task task;
    struct outlet {
        struct lease lease;
        struct showing *showing;
        bool leasing;
    } outlets[];
};

static void end(struct showing *showing)
{
    for (int i = 0; i < showing->count; i++)
        if (showing->outlets[i].lease.pin)
            lease_end(&showing->outlets[i].lease);
    showing->exposure->own = NULL;
    showing->verbs->transport.closing--;
    pool_free(showing);
}

/* Once no lease is pending. One rail is enough. */
static int conclude(struct showing *showing)
{
    struct window *window = &showing->exposure->window;

    for (int i = 0; i < showing->count; i++) {
        const struct lease *lease = &showing->outlets[i].lease;
        if (lease->pin)
            window->keys[lease->domain->rail] = lease_mr(lease)->rkey;
    }
    if (!showing->concealed && window_is_open(window))
        return 0;
    end(showing);
    return -EOPNOTSUPP;
}

static void report(struct task *task)
{
    struct showing *showing = CONTAINER_OF(task, struct showing, task);
    struct exposure *exposure = showing->exposure;

    showing->reporting = false;
    exposure->ready(exposure, conclude(showing));
}

static void on_lease(struct lease *lease, int status)
{
    struct outlet *outlet = CONTAINER_OF(lease, struct outlet, lease);
    struct showing *showing = outlet->showing;

    (void)status;
    outlet->leasing = false;
    if (--showing->leasing)
        return;
    showing->reporting = true;
    loop_schedule(showing->verbs->loop, &showing->task, report);
}

static void take(struct showing *showing, struct rail *rail, const void *data, size_t length)
{
    struct outlet *outlet = &showing->outlets[showing->count++];

    outlet->showing = showing;
    outlet->leasing = lease_take(&outlet->lease, showing->verbs->loop, &rail->domain, data, length,
                                 on_lease) == LEAT_PENDING;
    showing->leasing += outlet->leasing;
}

int verbs_expose(struct link *base, struct exposure *exposure, const void *data, size_t length)
{
    const struct verbs_link *link = verbs_link_of(base);
    struct verbs *verbs = link->verbs;
    bool striped = length >= verbs->loop->settings->verbs_stripe_min;
    struct showing *showing = pool_alloc(
        verbs->loop->pool, sizeof *showing + (size_t)verbs->rail_count * sizeof *showing->outlets);

    exposure->own = showing;
    exposure->window = (struct window){.address = (uintptr_t)data};
    if (!showing)
        return -ENOMEM;
    *showing = (struct showing){.exposure = exposure, .verbs = verbs};
    verbs->transport.closing++;
    for (int i = 0; i < link->path_count && (striped || i == 0); i++)
        take(showing, link->paths[i].port->rail, data, length);
    /* Until the paths are known, any rail may be the one. */
    for (int i = 0; !link->path_count && i < verbs->rail_count; i++)
        take(showing, verbs->rails[i], data, length);
    return showing->leasing ? LEAT_PENDING : conclude(showing);
}

bool verbs_conceal(struct exposure *exposure)
{
    struct showing *showing = exposure->own;

    if (!showing)
        return true;
    showing->concealed = true;
    for (struct outlet *outlet = showing->outlets; outlet < showing->outlets + showing->count;
         outlet++) {
        if (outlet->leasing && lease_cancel(&outlet->lease)) {
            outlet->leasing = false;
            showing->leasing--;
        }
    }
    if (showing->leasing || showing->reporting)
        return false;
    end(showing);
    return true;
}
