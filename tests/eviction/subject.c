#include "eviction/subject.h"

#include <stdlib.h>

struct subject subject;
struct device *device;
const ferry_pager *pager;

static ferry_pager unwatched;
static uint32_t told_transit_frames;
static ferry_block admitted_end; /* no block from here on has had a frame */

static bool can_evict(const ferry_pager *self, ferry_block block)
{
    return unwatched.can_evict(self, block) && !subject.busy[block];
}

static void keep_free(const ferry_pager *self, uint32_t frames)
{
    unwatched.keep_free(self, subject.keep_free = frames);
}

static void limit_faults(const ferry_pager *self, uint32_t blocks)
{
    unwatched.limit_faults(self, subject.fault_limit = blocks);
}

static void watch_calls(const ferry_pager *given)
{
    ferry_pager *watched = (ferry_pager *)given;
    unwatched = *given;
    watched->can_evict = can_evict;
    watched->keep_free = keep_free;
    watched->limit_faults = limit_faults;
    if (told_transit_frames)
        watched->transit_frames = told_transit_frames;
}

static void *create(const ferry_pager *given, const double *parameters)
{
    watch_calls(given);
    pager = given;
    return subject.evict_state = subject.evict.policy->create(given, parameters);
}

static const ferry_policy *others[POLICY_KINDS];
static int others_created;

/* Policies are made in the order of their kinds. */
static void *create_other(const ferry_pager *given, const double *parameters)
{
    while (!others[++others_created])
        continue;
    watch_calls(given);
    return others[others_created]->create(given, parameters);
}

static void watch_others(struct device_config *config)
{
    static ferry_policy watchers[POLICY_KINDS];
    others_created = FERRY_POLICY_EVICT;
    for (int kind = FERRY_POLICY_EVICT + 1; kind < POLICY_KINDS; kind++) {
        const ferry_policy *policy = config->policies[kind].policy;
        others[kind] = policy && policy->create ? policy : NULL;
        if (!others[kind])
            continue;
        watchers[kind] = *policy;
        watchers[kind].create = create_other;
        config->policies[kind].policy = &watchers[kind];
    }
}

static void observe(void *state, const ferry_event *event)
{
    subject.launch = event->launch;
    if (event->kind == FERRY_EVENT_ADMIT)
        admitted_end = MAX(admitted_end, event->block + 1);
    subject.evict.policy->observe(state, event);
}

/* Whether the policy had any block to choose. */
static bool has_choice(void)
{
    ferry_block block = 0;
    while (block < admitted_end && !can_evict(pager, block))
        block++;
    return block < admitted_end;
}

static ferry_block choose_victim(void *state)
{
    const ferry_block victim = subject.evict.policy->choose_victim(state);
    subject.fallbacks += !can_evict(pager, victim) && has_choice();
    return victim;
}

void open_device(struct device_config config, uint32_t transit_frames)
{
    static ferry_policy watcher;
    device_close(device);
    free(subject.busy);
    subject = (struct subject){.evict = config.policies[FERRY_POLICY_EVICT],
                               .busy = calloc(config.blocks, sizeof *subject.busy)};
    require(subject.busy);
    told_transit_frames = transit_frames;
    admitted_end = 0;

    watcher = *subject.evict.policy;
    watcher.create = create;
    watcher.observe = observe;
    watcher.choose_victim = choose_victim;
    config.policies[FERRY_POLICY_EVICT].policy = &watcher;
    watch_others(&config);
    config.block_size = 64 * KIB;
    assert_ok(device_open(&config, &device));
    harness_feed_watchdog();
}

void next_launch(const ferry_launch_info *info)
{
    device_launch(device, info);
    device_end_launches(device, 1);
}

void go_idle(void)
{
    device_end_launches(device, 0);
}

bool use_block(ferry_block block, ferry_usage usage)
{
    return device_access(device, &(struct device_access){.block = block, .usage = usage}, 1) > 0;
}

bool read_block(ferry_block block)
{
    return use_block(block, (ferry_usage){.accesses = 1, .touched = UINT32_MAX});
}

bool is_resident(ferry_block block)
{
    return device_has_copy(device, block);
}
