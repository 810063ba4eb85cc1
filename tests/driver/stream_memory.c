/* Streams that write a word, or wait until one is at least a value. */
#include "driver/page_table.h"
#include "driver/streams.h"

#include <string.h>
#include <unistd.h>

#define POLL_MICROSECONDS 500
#define REDUCTION 8
#define REDUCTION_ADDRESS_WORD 2

static size_t size_of(CUstreamBatchMemOpType type)
{
    return type == CU_STREAM_MEM_OP_WRITE_VALUE_64 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64 ? 8
                                                                                             : 4;
}

static void run_write(const work *item)
{
    size_t size = size_of(item->word.operation);
    char *bytes = page_table_translate(item->word.writeValue.address, &size);
    if (bytes)
        memcpy(bytes, &item->word.writeValue.value64, size);
}

static void run_wait(const work *item)
{
    size_t size = size_of(item->word.operation);
    const struct CUstreamMemOpWaitValueParams_st *wait = &item->word.waitValue;
    const void *word = page_table_translate(wait->address, &size);
    while (word && (size == 4 ? *(const _Atomic uint32_t *)word < wait->value
                              : *(const _Atomic uint64_t *)word < wait->value64))
        usleep(POLL_MICROSECONDS);
}

/* From CUDA 13.1 on. Here every reduction adds 1 to a word of 32 bits. */
static void run_reduction(const work *item)
{
    size_t size = sizeof(uint32_t);
    uint32_t *word =
        (uint32_t *)page_table_translate(item->word.pad[REDUCTION_ADDRESS_WORD], &size);
    if (word)
        ++*word;
}

static CUresult submit(CUstream stream, CUstreamBatchMemOpParams operation)
{
    const CUstreamBatchMemOpType type = operation.operation;
    if (type == REDUCTION)
        return stream_submit(stream, &(work){.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                                             .run = run_reduction,
                                             .word = operation});
    const bool waits =
        type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
    if (!waits && type != CU_STREAM_MEM_OP_WRITE_VALUE_32 &&
        type != CU_STREAM_MEM_OP_WRITE_VALUE_64)
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "words can only be written or awaited");
    const CUresult result = stream_resolve(&stream);
    if (result)
        return result;
    if (!stream->capture && !page_table_find(operation.writeValue.address, 1))
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "the word is not mapped");
    driver_counts.bytes_copied += waits ? 0 : size_of(type);
    return stream_submit(stream, &(work){.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                                         .run = waits ? run_wait : run_write,
                                         .word = operation});
}

#define WORD_ENTRY(name, since, type, kind)                                                        \
    STREAM_ENTRY(name, _ptsz, since,                                                               \
                 (CUstream stream, CUdeviceptr address, type value, unsigned flags),               \
                 (stream, address, value, flags))                                                  \
    {                                                                                              \
        const CUstreamBatchMemOpParams operation = {                                               \
            .writeValue = {.operation = kind, .address = address, .value64 = value}};              \
        return flags ? CUDA_ERROR_INVALID_VALUE : submit(stream, operation);                       \
    }

WORD_ENTRY(cuStreamWriteValue32, 8000, cuuint32_t, CU_STREAM_MEM_OP_WRITE_VALUE_32)
WORD_ENTRY(cuStreamWriteValue32_v2, 11070, cuuint32_t, CU_STREAM_MEM_OP_WRITE_VALUE_32)
WORD_ENTRY(cuStreamWriteValue64, 9000, cuuint64_t, CU_STREAM_MEM_OP_WRITE_VALUE_64)
WORD_ENTRY(cuStreamWriteValue64_v2, 11070, cuuint64_t, CU_STREAM_MEM_OP_WRITE_VALUE_64)
WORD_ENTRY(cuStreamWaitValue32, 8000, cuuint32_t, CU_STREAM_MEM_OP_WAIT_VALUE_32)
WORD_ENTRY(cuStreamWaitValue32_v2, 11070, cuuint32_t, CU_STREAM_MEM_OP_WAIT_VALUE_32)
WORD_ENTRY(cuStreamWaitValue64, 9000, cuuint64_t, CU_STREAM_MEM_OP_WAIT_VALUE_64)
WORD_ENTRY(cuStreamWaitValue64_v2, 11070, cuuint64_t, CU_STREAM_MEM_OP_WAIT_VALUE_64)

#define BATCH_ENTRY(name, since)                                                                   \
    STREAM_ENTRY(                                                                                  \
        name, _ptsz, since,                                                                        \
        (CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations, unsigned flags),   \
        (stream, count, operations, flags))                                                        \
    {                                                                                              \
        CUresult result = flags || !count ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;               \
        for (unsigned index = 0; !result && index < count; index++)                                \
            result = submit(stream, operations[index]);                                            \
        return result;                                                                             \
    }

BATCH_ENTRY(cuStreamBatchMemOp, 8000)
BATCH_ENTRY(cuStreamBatchMemOp_v2, 11070)
