/* The table of settings, and where their values come from. */
#include "runtime/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/log.h"

#define FIELD(name) offsetof(struct settings, name)

const struct setting setting_table[] = {
    {"LEAT_LOG", SETTING_CHOICE, FIELD(log_level), "warn", NULL, NULL, "off,error,warn,info,debug",
     "How much is written to standard error."},
    {"LEAT_STALL_WARNING", SETTING_TIME, FIELD(stall_warning), "0", "0", "86400s", NULL,
     "After how long an await warns of what it is waiting for. 0 means never."},
    {"LEAT_TRACE", SETTING_FILE, FIELD(trace), "", NULL, NULL, NULL,
     "Where all ranks write a timeline for Perfetto."},
    {"LEAT_TRACE_LIMIT", SETTING_SIZE, FIELD(trace_limit), "1G", "64K", "1T", NULL,
     "The size of that file at which the timeline stops, with a warning."},
    {"LEAT_TRANSPORTS", SETTING_SET, FIELD(transports), "shm,tcp,verbs", NULL, NULL,
     "self,shm,tcp,verbs", "The transports that may be used. Self is always on."},
    {"LEAT_SPIN", SETTING_TIME, FIELD(spin), "500us", "0", "1s", NULL,
     "The longest that an idle thread polls before it sleeps. It polls for less after a long wait, "
     "and hardly at all while it shares its core."},
    {"LEAT_STACK_SIZE", SETTING_SIZE, FIELD(stack_size), "256K", "32K", "1G", NULL,
     "The stack of each coroutine. Only the pages that it touches take memory."},
    {"LEAT_HEAP_TINY_LIMIT", SETTING_SIZE, FIELD(heap_limit[HEAP_TINY]), "128", "0", "64M", NULL,
     "The largest request for pool memory that is in the tiny tier."},
    {"LEAT_HEAP_SMALL_LIMIT", SETTING_SIZE, FIELD(heap_limit[HEAP_SMALL]), "4K", "0", "64M", NULL,
     "The same for the small tier."},
    {"LEAT_HEAP_LARGE_LIMIT", SETTING_SIZE, FIELD(heap_limit[HEAP_LARGE]), "2M", "0", "1G", NULL,
     "The same for the large tier. Above it, each block is a segment of its own."},
    {"LEAT_HEAP_TINY_SEGMENT_SIZE", SETTING_SIZE, FIELD(heap_segment_size[HEAP_TINY]), "64K", "64K",
     "64M", NULL,
     "The segments of the tiny tier: a multiple of 64K, and no less than the tier's limit. The "
     "default rises to meet the limit."},
    {"LEAT_HEAP_SMALL_SEGMENT_SIZE", SETTING_SIZE, FIELD(heap_segment_size[HEAP_SMALL]), "64K",
     "64K", "64M", NULL, "The same for the small tier."},
    {"LEAT_HEAP_LARGE_SEGMENT_SIZE", SETTING_SIZE, FIELD(heap_segment_size[HEAP_LARGE]), "2M",
     "64K", "1G", NULL, "The same for the large tier."},
    {"LEAT_HEAP_RESERVE_SEGMENTS", SETTING_COUNT, FIELD(heap_reserve_segments), "16", "1", "1M",
     NULL,
     "The wholly free segments that each size class keeps. A class that has to make again what it "
     "released keeps that many more."},
    {"LEAT_HEAP_IDLE_LIMIT", SETTING_SIZE, FIELD(heap_idle_limit), "256M", "0", "1T", NULL,
     "The most that each pool keeps in wholly free segments, over all classes."},
    {"LEAT_HEAP_NEVER_FREE", SETTING_SWITCH, FIELD(heap_never_free), "off", NULL, NULL, NULL,
     "Whether pools keep every segment until finalize, whatever the reserve and the idle limit."},
    {"LEAT_HEAP_HUGE_LIMIT", SETTING_SIZE, FIELD(heap_huge_limit), "64M", "0", "1T", NULL,
     "The longest block that leat_alloc fills with huge pages at once, if it is new and has 2M or "
     "more. Others take memory only as they are touched."},
    {"LEAT_RCACHE", SETTING_CHOICE, FIELD(rcache), "watched", NULL, NULL, "watched,manual,off",
     "When registrations of the program's own memory are cached: if userfaultfd watches it, "
     "always, or never. With manual, the program must call leat_invalidate after every unmapping."},
    {"LEAT_RCACHE_MAX_REGIONS", SETTING_COUNT, FIELD(rcache_max_regions), "1024", "0", "1G", NULL,
     "Registrations not in use that each cache keeps. 0 is no limit."},
    {"LEAT_RCACHE_MAX_BYTES", SETTING_SIZE, FIELD(rcache_max_bytes), "1G", "0", "1T", NULL,
     "The memory that those may pin. 0 is no limit."},
    {"LEAT_REG_MIGRATABLE", SETTING_CHOICE, FIELD(migratable), "auto", NULL, NULL, "auto,on,off",
     "What is registered on demand where a device can: migratable memory, all memory, or none."},
    {"LEAT_REG_MIGRATABLE_KINDS", SETTING_SET, FIELD(migratable_kinds), "none", NULL, NULL,
     "host,device,managed,none",
     "Kinds of memory that count as migratable, and so are never pinned."},
    {"LEAT_FIXED_IO", SETTING_CHOICE, FIELD(fixed_io), "auto", NULL, NULL, "auto,on,off",
     "Whether long reads and writes of files use pinned buffers. Auto does where it pays: with "
     "O_DIRECT, for a buffer that is used again, if locked memory is unlimited."},
    {"LEAT_FIXED_IO_MIN", SETTING_SIZE, FIELD(fixed_io_min), "256K", "1", "1G", NULL,
     "The shortest read or write that counts as long."},
    {"LEAT_EAGER_LIMIT", SETTING_SIZE, FIELD(eager_limit), "128K", "0", "128K", NULL,
     "The longest message that is sent without waiting for its receive. Only contiguous host "
     "memory over TCP goes beyond 32K."},
    {"LEAT_POOL_EAGER_LIMIT", SETTING_SIZE, FIELD(pool_eager_limit), "8K", "0", "32K", NULL,
     "The same, if lower, for a message in pool memory that the receiver can copy directly."},
    {"LEAT_UNEXPECTED_LIMIT", SETTING_SIZE, FIELD(unexpected_limit), "64M", "0", "1T", NULL,
     "Each loop's memory for messages that arrive before their receive. Past it, sends only "
     "announce themselves. The job uses the lowest value of any rank."},
    {"LEAT_ANNOUNCE_LIMIT", SETTING_SIZE, FIELD(announce_limit), "16M", "0", "1T", NULL,
     "Each loop's memory for such announcements. Past it, sends wait at the sender until a receive "
     "could match them. The job uses the lowest value of any rank."},
    {"LEAT_ACTIVE_LIMIT", SETTING_SIZE, FIELD(active_limit), "256M", "0", "1T", NULL,
     "Each loop's memory for long active messages that it fetches at full speed. Past it, they "
     "come as frames, and take memory only as they arrive."},
    {"LEAT_COPY_CHUNK", SETTING_SIZE, FIELD(copy_chunk), "128K", "4K", "1G", NULL,
     "How much of a long transfer is copied in one round of the loop."},
    {"LEAT_SENDER_HELP", SETTING_SWITCH, FIELD(sender_help), "on", NULL, NULL, NULL,
     "Whether a sender that is polling copies chunks of its own long messages. Outside pool "
     "memory, the receiver's value decides."},
    {"LEAT_SINGLE_COPY_BLOCK", SETTING_SIZE, FIELD(single_copy_block), "64", "0", "1G", NULL,
     "The shortest blocks of a layout that a receiver on this host copies from where they lie. The "
     "sender packs shorter ones."},
    {"LEAT_SHM_DIRECT", SETTING_CHOICE, FIELD(shm_direct), "all", NULL, NULL, "none,pool,all",
     "Which memory of a peer on this host is copied directly. The rest goes through the ring."},
    {"LEAT_SHM_RING_SIZE", SETTING_SIZE, FIELD(shm_ring_size), "256K", "128K", "64M", NULL,
     "The eager buffer for each peer in use, rounded up to a power of two."},
    {"LEAT_CUDA", SETTING_SWITCH, FIELD(cuda), "on", NULL, NULL, NULL,
     "Whether the CUDA driver is loaded, if there is one. Without it every pointer is taken for "
     "host memory."},
    {"LEAT_CUDA_IMPORTS", SETTING_COUNT, FIELD(cuda_imports), "128", "0", "64K", NULL,
     "How many device allocations of other processes a world keeps open. 0 turns CUDA IPC off."},
    {"LEAT_CUDA_LULL", SETTING_TIME, FIELD(cuda_lull), "1s", "0", "86400s", NULL,
     "The longest that finished steps wait to complete while the queued ones drain, so that IPC "
     "handles can be opened and stages pinned. 0 never waits."},
    {"LEAT_CUDA_QUEUE_TIMEOUT", SETTING_TIME, FIELD(cuda_queue_timeout), "30s", "1ms", "86400s",
     NULL,
     "How long every hardware queue of a device may stand still, with steps queued on its streams, "
     "before a copy ends -EDEADLK; and how long a call waits for steps that are in its way."},
    {"LEAT_IO", SETTING_CHOICE, FIELD(io), "auto", NULL, NULL, "auto,uring,uv",
     "What drives sockets and files: io_uring or libuv. Auto takes io_uring where it is allowed."},
    {"LEAT_TCP_INTERFACES", SETTING_INTERFACES, FIELD(tcp_interfaces), "*", NULL, NULL, NULL,
     "The addresses by which other hosts reach this one, best first: eth0, ib*, 10.1.0.0/16 or "
     "::/0. One that starts with ^ is left out."},
    {"LEAT_VERBS_DEVICES", SETTING_INTERFACES, FIELD(verbs_devices), "*", NULL, NULL, NULL,
     "The RDMA devices, ports or RoCE subnets that may be used, best first: mlx5_0, mlx5_*:1 or "
     "10.1.0.0/16. One that starts with ^ is left out."},
    {"LEAT_VERBS_MODE", SETTING_CHOICE, FIELD(verbs_mode), "rc", NULL, NULL, "rc,dc",
     "Queue pairs for each peer, or on mlx5 a fixed number for all. The same on every rank. DC has "
     "not run on a card."},
    {"LEAT_VERBS_DC_INITIATORS", SETTING_COUNT, FIELD(verbs_dc_initiators), "8", "1", "256", NULL,
     "With DC, the most initiators that a loop has on a rail for messages, and again for RDMA."},
    {"LEAT_VERBS_RAILS", SETTING_COUNT, FIELD(verbs_rails), "2", "1", "4", NULL,
     "How many of those ports a rank uses. Among equals it takes the nearest, and then the "
     "fastest."},
    {"LEAT_VERBS_STRIPE_MIN", SETTING_SIZE, FIELD(verbs_stripe_min), "256K", "8K", "1T", NULL,
     "The shortest transfer that is spread over the rails."},
    {"LEAT_VERBS_CONTROL_SIZE", SETTING_SIZE, FIELD(verbs_control.size), "224", "192", "1K", NULL,
     "The payload of a control buffer, which takes short messages and the protocols' own frames."},
    {"LEAT_VERBS_CONTROL_MIN", SETTING_COUNT, FIELD(verbs_control.least), "256", "1", "8K", NULL,
     "The fewest control buffers that a loop keeps posted on a rail."},
    {"LEAT_VERBS_CONTROL_MAX", SETTING_COUNT, FIELD(verbs_control.most), "2048", "1", "8K", NULL,
     "The most. Unless it is set, a loop with over 128 peers in use adds 8 for each."},
    {"LEAT_VERBS_EAGER_SIZE", SETTING_SIZE, FIELD(verbs_eager.size), "8K", "1K", "32K", NULL,
     "The payload of an eager buffer. A longer message takes several."},
    {"LEAT_VERBS_EAGER_MIN", SETTING_COUNT, FIELD(verbs_eager.least), "64", "1", "16K", NULL,
     "The fewest eager buffers that a loop keeps posted on a rail."},
    {"LEAT_VERBS_EAGER_MAX", SETTING_COUNT, FIELD(verbs_eager.most), "128", "1", "16K", NULL,
     "The most. Unless it is set, a loop with over 16 peers in use adds 32K of them for each."},
    {"LEAT_VERBS_SERVICE_LEVEL", SETTING_COUNT, FIELD(verbs_service_level), "0", "0", "15", NULL,
     "The InfiniBand service level, or with RoCE the VLAN priority."},
    {"LEAT_VERBS_TRAFFIC_CLASS", SETTING_COUNT, FIELD(verbs_traffic_class), "0", "0", "255", NULL,
     "The traffic class of RoCE packets: the DSCP value times four."},
    {"LEAT_PEER_TIMEOUT", SETTING_TIME, FIELD(peer_timeout), "30s", "2s", "600s", NULL,
     "How long a peer's host may be silent before the peer counts as lost. Its kernel answers, so "
     "a peer that only computes is never lost."},
    {"LEAT_ADDRESS_TIMEOUT", SETTING_TIME, FIELD(address_timeout), "300s", "1ms", "86400s", NULL,
     "Under PMIx, how long a future waits for a rank that has not yet called leat_init."},
    {0},
};

