#include "pager/policies.h"

#include "pager/entry.h"

#include <errno.h>

void *pager_policy_state(const struct pager *pager, ferry_policy_kind kind)
{
    return pager->policies[kind]->state;
}

/* ---- Instances ---- */

static int create(struct pager *pager, int kind, uint32_t frames, struct policy **created)
{
    const struct policy_choice *choice = &pager->config.policies[kind];
    static const ferry_policy none = {.name = "none"};
    struct policy *policy = malloc(sizeof *policy);
    if (!policy)
        return error_no_memory();
    *policy = (struct policy){policy_view(pager, frames), pager,
                              choice->policy ? choice->policy : &none, NULL};
    *created = policy;
    if (policy->calls->create &&
        !(policy->state = policy->calls->create(&policy->view, choice->parameters)))
        return error_set(ENOMEM, "the policy '%s' failed to start", policy->calls->name);
    pager->policies_prepare |= policy->calls->prepare != NULL;
    pager->policies_observe |= (unsigned)(policy->calls->observe != NULL) << kind;
    return 0;
}

int policies_create(struct pager *pager, uint32_t frames, struct policy *created[POLICY_KINDS])
{
    int error = 0;
    for (int kind = 0; !error && kind < POLICY_KINDS; kind++)
        if (!pager->policies[kind] || !pager->policies[kind]->calls->resize)
            error = create(pager, kind, frames, &created[kind]);
    if (error)
        policies_destroy(created);
    return error;
}

void policies_destroy(struct policy *policies[POLICY_KINDS])
{
    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        if (policies[kind] && policies[kind]->state && policies[kind]->calls->destroy)
            policies[kind]->calls->destroy(policies[kind]->state);
        free(policies[kind]);
    }
}

static void date(const struct pager *pager, ferry_event *event)
{
    event->time = pager->journal->now;
    /* The launch that is running, or else the next one. */
    if (!event->launch)
        event->launch = MAX(pager->launch_heard, pager->ledger->launches_finished + 1);
}

static void introduce(const struct pager *pager, const struct policy *policy)
{
    for (ferry_block id = 0; policy->calls->observe && id < pager->space->end; id++) {
        ferry_event event = {.kind = FERRY_EVENT_ALLOCATE, .block = id};
        date(pager, &event);
        if (space_is_allocated(pager->space, id) && host_at(pager, id)->allocation_first == id)
            policy->calls->observe(policy->state, &event);
        event.kind = FERRY_EVENT_ADMIT;
        event.cause = FERRY_CAUSE_FAULT;
        if (block_at(pager, id)->admitted)
            policy->calls->observe(policy->state, &event);
    }
}

void policies_replace(struct pager *pager, uint32_t count, struct policy *created[POLICY_KINDS])
{
    const struct frames *frames = &pager->frames;
    for (uint32_t frame = frames->count; frame < frames->end; frame++)
        if (frames->owners[frame] != FERRY_NO_BLOCK)
            policies_set_admitted(pager, frames->owners[frame], false, FERRY_CAUSE_EVICTION);

    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        struct policy *old = pager->policies[kind];
        if (created[kind]) {
            pager->policies[kind] = created[kind];
            created[kind] = old;
            introduce(pager, pager->policies[kind]);
        } else {
            old->view = policy_view(pager, count);
            old->calls->resize(old->state);
        }
    }
    policies_destroy(created);

    /* Frames from before a shrink may be wanted after all. */
    for (uint32_t frame = 0; frame < frames->count; frame++) {
        const ferry_block owner = frames->owners[frame];
        if (owner != FERRY_NO_BLOCK && !block_at(pager, owner)->evicting)
            policies_set_admitted(pager, owner, true, FERRY_CAUSE_IN_USE);
    }
}

/* ---- Events ---- */

