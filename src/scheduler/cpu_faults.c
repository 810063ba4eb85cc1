/* Serving the CPU: a read duplicates, a write takes the only copy, and sequences are foreseen. */
#include "scheduler/internal.h"

#define READ_AHEAD_BYTES (128 * MIB)
/* Copy loops write a little out of order, so an upload stays this many blocks behind. */
#define EARLY_UPLOAD_LAG 2

void cpu_grant(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    upload_cancel(s, id);
    if (block->pooled && !tier_open_to_cpu(s, id))
        return;
    if (block->cpu_wish == FERRY_WRITE) {
        entry_note_written(block, FERRY_PLACE_HOST);
        eviction_release(s, id);
    }
    protection_set(s, id, MAX(block->cpu_access, block->cpu_wish));
    block->cpu_wish = 0;
    block->urgent = false;
}

void cpu_refuse(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->unreachable = block->urgent;
    block->cpu_wish = 0;
    block->urgent = false;
}

static bool is_forbidden(const struct scheduler *s, ferry_block id, unsigned access)
{
    return access == FERRY_WRITE && file_mode(s, id) == FERRY_FILE_READ_ONLY;
}

void cpu_wish_for(struct scheduler *s, ferry_block id, ferry_access access, bool urgent)
{
    struct block *block = block_at(s, id);
    if (!block->allocated || block->freed || block->cpu_access >= access)
        return;
    if (block->frame != NO_FRAME && !may_duplicate(s, id))
        access = FERRY_WRITE;
    block->cpu_wish = (uint8_t)MAX(block->cpu_wish, access);
    block->urgent |= urgent;
    /* The disk may have been mended since the last refusal. */
    if (urgent)
        s->tier.refused_at = 0;
    if (urgent && block->queue == QUEUE_DOWNLOAD)
        directory_enqueue(&s->directory, id, QUEUE_DOWNLOAD_DEMAND);
    /* Kernels and the CPU can share the host frame, whatever the table is being told. */
    if (block_is_on_host(block))
        cpu_grant(s, id);
    scheduler_settle(s, id);
}

enum cpu_answer scheduler_cpu_request(struct scheduler *s, ferry_block id, ferry_access access)
{
    struct block *block = block_at(s, id);
    if (!block->allocated || block->freed)
        return CPU_NOT_ALLOCATED;
    if (is_forbidden(s, id, access))
        return CPU_READ_ONLY;
    block->cpu_claim = (uint32_t)s->stats.launches;
    /* A block that is open already may be queued for an upload, which would close it. */
    if (block->holds && block->device_wish) {
        upload_cancel(s, id);
        scheduler_settle(s, id);
    }
    if (!block->unreachable)
        cpu_wish_for(s, id, access, true);
    if (block->cpu_access >= access)
        scheduler_apply_protections(s);
    if (block->unreachable) {
        block->unreachable = false;
        return CPU_UNREACHABLE;
    }
    return block->cpu_access >= access ? CPU_GRANTED : CPU_PENDING;
}

bool scheduler_hold(struct scheduler *s, ferry_block first, ferry_block end)
{
    uint32_t more = 0;
    for (ferry_block id = first; id < end; id++)
        more += block_at(s, id)->pooled && !block_at(s, id)->holds;
    if (more && s->tier.held + more > tier_hold_limit(s))
        return false;
    s->tier.held += more;
    for (ferry_block id = first; id < end; id++) {
        block_at(s, id)->holds++;
        block_at(s, id)->unreachable = false;
    }
    return true;
}

void scheduler_unhold(struct scheduler *s, ferry_block first, ferry_block end)
{
    for (ferry_block id = first; id < end; id++) {
        struct block *block = block_at(s, id);
        /* A free takes a block's holds with it. */
        if (block->holds && --block->holds == 0 && block->pooled)
            s->tier.held--;
        block->unreachable = false;
    }
}

/* Each time a reader runs off the end of what was fetched for it, twice as much is fetched. */
static void read_ahead(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    const bool sequential = id > block->allocation_first && block[-1].cpu_access;
    const size_t most = block->pooled ? s->tier.share / 2 : READ_AHEAD_BYTES / s->config.block_size;
    uint8_t level = sequential ? block[-1].read_ahead : 0;
    if (sequential && (size_t)1 << level < most)
        level++;

    block->read_ahead = level;
    const ferry_block end = MIN(id + (1U << level), directory_allocation_end(&s->directory, id));
    for (ferry_block ahead = id + 1; ahead < end; ahead++) {
        block_at(s, ahead)->read_ahead = level;
        if (block_advice(s, ahead).field[ADVICE_PREFERRED] != ADVICE_DEVICE || scheduler_is_idle(s))
            cpu_wish_for(s, ahead, FERRY_READ, false);
    }
}

/* A writer that has moved on is probably done with the blocks behind it. Each gets one chance. */
static void upload_early(struct scheduler *s, ferry_block id)
{
    if (id - block_at(s, id)->allocation_first < EARLY_UPLOAD_LAG ||
        block_at(s, id - 1)->cpu_access != FERRY_WRITE)
        return;
    const ferry_block behind = id - EARLY_UPLOAD_LAG;
    struct block *block = block_at(s, behind);
    if (block->cpu_access != FERRY_WRITE || block->uploaded_early ||
        directory_free_frames(&s->directory) <= frames_wanted(s) ||
        advice_keeps_on_host(s, behind) ||
        block_advice(s, behind).field[ADVICE_ATTACHMENT] == FERRY_ATTACH_HOST)
        return;
    block->uploaded_early = true;
    upload_request(s, behind, FERRY_CAUSE_EARLY_UPLOAD);
}

ferry_access scheduler_cpu_fault(struct scheduler *s, size_t offset, unsigned access)
{
    const ferry_block id = (ferry_block)(offset / s->config.block_size);
    struct block *block = block_at(s, id);
    if (!access)
        access = block->cpu_access ? FERRY_WRITE : FERRY_READ;
    if (!block->allocated || block->freed || is_forbidden(s, id, access))
        return access;

    s->stats.cpu_faults++;
    trace_block(s, TRACE_CPU_FAULT, id, 0, access == FERRY_WRITE ? TRACE_WRITE : 0, offset);
    policies_notify(s, (ferry_event){.kind = FERRY_EVENT_CPU_FAULT,
                                     .block = id,
                                     .flags = access == FERRY_WRITE ? FERRY_EVENT_WRITE : 0});
    const bool foreseen = block->cpu_wish || block->cpu_access;
    const bool away = !block_is_on_host(block) || (block->pooled && tier_at(s, id)->home);
    block->unreachable = false;
    cpu_wish_for(s, id, access, true);
    if (s->config.read_ahead && !foreseen && (away || access == FERRY_READ))
        read_ahead(s, id);
    if (access == FERRY_WRITE && s->config.early_upload)
        upload_early(s, id);
    return access;
}
