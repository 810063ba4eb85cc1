/* The only file that calls policies. */
#include "base/error.h"
#include "scheduler/internal.h"

#include <errno.h>

static const ferry_policy *policy_of(const struct scheduler *s, int kind)
{
    return s->config.policies[kind].policy;
}

int policies_create(struct scheduler *s)
{
    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        const ferry_policy *policy = policy_of(s, kind);
        s->policies_prepare |= policy->prepare != NULL;
        if (!policy->create)
            continue;
        s->policy_states[kind] = policy->create(&s->pager, s->config.policies[kind].parameters);
        if (!s->policy_states[kind])
            return error_set(ENOMEM, "the policy '%s' failed to start", policy->name);
    }
    return 0;
}

void policies_destroy(struct scheduler *s)
{
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (s->policy_states[kind] && policy_of(s, kind)->destroy)
            policy_of(s, kind)->destroy(s->policy_states[kind]);
}

static void allow_fetching(struct scheduler *s, int kind, bool allowed)
{
    s->requests.fetcher = allowed ? kind : -1;
    s->requests.fetch_cause = FERRY_CAUSE_PREDICTION;
}

/* The other events come in the middle of a move, when the queues must not change. */
static bool lets_policies_fetch(const struct scheduler *s, ferry_event_kind kind)
{
    return kind == FERRY_EVENT_ALLOCATE || kind == FERRY_EVENT_CPU_FAULT ||
           ((kind == FERRY_EVENT_HIT || kind == FERRY_EVENT_LAUNCH) && !scheduler_is_idle(s));
}

void policies_notify(struct scheduler *s, ferry_event event)
{
    event.time = s->now;
    /* The launch that is running, or else the next one. */
    if (!event.launch)
        event.launch = MAX(s->launch_heard, s->launches_finished + 1);
    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        allow_fetching(s, kind, lets_policies_fetch(s, event.kind));
        if (policy_of(s, kind)->observe)
            policy_of(s, kind)->observe(s->policy_states[kind], &event);
    }
    s->requests.fetcher = -1;
}

void policies_prepare(struct scheduler *s, const ferry_launch_info *launch)
{
    for (int kind = 0; kind < POLICY_KINDS; kind++) {
        allow_fetching(s, kind, true);
        /* Nothing less moves a block that plain work has been using. */
        if (launch->plain)
            s->requests.fetch_cause = FERRY_CAUSE_REQUEST;
        if (policy_of(s, kind)->prepare)
            policy_of(s, kind)->prepare(s->policy_states[kind], launch);
    }
    s->requests.fetcher = -1;
}

static void set_admitted(struct scheduler *s, ferry_block id, bool admitted, ferry_cause cause)
{
    if (block_at(s, id)->admitted == admitted)
        return;
    block_at(s, id)->admitted = admitted;
    policies_notify(s, (ferry_event){.kind = admitted ? FERRY_EVENT_ADMIT : FERRY_EVENT_REMOVE,
                                     .cause = cause,
                                     .block = id});
    entry_restart_traffic(s, id);
}

void policies_admit(struct scheduler *s, ferry_block id, ferry_cause cause)
{
    set_admitted(s, id, true, cause);
}

void policies_remove(struct scheduler *s, ferry_block id, ferry_cause cause)
{
    set_admitted(s, id, false, cause);
}

ferry_block policies_choose_victim(struct scheduler *s)
{
    const ferry_policy *policy = policy_of(s, FERRY_POLICY_EVICT);
    return policy->choose_victim ? policy->choose_victim(s->policy_states[FERRY_POLICY_EVICT])
                                 : FERRY_NO_BLOCK;
}

bool policies_will_keep(struct scheduler *s, ferry_block id)
{
    const ferry_policy *policy = policy_of(s, FERRY_POLICY_EVICT);
    return policy->will_keep && policy->will_keep(s->policy_states[FERRY_POLICY_EVICT], id);
}

void policies_predict(struct scheduler *s, const ferry_block *misses, size_t count)
{
    const ferry_policy *policy = policy_of(s, FERRY_POLICY_PREFETCH);
    allow_fetching(s, FERRY_POLICY_PREFETCH, !scheduler_is_idle(s));
    if (policy->predict)
        policy->predict(s->policy_states[FERRY_POLICY_PREFETCH], misses, count);
    s->requests.fetcher = -1;
}

static ferry_placement resolve(struct scheduler *s, ferry_block id, ferry_placement placement)
{
    if (placement != FERRY_MIGRATE_TO_STAY)
        return placement;
    /* A pooled block has to be staged either way, and only a migration does that ahead of need. */
    const bool would_pass = !block_at(s, id)->pooled && block_at(s, id)->frame == NO_FRAME &&
                            policy_of(s, FERRY_POLICY_EVICT)->will_keep &&
                            !policies_will_keep(s, id);
    return would_pass ? FERRY_ACCESS_REMOTELY : FERRY_MIGRATE;
}

ferry_placement policies_placement(struct scheduler *s, const ferry_event *miss)
{
    const ferry_policy *policy = policy_of(s, FERRY_POLICY_PLACE);
    void *state = s->policy_states[FERRY_POLICY_PLACE];
    return policy->place ? resolve(s, miss->block, policy->place(state, miss)) : FERRY_MIGRATE;
}

bool policies_welcome(struct scheduler *s, ferry_block id)
{
    const ferry_policy *policy = policy_of(s, FERRY_POLICY_PLACE);
    void *state = s->policy_states[FERRY_POLICY_PLACE];
    /* It is called from within another policy's fetch, and must not start one of its own. */
    const int fetcher = s->requests.fetcher;
    s->requests.fetcher = -1;
    const bool welcome = !policy->place_ahead ||
                         resolve(s, id, policy->place_ahead(state, id)) != FERRY_ACCESS_REMOTELY;
    s->requests.fetcher = fetcher;
    return welcome;
}
