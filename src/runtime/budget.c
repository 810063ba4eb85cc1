#include "runtime/budget.h"

#include "backend/notice.h"
#include "base/size.h"
#include "runtime/runtime.h"

#include <errno.h>

#define RETRY_NS SECOND
#define LARGE_CHUNK (GROUP_GRANULES * GRANULE)

struct budget_use budget_use(struct runtime *runtime)
{
    const struct backing *backing = pager_backing(runtime->pager);
    const struct demand demand = pager_demand(runtime->pager);
    const size_t size = runtime->settings.block_size;
    return (struct budget_use){backing->count * size, backing->held * size,
                               backing->taken.count * size, demand.queued * size,
                               demand.allocated * size};
}

/* ---- Limits ---- */

int budget_limit(struct runtime *runtime, enum limit which, size_t bytes)
{
    _Atomic size_t *limits = runtime->budget.limits;
    size_t ceiling = bytes;
    if (!runtime->backend->chunks)
        return error_set(ENOTSUP,
                         "the budget cannot change without CUDA's virtual memory API, which "
                         "this GPU or driver lacks, or FERRY_DISABLE has switched off");
    for (enum limit other = 0; other < LIMITS; other++)
        ceiling = other == which ? ceiling : MIN(ceiling, limits[other]);
    uint32_t count = (uint32_t)(ceiling / runtime->settings.block_size);
    count = count < MIN_FRAMES ? 0 : count;
    const int error =
        count == pager_backing(runtime->pager)->count ? 0 : pager_resize(runtime->pager, count);
    if (error)
        return error;
    limits[which] = bytes;
    runtime->budget.ceiling = count * runtime->settings.block_size;
    return 0;
}

void budget_allow(struct runtime *runtime, size_t bytes)
{
    pager_backing(runtime->pager)->allowance =
        (uint32_t)MIN(bytes / runtime->settings.block_size, UINT32_MAX);
}

int budget_limit_for_now(struct runtime *runtime, size_t bytes)
{
    runtime->budget.retry_at = runtime_now(runtime) + RETRY_NS;
    map_lane_wake(runtime);
    return budget_limit(runtime, LIMIT_DEVICE, round_down(bytes, GRANULE));
}

/* It takes three quarters of what has become free, as the default budget does. */
static void retry_device(struct runtime *runtime)
{
    struct budget *budget = &runtime->budget;
    const uint64_t retry_at = budget->retry_at;
    runtime_unlock(runtime);
    const size_t gain = runtime->backend->chunks->available(runtime->backend) / 4 * 3;
    runtime_lock(runtime);
    if (budget->retry_at != retry_at)
        return;
    const size_t limit = round_down(budget_use(runtime).held + gain, GRANULE);
    const bool is_enough = limit >= budget->limits[LIMIT_BUDGET];
    /* Otherwise the ceiling would creep up to the last byte of the device. */
    const size_t least_gain = MAX(LARGE_CHUNK, budget->limits[LIMIT_DEVICE] / 16);
    if (is_enough || limit >= budget->limits[LIMIT_DEVICE] + least_gain)
        (void)budget_limit(runtime, LIMIT_DEVICE, is_enough ? SIZE_MAX : limit);
    budget->retry_at =
        budget->limits[LIMIT_DEVICE] == SIZE_MAX ? 0 : runtime_now(runtime) + RETRY_NS;
}

/* ---- Steps ---- */

bool budget_is_due(struct runtime *runtime)
{
    return backing_is_due(pager_backing(runtime->pager), pager_demand(runtime->pager));
}

uint64_t budget_rest(struct runtime *runtime)
{
    const uint64_t review_at = pager_backing(runtime->pager)->review_at;
    const uint64_t retry_at = runtime->budget.retry_at;
    const uint64_t next = MIN(review_at ? review_at : FOREVER, retry_at ? retry_at : FOREVER);
    return next == FOREVER ? FOREVER : next - MIN(next, runtime_now(runtime));
}

/* No data is at risk: blocks without frames are used over the link. */
static void make_do(struct runtime *runtime, const struct backing_step *failed)
{
    const size_t held = budget_use(runtime).held;
    if (!runtime->budget.has_warned)
        notice(
            "device memory is short, so Ferry holds less than its budget (FERRY_BUDGET) of %s: %s",
            size_format(runtime->budget.limits[LIMIT_BUDGET]).text, ferry_last_error());
    runtime->budget.has_warned = true;
    /* Small chunks may be had where a large one could not, so half of what failed is tried. */
    const size_t half = failed->count * runtime->settings.block_size / 2;
    (void)budget_limit_for_now(runtime, held + half - budget_headroom(held));
}

bool budget_run_step(struct runtime *runtime)
{
    struct backend *backend = runtime->backend;
    struct backing *backing = pager_backing(runtime->pager);
    struct backing_step step;
    if (runtime->budget.retry_at && runtime_now(runtime) >= runtime->budget.retry_at)
        retry_device(runtime);
    if (!backing_next_step(backing, pager_demand(runtime->pager), runtime_now(runtime), &step))
        return false;

    /* The driver keeps a chunk for as long as it is mapped anywhere. */
    int error = step.gives_back ? map_lane_unmap_frames(runtime, &step) : 0;
    const size_t offset = DECOY_GRANULES * GRANULE + step.first * runtime->settings.block_size;
    const size_t size = step.count * runtime->settings.block_size;
    runtime_unlock(runtime);
    if (!step.gives_back)
        error = backend->chunks->make(backend, offset, size, step.is_large ? size : GRANULE);
    else if (!error)
        backend->chunks->give_back(backend, offset, size);
    runtime_lock(runtime);
    backing_finish_step(backing, &step, !error);
    if (error && !step.gives_back)
        make_do(runtime, &step);
    if (error)
        pager_give_up_uploads(runtime->pager);
    runtime_note_progress(runtime);
    return true;
}
