/* Settings, from ferry_configure or else from FERRY_* variables. The caller serialises calls. */
#ifndef RUNTIME_SETTINGS_H
#define RUNTIME_SETTINGS_H

#include "backend/backend.h"
#include "pager/pager.h"

#include <limits.h>

#define MIN_BLOCK_SIZE (64 * KIB)
#define MAX_BLOCK_SIZE (2 * MIB)
#define MIN_FRAMES 8
#define MAX_DEVICES 32 /* ferry_range_info has a bit for each */

/* A size of 0, or a NULL backend, is left to the runtime to choose. */
struct settings {
    const struct backend_ops *backend;
    int device;
    size_t budget;
    size_t shared_budget; /* 0 for none, or SHARE_AUTO */
    char share_directory[PATH_MAX];
    size_t block_size;
    size_t arena;
    size_t host_budget; /* 0 for no limit */
    size_t pin_limit;   /* 0 for none but the system's */
    char spill_directory[PATH_MAX];
    bool spill_compress;
    unsigned disabled; /* features */
    bool compress;
    bool early_upload;
    bool read_ahead;
    bool duplicate;
    bool trust_arguments;
    bool check_trust; /* look for signs that the promise is broken */
    struct policy_choice policies[POLICY_KINDS];
    const char *trace; /* a path, valid until a setting changes */
    bool trace_usage;
    uint64_t exit_wait; /* in nanoseconds */
};

/* The arena's addresses for reservations, beyond its setting. Each costs 24 bytes on the device. */
#define MOST_SPARE_BLOCKS ((size_t)1 << 20)
extern _Atomic size_t settings_spare_blocks;

/* Checks the value at once. NULL withdraws it. */
int settings_override(const char *name, const char *value);
int settings_read(struct settings *settings);
/* Fills in the sizes that were left open, and checks them against each other. */
int settings_complete(struct settings *settings, const struct backend *backend);
/*
 * A budget larger than the free memory gives way to the default, which leaves the program some. A
 * shared one does not, since other processes will give memory up.
 */
size_t settings_budget_within_reach(const struct settings *settings, const struct backend *backend);
/* The most that the shared budget can come to on this device. */
size_t settings_shared_bytes(const struct settings *settings, const struct backend *backend);
/* Gives each setting's variable and its text, NULL if it has none. False past the last one. */
bool settings_describe(size_t index, const char **variable, const char **value);
/* Where to write statistics at exit, or NULL. */
const char *settings_stats_path(void);

#endif
