/* What kernels tell the host: hits feed the policies, and each miss is migrated or refused. */
#include "pager/entry.h"
#include "pager/policies.h"

/* ---- Misses ---- */

/* Misses that are to migrate, for the prefetch policy. */
struct miss_list {
    ferry_block blocks[BATCH_STEPS];
    size_t count;
};

static void list_miss(struct miss_list *list, ferry_block id)
{
    if (list->count < LENGTH(list->blocks) && (!list->count || list->blocks[list->count - 1] < id))
        list->blocks[list->count++] = id;
}

/* Either the message is older than the offer, or a remote write has made the offer void. */
static bool is_offered(const struct pager *pager, ferry_block id)
{
    return block_is_resident(block_at(pager, id)) && !entry_reported_dirty_on_host(pager, id);
}

static ferry_placement choose_placement(struct pager *pager, const ferry_event *miss)
{
    const ferry_block id = miss->block;
    if (block_at(pager, id)->upload_cause)
        return FERRY_MIGRATE;
    /* Taking back what the CPU asked for during this launch would starve them both. */
    if (cpu_asked_during(pager, id, miss->launch) || host_at(pager, id)->holds ||
        space_keeps_on_host(pager->space, id))
        return FERRY_ACCESS_REMOTELY;
    return policies_placement(pager, miss);
}

/* Warps must have their answer well within their patience. */
static bool put_off(struct pager *pager, const ferry_event *miss, uint64_t since)
{
    if (pager->open_miss_count == LENGTH(pager->open_misses) ||
        pager->journal->now - since > 8 * pager->config.starvation_ns)
        return false;
    pager->open_misses[pager->open_miss_count++] = (struct open_miss){miss->block, *miss, since};
    block_at(pager, miss->block)->miss_is_open = true;
    return true;
}

static void decide(struct pager *pager, const ferry_event *miss, uint64_t since,
                   struct miss_list *migrating)
{
    const ferry_placement placement = choose_placement(pager, miss);
    if (placement == FERRY_ASK_AGAIN && put_off(pager, miss, since))
        return;
    block_at(pager, miss->block)->owes_answer = true;
    if (placement != FERRY_ACCESS_REMOTELY) {
        if (host_at(pager, miss->block)->cpu_access)
            sweeps_start(pager, miss->block);
        upload_note_request(pager, miss->block, FERRY_CAUSE_FAULT);
        list_miss(migrating, miss->block);
    }
    block_settle(pager, miss->block);
}

static void serve_miss(struct pager *pager, ferry_event *miss, struct miss_list *migrating)
{
    struct block *block = block_at(pager, miss->block);
    pager->launch_missed = MAX(pager->launch_missed, miss->launch);
    if (is_offered(pager, miss->block)) {
        block->owes_answer = false;
        list_miss(migrating, miss->block);
    } else if (!block->miss_is_open) {
        if (!block->upload_cause)
            policies_notify(pager, miss);
        decide(pager, miss, pager->journal->now, migrating);
    }
}

void gpu_faults_ask_again(struct pager *pager)
{
    const uint32_t count = pager->open_miss_count;
    if (!count)
        return;
    struct miss_list migrating = {.count = 0};
    qsort(pager->open_misses, count, sizeof *pager->open_misses, compare_blocks);
    pager->open_miss_count = 0;
    for (uint32_t index = 0; index < count; index++) {
        struct open_miss waiting = pager->open_misses[index];
        const ferry_block id = waiting.block;
        block_at(pager, id)->miss_is_open = false;
        waiting.miss.time = pager->journal->now;
        if (space_is_usable(pager->space, id) && !is_offered(pager, id) &&
            waiting.miss.launch > pager->ledger->launches_finished)
            decide(pager, &waiting.miss, waiting.since, &migrating);
    }
    policies_predict(pager, migrating.blocks, migrating.count);
}

/* ---- Messages ---- */

