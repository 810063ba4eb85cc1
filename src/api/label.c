#include "api/api.h"

#include <errno.h>
#include <stdio.h>

#define LONGEST_LABEL 255

int ferry_set_label(const void *ptr, const char *label)
{
    DEFER_CANCELLATION;
    if (!label)
        return error_set(EINVAL, "%s: the label is NULL", __func__);
    struct range range;
    const int error = api_find_range(__func__, ptr, 0, &range);
    if (error || !range.runtime->space.journal.trace)
        return error;

    /* The label may be in managed memory, which cannot be read under the lock. */
    char text[LONGEST_LABEL + 1];
    (void)snprintf(text, sizeof text, "%.*s", LONGEST_LABEL, label);
    const struct allocation *whole = &range.allocation;
    const struct trace_record record = {
        .kind = TRACE_LABEL,
        .block = (ferry_block)(whole->offset / range.runtime->settings.block_size),
        .count = whole->shared ? (uint32_t)whole->size : 0,
        .value = whole->offset,
    };
    runtime_lock(range.runtime);
    journal_write(&range.runtime->space.journal, record, text);
    runtime_unlock(range.runtime);
    return 0;
}
