/* Stream memory operations. One that writes or awaits a word of Ferry's memory is plain work. */
#include "interposer/bracket.h"
#include "interposer/devices.h"
#include "interposer/serving.h"

#include <string.h>

#define MAX_BATCH 256 /* the driver's limit */

/* The words of Ferry's memory that a call names. */
struct words {
    CUdeviceptr addresses[MAX_BATCH];
    size_t count;
    unsigned flags; /* for the bracket */
};

static CUresult add_word(struct words *words, CUdeviceptr address, size_t size, bool is_awaited)
{
    struct served served;
    if (!is_ferry_address(address))
        return CUDA_SUCCESS;
    if (!serving_find(address, size, &served))
        return report(CUDA_ERROR_INVALID_VALUE,
                      "the %zu bytes at %p do not lie inside one allocation", size,
                      (void *)address);
    /* The CPU may be the one to write it, and could not while the wait held it on the device. */
    if (is_awaited && served.kind == MEMORY_MANAGED && served.size > LARGEST_FLAG)
        words->flags = FERRY_PLAIN_ON_HOST;
    words->addresses[words->count++] = address;
    return CUDA_SUCCESS;
}

static CUresult begin(struct bracket *bracket, enum route *route, CUstream stream,
                      const struct words *words)
{
    const size_t size = words->count * sizeof *words->addresses;
    serving_note_arguments(words->addresses, size);
    *route = words->count ? devices_route(stream) : ROUTE_UNSEEN;
    if (*route == ROUTE_ELSEWHERE)
        return devices_admit_elsewhere(words->addresses, size);
    return *route == ROUTE_BRACKETED
               ? bracket_open(bracket, stream, words->addresses, size, words->flags)
               : CUDA_SUCCESS;
}

/* ---- One word ---- */

#define WRAP_WORD(symbol, type, is_awaited)                                                        \
    WRAP_TWO(symbol, _ptsz, (CUstream stream, CUdeviceptr address, type value, unsigned flags),    \
             (stream, address, value, flags))                                                      \
    {                                                                                              \
        if (!is_ferry_address(address))                                                            \
            return real(stream, address, value, flags);                                            \
        DEFER_CANCELLATION;                                                                        \
        struct words words = {0};                                                                  \
        struct bracket bracket;                                                                    \
        enum route route;                                                                          \
        CUresult result = add_word(&words, address, sizeof value, is_awaited);                     \
        if (result ||                                                                              \
            (result = begin(&bracket, &route, stream_or(stream, default_stream), &words)))         \
            return result;                                                                         \
        result = real(stream, address, value, flags);                                              \
        return route == ROUTE_BRACKETED ? bracket_close(&bracket, result) : result;                \
    }

WRAP_WORD(cuStreamWriteValue32, cuuint32_t, false)
WRAP_WORD(cuStreamWriteValue32_v2, cuuint32_t, false)
WRAP_WORD(cuStreamWriteValue64, cuuint64_t, false)
WRAP_WORD(cuStreamWriteValue64_v2, cuuint64_t, false)
WRAP_WORD(cuStreamWaitValue32, cuuint32_t, true)
WRAP_WORD(cuStreamWaitValue32_v2, cuuint32_t, true)
WRAP_WORD(cuStreamWaitValue64, cuuint64_t, true)
WRAP_WORD(cuStreamWaitValue64_v2, cuuint64_t, true)

/* ---- Batches ---- */

static CUresult add_operation(struct words *words, const CUstreamBatchMemOpParams *operation)
{
    struct stream_reduction reduction;
    switch ((unsigned)operation->operation) {
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        return add_word(words, operation->writeValue.address, sizeof(cuuint32_t), false);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        return add_word(words, operation->writeValue.address, sizeof(cuuint64_t), false);
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
        return add_word(words, operation->waitValue.address, sizeof(cuuint32_t), true);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
        return add_word(words, operation->waitValue.address, sizeof(cuuint64_t), true);
    case STREAM_REDUCTION:
        memcpy(&reduction, operation, sizeof reduction);
        return add_word(words, reduction.address, sizeof(cuuint32_t), false);
    default:
        return CUDA_SUCCESS;
    }
}

static CUresult submit_batch(__typeof__(cuStreamBatchMemOp) *real, CUstream default_stream,
                             CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations,
                             unsigned flags)
{
    if (!operations || count > MAX_BATCH)
        return real(stream, count, operations, flags);
    DEFER_CANCELLATION;
    /* The driver must not fault on them inside the bracket. */
    CUstreamBatchMemOpParams copy[MAX_BATCH];
    if (ferry_owns(operations))
        operations = memcpy(copy, operations, count * sizeof *copy);

    struct words words = {0};
    struct bracket bracket;
    enum route route;
    CUresult result = CUDA_SUCCESS;
    for (unsigned index = 0; !result && index < count; index++)
        result = add_operation(&words, &operations[index]);
    if (result || (result = begin(&bracket, &route, stream_or(stream, default_stream), &words)))
        return result;
    result = real(stream, count, operations, flags);
    return route == ROUTE_BRACKETED ? bracket_close(&bracket, result) : result;
}

#define WRAP_BATCH(symbol)                                                                         \
    WRAP_TWO(                                                                                      \
        symbol, _ptsz,                                                                             \
        (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags),   \
        (stream, count, operations, flags))                                                        \
    {                                                                                              \
        return submit_batch(real, default_stream, stream, count, operations, flags);               \
    }

WRAP_BATCH(cuStreamBatchMemOp)
WRAP_BATCH(cuStreamBatchMemOp_v2)
