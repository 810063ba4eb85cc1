#include "replay/simulator.h"

#include "base/error.h"
#include "replay/frames.h"

#include <errno.h>
#include <stdlib.h>

/* How often, and for how long, a placement policy that puts off its answer is asked again. */
#define ASK_AGAIN_NS (50 * MICROSECOND)
#define PATIENCE_NS (160 * MILLISECOND)

static bool make_list(struct block_list *list, uint32_t capacity)
{
    list->blocks = calloc(capacity, sizeof *list->blocks);
    return list->blocks != NULL;
}

static int start(struct simulator *sim)
{
    const uint32_t blocks = sim->pager.blocks;
    sim->blocks = calloc(blocks, sizeof *sim->blocks);
    if (!sim->blocks || !make_list(&sim->residents, blocks) || !make_list(&sim->fetches, blocks) ||
        !make_list(&sim->victims, blocks) || !make_list(&sim->misses, blocks))
        return error_no_memory();
    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        const ferry_policy *policy = policy_of(sim, kind);
        sim->counts_usage |= (policy->flags & FERRY_POLICY_COUNTS) != 0;
        if (!policy->create)
            continue;
        sim->states[kind] = policy->create(&sim->pager, sim->config.policies[kind].parameters);
        if (!sim->states[kind])
            return error_set(ENOMEM, "the policy '%s' failed to start", policy->name);
    }
    return 0;
}

int simulator_init(struct simulator *sim, const struct simulator_config *config)
{
    static const ferry_policy no_policy = {.name = "none"};
    *sim = (struct simulator){.config = *config};
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (!policy_of(sim, kind))
            sim->config.policies[kind].policy = &no_policy;
    frames_init_pager(sim);
    const int error = start(sim);
    if (error)
        simulator_destroy(sim);
    return error;
}

void simulator_destroy(struct simulator *sim)
{
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (sim->states[kind] && policy_of(sim, kind)->destroy)
            policy_of(sim, kind)->destroy(sim->states[kind]);
    free(sim->blocks);
    free(sim->residents.blocks);
    free(sim->fetches.blocks);
    free(sim->victims.blocks);
    free(sim->misses.blocks);
    *sim = (struct simulator){0};
}

/* ---- The host ---- */

static void adopt(struct simulator *sim, ferry_block first, ferry_block end)
{
    for (ferry_block id = first; id < end; id++) {
        simulator_free(sim, id);
        sim->blocks[id] = (struct simulated_block){.copied = true, .first = first, .end = end};
    }
    sim->allocated += end - first;
    frames_notify(sim, (ferry_event){.kind = FERRY_EVENT_ALLOCATE, .block = first});
}

void simulator_allocate(struct simulator *sim, ferry_block first, ferry_block end)
{
    adopt(sim, first, end);
    frames_settle(sim);
}

void simulator_extend(struct simulator *sim, ferry_block first, ferry_block end)
{
    adopt(sim, first, end);
    const ferry_block start =
        frames_is_allocated(sim, first - 1) ? sim->blocks[first - 1].first : first;
    for (ferry_block id = first; id < end; id++)
        sim->blocks[id].first = start;
    sim->blocks[start].end = end;
    frames_settle(sim);
}

void simulator_free(struct simulator *sim, ferry_block block)
{
    if (frames_is_allocated(sim, block))
        simulator_free_from(sim, sim->blocks[block].first);
}

void simulator_free_from(struct simulator *sim, ferry_block block)
{
    if (!frames_is_allocated(sim, block))
        return;
    struct simulated_block *first = &sim->blocks[sim->blocks[block].first];
    const ferry_block end = first->end;
    if (first != &sim->blocks[block])
        first->end = block;
    for (ferry_block id = block; id < end; id++) {
        sim->blocks[id].dirty = false;
        frames_release(sim, id, FERRY_CAUSE_HOST);
        sim->blocks[id].end = 0;
        sim->allocated--;
        frames_notify(sim, (ferry_event){.kind = FERRY_EVENT_FREE, .block = id});
    }
    frames_settle(sim);
}