static void note_hit(struct pager *pager, ferry_event *hit)
{
    struct block *block = block_at(pager, hit->block);
    if (!block->admitted)
        return;
    /* It has served the warps that it was spared for. */
    block->is_spared &= !block->awaits_use;
    block->awaits_use = false;
    policies_notify(pager, hit);
    upload_review_offer(pager, hit->block);
}

static ferry_block block_of(const struct message *message)
{
    return message->subject % FERRY_MAX_BLOCKS;
}

/* For one block, a write comes first, and so is what the policies hear of. */
static int compare_messages(const void *left, const void *right)
{
    const struct message *a = left;
    const struct message *b = right;
    if (a->launch != b->launch)
        return a->launch < b->launch ? -1 : 1;
    if (block_of(a) != block_of(b))
        return block_of(a) < block_of(b) ? -1 : 1;
    return (a->subject < b->subject) - (a->subject > b->subject);
}

static ferry_event event_of(const struct pager *pager, const struct message *message)
{
    const ferry_block id = block_of(message);
    const bool write = message->subject & FERRY_MESSAGE_WRITE;
    const bool first_use = !message->miss && block_at(pager, id)->awaits_use;
    JOURNAL(pager->journal, message->miss ? TRACE_MISS : TRACE_HIT, .block = id,
            .flags = (write ? TRACE_WRITE : 0) | (first_use ? TRACE_FIRST_USE : 0),
            .launch = (uint32_t)message->launch, .value = entry_usage_for_trace(pager, id));
    return (ferry_event){
        .kind = message->miss ? FERRY_EVENT_MISS : FERRY_EVENT_HIT,
        .block = id,
        .flags = (write ? FERRY_EVENT_WRITE : 0) | (first_use ? FERRY_EVENT_FIRST_USE : 0),
        .launch = message->launch,
        .time = pager->journal->now,
    };
}

/* A message has only the low bits of its launch, so with too many in flight it proves nothing. */
static bool comes_after_free(const struct pager *pager, const struct message *message)
{
    const ferry_block id = block_of(message);
    return id < pager->space->end && host_at(pager, id)->life != LIFE_LIVE &&
           pager->ledger->launches - pager->launch_silent <= FERRY_MESSAGE_LAUNCH_MASK &&
           (int32_t)((uint32_t)message->launch - block_at(pager, id)->last_launch) > 0;
}

static void hear(struct pager *pager, const struct message *message, struct miss_list *migrating)
{
    const ferry_block id = block_of(message);
    if (message->subject & FERRY_MESSAGE_WINDOW) {
        if (host_at(pager, id)->pooled)
            tier_serve_kernel(pager->space, id);
        return;
    }
    ferry_event event = event_of(pager, message);
    if (!message->miss)
        note_hit(pager, &event);
    else if (message->launch > pager->ledger->launches_finished)
        serve_miss(pager, &event, migrating);
}

ferry_block pager_hear(struct pager *pager, struct message *messages, size_t count)
{
    struct miss_list migrating;
    ferry_block misused = FERRY_NO_BLOCK;
    uint32_t misses = 0;
    migrating.count = 0;
    if (!count)
        pager->launch_silent = pager->ledger->launches_finished;
    sort_if_needed(messages, count, sizeof *messages, compare_messages);
    for (size_t index = 0; index < count; index++)
        misses += messages[index].miss;
    pager->journal->stats.gpu_faults += misses;
    if (misses)
        JOURNAL(pager->journal, TRACE_BATCH, .count = misses);

    for (const struct message *message = messages; message < messages + count; message++) {
        pager->launch_heard = MAX(pager->launch_heard, message->launch);
        if (comes_after_free(pager, message))
            misused = block_of(message);
        if (space_is_usable(pager->space, block_of(message)))
            hear(pager, message, &migrating);
    }
    policies_predict(pager, migrating.blocks, migrating.count);
    return misused;
}
