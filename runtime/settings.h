/* The settings of one world. Each is a row of one table, from which parsing, leat-info and the
 * reference page follow. */
#ifndef LEAT_RUNTIME_SETTINGS_H
#define LEAT_RUNTIME_SETTINGS_H

#include "runtime/compiler.h"

enum log_level { LOG_OFF, LOG_ERROR, LOG_WARN, LOG_INFO, LOG_DEBUG };
enum { HEAP_TINY, HEAP_SMALL, HEAP_LARGE, HEAP_TIERS };
enum { TRANSPORT_SELF = 1, TRANSPORT_SHM = 2, TRANSPORT_TCP = 4, TRANSPORT_VERBS = 8 };
enum { MODE_AUTO, MODE_ON, MODE_OFF };
enum { RCACHE_WATCHED, RCACHE_MANUAL, RCACHE_OFF };
enum { DIRECT_NONE, DIRECT_POOL, DIRECT_ALL };
enum { IO_AUTO, IO_URING, IO_UV };
enum { VERBS_RC, VERBS_DC };
enum { SETTING_TEXT_SIZE = 512 };

/* Pool segments are aligned to this, in memory and in their file, and sized in its multiples. */
enum { SEGMENT_UNIT = 64 * 1024 };

/* A pool of receive buffers for verbs. */
struct pool_settings {
    uint64_t size, least, most;
};

struct settings {
    uint64_t log_level;
    uint64_t transports;
    uint64_t spin;
    uint64_t stack_size;
    uint64_t heap_limit[HEAP_TIERS], heap_segment_size[HEAP_TIERS];
    uint64_t heap_reserve_segments;
    uint64_t heap_idle_limit, heap_huge_limit;
    uint64_t heap_never_free;
    uint64_t rcache, rcache_max_regions, rcache_max_bytes;
    uint64_t migratable;
    uint64_t migratable_kinds; /* a bit for each leat_memory_kind */
    uint64_t fixed_io, fixed_io_min;
    uint64_t eager_limit;
    uint64_t pool_eager_limit;
    uint64_t unexpected_limit;
    uint64_t announce_limit;
    uint64_t active_limit;
    uint64_t copy_chunk;
    uint64_t sender_help;
    uint64_t single_copy_block;
    uint64_t shm_direct;
    uint64_t shm_ring_size;
    uint64_t cuda, cuda_imports, cuda_lull, cuda_queue_timeout;
    uint64_t io;
    uint64_t peer_timeout;
    uint64_t address_timeout;
    uint64_t stall_warning;
    uint64_t trace_limit;
    char trace[SETTING_TEXT_SIZE];
    struct pool_settings verbs_control, verbs_eager;
    uint64_t verbs_mode, verbs_dc_initiators;
    uint64_t verbs_rails, verbs_stripe_min;
    uint64_t verbs_service_level, verbs_traffic_class;
    char verbs_devices[SETTING_TEXT_SIZE];
    char tcp_interfaces[SETTING_TEXT_SIZE];

    uint64_t given[2]; /* a bit for each row; see settings_given */
};

enum setting_type {
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_TIME,
    SETTING_SWITCH,
    SETTING_CHOICE,
    SETTING_SET,
    SETTING_FILE,
    SETTING_INTERFACES
};

struct setting {
    const char *name;
    enum setting_type type;
    size_t offset; /* in struct settings */
    const char *preset;
    const char *minimum, *maximum; /* of a count, a size or a time */
    const char *words;             /* of a choice or a set, in the order of their values or bits */
    const char *meaning;
};

/* Whether its field is SETTING_TEXT_SIZE characters, and not a number. */
static inline bool setting_is_text(const struct setting *setting)
{
    return setting->type == SETTING_FILE || setting->type == SETTING_INTERFACES;
}

/* Ends with a row whose name is NULL. */
extern const struct setting setting_table[];

/* Reads the defaults, then the environment, then `overrides` ("NAME=value" strings up to a NULL, or
 * NULL for none). A bad value gives -EINVAL and the last error; an unknown name is a warning. */
int settings_load(struct settings *settings, const char *const *overrides);

/* Whether that field of `settings` has a value from the user, and not its default. */
bool settings_given(const struct settings *settings, const uint64_t *field);

/* The text that a setting takes its value from. */
const char *setting_text(const struct setting *setting, const char *const *overrides);

/* Says which values a setting accepts. */
void setting_describe(const struct setting *setting, char *text, size_t size);

/* A pure decoder: whether `text` is an accepted value, and which. A file or a list of interfaces
 * has no value but its text. */
bool setting_parse(const struct setting *setting, const char *text, uint64_t *value);

#endif
