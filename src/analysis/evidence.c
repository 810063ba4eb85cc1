/*
 * Judging each stay of a block on the device. When it ends: was the upload worth its bytes? And
 * when the block comes back: need it have left?
 */
#include "analysis/internal.h"

/* Twice may be a set-up and a check. */
#define TIMES_TO_BE_A_HABIT 3
#define LINE_SIZE 128
/* The count of accesses may lag by half, so this can mean up to a quarter. */
#define SPARSE_FRACTION 8

static struct evidence *evidence_for(const struct analysis *analysis,
                                     const struct block_history *block)
{
    return &analysis->state->evidence[block->allocation];
}

/* A cost counts against the allocation once one block has repeated it often enough. */
static void charge(struct evidence *evidence, struct block_history *block, enum finding_kind kind,
                   struct cost cost)
{
    struct cost *uncharged = &block->uncharged[kind];
    uncharged->copies += cost.copies;
    uncharged->remote_uses += cost.remote_uses;
    if (block->repeats[kind] < TIMES_TO_BE_A_HABIT) {
        if (++block->repeats[kind] < TIMES_TO_BE_A_HABIT)
            return;
        evidence->blocks[kind]++;
    }
    evidence->costs[kind].copies += uncharged->copies;
    evidence->costs[kind].remote_uses += uncharged->remote_uses;
    *uncharged = (struct cost){0};
}

/* A block that was used before may be leased again at a launch, and then no hit is reported. */
static bool is_unused(const struct analysis *analysis, const struct block_history *block)
{
    return !block->stay.used && (!block->ever_used || analysis->has_usage ||
                                 block->stay.left_for == FERRY_CAUSE_EVICTION);
}

static void judge_use(struct analysis *analysis, struct block_history *block)
{
    struct stay *stay = &block->stay;
    struct evidence *evidence = evidence_for(analysis, block);
    /* Plain launches report nothing, and may use all of any block. */
    if (analysis->has_plain)
        stay->kernel_sectors = UINT32_MAX;
    if (analysis->has_plain || !stay->copied_in)
        return;
    if (is_unused(analysis, block) && stay->arrived_for && stay->arrived_for < FERRY_CAUSE_FAULT) {
        evidence->costs[FINDING_WASTED_PREFETCH].copies++;
        evidence->unused[stay->arrived_for]++;
    } else if (stay->accesses &&
               stay->accesses <= analysis->header.block_size / LINE_SIZE / SPARSE_FRACTION) {
        evidence->costs[FINDING_SPARSE_USE].copies++;
        evidence->sparse_accesses += stay->accesses;
    }
}

/* A write need not fault, as under a hold, so there must also be a reason for a read to move it. */
static bool was_only_read(const struct analysis *analysis, const struct block_history *block)
{
    const struct evidence *evidence = evidence_for(analysis, block);
    return !block->stay.cpu_wrote && !evidence->read_mostly &&
           (analysis->state->never_duplicates || evidence->prefetched_to_cpu);
}

static void judge_return(struct analysis *analysis, struct block_history *block,
                         const struct trace_record *upload)
{
    const struct stay *stay = &block->stay;
    struct evidence *evidence = evidence_for(analysis, block);
    const bool copied = upload->flags & TRACE_COPY;
    const struct cost cost = {.copies = copied + stay->copies_out};
    if (!stay->left_for || !cost.copies)
        return;

    if (stay->left_for == FERRY_CAUSE_EVICTION) {
        /* What the CPU has changed had to be sent in any case. */
        if (copied && !stay->cpu_wrote)
            charge(evidence, block, FINDING_THRASHING, cost);
    } else if (stay->kernel_sectors && stay->cpu_sectors &&
               !(stay->kernel_sectors & stay->cpu_sectors)) {
        charge(evidence, block, FINDING_FALSE_SHARING, cost);
        const uint64_t index = upload->block - analysis->allocations[block->allocation].first;
        evidence->cpu_offset =
            (index * FERRY_SECTORS + (unsigned)__builtin_ctz(stay->cpu_sectors)) *
            (analysis->header.block_size / FERRY_SECTORS);
    } else if (copied && stay->copies_out) {
        charge(evidence, block, FINDING_PING_PONG, cost);
        ++*(was_only_read(analysis, block) ? &evidence->read_only_trips : &evidence->written_trips);
    }
}

