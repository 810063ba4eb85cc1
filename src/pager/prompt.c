/* Tracing why a policy asks for a block. Prompts that lead to no fetch are left out. */
#include "pager/internal.h"

static struct trace_record record_of(const ferry_event *event)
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
    return (struct trace_record){.kind = TRACE_PROMPT,
                                 .cause = cause,
                                 .block = cause == TRACE_PROMPT_LAUNCH ? 0 : event->block,
                                 .launch = has_launch ? (uint32_t)event->launch : 0};
}

static void trace_prompt(const struct journal *journal, const struct prompt *prompt)
{
    if (prompt->event)
        journal_write(journal, record_of(prompt->event), NULL);
    if (prompt->launch)
        journal_block(journal, TRACE_PROMPT, 0, TRACE_PROMPT_PREPARE,
                      prompt->launch->plain ? TRACE_PLAIN : 0, prompt->launch->identity);
    for (uint32_t index = 0; index < prompt->miss_count; index++)
        journal_block(journal, TRACE_PROMPT, prompt->misses[index], TRACE_PROMPT_MISS, 0, 0);
}

void prompt_trace_fetch(const struct pager *pager, ferry_block id)
{
    struct prompt *prompt = pager->requests.prompt;
    if (!pager->journal->trace)
        return;
    if (!prompt->is_traced)
        trace_prompt(pager->journal, prompt);
    prompt->is_traced = true;
    journal_write(pager->journal,
                  (struct trace_record){.kind = TRACE_PREDICT,
                                        .cause = (uint8_t)pager->requests.fetcher,
                                        .block = id,
                                        .count = MAX(prompt->miss_count, 1)},
                  NULL);
}
