/* Making the pager, and what it does without being asked. */
#include "pager/entry.h"
#include "pager/policies.h"

/* ---- What the host tier says ---- */

static void hear_change(void *context, ferry_block id, bool claim_failed)
{
    struct pager *pager = context;
    if (block_at(pager, id)->state == STATE_AWAITS_SLOT)
        (claim_failed ? batch_fail_block : recall_download)(pager, id);
    else if (claim_failed)
        upload_cancel(pager, id);
    block_settle(pager, id);
}

/* ---- Creating and destroying ---- */

int pager_create(struct space *space, const struct ledger *ledger,
                 const struct pager_config *config, struct pager **created)
{
    struct pager *pager = malloc(sizeof *pager);
    if (!pager)
        return error_no_memory();
    const uint32_t blocks = space->capacity;
    *pager = (struct pager){
        .config = *config,
        .space = space,
        .journal = &space->journal,
        .ledger = ledger,
        .requests = {.free_frames = UINT32_MAX, .upload_limit = UINT32_MAX},
    };
    struct arrays *arrays = &pager->arrays;
    pager->blocks = arrays_add(arrays, blocks, sizeof *pager->blocks);
    pager->rewritten = arrays_add_bitset(arrays, blocks);
    pager->refused = arrays_add_bitset(arrays, blocks);
    pager->requests.victims = arrays_add_bitset(arrays, blocks);
    pager->plain.mappings = arrays_add(arrays, blocks, sizeof *pager->plain.mappings);
    pager->plain.unready = arrays_add_bitset(arrays, blocks);
    pager->plain.stale = arrays_add_bitset(arrays, blocks);
    pager->plain.joined = arrays_add_bitset(arrays, blocks);
    pager->plain.leavers = arrays_add_bitset(arrays, blocks);
    backing_init(&pager->frames.backing, arrays, config->granule,
                 MAX(config->frames, FERRY_MAX_FRAMES));
    pager->plain.shelved = arrays_add_bitset(arrays, blocks);
    if (config->may_shelve)
        shelf_init(&pager->plain.shelf, arrays, blocks, space->block_size);
    struct list_link *links = arrays_add(arrays, blocks, sizeof *links);
    for (enum block_queue queue = 0; queue < QUEUE_COUNT; queue++)
        pager->queues[queue] = list_empty(links);
    space->listener =
        (struct space_listener){hear_change, mapping_needs_slot, mapping_lose_slot, pager};

    const int error = arrays->error ? arrays->error : pager_resize(pager, config->frames);
    if (error)
        pager_destroy(pager);
    else
        *created = pager;
    return error;
}

void pager_destroy(struct pager *pager)
{
    if (!pager)
        return;
    policies_destroy(pager->policies);
    backing_destroy(&pager->frames.backing);
    free(pager->frames.owners);
    arrays_free(&pager->arrays);
    free(pager);
}

/* ---- Planning ---- */

static void start_next_round(struct pager *pager, ferry_block id)
{
    (block_is_on_host(block_at(pager, id)) ? upload_refresh : recall_continue)(pager, id);
}

void rounds_retry(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    /* Most kernels leave within one round trip. */
    if (++block->attempts <= PATIENT_ATTEMPTS / 2) {
        start_next_round(pager, id);
        return;
    }
    if (!queue_length(pager, QUEUE_DELAYED))
        pager->retry_at = pager->journal->now + RETRY_NS;
    block_move(pager, id, block_is_on_host(block) ? STATE_REFRESH_DELAYED : STATE_RECALL_DELAYED);
}

static void drop_prediction(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    if (block->upload_cause == FERRY_CAUSE_PREDICTION && !block->wanted_ahead)
        upload_drop(pager, id);
}

static void plan_while_idle(struct pager *pager)
{
    batch_recover(pager);
    queue_visit(pager, QUEUE_UNSTAGED, drop_prediction);
    queue_visit(pager, QUEUE_STAGING, drop_prediction);
    queue_visit(pager, QUEUE_BACKGROUND, drop_prediction);
    if (pager->launch_idled == pager->ledger->launches)
        return;
    pager->launch_idled = pager->ledger->launches;
    policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_IDLE,
                                          .block = FERRY_NO_BLOCK,
                                          .launch = pager->launch_idled});
}

void pager_plan(struct pager *pager)
{
    if (is_idle(pager))
        plan_while_idle(pager);
    gpu_faults_ask_again(pager);
    while (queue_length(pager, QUEUE_DELAYED) && pager->journal->now >= pager->retry_at)
        start_next_round(pager, queue_head(pager, QUEUE_DELAYED));
    queue_visit(pager, QUEUE_LEASED, recall_check_leases);
    allocations_advance(pager);
    eviction_make_room(pager);
    eviction_heed_policies(pager);
    pager_plan_host(pager);
}

void pager_plan_host(struct pager *pager)
{
    struct space *space = pager->space;
    if (!space->tier.blocks)
        return;
    for (enum block_queue queue = QUEUE_UNSTAGED_DEMAND; queue <= QUEUE_UNSTAGED; queue++)
        while (queue_length(pager, queue) && tier_may_claim(space, CLAIM_UPLOAD))
            upload_start(pager, queue_head(pager, queue));
    while (queue_length(pager, QUEUE_UNCLAIMED) && tier_may_claim(space, CLAIM_DOWNLOAD))
        recall_download(pager, queue_head(pager, QUEUE_UNCLAIMED));
    tier_plan(space);
}

/* ---- Questions ---- */

bool pager_has_work(const struct pager *pager)
{
    const uint32_t await_launch = is_idle(pager) ? 0 : 1U << QUEUE_LEASED | 1U << QUEUE_FAILED;
    return (pager->occupied & ~await_launch) || pager->under_way ||
           pager->retiring != pager->unstarted || pager->open_miss_count ||
           pager->requests.victims.count || (pager->plain.preparing && !pager->plain.remapping) ||
           pager->frames.backing.surplus.count || tier_has_work(pager->space);
}

bool pager_keeps_frames_free(const struct pager *pager)
{
    return pager->requests.free_frames != UINT32_MAX;
}

bool pager_is_uploading(const struct pager *pager)
{
    return pager->uploading || frames_wanted(pager) || queue_length(pager, QUEUE_DUPLICATE);
}

bool pager_has_device_copy(const struct pager *pager, ferry_block id)
{
    return block_at(pager, id)->frame_is_current && !entry_reported_dirty_on_host(pager, id);
}

bool pager_may_have_data(const struct pager *pager, ferry_block id)
{
    return host_at(pager, id)->content == CONTENT_DATA || !is_idle(pager) ||
           entry_reported_dirty(pager, id);
}

size_t pager_bookkeeping_bytes(const struct pager *pager)
{
    return pager->frames.end * (sizeof(ferry_block) + 1) +
           pager->space->end *
               (sizeof(struct block) + sizeof(struct list_link) + sizeof(struct space_block));
}

const char *pager_check(const struct pager *pager)
{
    uint32_t used = 0;
    uint32_t surplus = 0;
    for (ferry_block id = 0; id < pager->space->end; id++) {
        const struct block *block = block_at(pager, id);
        const char *broken = block_check(pager, id);
        if (broken)
            return broken;
        if (block->state != STATE_FREE && block->frame != NO_FRAME) {
            used++;
            surplus += block->frame >= pager->frames.count;
        }
    }
    const bool all_found = used == pager_frames_in_use(pager) &&
                           used - surplus + free_frames(pager) == pager->frames.count;
    return all_found ? NULL : "invariant 2: a frame has leaked";
}
