/* The calls that go before and after plain work and host functions. */
#include "api/api.h"
#include "api/private.h"
#include "api/promise.h"
#include "host/fault.h"

#include <errno.h>
#include <stdlib.h>

/* ---- Plain work ---- */

static _Thread_local struct {
    struct work *innermost;
    unsigned in_checked_launch;  /* how many are inside one, which makes its own arrangements */
    struct promise_check *check; /* of the outermost */
} brackets __attribute__((tls_model("initial-exec")));

static bool is_in_checked_launch(void)
{
    return fault_open_launches > (brackets.innermost != NULL);
}

static int begin(struct runtime *runtime, struct plain_request *request)
{
    struct work *work;
    request->is_nested = brackets.innermost != NULL;
    sharing_admit(runtime);
    const bool was_pooled = runtime->space.tier.takes_all;
    int error = admission_begin(runtime, request, &work);
    if (error && !was_pooled && pinning_fall_back(runtime, error))
        error = admission_begin(runtime, request, &work);
    /* The buffers of matrix products may be all that keeps it from fitting. */
    if (error == -ENOMEM && runtime->space.tier.takes_all) {
        pthread_mutex_lock(&runtime->heap_lock);
        operands_free_buffers(runtime);
        pthread_mutex_unlock(&runtime->heap_lock);
        error = admission_begin(runtime, request, &work);
    }
    if (error)
        return error;
    fault_has_launched = true;
    if (!request->is_nested)
        fault_open_launch();
    work->outer = brackets.innermost;
    brackets.innermost = work;
    return 0;
}

int ferry_private_launch_begin(uint64_t kernel, const void *args, size_t args_size, unsigned flags)
{
    if (is_in_checked_launch()) {
        brackets.in_checked_launch++;
        return 0;
    }
    struct runtime *runtime;
    struct copied_args copied;
    const int error = api_runtime(&runtime);
    if (error)
        return error;
    api_copy_args(&copied, args, args_size);
    const struct work *outer = brackets.innermost;
    const bool is_promised = outer && outer->is_promised;
    return begin(runtime,
                 &(struct plain_request){.args = copied.bytes,
                                         .args_size = copied.size,
                                         .ranges = is_promised ? outer->ranges : NULL,
                                         .range_count = is_promised ? outer->range_count : 0,
                                         .kernel = kernel,
                                         .is_promised = is_promised,
                                         .has_more_args = copied.size < args_size,
                                         .on_host = flags & FERRY_PLAIN_ON_HOST});
}

static int check_flags(const char *call, unsigned flags)
{
    return flags & ~FERRY_PLAIN_ON_HOST ? error_set(EINVAL, "%s: unknown flags 0x%x", call, flags)
                                        : 0;
}

int ferry_plain_begin(const void *args, size_t args_size, unsigned flags)
{
    const int error = check_flags(__func__, flags);
    /* The place that calls it stands for the kernel. */
    const uint64_t kernel = (uintptr_t)__builtin_return_address(0);
    return error ? error : ferry_private_launch_begin(kernel, args, args_size, flags);
}

int ferry_plain_begin_ranges(const ferry_plain_range *ranges, size_t count, unsigned flags)
{
    struct runtime *runtime;
    struct promise promise;
    int error = check_flags(__func__, flags);
    if (error || (error = api_runtime(&runtime)) ||
        (error = promise_read(__func__, runtime, ranges, count, &promise)))
        return error;
    if (is_in_checked_launch())
        return ferry_plain_begin(NULL, 0, 0);
    const bool checks = runtime->settings.check_trust && !brackets.innermost;
    if (checks && (error = promise_begin_check(runtime, &promise, &brackets.check)))
        return error;
    /* Work with no range would reach everything, so it gets an empty one. */
    error = begin(runtime, &(struct plain_request){.args = promise.starts,
                                                   .args_size = promise.count * sizeof(void *),
                                                   .ranges = promise.reach,
                                                   .range_count = MAX(promise.count, 1),
                                                   .operands = promise.operands,
                                                   .operand_count = promise.count,
                                                   .is_promised = true,
                                                   .on_host = flags & FERRY_PLAIN_ON_HOST});
    if (error && checks) {
        free(brackets.check);
        brackets.check = NULL;
    }
    return error;
}