_Static_assert(COUNT_OF(setting_table) <= 8 * sizeof((struct settings *)0)->given,
               "each row needs a bit");

/* Set by leat-run for its ranks. */
static const char *const launcher_names[] = {"LEAT_RANK", "LEAT_RANKS", "LEAT_RUN_SOCKET"};

static bool assigns(const char *assignment, const char *name)
{
    size_t length = strlen(name);

    return strncmp(assignment, name, length) == 0 && assignment[length] == '=';
}

/* NULL if there is none. */
static const char *given_text(const struct setting *setting, const char *const *overrides)
{
    const char *text = getenv(setting->name);

    for (; overrides && *overrides; overrides++)
        if (assigns(*overrides, setting->name))
            text = *overrides + strlen(setting->name) + 1;
    return text && *text ? text : NULL;
}

const char *setting_text(const struct setting *setting, const char *const *overrides)
{
    const char *text = given_text(setting, overrides);

    return text ? text : setting->preset;
}

/* How many characters the two names share at their starts and their ends. */
static size_t likeness(const char *name, size_t length, const char *known)
{
    size_t known_length = strlen(known), limit = min_size(length, known_length), front = 0,
           back = 0;

    while (front < limit && name[front] == known[front])
        front++;
    while (front + back < limit && name[length - 1 - back] == known[known_length - 1 - back])
        back++;
    return front + back;
}

