/* What Ferry reports about the device and itself. */
#include "api/stats.h"

#include "api/api.h"
#include "base/pattern.h"

#include <inttypes.h>
#include <stdio.h>

int ferry_get_device_info(int device, ferry_device_info *info, size_t info_size)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    int error = api_check_device(__func__, device);
    if (error || (error = api_runtime(&runtime)))
        return error;
    ferry_device_info found = {.budget = runtime->budget.limits[LIMIT_BUDGET],
                               .block_size = runtime->settings.block_size};
    (void)snprintf(found.backend, sizeof found.backend, "%s", runtime->backend->ops->name);
    (void)snprintf(found.name, sizeof found.name, "%s", runtime->backend->device_name);
    return api_copy_out(__func__, info, info_size, &found, sizeof found);
}

int ferry_get_stats(int device, ferry_stats *stats, size_t stats_size)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    int error = api_check_device(__func__, device);
    if (error || (error = api_runtime(&runtime)))
        return error;
    ferry_stats found;
    runtime_read_stats(runtime, &found);
    return api_copy_out(__func__, stats, stats_size, &found, sizeof found);
}

int stats_write(const char *pattern, const ferry_stats *stats)
{
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
        {"bytes_to_device", stats->bytes_to_device},
        {"bytes_to_host", stats->bytes_to_host},
        {"cpu_faults", stats->cpu_faults},
        {"gpu_faults", stats->gpu_faults},
        {"evictions", stats->evictions},
        {"remote_blocks", stats->remote_blocks},
        {"copies", stats->copies},
        {"launches", stats->launches},
        {"allocated_bytes", stats->allocated_bytes},
        {"device_bytes", stats->device_bytes},
        {"bookkeeping_bytes", stats->bookkeeping_bytes},
        {"bytes_to_file", stats->bytes_to_file},
        {"bytes_from_file", stats->bytes_from_file},
    };
    char expanded[PATH_MAX];
    const char *path = expanded;
    /* The run is over, so a stray percent sign must not cost its statistics. */
    if (pattern_expand("FERRY_STATS", pattern, expanded, sizeof expanded) != 0) {
        error_set(0, "%s; using the name as it stands", ferry_last_error());
        error_print(ferry_last_error());
        path = pattern;
    }
    FILE *file = fopen(path, "we");
    if (file) {
        for (size_t index = 0; index < LENGTH(fields); index++)
            (void)fprintf(file, "%c\n  \"%s\": %" PRIu64, index ? ',' : '{', fields[index].name,
                          fields[index].value);
        (void)fputs("\n}\n", file);
    }
    if (!file || fclose(file) != 0)
        return error_from_errno("cannot write statistics to %s (FERRY_STATS)", path);
    return 0;
}
