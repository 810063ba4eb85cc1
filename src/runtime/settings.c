#include "runtime/settings.h"

#include "base/error.h"
#include "base/size.h"
#include "host/arena.h"
#include "policy/presets.h"
#include "share/board.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* With a spill file, the machine's memory no longer bounds what can be allocated. */
#define SPILLING_ARENA_BLOCKS ((size_t)1 << 19)
#define DEFAULT_EXIT_WAIT_NS (60 * SECOND)
#define LONGEST_EXIT_WAIT_SECONDS 1000000

/* ---- Values. A parser's message says what was expected. ---- */

static int parse_backend(const char *text, struct settings *settings)
{
    static const struct backend_ops *const backends[] = {NULL, &backend_cuda, &backend_emulated};
    for (size_t index = 0; index < LENGTH(backends); index++) {
        settings->backend = backends[index];
        if (strcasecmp(text, settings->backend ? settings->backend->name : "auto") == 0)
            return 0;
    }
    return error_set(EINVAL, "expected auto, cuda or emulated");
}

static int parse_device(const char *text, struct settings *settings)
{
    char *end;
    const long ordinal = strtol(text, &end, 10);
    if (end == text || *end || ordinal < 0 || ordinal >= MAX_DEVICES)
        return error_set(EINVAL, "expected a CUDA device's number, from 0 to %d", MAX_DEVICES - 1);
    settings->device = (int)ordinal;
    return 0;
}

static int parse_size(const char *text, size_t *size, size_t least)
{
    if (!size_parse(text, size))
        return error_set(EINVAL, "expected a size such as 512K, 4g or 1.5 GiB");
    return *size < least ? error_set(EINVAL, "the least is %s", size_format(least).text) : 0;
}

static int parse_budget(const char *text, struct settings *settings)
{
    const int error = parse_size(text, &settings->budget, 0);
    if (!error && settings->budget < MIN_FRAMES * MIN_BLOCK_SIZE)
        return error_set(EINVAL, "the budget must hold %d blocks, so at least %s", MIN_FRAMES,
                         size_format(MIN_FRAMES * MIN_BLOCK_SIZE).text);
    return error;
}

static int parse_shared_budget(const char *text, struct settings *settings)
{
    settings->shared_budget = SHARE_AUTO;
    if (strcasecmp(text, "auto") == 0 || !parse_size(text, &settings->shared_budget, GRANULE))
        return 0;
    return error_set(EINVAL, "expected auto, or a size from %s up, such as 512M or 1.5G",
                     size_format(GRANULE).text);
}

static int parse_share_directory(const char *text, struct settings *settings)
{
    const int length = snprintf(settings->share_directory, PATH_MAX, "%s", text);
    return length < PATH_MAX && *text == '/' ? 0 : error_set(EINVAL, "expected an absolute path");
}

static int parse_block_size(const char *text, struct settings *settings)
{
    size_t *size = &settings->block_size;
    const int error = parse_size(text, size, 0);
    if (!error && (!is_power_of_two(*size) || *size < MIN_BLOCK_SIZE || *size > MAX_BLOCK_SIZE))
        return error_set(EINVAL, "the block size must be a power of two from 64K to 2M");
    return error;
}

static int parse_spill_directory(const char *text, struct settings *settings)
{
    const int length = snprintf(settings->spill_directory, PATH_MAX, "%s", text);
    return length < PATH_MAX ? 0 : error_set(EINVAL, "the path is too long");
}

static int parse_disable(const char *text, struct settings *settings)
{
    return features_parse(text, &settings->disabled);
}

static int parse_switch(const char *text, bool *on)
{
    *on = strcasecmp(text, "on") == 0 || strcmp(text, "1") == 0;
    if (*on || strcasecmp(text, "off") == 0 || strcmp(text, "0") == 0)
        return 0;
    return error_set(EINVAL, "expected on or off");
}

static int parse_trust(const char *text, struct settings *settings)
{
    settings->trust_arguments = settings->check_trust = strcasecmp(text, "check") == 0;
    if (settings->check_trust || parse_switch(text, &settings->trust_arguments) == 0)
        return 0;
    return error_set(EINVAL, "expected on, off or check");
}

static int parse_trace(const char *text, struct settings *settings)
{
    settings->trace = text;
    return 0;
}