void simulator_cpu_access(struct simulator *sim, ferry_block block, bool write)
{
    if (!frames_is_allocated(sim, block))
        return;
    frames_notify(sim, (ferry_event){.kind = FERRY_EVENT_CPU_FAULT,
                                     .block = block,
                                     .flags = write ? FERRY_EVENT_WRITE : 0});
    sim->blocks[block].wish = FERRY_CAUSE_NONE;
    if (sim->running)
        sim->blocks[block].claimed_in = (uint32_t)sim->launch;
    frames_write_back(sim, block);
    if (write)
        frames_release(sim, block, FERRY_CAUSE_HOST);
    frames_settle(sim);
}

void simulator_cpu_take(struct simulator *sim, ferry_block block)
{
    if (frames_is_allocated(sim, block))
        frames_release(sim, block, FERRY_CAUSE_HOST);
    frames_settle(sim);
}

void simulator_request(struct simulator *sim, ferry_block block)
{
    if (!frames_is_allocated(sim, block))
        return;
    if (sim->blocks[block].resident)
        frames_notify(
            sim,
            (ferry_event){.kind = FERRY_EVENT_HIT, .cause = FERRY_CAUSE_REQUEST, .block = block});
    else
        frames_admit(sim, block, FERRY_CAUSE_REQUEST);
    sim->blocks[block].spared = false;
    frames_settle(sim);
}

void simulator_fail_eviction(struct simulator *sim, ferry_block block)
{
    sim->blocks[block].resident = false;
    frames_notify(
        sim,
        (ferry_event){.kind = FERRY_EVENT_REMOVE, .cause = FERRY_CAUSE_EVICTION, .block = block});
    sim->blocks[block].resident = true;
    frames_notify(
        sim, (ferry_event){.kind = FERRY_EVENT_ADMIT, .cause = FERRY_CAUSE_IN_USE, .block = block});
    frames_settle(sim);
}

/* ---- Launches ---- */

static void prepare(struct simulator *sim, const ferry_launch_info *launch)
{
    sim->may_fetch = true;
    sim->fetch_cause = launch->plain ? FERRY_CAUSE_REQUEST : FERRY_CAUSE_PREDICTION;
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (policy_of(sim, kind)->prepare)
            policy_of(sim, kind)->prepare(sim->states[kind], launch);
    sim->may_fetch = false;
    frames_settle(sim);
}

void simulator_launch(struct simulator *sim, const ferry_launch_info *launch)
{
    if (launch)
        prepare(sim, launch);
    if (launch && launch->plain)
        return;
    sim->launch++;
    sim->running = true;
    frames_notify(
        sim,
        (ferry_event){.kind = FERRY_EVENT_LAUNCH, .block = FERRY_NO_BLOCK, .launch = sim->launch});
    frames_settle(sim);
}

void simulator_idle(struct simulator *sim)
{
    if (!sim->running)
        return;
    sim->running = false;
    frames_notify(
        sim,
        (ferry_event){.kind = FERRY_EVENT_IDLE, .block = FERRY_NO_BLOCK, .launch = sim->launch});
    frames_settle(sim);
}

/* ---- Kernels ---- */

static void count_usage(struct simulator *sim, const struct simulated_access *access)
{
    ferry_usage *usage = &sim->blocks[access->block].usage;
    usage->accesses += MIN(access->usage.accesses, UINT32_MAX - usage->accesses);
    usage->touched |= access->usage.touched;
    usage->written |= access->usage.written;
}

static void hit(struct simulator *sim, const struct simulated_access *access)
{
    struct simulated_block *block = &sim->blocks[access->block];
    const uint32_t flags = block->awaits_use ? FERRY_EVENT_FIRST_USE : 0;
    block->awaits_use = block->spared = false;
    block->exposed = true;
    block->dirty |= access->usage.written;
    count_usage(sim, access);
    frames_notify(sim,
                  (ferry_event){.kind = FERRY_EVENT_HIT, .block = access->block, .flags = flags});
}

