/* Serving the CPU: a read duplicates, a write takes the only copy, and sequences are foreseen. */
#include "pager/entry.h"
#include "pager/policies.h"

#include <errno.h>

#define READ_AHEAD_BYTES (128 * MIB)
/* Copy loops write a little out of order, so an upload stays this many blocks behind. */
#define EARLY_UPLOAD_LAG 2

void cpu_open(struct pager *pager, ferry_block id)
{
    const bool writes = host_at(pager, id)->cpu_request == FERRY_WRITE;
    upload_cancel(pager, id);
    if (!space_open(pager->space, id) || !writes)
        return;
    entry_note_written(pager, id, FERRY_PLACE_HOST);
    eviction_release(pager, id);
}

static bool is_forbidden(const struct pager *pager, ferry_block id, unsigned access)
{
    return access == FERRY_WRITE && space_file_mode(pager->space, id) == FERRY_FILE_READ_ONLY;
}

void cpu_request(struct pager *pager, ferry_block id, ferry_access access, bool urgent)
{
    const struct block *block = block_at(pager, id);
    struct space_block *host = host_at(pager, id);
    if (!space_is_usable(pager->space, id) || host->cpu_access >= access)
        return;
    if (block->frame != NO_FRAME && !may_duplicate(pager, id))
        access = FERRY_WRITE;
    host->cpu_request = (uint8_t)MAX(host->cpu_request, access);
    host->urgent |= urgent;
    /* The disk may have been mended since the last refusal. */
    if (urgent)
        pager->space->tier.refused_at = 0;
    if (block->queue == QUEUE_DOWNLOAD)
        block_move(pager, id, STATE_DOWNLOADING);
    block_settle(pager, id);
}

enum cpu_answer pager_cpu_request(struct pager *pager, ferry_block id, ferry_access access)
{
    struct space_block *host = host_at(pager, id);
    if (!space_is_usable(pager->space, id))
        return CPU_NOT_ALLOCATED;
    if (is_forbidden(pager, id, access))
        return CPU_READ_ONLY;
    block_at(pager, id)->cpu_launch = (uint32_t)pager->ledger->launches;
    /* A block that is open already may be queued for an upload, which would close it. */
    if (host->holds && block_at(pager, id)->upload_cause)
        upload_drop(pager, id);
    if (!host->unreachable)
        cpu_request(pager, id, access, true);
    if (host->cpu_access >= access)
        protection_apply(pager->space);
    if (host->unreachable) {
        host->unreachable = false;
        return CPU_UNREACHABLE;
    }
    return host->cpu_access >= access ? CPU_GRANTED : CPU_PENDING;
}

/* ---- Faults ---- */

/* Each time a reader runs off the end of what was fetched for it, twice as much is fetched. */
static void read_ahead(struct pager *pager, ferry_block id)
{
    const struct space *space = pager->space;
    struct space_block *host = host_at(pager, id);
    const bool sequential = id > host->allocation_first && host[-1].cpu_access;
    const size_t most = host->pooled ? space->tier.share / 2 : READ_AHEAD_BYTES / space->block_size;
    uint8_t level = sequential ? host[-1].read_ahead : 0;
    if (sequential && (size_t)1 << level < most)
        level++;

    host->read_ahead = level;
    const ferry_block end = MIN(id + (1U << level), space_allocation_end(space, id));
    for (ferry_block ahead = id + 1; ahead < end; ahead++) {
        host_at(pager, ahead)->read_ahead = level;
        if (space_advice(space, ahead).field[ADVICE_PREFERRED] != ADVICE_DEVICE || is_idle(pager))
            cpu_request(pager, ahead, FERRY_READ, false);
    }
}

/* A writer that has moved on is probably done with the blocks behind it. Each gets one chance. */
static void upload_early(struct pager *pager, ferry_block id)
{
    if (id - host_at(pager, id)->allocation_first < EARLY_UPLOAD_LAG ||
        host_at(pager, id - 1)->cpu_access != FERRY_WRITE)
        return;
    const ferry_block behind = id - EARLY_UPLOAD_LAG;
    struct block *block = block_at(pager, behind);
    if (host_at(pager, behind)->cpu_access != FERRY_WRITE || block->uploaded_early ||
        free_frames(pager) <= frames_wanted(pager) || space_keeps_on_host(pager->space, behind) ||
        space_advice(pager->space, behind).field[ADVICE_ATTACHMENT] == FERRY_ATTACH_HOST)
        return;
    block->uploaded_early = true;
    upload_request(pager, behind, FERRY_CAUSE_EARLY_UPLOAD);
}

ferry_access pager_cpu_fault(struct pager *pager, size_t offset, unsigned access)
{
    const ferry_block id = (ferry_block)(offset / pager->space->block_size);
    struct space_block *host = host_at(pager, id);
    if (!access)
        access = host->cpu_access ? FERRY_WRITE : FERRY_READ;
    if (!space_is_usable(pager->space, id) || is_forbidden(pager, id, access))
        return access;

    const bool writes = access == FERRY_WRITE;
    pager->journal->stats.cpu_faults++;
    JOURNAL(pager->journal, TRACE_CPU_FAULT, .block = id, .flags = writes ? TRACE_WRITE : 0,
            .value = offset);
    policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_CPU_FAULT,
                                          .block = id,
                                          .flags = writes ? FERRY_EVENT_WRITE : 0});
    const bool foreseen = host->cpu_request || host->cpu_access;
    const bool away = !block_is_on_host(block_at(pager, id)) ||
                      (host->pooled && pager->space->tier.blocks[id].home);
    host->unreachable = false;
    cpu_request(pager, id, access, true);
    if (pager->config.read_ahead && !foreseen && (away || !writes))
        read_ahead(pager, id);
    if (writes && pager->config.early_upload)
        upload_early(pager, id);
    return access;
}

void pager_note_cpu_wait(struct pager *pager, ferry_block id)
{
    if (block_at(pager, id)->state == STATE_DEVICE_DEFERRED)
        policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_CPU_WAIT, .block = id});
}

/* ---- Flushing ---- */

static void recall_if_written(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    host_at(pager, id)->unreachable = false;
    if (!block_is_on_host(block) &&
        (!is_idle(pager) || block->frame_is_newer || entry_reported_dirty(pager, id)))
        cpu_request(pager, id, FERRY_READ, true);
}

static int recall_range(struct pager *pager, struct flush *flush)
{
    const struct tier *tier = &pager->space->tier;
    for (; flush->recalled < flush->end; flush->recalled++) {
        while (flush->requested < MIN(flush->end, flush->recalled + tier->share))
            recall_if_written(pager, flush->requested++);
        if (host_at(pager, flush->recalled)->unreachable)
            return error_set(EIO, "a block cannot be brought back from the device%s%s",
                             *tier->failure ? ": " : "", tier->failure);
        if (host_at(pager, flush->recalled)->cpu_request)
            return -EAGAIN;
    }
    return 0;
}

int pager_flush(struct pager *pager, struct flush *flush)
{
    int error = recall_range(pager, flush);
    if (!error)
        error = tier_flush(pager->space, flush);
    pager_plan_host(pager);
    return error;
}