static int parse_exit_wait(const char *text, struct settings *settings)
{
    char *end;
    const long seconds = strtol(text, &end, 10);
    if (end == text || *end || seconds < 1 || seconds > LONGEST_EXIT_WAIT_SECONDS)
        return error_set(EINVAL, "expected whole seconds, from 1 to %d", LONGEST_EXIT_WAIT_SECONDS);
    settings->exit_wait = (uint64_t)seconds * SECOND;
    return 0;
}

static int parse_preset(const char *text, struct settings *settings)
{
    const struct preset *preset;
    (void)settings;
    return preset_find(text, &preset);
}

/* ---- The table ---- */

#define FIELD(member) offsetof(struct settings, member)

static struct setting {
    const char *name;
    const char *variable;
    const char *fallback;
    /* How it is read: by a parser, as a switch, as a size, or as the name of a policy. */
    int (*parse)(const char *text, struct settings *settings);
    size_t switch_at; /* the FIELD that is its bool */
    size_t size_at, least;
    bool is_policy;
    ferry_policy_kind kind;
    char *override;
} table[] = {
    {"backend", "FERRY_BACKEND", "auto", .parse = parse_backend},
    {"device", "FERRY_DEVICE", "0", .parse = parse_device},
    {"budget", "FERRY_BUDGET", NULL, .parse = parse_budget},
    {"shared_budget", "FERRY_SHARED_BUDGET", NULL, .parse = parse_shared_budget},
    {"share_dir", "FERRY_SHARE_DIR", NULL, .parse = parse_share_directory},
    {"block_size", "FERRY_BLOCK_SIZE", NULL, .parse = parse_block_size},
    {"arena", "FERRY_ARENA", NULL, .size_at = FIELD(arena), ARENA_EXTENT},
    {"host_budget", "FERRY_HOST_BUDGET", NULL, .size_at = FIELD(host_budget),
     MIN_SLOTS *MIN_BLOCK_SIZE},
    {"pin_limit", "FERRY_PIN_LIMIT", NULL, .size_at = FIELD(pin_limit), 2 * ARENA_EXTENT},
    {"spill_dir", "FERRY_SPILL_DIR", "/var/tmp", .parse = parse_spill_directory},
    {"spill_compress", "FERRY_SPILL_COMPRESS", "off", .switch_at = FIELD(spill_compress)},
    {"disable", "FERRY_DISABLE", NULL, .parse = parse_disable},
    {"compress", "FERRY_COMPRESS", "off", .switch_at = FIELD(compress)},
    {"early_upload", "FERRY_EARLY_UPLOAD", "on", .switch_at = FIELD(early_upload)},
    {"read_ahead", "FERRY_READ_AHEAD", "on", .switch_at = FIELD(read_ahead)},
    {"duplicate", "FERRY_DUPLICATE", "on", .switch_at = FIELD(duplicate)},
    {"trust_arguments", "FERRY_TRUST_ARGUMENTS", "off", .parse = parse_trust},
    {"preset", "FERRY_PRESET", NULL, .parse = parse_preset},
    {"evict", "FERRY_EVICT", "default", .is_policy = true, .kind = FERRY_POLICY_EVICT},
    {"prefetch", "FERRY_PREFETCH", "default", .is_policy = true, .kind = FERRY_POLICY_PREFETCH},
    {"place", "FERRY_PLACE", "default", .is_policy = true, .kind = FERRY_POLICY_PLACE},
    {"plain", "FERRY_PLAIN", "default", .is_policy = true, .kind = FERRY_POLICY_PLAIN},
    {"trace", "FERRY_TRACE", NULL, .parse = parse_trace},
    {"trace_usage", "FERRY_TRACE_USAGE", "off", .switch_at = FIELD(trace_usage)},
    {"stats", "FERRY_STATS", NULL, .parse = NULL},
    {"exit_wait", "FERRY_EXIT_WAIT", NULL, .parse = parse_exit_wait},
};

static struct setting *find(const char *name)
{
    for (struct setting *setting = table; setting < table + LENGTH(table); setting++)
        if (strcmp(name, setting->name) == 0 || strcmp(name, setting->variable) == 0)
            return setting;
    return NULL;
}

static const char *given_value(const struct setting *setting)
{
    const char *value = setting->override ? setting->override : secure_getenv(setting->variable);
    return value && *value ? value : NULL;
}

static const char *value_of(const struct setting *setting)
{
    const char *value = given_value(setting);
    const char *preset_name = given_value(find("preset"));
    const struct preset *preset;
    if (!value && preset_name && preset_find(preset_name, &preset) == 0)
        value = preset_value(preset, setting->name);
    return value ? value : setting->fallback;
}