static int begin_copy(struct runtime *runtime, const void *to, size_t to_size, const void *from,
                      size_t from_size)
{
    const void *const sides[] = {to, from};
    struct reach ranges[LENGTH(sides)];
    struct plain_request request = {.args = sides, .args_size = sizeof sides, .ranges = ranges};
    for (size_t index = 0; index < LENGTH(sides); index++) {
        struct range found;
        const bool writes = index == 0;
        if (!api_is_in_arena(runtime, sides[index]))
            continue;
        const int error =
            api_find_range("a copy", sides[index], writes ? to_size : from_size, &found);
        if (error)
            return error;
        /* A large copy comes in pieces, and its target is mapped more quickly in one go. */
        const struct block_range blocks =
            writes && !runtime_may_shelve(runtime)
                ? runtime_blocks_around(runtime, found.allocation.offset, found.allocation.size)
                : runtime_blocks_around(runtime, found.offset, found.size);
        ranges[request.range_count++] = (struct reach){blocks.first, blocks.end, writes};
    }
    return begin(runtime, &request);
}

int ferry_private_copy_begin(const void *to, size_t to_size, const void *from, size_t from_size)
{
    struct runtime *runtime;
    if (is_in_checked_launch() || api_runtime(&runtime))
        return ferry_plain_begin(NULL, 0, 0);
    const bool could_shelve = runtime_may_shelve(runtime);
    const int error = begin_copy(runtime, to, to_size, from, from_size);
    /* If it has just met a limit on pinning, it now asks for less. */
    return error && runtime_may_shelve(runtime) != could_shelve
               ? begin_copy(runtime, to, to_size, from, from_size)
               : error;
}

int ferry_plain_end(void *cuda_stream)
{
    if (brackets.in_checked_launch) {
        brackets.in_checked_launch--;
        return 0;
    }
    struct work *work = brackets.innermost;
    if (!work)
        return error_set(EINVAL, "%s: this thread has begun no plain launch", __func__);
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    brackets.innermost = error ? NULL : work->outer;
    const bool is_timed = !error && work->is_timed;
    if (!error)
        error = admission_submit(runtime, work, cuda_stream);
    if (!brackets.innermost)
        fault_close_launch();
    if (is_timed)
        admission_end_timing(runtime);
    if (brackets.check && !brackets.innermost) {
        error = error ? error : promise_check_writes(runtime, brackets.check);
        free(brackets.check);
        brackets.check = NULL;
    }
    return error;
}

int ferry_stream_get_cuda(ferry_stream *stream, void **cuda_stream)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = api_check_stream(__func__, runtime, &stream)))
        return error;
    void *native = runtime->backend->ops->native_queue(stream->queue);
    return api_copy_out(__func__, (void *)cuda_stream, sizeof native, (void *)&native,
                        sizeof native);
}

/* ---- Host functions ---- */

/* Those that were queued before Ferry started share one entry in the ledger, and have no ticket. */
static atomic_uint early_functions;
static struct work *_Atomic early_work;

static void end(struct work *work)
{
    struct runtime *runtime = api_running();
    if (work && runtime)
        admission_end_host_function(runtime, work);
}

static void end_early_work(void)
{
    end(early_functions ? NULL : atomic_exchange(&early_work, NULL));
}

void api_admit_early_host_functions(struct runtime *runtime)
{
    early_work = early_functions ? admission_begin_host_function(runtime) : NULL;
    end_early_work();
}

int ferry_private_host_function_begin(void **ticket)
{
    DEFER_CANCELLATION;
    early_functions++;
    *ticket = NULL;
    struct runtime *runtime = api_running();
    if (!runtime)
        return 0;
    ferry_private_host_function_end(NULL);
    *ticket = admission_begin_host_function(runtime);
    return *ticket ? 0 : -ENOMEM;
}

static _Thread_local bool is_in_host_function;

void ferry_private_host_function_run(void)
{
    is_in_host_function = true;
}

void api_wait_for_all_work(struct runtime *runtime)
{
    if (!is_in_host_function)
        admission_wait(runtime, WORK_HOST_FUNCTION);
    stream_wait(runtime, NULL);
}

void ferry_private_host_function_end(void *ticket)
{
    is_in_host_function = false;
    end(ticket);
    early_functions -= !ticket;
    end_early_work();
}
