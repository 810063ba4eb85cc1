#include "replay/frames.h"

#define LINE_BYTES 128
#define TRANSIT_BYTES (96 * MIB)

static struct simulator *simulator_of(const ferry_pager *pager)
{
    return (struct simulator *)pager;
}

bool frames_is_allocated(const struct simulator *sim, ferry_block id)
{
    return id < sim->pager.blocks && sim->blocks[id].end;
}

/* ---- What policies may know and ask ---- */

static bool is_resident(const ferry_pager *pager, ferry_block id)
{
    const struct simulator *sim = simulator_of(pager);
    return id < pager->blocks && (sim->blocks[id].resident || sim->blocks[id].wish);
}

static bool can_evict(const ferry_pager *pager, ferry_block id)
{
    const struct simulator *sim = simulator_of(pager);
    return id < pager->blocks && sim->blocks[id].resident && !sim->blocks[id].busy &&
           !(sim->blocks[id].spared && sim->running);
}

static void allocation(const ferry_pager *pager, ferry_block id, ferry_block *first,
                       ferry_block *end)
{
    const struct simulator *sim = simulator_of(pager);
    const bool allocated = frames_is_allocated(sim, id);
    *first = allocated ? sim->blocks[id].first : id;
    *end = allocated ? MAX(sim->blocks[*first].end, id + 1) : id;
}

static uint32_t free_frames(const ferry_pager *pager)
{
    return pager->frames - simulator_of(pager)->residents.count;
}

static ferry_usage usage(const ferry_pager *pager, ferry_block id)
{
    const struct simulator *sim = simulator_of(pager);
    return sim->counts_usage && id < pager->blocks ? sim->blocks[id].usage : (ferry_usage){0};
}

static uint64_t traffic(const ferry_pager *pager, ferry_block id)
{
    const struct simulator *sim = simulator_of(pager);
    return id < pager->blocks ? (uint64_t)sim->blocks[id].usage.accesses * LINE_BYTES : 0;
}

bool frames_lets_in(struct simulator *sim, ferry_block id, ferry_placement placement)
{
    const ferry_policy *policy = policy_of(sim, FERRY_POLICY_EVICT);
    if (placement == FERRY_MIGRATE_TO_STAY && policy->will_keep)
        return policy->will_keep(sim->states[FERRY_POLICY_EVICT], id);
    return placement != FERRY_ACCESS_REMOTELY;
}

static bool is_welcome(struct simulator *sim, ferry_block id)
{
    const ferry_policy *policy = policy_of(sim, FERRY_POLICY_PLACE);
    sim->may_fetch = false;
    const bool welcome =
        !sim->running || !policy->place_ahead ||
        frames_lets_in(sim, id, policy->place_ahead(sim->states[FERRY_POLICY_PLACE], id));
    sim->may_fetch = true;
    return welcome;
}

static void fetch(const ferry_pager *pager, ferry_block id)
{
    struct simulator *sim = simulator_of(pager);
    if (!sim->may_fetch || !frames_is_allocated(sim, id) || is_resident(pager, id) ||
        sim->blocks[id].claimed_in >= frames_launch(sim) || !is_welcome(sim, id))
        return;
    sim->blocks[id].wish = (uint8_t)sim->fetch_cause;
    sim->fetches.blocks[sim->fetches.count++] = id;
}

static void evict(const ferry_pager *pager, ferry_block id)
{
    struct simulator *sim = simulator_of(pager);
    if (!can_evict(pager, id) || sim->blocks[id].doomed)
        return;
    sim->blocks[id].doomed = true;
    sim->victims.blocks[sim->victims.count++] = id;
}

static void keep_free(const ferry_pager *pager, uint32_t frames)
{
    simulator_of(pager)->keep_free = MIN(frames, pager->frames / 2);
}

static void limit_faults(const ferry_pager *pager, uint32_t blocks)
{
    simulator_of(pager)->fault_limit = blocks;
}

void frames_init_pager(struct simulator *sim)
{
    const struct simulator_config *config = &sim->config;
    const size_t block_size = config->block_size ? config->block_size : 64 * KIB;
    const uint32_t transit = (uint32_t)MAX(MIN(TRANSIT_BYTES / block_size, config->frames / 6), 4);
    sim->pager = (ferry_pager){
        .struct_size = sizeof sim->pager,
        .block_size = block_size,
        .blocks = config->blocks,
        .frames = config->frames,
        .transit_frames =
            MIN(config->transit_frames ? config->transit_frames : transit, config->frames),
        .is_resident = is_resident,
        .can_evict = can_evict,
        .allocation = allocation,
        .free_frames = free_frames,
        .usage = usage,
        .traffic = traffic,
        .fetch = fetch,
        .evict = evict,
        .keep_free = keep_free,
        .limit_faults = limit_faults,
    };
}

uint64_t frames_launch(const struct simulator *sim)
{
    return sim->running && sim->launch_heard ? sim->launch_heard : sim->launch + !sim->running;
}

