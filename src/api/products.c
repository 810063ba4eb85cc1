/* What the interposer needs in order to serve matrix products. None of these starts Ferry. */
#include "api/api.h"
#include "api/private.h"
#include "host/fault.h"

#include <errno.h>

#define PIECES_AT_ONCE 64

struct operand_buffer *ferry_private_operands_begin(struct operand operands[OPERANDS],
                                                    uint64_t stream, uint64_t capture)
{
    struct runtime *runtime = api_running();
    if (runtime)
        sharing_admit(runtime);
    /* Nothing can move inside a bracket. */
    return runtime && !fault_open_launches ? operands_begin(runtime, operands, stream, capture)
                                           : NULL;
}

void ferry_private_operands_end(struct operand_buffer *buffer)
{
    struct runtime *runtime = api_running();
    if (runtime && buffer)
        operands_end(runtime, buffer);
}

void ferry_private_operands_release(uint64_t capture)
{
    struct runtime *runtime = api_running();
    if (runtime)
        operands_release(runtime, capture);
}

int ferry_private_copy_by_engine(char *to, const char *from, size_t size, void *cuda_stream)
{
    struct runtime *runtime = api_running();
    if (!runtime || ferry_private_bytes_on_host(to, size))
        return -ENOTSUP;
    const struct backend_ops *ops = runtime->backend->ops;
    struct queue *queue;
    int error = ops->create_queue(runtime->backend, QUEUE_KIND_WRAPPED, cuda_stream, &queue);
    if (error)
        return error;
    /* The driver cannot copy across the edge between a frame and a mapping of host memory. */
    for (size_t done = 0; !error && done < size;) {
        struct copy pieces[PIECES_AT_ONCE];
        size_t count = 0;
        for (; count < LENGTH(pieces) && done < size; done += pieces[count++].size) {
            const size_t to_edge = api_is_in_arena(runtime, from)
                                       ? GRANULE - (uintptr_t)(from + done) % GRANULE
                                       : size;
            pieces[count] = (struct copy){to + done, from + done, MIN(to_edge, size - done)};
        }
        error = ops->copy(queue, COPY_DATA, pieces, count);
    }
    ops->destroy_queue(queue);
    return error;
}

enum trust ferry_private_trust(void)
{
    const struct runtime *runtime = api_running();
    if (!runtime || !runtime->settings.trust_arguments)
        return TRUST_OFF;
    return runtime->settings.check_trust ? TRUST_CHECK : TRUST_ON;
}

uint64_t ferry_private_latest_work(void)
{
    const struct runtime *runtime = api_running();
    return runtime ? runtime->ledger.begun : 0;
}

bool ferry_private_has_ended(uint64_t work)
{
    struct runtime *runtime = api_running();
    if (!runtime)
        return false;
    runtime_lock(runtime);
    const bool has_ended =
        work <= runtime->ledger.finished && !ledger_has(&runtime->ledger, WORK_CHECKED);
    runtime_unlock(runtime);
    return has_ended;
}
