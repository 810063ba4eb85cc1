/* What kernels tell the host: hits feed the policies, and each miss is migrated or refused. */
#include "scheduler/internal.h"

#include <stdlib.h>

bool advice_keeps_on_host(const struct scheduler *s, ferry_block id)
{
    const struct advice advice = block_advice(s, id);
    if (advice.field[ADVICE_READ_MOSTLY])
        return false;
    if (advice.field[ADVICE_PREFERRED])
        return advice.field[ADVICE_PREFERRED] == ADVICE_CPU;
    return advice.field[ADVICE_ACCESSED_BY_DEVICE] && block_at(s, id)->content == CONTENT_DATA;
}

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
static bool is_offered(const struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    return (block->phase == PHASE_UPLOADING || block->phase == PHASE_ON_DEVICE) &&
           !entry_reported_dirty_on_host(s, id);
}

static ferry_placement choose_placement(struct scheduler *s, const ferry_event *miss)
{
    const struct block *block = block_at(s, miss->block);
    if (block->device_wish)
        return FERRY_MIGRATE;
    /* Taking back what the CPU asked for during this launch would starve them both. */
    if (is_claimed_during(s, miss->block, miss->launch) || block->holds ||
        advice_keeps_on_host(s, miss->block))
        return FERRY_ACCESS_REMOTELY;
    return policies_placement(s, miss);
}

/* Warps must have their answer well within their patience. */
static bool put_off(struct scheduler *s, const ferry_event *miss, uint64_t since)
{
    if (s->undecided_count == LENGTH(s->undecided) || s->now - since > 8 * s->config.starvation_ns)
        return false;
    s->undecided[s->undecided_count++] = (struct undecided){*miss, since};
    block_at(s, miss->block)->undecided = true;
    return true;
}

static void decide(struct scheduler *s, const ferry_event *miss, uint64_t since,
                   struct miss_list *migrating)
{
    struct block *block = block_at(s, miss->block);
    const ferry_placement placement = choose_placement(s, miss);
    if (placement == FERRY_ASK_AGAIN && put_off(s, miss, since))
        return;
    block->owes_answer = true;
    if (placement != FERRY_ACCESS_REMOTELY) {
        if (block->cpu_access)
            protection_sweep_from(s, miss->block);
        upload_request(s, miss->block, FERRY_CAUSE_FAULT);
        list_miss(migrating, miss->block);
    }
    scheduler_settle(s, miss->block);
}

static void serve_miss(struct scheduler *s, const ferry_event *miss, struct miss_list *migrating)
{
    struct block *block = block_at(s, miss->block);
    s->launch_missed = MAX(s->launch_missed, miss->launch);
    if (is_offered(s, miss->block)) {
        block->owes_answer = false;
        list_miss(migrating, miss->block);
    } else if (!block->undecided) {
        if (!block->device_wish)
            policies_notify(s, *miss);
        decide(s, miss, s->now, migrating);
    }
}

static bool is_live(const struct scheduler *s, ferry_block id)
{
    return id < s->directory.end && block_at(s, id)->allocated && !block_at(s, id)->freed;
}

static int compare_undecided(const void *left, const void *right)
{
    const ferry_block a = ((const struct undecided *)left)->miss.block;
    const ferry_block b = ((const struct undecided *)right)->miss.block;
    return (a > b) - (a < b);
}

void gpu_faults_ask_again(struct scheduler *s)
{
    const uint32_t count = s->undecided_count;
    if (!count)
        return;
    struct miss_list migrating = {.count = 0};
    qsort(s->undecided, count, sizeof *s->undecided, compare_undecided);
    s->undecided_count = 0;
    for (uint32_t index = 0; index < count; index++) {
        struct undecided waiting = s->undecided[index];
        const ferry_block id = waiting.miss.block;
        block_at(s, id)->undecided = false;
        waiting.miss.time = s->now;
        if (is_live(s, id) && waiting.miss.launch > s->launches_finished && !is_offered(s, id))
            decide(s, &waiting.miss, waiting.since, &migrating);
    }
    if (migrating.count)
        policies_predict(s, migrating.blocks, migrating.count);
}

/* ---- Messages ---- */

static void note_hit(struct scheduler *s, const ferry_event *hit)
{
    struct block *block = block_at(s, hit->block);
    if (!block->admitted)
        return;
    /* It has served the warps that it was spared for. */
    if (block->awaits_use && block->phase == PHASE_ON_DEVICE)
        block->until = 0;
    block->awaits_use = false;
    policies_notify(s, *hit);
    upload_review_offer(s, hit->block);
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

static ferry_event event_of(const struct scheduler *s, const struct message *message)
{
    const ferry_block id = block_of(message);
    const bool write = message->subject & FERRY_MESSAGE_WRITE;
    const bool first_use = !message->miss && block_at(s, id)->awaits_use;
    scheduler_trace(s,
                    (struct trace_record){.kind = message->miss ? TRACE_MISS : TRACE_HIT,
                                          .flags = (write ? TRACE_WRITE : 0) |
                                                   (first_use ? TRACE_FIRST_USE : 0),
                                          .block = id,
                                          .launch = (uint32_t)message->launch,
                                          .value = entry_usage_for_trace(s, id)},
                    NULL);
    return (ferry_event){
        .kind = message->miss ? FERRY_EVENT_MISS : FERRY_EVENT_HIT,
        .block = id,
        .flags = (write ? FERRY_EVENT_WRITE : 0) | (first_use ? FERRY_EVENT_FIRST_USE : 0),
        .launch = message->launch,
        .time = s->now,
    };
}

void scheduler_hear(struct scheduler *s, struct message *messages, size_t count)
{
    struct miss_list migrating;
    uint32_t misses = 0;
    migrating.count = 0;
    sort_if_needed(messages, count, sizeof *messages, compare_messages);
    for (size_t index = 0; index < count; index++)
        misses += messages[index].miss;
    s->stats.gpu_faults += misses;
    if (misses)
        scheduler_trace(s, (struct trace_record){.kind = TRACE_BATCH, .count = misses}, NULL);

    for (const struct message *message = messages; message < messages + count; message++) {
        s->launch_heard = MAX(s->launch_heard, message->launch);
        if (!is_live(s, block_of(message)))
            continue;
        if (message->subject & FERRY_MESSAGE_WINDOW) {
            if (block_at(s, block_of(message))->pooled)
                tier_serve_kernel(s, block_of(message));
            continue;
        }
        const ferry_event event = event_of(s, message);
        if (!message->miss)
            note_hit(s, &event);
        else if (message->launch > s->launches_finished)
            serve_miss(s, &event, &migrating);
    }
    if (migrating.count)
        policies_predict(s, migrating.blocks, migrating.count);
}