/* Data that does not fit crosses the link at each use, whether or not it is copied. */
static void judge_remote_use(struct analysis *analysis, struct block_history *block,
                             uint32_t launch)
{
    struct evidence *evidence = evidence_for(analysis, block);
    struct stay *stay = &block->stay;
    if (!stay->shut_out || stay->remote_launch == launch || stay->cpu_wrote ||
        evidence->advised_to_host)
        return;
    stay->remote_launch = launch;
    charge(evidence, block, FINDING_THRASHING, (struct cost){.remote_uses = 1});
}

static void note_usage(struct analysis *analysis, struct stay *stay, uint64_t usage)
{
    analysis->has_usage |= usage != 0;
    stay->used |= usage != 0;
    stay->kernel_sectors |= (uint32_t)usage;
    stay->accesses = MAX(stay->accesses, (uint32_t)(usage >> TRACE_USAGE_ACCESSES_SHIFT));
}

void evidence_observe(struct analysis *analysis, struct block_history *block,
                      const struct trace_record *record)
{
    struct stay *stay = &block->stay;
    const uint32_t sector_size = analysis->header.block_size / FERRY_SECTORS;
    switch (record->kind) {
    case TRACE_UPLOAD:
        judge_return(analysis, block, record);
        *stay =
            (struct stay){.arrived_for = record->cause, .copied_in = record->flags & TRACE_COPY};
        break;
    case TRACE_MISS:
    case TRACE_HIT:
        stay->used = block->ever_used = true;
        if (record->kind == TRACE_MISS)
            judge_remote_use(analysis, block, record->launch);
        break;
    case TRACE_REMOTE:
        stay->shut_out = stay->left_for == FERRY_CAUSE_EVICTION;
        break;
    case TRACE_CPU_FAULT:
        stay->cpu_wrote |= record->flags & TRACE_WRITE;
        stay->cpu_sectors |= 1U << record->value / sector_size % FERRY_SECTORS;
        break;
    case TRACE_RECALL:
        note_usage(analysis, stay, record->value);
        break;
    case TRACE_DOWNLOADED:
        stay->copies_out++;
        break;
    case TRACE_RECALLED:
        if (stay->left_for)
            break;
        stay->left_for = record->cause;
        judge_use(analysis, block);
        break;
    case TRACE_RELEASE:
        /* A duplicate is evicted without a second recall. */
        if (record->cause == FERRY_CAUSE_EVICTION)
            stay->left_for = record->cause;
        break;
    default:
        break;
    }
}

void evidence_note_hint(struct analysis *analysis, const struct trace_record *hint)
{
    const uint32_t allocation = analysis_allocation_at(analysis, hint->block);
    if (allocation == ANALYSIS_NONE)
        return;
    struct evidence *evidence = &analysis->state->evidence[allocation];
    if (hint->cause == FERRY_SET_READ_MOSTLY || hint->cause == FERRY_UNSET_READ_MOSTLY)
        evidence->read_mostly = hint->cause == FERRY_SET_READ_MOSTLY;
    if (hint->cause == FERRY_SET_PREFERRED_LOCATION || hint->cause == FERRY_SET_ACCESSED_BY)
        evidence->advised_to_host |=
            ((int64_t)hint->value == FERRY_CPU) == (hint->cause == FERRY_SET_PREFERRED_LOCATION);
    if (hint->cause == TRACE_HINT_PREFETCH && (int64_t)hint->value == FERRY_CPU)
        evidence->prefetched_to_cpu = true;
}

void evidence_conclude(struct analysis *analysis, struct block_history *block)
{
    if (!block->stay.left_for && !block->stay.used)
        judge_use(analysis, block);
}