void policies_notify(struct pager *pager, ferry_event *event)
{
    /* The other events come in the middle of a move, when the queues must not change. */
    const bool may_fetch =
        event->kind == FERRY_EVENT_ALLOCATE || event->kind == FERRY_EVENT_CPU_FAULT ||
        ((event->kind == FERRY_EVENT_HIT || event->kind == FERRY_EVENT_LAUNCH) && !is_idle(pager));
    date(pager, event);
    struct prompt prompt, *outer = pager->requests.prompt;
    if (may_fetch)
        prompt = (struct prompt){.event = event};
    pager->requests.prompt = may_fetch ? &prompt : NULL;
    for (unsigned kinds = pager->policies_observe; kinds; kinds &= kinds - 1) {
        prompt.kind = (ferry_policy_kind)__builtin_ctz(kinds);
        pager->policies[prompt.kind]->calls->observe(pager->policies[prompt.kind]->state, event);
    }
    pager->requests.prompt = outer;
}

bool pager_announce(struct pager *pager, const struct launch *launch)
{
    struct prompt prompt = {.launch = &launch->info};
    pager->requests.prompt = &prompt;
    for (; prompt.kind < POLICY_KINDS; prompt.kind++) {
        const struct policy *policy = pager->policies[prompt.kind];
        if (policy->calls->prepare)
            policy->calls->prepare(policy->state, &launch->info);
    }
    pager->requests.prompt = NULL;
    eviction_heed_policies(pager);
    return prompt.has_fetched;
}

void policies_set_admitted(struct pager *pager, ferry_block id, bool admitted, ferry_cause cause)
{
    struct block *block = block_at(pager, id);
    /* A policy may have room for no more blocks than there are frames. */
    if (block->admitted == admitted || (admitted && block->frame >= pager->frames.count))
        return;
    block->admitted = admitted;
    policies_notify(pager, &(ferry_event){.kind = admitted ? FERRY_EVENT_ADMIT : FERRY_EVENT_REMOVE,
                                          .cause = cause,
                                          .block = id});
    entry_restart_traffic(pager, id);
}

/* ---- Questions ---- */

ferry_block policies_choose_victim(struct pager *pager)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_EVICT];
    return policy->calls->choose_victim ? policy->calls->choose_victim(policy->state)
                                        : FERRY_NO_BLOCK;
}

bool policies_will_keep(struct pager *pager, ferry_block id)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_EVICT];
    return policy->calls->will_keep && policy->calls->will_keep(policy->state, id);
}

void policies_predict(struct pager *pager, const ferry_block *misses, size_t count)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_PREFETCH];
    if (!count || !policy->calls->predict)
        return;
    struct prompt prompt = {FERRY_POLICY_PREFETCH, .misses = misses, .miss_count = (uint32_t)count};
    pager->requests.prompt = is_idle(pager) ? NULL : &prompt;
    policy->calls->predict(policy->state, misses, count);
    pager->requests.prompt = NULL;
}

static ferry_placement resolve(struct pager *pager, ferry_block id, ferry_placement placement)
{
    if (placement != FERRY_MIGRATE_TO_STAY)
        return placement;
    /* A pooled block has to be staged either way, and only a migration does that ahead of need. */
    const bool would_pass = !host_at(pager, id)->pooled && block_at(pager, id)->frame == NO_FRAME &&
                            pager->policies[FERRY_POLICY_EVICT]->calls->will_keep &&
                            !policies_will_keep(pager, id);
    return would_pass ? FERRY_ACCESS_REMOTELY : FERRY_MIGRATE;
}

ferry_placement policies_placement(struct pager *pager, const ferry_event *miss)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_PLACE];
    return policy->calls->place
               ? resolve(pager, miss->block, policy->calls->place(policy->state, miss))
               : FERRY_MIGRATE;
}

bool policies_welcome(struct pager *pager, ferry_block id)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_PLACE];
    /* It is called from within another policy's fetch, and must not start one of its own. */
    struct prompt *outer = pager->requests.prompt;
    pager->requests.prompt = NULL;
    const bool welcome =
        !policy->calls->place_ahead ||
        resolve(pager, id, policy->calls->place_ahead(policy->state, id)) != FERRY_ACCESS_REMOTELY;
    pager->requests.prompt = outer;
    return welcome;
}

bool policies_discourage(struct pager *pager, ferry_block id)
{
    const struct policy *policy = pager->policies[FERRY_POLICY_PLACE];
    return policy->calls->place_ahead && space_is_usable(pager->space, id) &&
           !host_at(pager, id)->pooled &&
           policy->calls->place_ahead(policy->state, id) != FERRY_MIGRATE;
}
