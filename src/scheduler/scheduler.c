/* A block's life from allocation to free, and the choice of its next move. */
#include "scheduler/internal.h"

#include "base/error.h"

#include <stdlib.h>

/* A batch is long enough to hide the gap after it, and short enough not to delay a fault much. */
#define BATCH_BYTES (8 * MIB)
#define RESERVE_BYTES (32 * MIB)
#define TRANSIT_BYTES (96 * MIB)

static uint32_t blocks_within(const struct scheduler *s, size_t bytes, uint32_t budget_divisor)
{
    return (uint32_t)MIN(bytes / s->config.block_size, s->config.frames / budget_divisor);
}

int scheduler_init(struct scheduler *s, const struct scheduler_config *config)
{
    *s = (struct scheduler){.config = *config};
    pager_init(s);
    s->batch_limit = (uint32_t)clamp(blocks_within(s, BATCH_BYTES, 32), 2, BATCH_STEPS);
    s->reserve = blocks_within(s, RESERVE_BYTES, 16);
    s->pager.transit_frames = MAX(blocks_within(s, TRANSIT_BYTES, 6), 4);

    int error = directory_init(&s->directory, config->blocks, config->frames);
    error = error ? error : bitset_init(&s->rewritten, config->blocks);
    error = error ? error : bitset_init(&s->refused, config->blocks);
    error = error ? error : bitset_init(&s->requests.victims, config->blocks);
    error = error ? error : bitset_init(&s->plain.unready, config->blocks);
    s->plain.blocks = calloc(config->blocks, sizeof *s->plain.blocks);
    if (!error && !s->plain.blocks)
        error = error_no_memory();
    return error ? error : policies_create(s);
}

void scheduler_destroy(struct scheduler *s)
{
    policies_destroy(s);
    tier_destroy(s);
    free(s->plain.blocks);
    bitset_destroy(&s->plain.unready);
    bitset_destroy(&s->requests.victims);
    bitset_destroy(&s->refused);
    bitset_destroy(&s->rewritten);
    advice_destroy(&s->advice);
    directory_destroy(&s->directory);
}

/* ---- Allocation and free ---- */

static void adopt(struct scheduler *s, ferry_block first, ferry_block end, enum sharing sharing,
                  bool zeroed, const struct pooling *pooling, uint16_t trace_flags)
{
    for (ferry_block id = first; id < end; id++) {
        struct block *block = block_at(s, id);
        /* The table's entry outlives an allocation, and so does what the host knows of it. */
        *block = (struct block){
            .order = block->order,
            .frame_place = block->frame_place ? block->frame_place : FERRY_PLACE_FRAME_A,
            .unproven = block->unproven,
            .allocation_first = first,
            .allocation_length = id == first ? end - first : 0,
            .frame = NO_FRAME,
            .content = zeroed ? CONTENT_ZERO : CONTENT_UNDEFINED,
            .cpu_claim = (uint32_t)s->launches_finished,
            .allocated = true,
            .sharing = (uint8_t)sharing,
        };
        plain_adopt(s, id);
        tier_adopt(s, id, pooling);
        if (scheduler_is_idle(s) && entry_reported_dirty(s, id))
            entry_rewrite(s, id);
        entry_forget_usage(s, id);
        entry_restart_traffic(s, id);
        if (block->order & FERRY_ORDER_REMOTE)
            bitset_add(&s->refused, id);
    }
    s->directory.allocated += end - first;
    s->directory.end = MAX(s->directory.end, end);
    s->launch_missed = s->stats.launches;
    recall_stale_leases(s);
    scheduler_trace(
        s,
        (struct trace_record){
            .kind = TRACE_ALLOCATE, .flags = trace_flags, .block = first, .count = end - first},
        NULL);
    policies_notify(s, (ferry_event){.kind = FERRY_EVENT_ALLOCATE, .block = first});
}

void scheduler_adopt(struct scheduler *s, ferry_block first, ferry_block end, enum sharing sharing,
                     bool zeroed, const struct pooling *pooling)
{
    const uint16_t flags = sharing ? TRACE_SHARED : pooling && pooling->file ? TRACE_MAPPED : 0;
    adopt(s, first, end, sharing, zeroed, pooling, flags);
}