static int parse(const struct setting *setting, const char *label, const char *value,
                 struct settings *settings)
{
    int error = 0;
    if (value && setting->parse)
        error = setting->parse(value, settings);
    else if (value && setting->switch_at)
        error = parse_switch(value, (bool *)((char *)settings + setting->switch_at));
    else if (value && setting->size_at)
        error = parse_size(value, (size_t *)((char *)settings + setting->size_at), setting->least);
    else if (value && setting->is_policy)
        error = policy_choose(setting->kind, value, &settings->policies[setting->kind]);
    if (!error)
        return 0;
    return error_set(error == -ENOMEM ? ENOMEM : EINVAL, "%s is '%.100s': %s", label, value,
                     ferry_last_error());
}

int settings_override(const char *name, const char *value)
{
    struct setting *setting = find(name);
    if (!setting)
        return error_set(EINVAL, "there is no setting named '%.100s'", name);
    const int error = parse(setting, name, value, &(struct settings){0});
    if (error)
        return error;
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return error_no_memory();
    /* In this order, so that the child of a fork at any moment has one value or the other. */
    free(__atomic_exchange_n(&setting->override, copy, __ATOMIC_SEQ_CST));
    return 0;
}

int settings_read(struct settings *settings)
{
    *settings = (struct settings){.exit_wait = DEFAULT_EXIT_WAIT_NS};
    int error = 0;
    for (const struct setting *setting = table; !error && setting < table + LENGTH(table);
         setting++)
        error = parse(setting, setting->variable, value_of(setting), settings);
    return error;
}

bool settings_describe(size_t index, const char **variable, const char **value)
{
    if (index >= LENGTH(table))
        return false;
    *variable = table[index].variable;
    *value = value_of(&table[index]);
    return true;
}

const char *settings_stats_path(void)
{
    return value_of(find("stats"));
}

_Atomic size_t settings_spare_blocks;

/* The largest, unless that leaves a small budget with too few frames to page with. */
static size_t default_block_size(size_t budget)
{
    size_t size = MAX_BLOCK_SIZE;
    while (size > MIN_BLOCK_SIZE && budget / size < 64)
        size /= 2;
    return size;
}

size_t settings_shared_bytes(const struct settings *settings, const struct backend *backend)
{
    if (settings->shared_budget == SHARE_AUTO && !backend->free_bytes)
        return backend->default_budget;
    return round_down(MIN(settings->shared_budget, backend->total_bytes), GRANULE);
}

size_t settings_budget_within_reach(const struct settings *settings, const struct backend *backend)
{
    const bool is_short = backend->free_bytes && settings->budget > backend->free_bytes;
    return is_short && !settings->shared_budget ? backend->default_budget : settings->budget;
}

int settings_complete(struct settings *settings, const struct backend *backend)
{
    const size_t shared = settings_shared_bytes(settings, backend);
    const bool is_shared = shared && (!settings->budget || shared < settings->budget);
    const size_t own_budget = settings->budget ? settings->budget : backend->default_budget;
    const size_t budget = is_shared ? shared : own_budget;
    const size_t host_budget = settings->host_budget;
    if (!settings->block_size)
        settings->block_size = default_block_size(host_budget ? MIN(budget, host_budget) : budget);
    const size_t spillable = host_budget ? SPILLING_ARENA_BLOCKS * settings->block_size : 0;
    const size_t arena = settings->arena ? settings->arena : MAX(backend->default_arena, spillable);
    settings->budget = round_down(budget, settings->block_size);
    settings->arena = round_down(arena, ARENA_EXTENT);

    const size_t frames = budget / settings->block_size;
    if (frames < MIN_FRAMES || frames >= FERRY_MAX_FRAMES)
        return error_set(EINVAL, "the budget (%s) of %s must hold %d to %u blocks of %s",
                         is_shared ? "FERRY_SHARED_BUDGET" : "FERRY_BUDGET",
                         size_format(budget).text, MIN_FRAMES, FERRY_MAX_FRAMES - 1,
                         size_format(settings->block_size).text);
    if (host_budget && host_budget / settings->block_size < MIN_SLOTS)
        return error_set(
            EINVAL, "the host budget (FERRY_HOST_BUDGET) of %s must hold %d blocks of %s",
            size_format(host_budget).text, MIN_SLOTS, size_format(settings->block_size).text);
    if (arena / settings->block_size >= FERRY_MAX_BLOCKS)
        return error_set(EINVAL, "the arena (FERRY_ARENA) of %s holds too many blocks",
                         size_format(arena).text);
    return 0;
}
