/* What the interposer needs in order to time plain launches. None of these starts Ferry. */
#include "api/api.h"
#include "api/private.h"

size_t ferry_private_bytes_on_host(const void *start, size_t size)
{
    struct runtime *runtime = api_running();
    struct range range;
    if (!runtime || runtime->admission.gate_is_open || !api_is_in_arena(runtime, start) ||
        api_find_range(__func__, start, size, &range))
        return 0;
    const size_t end = size ? range.offset + size : range.allocation.offset + range.allocation.size;
    runtime_lock(runtime);
    const size_t bytes = pager_bytes_left_on_host(runtime->pager, range.offset, end, size != 0);
    runtime_unlock(runtime);
    return bytes;
}

int ferry_private_is_traced(void)
{
    const struct runtime *runtime = api_running();
    return runtime && runtime->space.journal.trace;
}

void ferry_private_trace_time(const char *name, uint64_t time, size_t link_bytes)
{
    struct runtime *runtime = api_running();
    if (!runtime || !runtime->space.journal.trace)
        return;
    const struct trace_record record = {
        .kind = TRACE_TIME, .count = (uint32_t)MIN(link_bytes / KIB, UINT32_MAX), .value = time};
    runtime_lock(runtime);
    journal_write(&runtime->space.journal, record, name);
    runtime_unlock(runtime);
}