/* Policies hear of the new blocks as an allocation, which then joins the old one. */
void scheduler_extend(struct scheduler *s, ferry_block first, ferry_block end,
                      const struct pooling *pooling)
{
    const ferry_block start = block_at(s, first - 1)->allocation_first;
    adopt(s, first, end, SHARING_NONE, false, pooling, TRACE_RESIZE);
    for (ferry_block id = first; id < end; id++)
        block_at(s, id)->allocation_first = start;
    block_at(s, start)->allocation_length = end - start;
}

static void finish_free(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    upload_cancel(s, id);
    eviction_release(s, id);
    if (block->pooled && !tier_let_go(s, id))
        return;
    protection_set(s, id, 0);
    plain_forget(s, id);
    block->allocated = false;
    block->holds = 0;
    block->cpu_wish = 0;
    s->directory.allocated--;
    policies_notify(s, (ferry_event){.kind = FERRY_EVENT_FREE, .block = id});
}

/* They start in order, and the heap takes them back in order, so only the oldest is watched. */
static void advance_retirements(struct scheduler *s)
{
    /* The host tier may have failed to let go of it. */
    if (s->retiring != s->unstarted && block_at(s, s->retiring->first)->pooled)
        scheduler_settle(s, s->retiring->first);
    for (; s->unstarted && s->unstarted->after_launch <= s->launches_finished;
         s->unstarted = s->unstarted->next) {
        for (ferry_block id = s->unstarted->first; id < s->unstarted->end; id++) {
            block_at(s, id)->freed = true;
            scheduler_settle(s, id);
        }
    }
    while (s->retiring != s->unstarted) {
        struct retirement *oldest = s->retiring;
        while (oldest->first < oldest->end && !block_at(s, oldest->first)->allocated)
            oldest->first++;
        if (oldest->first < oldest->end)
            return;
        s->retiring = oldest->next;
        scheduler_apply_protections(s);
        oldest->done = true;
    }
}

void scheduler_retire(struct scheduler *s, struct retirement *retirement)
{
    const ferry_block start = block_at(s, retirement->first)->allocation_first;
    const bool shrinks = start < retirement->first;
    if (shrinks)
        block_at(s, start)->allocation_length = retirement->first - start;
    scheduler_trace(s,
                    (struct trace_record){.kind = TRACE_FREE,
                                          .flags = shrinks ? TRACE_RESIZE : 0,
                                          .block = retirement->first,
                                          .count = retirement->end - retirement->first},
                    NULL);
    retirement->next = NULL;
    retirement->after_launch = s->stats.launches;
    *(s->retiring ? &s->last_retiring->next : &s->retiring) = retirement;
    s->last_retiring = retirement;
    s->unstarted = s->unstarted ? s->unstarted : retirement;
    recall_stale_leases(s);
    advance_retirements(s);
}

/* ---- The next move ---- */

static void settle_on_device(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    const bool offer_is_void =
        (block->device_wish || block->owes_answer) && entry_reported_dirty_on_host(s, id);
    if (block->cpu_wish || block->evicting || block->freed || offer_is_void) {
        recall_start(s, id);
        return;
    }
    block->device_wish = FERRY_CAUSE_NONE;
    block->owes_answer = false;
}

static void settle_on_host(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if (block->freed) {
        finish_free(s, id);
        return;
    }
    if (block->cpu_wish)
        cpu_grant(s, id);
    if (block->evicting && block->device_wish)
        eviction_cancel(s, id, block->device_wish);
    else if (block->evicting)
        eviction_release(s, id);

    if (block->device_wish)
        upload_start(s, id);
    else if (block->owes_answer)
        upload_refuse(s, id);
}

void scheduler_settle(struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    if (!block->allocated || block_is_busy(block))
        return;
    if (plain_is_exposed(s, id))
        plain_settle_exposed(s, id);
    else if (block->phase == PHASE_ON_DEVICE)
        settle_on_device(s, id);
    else
        settle_on_host(s, id);
}

static void resume(struct scheduler *s, ferry_block id)
{
    directory_enqueue(&s->directory, id, QUEUE_NONE);
    if (block_at(s, id)->phase == PHASE_RECALLING)
        recall_continue(s, id);
    else
        upload_refresh(s, id);
}

