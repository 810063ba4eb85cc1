/* Changing the budget while Ferry runs. */
#include "api/api.h"
#include "api/private.h"
#include "base/size.h"

#include <errno.h>

/* The frames may be kept by a kernel that spins until the waiting thread goes on. */
#define MAKE_WAY_STALL_NS SECOND

int ferry_set_budget(int device, size_t bytes)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    int error = api_check_device(__func__, device);
    if (error || (error = api_runtime(&runtime)))
        return error;
    const size_t block_size = runtime->settings.block_size;
    if (bytes < MIN_FRAMES * block_size)
        return error_set(EINVAL, "%s: a budget of %s does not hold %d blocks of %s", __func__,
                         size_format(bytes).text, MIN_FRAMES, size_format(block_size).text);
    runtime_lock(runtime);
    const size_t frames = MIN(bytes, runtime->table.most_frame_bytes) / block_size;
    error = budget_limit(runtime, LIMIT_BUDGET, frames * block_size);
    if (!error && runtime->space.journal.trace)
        trace_note_frames(runtime->space.journal.trace, (uint32_t)frames);
    runtime_unlock(runtime);
    return error;
}

int ferry_private_parse_size(const char *text, size_t *size)
{
    if (size_parse(text, size))
        return 0;
    return error_set(EINVAL, "'%.100s' is not a size, such as 512M or 1.5G", text);
}

size_t ferry_private_make_way(size_t bytes)
{
    DEFER_CANCELLATION;
    struct runtime *runtime = api_running();
    if (!runtime)
        return 0;
    runtime_lock(runtime);
    size_t held = budget_use(runtime).held;
    const size_t limit =
        MIN(held - MIN(held, bytes + budget_headroom(held)), runtime->budget.ceiling);
    struct patience patience = {.length = MAKE_WAY_STALL_NS};
    while (bytes && held > round_up(limit, GRANULE) && !budget_limit_for_now(runtime, limit) &&
           runtime_wait_for_copies(runtime, &patience))
        held = budget_use(runtime).held;
    runtime_unlock(runtime);
    return held;
}