void frames_notify(struct simulator *sim, ferry_event event)
{
    event.time = sim->now;
    if (!event.launch)
        event.launch = frames_launch(sim);
    sim->fetch_cause = FERRY_CAUSE_PREDICTION;
    sim->may_fetch =
        event.kind == FERRY_EVENT_ALLOCATE || event.kind == FERRY_EVENT_CPU_FAULT ||
        ((event.kind == FERRY_EVENT_HIT || event.kind == FERRY_EVENT_LAUNCH) && sim->running);
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (policy_of(sim, kind)->observe)
            policy_of(sim, kind)->observe(sim->states[kind], &event);
    sim->may_fetch = false;
}

/* ---- Leaving ---- */

void frames_write_back(struct simulator *sim, ferry_block id)
{
    struct simulated_block *block = &sim->blocks[id];
    if (!block->exposed)
        return;
    if (block->dirty)
        sim->counts.bytes_to_host += sim->pager.block_size;
    block->copied = block->dirty;
    block->dirty = block->exposed = false;
}

void frames_release(struct simulator *sim, ferry_block id, ferry_cause cause)
{
    struct simulated_block *block = &sim->blocks[id];
    if (!block->resident)
        return;
    const ferry_block last = sim->residents.blocks[--sim->residents.count];
    sim->residents.blocks[block->frame] = last;
    sim->blocks[last].frame = block->frame;
    block->resident = false;
    sim->counts.evictions += cause == FERRY_CAUSE_EVICTION;
    frames_write_back(sim, id);
    frames_notify(sim, (ferry_event){.kind = FERRY_EVENT_REMOVE, .cause = cause, .block = id});
    block->usage = (ferry_usage){0};
}

static void evict_doomed(struct simulator *sim)
{
    while (sim->victims.count) {
        const ferry_block id = sim->victims.blocks[--sim->victims.count];
        sim->blocks[id].doomed = false;
        if (can_evict(&sim->pager, id))
            frames_release(sim, id, FERRY_CAUSE_EVICTION);
    }
}

static ferry_block any_victim(struct simulator *sim)
{
    for (uint32_t tried = 0; tried < sim->residents.count; tried++) {
        sim->hand = (sim->hand + 1) % sim->residents.count;
        if (can_evict(&sim->pager, sim->residents.blocks[sim->hand])) {
            sim->counts.fallbacks++;
            return sim->residents.blocks[sim->hand];
        }
    }
    return FERRY_NO_BLOCK;
}

/* A policy that asks for time is overruled only if somebody is waiting for the frame. */
static bool evict_one(struct simulator *sim, bool urgent)
{
    const ferry_policy *policy = policy_of(sim, FERRY_POLICY_EVICT);
    ferry_block victim = policy->choose_victim
                             ? policy->choose_victim(sim->states[FERRY_POLICY_EVICT])
                             : FERRY_NO_BLOCK;
    if (!can_evict(&sim->pager, victim) && (urgent || victim != FERRY_NO_BLOCK))
        victim = any_victim(sim);
    if (victim != FERRY_NO_BLOCK)
        frames_release(sim, victim, FERRY_CAUSE_EVICTION);
    evict_doomed(sim);
    return free_frames(&sim->pager) && (urgent || victim != FERRY_NO_BLOCK);
}

/* ---- Arriving ---- */

bool frames_admit(struct simulator *sim, ferry_block id, ferry_cause cause)
{
    struct simulated_block *block = &sim->blocks[id];
    evict_doomed(sim);
    const bool has_frame =
        free_frames(&sim->pager) || evict_one(sim, cause != FERRY_CAUSE_PREDICTION);
    block->wish = FERRY_CAUSE_NONE;
    if (!has_frame)
        return false;
    block->frame = sim->residents.count++;
    sim->residents.blocks[block->frame] = id;
    block->resident = block->awaits_use = block->spared = true;
    block->usage = (ferry_usage){0};
    sim->counts.bytes_to_device += sim->pager.block_size;
    sim->counts.prefetches += cause != FERRY_CAUSE_FAULT;
    frames_notify(sim, (ferry_event){.kind = FERRY_EVENT_ADMIT, .cause = cause, .block = id});
    return true;
}

void frames_settle(struct simulator *sim)
{
    const struct block_list *fetches = &sim->fetches;
    evict_doomed(sim);
    bool has_room = true;
    for (uint32_t index = 0; index < fetches->count; index++) {
        struct simulated_block *block = &sim->blocks[fetches->blocks[index]];
        if (has_room && block->wish)
            has_room = frames_admit(sim, fetches->blocks[index], block->wish);
        block->wish = FERRY_CAUSE_NONE;
    }
    while (sim->running && sim->allocated > sim->pager.frames &&
           free_frames(&sim->pager) < sim->keep_free && evict_one(sim, false))
        continue;
    while (fetches->count)
        sim->blocks[fetches->blocks[--sim->fetches.count]].spared = false;
}