void scheduler_retry(struct scheduler *s, ferry_block id)
{
    /* Most holders leave within one round trip. */
    if (++block_at(s, id)->attempts <= PATIENT_ATTEMPTS / 2) {
        resume(s, id);
        return;
    }
    if (!queue_length(s, QUEUE_RETRY))
        s->retry_at = s->now + RETRY_NS;
    directory_enqueue(&s->directory, id, QUEUE_RETRY);
}

static void drop_predictions(struct scheduler *s, enum queue_name queue)
{
    for (ferry_block id = queue_head(s, queue), next; id != FERRY_NO_BLOCK; id = next) {
        const struct block *block = block_at(s, id);
        next = block->next;
        if (block->device_wish != FERRY_CAUSE_PREDICTION || block->wanted_while_idle)
            continue;
        upload_cancel(s, id);
        scheduler_settle(s, id);
    }
}

void scheduler_plan(struct scheduler *s)
{
    if (scheduler_is_idle(s)) {
        batch_recover(s);
        drop_predictions(s, QUEUE_UNSTAGED);
        drop_predictions(s, QUEUE_STAGING);
        drop_predictions(s, QUEUE_BACKGROUND);
    }
    if (scheduler_is_idle(s) && s->launch_idled < s->launches_finished) {
        s->launch_idled = s->launches_finished;
        policies_notify(s, (ferry_event){.kind = FERRY_EVENT_IDLE,
                                         .block = FERRY_NO_BLOCK,
                                         .launch = s->launch_idled});
    }
    gpu_faults_ask_again(s);
    while (queue_length(s, QUEUE_RETRY) && s->now >= s->retry_at)
        resume(s, queue_head(s, QUEUE_RETRY));
    recall_check_leases(s);
    advance_retirements(s);
    eviction_make_room(s);
    eviction_heed_policies(s);
    tier_plan(s);
}

bool scheduler_has_work(const struct scheduler *s)
{
    for (int queue = QUEUE_NONE + 1; queue < QUEUE_COUNT; queue++) {
        const bool awaits_launch = queue == QUEUE_LEASED || queue == QUEUE_FAILED;
        if (queue_length(s, queue) && (!awaits_launch || scheduler_is_idle(s)))
            return true;
    }
    return s->plain.holds_garbage || s->undecided_count || s->requests.has_victims ||
           tier_has_work(s);
}

/* ---- Launches ---- */

void scheduler_prepare_table(struct scheduler *s)
{
    batch_recover(s);
    tier_forgive(s);
    for (ferry_block id = bitset_next(&s->refused, 0); id < s->config.blocks;
         id = bitset_next(&s->refused, id + 1)) {
        const struct block *block = block_at(s, id);
        if (block->allocated && (block->order & FERRY_ORDER_REMOTE) && !block_is_busy(block) &&
            !advice_keeps_on_host(s, id))
            upload_refresh_while_idle(s, id);
    }
    bitset_clear(&s->refused);
}

bool scheduler_announce(struct scheduler *s, const struct announcement *launch)
{
    s->requests.fetches = 0;
    policies_prepare(s, &launch->info);
    eviction_heed_policies(s);
    return s->requests.fetches > 0;
}

void scheduler_trace_launch(const struct scheduler *s, const struct announcement *launch,
                            uint64_t number)
{
    const unsigned flags = launch->info.plain ? TRACE_PLAIN : 0;
    scheduler_trace(s,
                    (struct trace_record){.kind = TRACE_LAUNCH,
                                          .flags = (uint16_t)flags,
                                          .count = launch->stream,
                                          .launch = (uint32_t)number,
                                          .value = launch->info.identity},
                    launch->name);
    for (size_t index = 0; index < launch->info.allocation_count; index++)
        trace_block(s, TRACE_ARGUMENT, launch->allocations[index], 0, flags, 0);
}

uint64_t scheduler_launch(struct scheduler *s, const struct announcement *launch)
{
    const uint64_t number = ++s->stats.launches;
    if (launch)
        scheduler_trace_launch(s, launch, number);
    policies_notify(
        s, (ferry_event){.kind = FERRY_EVENT_LAUNCH, .block = FERRY_NO_BLOCK, .launch = number});
    return number;
}

bool scheduler_is_uploading(const struct scheduler *s)
{
    return s->uploading || frames_wanted(s) || queue_length(s, QUEUE_DUPLICATE);
}