static void warn_if_unknown(const struct settings *settings, const char *assignment)
{
    size_t length = strcspn(assignment, "="), best = 0;
    const char *nearest = NULL;

    for (size_t i = 0; i < COUNT_OF(launcher_names); i++)
        if (assigns(assignment, launcher_names[i]))
            return;
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (assigns(assignment, setting->name))
            return;
        size_t score = likeness(assignment, length, setting->name);
        if (score > best && score + 3 >= length && score + 3 >= strlen(setting->name)) {
            best = score;
            nearest = setting->name;
        }
    }
    const struct log log = {.level = settings->log_level, .rank = -1};
    log_write(&log, LOG_WARN, "%.*s is not a setting and is ignored; %s%s%s", (int)length,
              assignment, nearest ? "did you mean " : "leat-info --settings lists them",
              nearest ? nearest : "", nearest ? "?" : "");
}

static int load_one(struct settings *settings, const struct setting *setting, const char *given)
{
    const char *text = given ? given : setting->preset;
    char *field = (char *)settings + setting->offset;
    char accepted[128];
    uint64_t value = 0;
    ptrdiff_t row = setting - setting_table;

    settings->given[row / 64] |= (uint64_t)(given != NULL) << row % 64;
    if (setting_parse(setting, text, &value)) {
        if (setting_is_text(setting))
            snprintf(field, SETTING_TEXT_SIZE, "%s", text);
        else
            memcpy(field, &value, sizeof value);
        return 0;
    }
    setting_describe(setting, accepted, sizeof accepted);
    return error_set(-EINVAL, "%s=%.100s is not valid: it takes %s", setting->name, text, accepted);
}

