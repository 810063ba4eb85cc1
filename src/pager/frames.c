/* The device's frames: handing them out, and changing their number. */
#include "pager/policies.h"

/* A batch is long enough to hide the gap after it, and short enough not to delay a fault much. */
#define BATCH_BYTES (8 * MIB)

static void recycle(struct frames *frames, uint32_t frame)
{
    const uint32_t tail = frames->recycled_head + frames->recycled_count++;
    frames->recycled[tail < frames->count ? tail : tail - frames->count] = frame;
}

bool frames_take(struct pager *pager, ferry_block id)
{
    struct frames *frames = &pager->frames;
    struct block *block = block_at(pager, id);
    assert(block->frame == NO_FRAME && free_frames(pager) > 0);

    /* Pristine frames are saved for zeroed blocks, which then need no copy. */
    const bool pristine = frames->first_pristine < frames->count &&
                          (host_at(pager, id)->content == CONTENT_ZERO || !frames->recycled_count);
    if (pristine) {
        block->frame = frames->first_pristine++;
    } else {
        block->frame = frames->recycled[frames->recycled_head++];
        frames->recycled_head = frames->recycled_head < frames->count ? frames->recycled_head : 0;
        frames->recycled_count--;
    }
    frames->owners[block->frame] = id;
    frames->in_use++;
    host_at(pager, id)->has_frame = true;
    return pristine;
}

static void lower_end(struct frames *frames)
{
    while (frames->end > frames->count && frames->owners[frames->end - 1] == FERRY_NO_BLOCK)
        frames->end--;
}

void frames_release(struct pager *pager, ferry_block id)
{
    struct frames *frames = &pager->frames;
    struct block *block = block_at(pager, id);
    assert(block_is_on_host(block) && !block->may_be_leased && "invariant 2");

    frames->owners[block->frame] = FERRY_NO_BLOCK;
    frames->in_use--;
    if (block->frame < frames->count)
        recycle(frames, block->frame);
    lower_end(frames);
    block->frame = NO_FRAME;
    block->frame_is_current = false;
    host_at(pager, id)->has_frame = false;
    tier_review_twin(pager->space, id);
}

int pager_resize(struct pager *pager, uint32_t count)
{
    struct frames *frames = &pager->frames;
    const uint32_t end = MAX(frames->end, count);
    struct policy *policies[POLICY_KINDS] = {0};
    ferry_block *owners = realloc(frames->owners, end * sizeof *owners);
    frames->owners = owners ? owners : frames->owners;
    uint32_t *recycled = owners ? malloc(count * sizeof *recycled) : NULL;
    if (!recycled)
        return error_no_memory();
    const int error = policies_create(pager, count, policies);
    if (error) {
        free(recycled);
        return error;
    }

    const bool is_first = frames->end == 0;
    for (; frames->end < end; frames->end++)
        owners[frames->end] = FERRY_NO_BLOCK;
    free(frames->recycled);
    frames->recycled = recycled;
    frames->recycled_head = frames->recycled_count = 0;
    frames->count = count;
    frames->first_pristine = is_first ? 0 : count;
    for (uint32_t frame = 0; frame < frames->first_pristine; frame++)
        if (owners[frame] == FERRY_NO_BLOCK)
            recycle(frames, frame);
    lower_end(frames);

    const size_t size = pager->space->block_size;
    frames->batch_limit = (uint32_t)clamp(MIN(BATCH_BYTES / size, count / 32), 2, BATCH_STEPS);
    frames->reserve = (uint32_t)MIN(pager->config.reserve_bytes / size, count / 16);
    pager->stale_tables = ~0U;
    policies_replace(pager, policies);
    return 0;
}

uint32_t pager_frames_end(const struct pager *pager)
{
    return pager->frames.end;
}

uint32_t pager_frames_in_use(const struct pager *pager)
{
    return pager->frames.in_use;
}

bool pager_is_oversubscribed(const struct pager *pager)
{
    return pager->space->allocated > pager->frames.count;
}
