/* Tracing why a policy asks for a block. Prompts that lead to no fetch are left out. */
#include "pager/internal.h"

static void trace_event(const struct journal *journal, const ferry_event *event)
{
    static const uint8_t causes[] = {
        [FERRY_EVENT_LAUNCH] = TRACE_PROMPT_LAUNCH,
        [FERRY_EVENT_HIT] = TRACE_PROMPT_HIT,
        [FERRY_EVENT_ALLOCATE] = TRACE_PROMPT_ALLOCATION,
        [FERRY_EVENT_CPU_FAULT] = TRACE_PROMPT_CPU_FAULT,
    };
    const uint8_t cause =
        event->cause == FERRY_CAUSE_REQUEST ? TRACE_PROMPT_REQUEST : causes[event->kind];
    const bool has_launch = cause == TRACE_PROMPT_LAUNCH || cause == TRACE_PROMPT_HIT;
    JOURNAL(journal, TRACE_PROMPT, .cause = cause,
            .block = cause == TRACE_PROMPT_LAUNCH ? 0 : event->block,
            .launch = has_launch ? (uint32_t)event->launch : 0);
}

void prompt_trace_fetch(const struct journal *journal, struct prompt *prompt, ferry_block id)
{
    if (!prompt->has_fetched && journal->trace) {
        if (prompt->event)
            trace_event(journal, prompt->event);
        if (prompt->launch)
            JOURNAL(journal, TRACE_PROMPT, .cause = TRACE_PROMPT_PREPARE,
                    .flags = prompt->launch->plain ? TRACE_PLAIN : 0,
                    .value = prompt->launch->identity);
        for (uint32_t index = 0; index < prompt->miss_count; index++)
            JOURNAL(journal, TRACE_PROMPT, .cause = TRACE_PROMPT_MISS,
                    .block = prompt->misses[index]);
    }
    prompt->has_fetched = true;
    JOURNAL(journal, TRACE_PREDICT, .cause = prompt->kind, .block = id,
            .count = MAX(prompt->miss_count, 1));
}