static const struct setting *setting_of(const struct settings *settings, const uint64_t *field)
{
    const struct setting *setting = setting_table;

    while ((const char *)settings + setting->offset != (const char *)field)
        setting++;
    return setting;
}

bool settings_given(const struct settings *settings, const uint64_t *field)
{
    ptrdiff_t row = setting_of(settings, field) - setting_table;

    return settings->given[row / 64] >> row % 64 & 1;
}

static int conflict(const struct setting *lower, const struct setting *upper,
                    const char *const *overrides)
{
    return error_set(-EINVAL, "%s=%.100s is above %s=%.100s; lower the first or raise the second",
                     lower->name, setting_text(lower, overrides), upper->name,
                     setting_text(upper, overrides));
}

static int settle_heap_tier(struct settings *settings, int tier, const char *const *overrides)
{
    uint64_t *limit = &settings->heap_limit[tier], *size = &settings->heap_segment_size[tier];
    const struct setting *limit_row = setting_of(settings, limit);
    const struct setting *size_row = setting_of(settings, size);
    const struct setting *idle_row = setting_of(settings, &settings->heap_idle_limit);
    const char *size_text = setting_text(size_row, overrides);

    if (tier + 1 < HEAP_TIERS && *limit > limit[1])
        return conflict(limit_row, setting_of(settings, limit + 1), overrides);
    if (*size % SEGMENT_UNIT)
        return error_set(-EINVAL, "%s=%.100s is not a multiple of 64K", size_row->name, size_text);
    if (*limit > *size) {
        if (settings_given(settings, size))
            return conflict(limit_row, size_row, overrides);
        *size = round_up(*limit, SEGMENT_UNIT);
        size_row = limit_row;
    }
    /* Such a segment would be made and released for every block, which nobody has asked for. */
    if (*size > settings->heap_idle_limit && !settings->heap_never_free &&
        !settings_given(settings, &settings->heap_idle_limit))
        return conflict(size_row, idle_row, overrides);
    return 0;
}

static int check_pool(const struct settings *settings, const struct pool_settings *pool,
                      const char *const *overrides)
{
    if (pool->least <= pool->most)
        return 0;
    return conflict(setting_of(settings, &pool->least), setting_of(settings, &pool->most),
                    overrides);
}

int settings_load(struct settings *settings, const char *const *overrides)
{
    *settings = (struct settings){.log_level = LOG_WARN};
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        int status = load_one(settings, setting, given_text(setting, overrides));
        if (status < 0)
            return status;
    }
    for (int tier = 0; tier < HEAP_TIERS; tier++) {
        int status = settle_heap_tier(settings, tier, overrides);
        if (status < 0)
            return status;
    }
    if (check_pool(settings, &settings->verbs_control, overrides) < 0 ||
        check_pool(settings, &settings->verbs_eager, overrides) < 0)
        return -EINVAL;
    settings->transports |= TRANSPORT_SELF;

    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LEAT_", 5) == 0)
            warn_if_unknown(settings, *entry);
    for (; overrides && *overrides; overrides++) {
        if (!strchr(*overrides, '='))
            return error_set(-EINVAL, "the setting \"%.100s\" has no value: write NAME=value",
                             *overrides);
        warn_if_unknown(settings, *overrides);
    }
    return 0;
}