static bool is_to_migrate(struct simulator *sim, ferry_event *miss)
{
    const ferry_policy *policy = policy_of(sim, FERRY_POLICY_PLACE);
    if (sim->blocks[miss->block].claimed_in >= miss->launch)
        return false;
    for (const uint64_t since = sim->now; policy->place && sim->now - since <= PATIENCE_NS;
         sim->now += ASK_AGAIN_NS) {
        miss->time = sim->now;
        const ferry_placement placement = policy->place(sim->states[FERRY_POLICY_PLACE], miss);
        if (placement != FERRY_ASK_AGAIN)
            return frames_lets_in(sim, miss->block, placement);
    }
    return true;
}

static void miss(struct simulator *sim, const struct simulated_access *access)
{
    struct simulated_block *block = &sim->blocks[access->block];
    ferry_event event = {.kind = FERRY_EVENT_MISS,
                         .block = access->block,
                         .flags = access->usage.written ? FERRY_EVENT_WRITE : 0,
                         .launch = frames_launch(sim)};
    sim->counts.misses++;
    if (!block->wish)
        frames_notify(sim, event);
    if (block->wish || is_to_migrate(sim, &event)) {
        block->wish = FERRY_CAUSE_FAULT;
        sim->misses.blocks[sim->misses.count++] = access->block;
    } else {
        sim->counts.remote++;
        count_usage(sim, access);
    }
}

static void predict(struct simulator *sim)
{
    const ferry_policy *policy = policy_of(sim, FERRY_POLICY_PREFETCH);
    if (!sim->misses.count || !policy->predict)
        return;
    sim->may_fetch = true;
    sim->fetch_cause = FERRY_CAUSE_PREDICTION;
    policy->predict(sim->states[FERRY_POLICY_PREFETCH], sim->misses.blocks, sim->misses.count);
    sim->may_fetch = false;
}

/* For one block, a write comes first, and so is what the policies hear of. */
static int compare_accesses(const void *left, const void *right)
{
    const struct simulated_access *a = left;
    const struct simulated_access *b = right;
    if (a->block != b->block)
        return a->block < b->block ? -1 : 1;
    return b->usage.written - a->usage.written;
}

size_t simulator_batch(struct simulator *sim, struct simulated_access *accesses, size_t count)
{
    const uint64_t misses_before = sim->counts.misses;
    const struct simulated_access *end = accesses + count;
    if (!sim->running)
        simulator_launch(sim, NULL);
    if (count > 1)
        qsort(accesses, count, sizeof *accesses, compare_accesses);

    sim->misses.count = 0;
    for (const struct simulated_access *access = accesses; access < end; access++) {
        if (!frames_is_allocated(sim, access->block))
            continue;
        sim->counts.accesses++;
        if (sim->blocks[access->block].resident)
            hit(sim, access);
        else if (access == accesses || access[-1].block != access->block)
            miss(sim, access);
    }
    predict(sim);

    for (const struct simulated_access *access = accesses; access < end; access++) {
        if (!frames_is_allocated(sim, access->block) ||
            sim->blocks[access->block].wish != FERRY_CAUSE_FAULT)
            continue;
        if (frames_admit(sim, access->block, FERRY_CAUSE_FAULT))
            hit(sim, access);
        else
            sim->counts.remote++;
    }
    frames_settle(sim);
    return (size_t)(sim->counts.misses - misses_before);
}

void simulator_note_written(struct simulator *sim, ferry_block block)
{
    if (!frames_is_allocated(sim, block))
        return;
    struct simulated_block *written = &sim->blocks[block];
    if (written->exposed) {
        written->dirty = true;
    } else if (!written->copied) {
        written->copied = true;
        sim->counts.bytes_to_host += sim->pager.block_size;
    }
}

bool simulator_access(struct simulator *sim, ferry_block block)
{
    struct simulated_access read = {block, {.accesses = 1, .touched = UINT32_MAX}};
    return simulator_batch(sim, &read, 1) > 0;
}
