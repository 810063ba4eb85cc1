/* Streams that write and await words of managed memory. */
#include "interposer/support/scenario.h"

#include <stdatomic.h>

#define SIZE (4 * MIB)
#define VERSION_OF(name, version, per_thread)                                                      \
    ((__typeof__(name) *)gpu_look_up(#name, version, per_thread))

static void write_three_words(int version, bool per_thread)
{
    uint64_t *words = new_managed(SIZE);
    /* In managed memory itself, and on the device when the driver is to read it. */
    CUstreamBatchMemOpParams *batch = new_managed(SIZE);
    batch->writeValue =
        (struct CUstreamMemOpWriteValueParams_st){.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64,
                                                  .address = (CUdeviceptr)&words[2],
                                                  .value64 = 3};
    words[0] = 0;
    require_ok(
        VERSION_OF(cuStreamWriteValue32, version, per_thread)(NULL, (CUdeviceptr)&words[0], 1, 0));
    require_ok(cuCtxSynchronize());
    require(words[0] == 1);
    require_ok(VERSION_OF(cuStreamWriteValue64, version, per_thread)(NULL, (CUdeviceptr)&words[1],
                                                                     2ULL << 32, 0));
    require_ok(cuCtxSynchronize());
    require(words[1] == 2ULL << 32);
    require_ok(VERSION_OF(cuStreamBatchMemOp, version, per_thread)(NULL, 1, batch, 0));
    require_ok(cuCtxSynchronize());
    require(words[2] == 3);
    require_ok(cuMemFree((CUdeviceptr)words));
    require_ok(cuMemFree((CUdeviceptr)batch));
}

static void every_version_writes(void)
{
    for (int per_thread = 0; per_thread < 2; per_thread++) {
        write_three_words(11030, per_thread);
        write_three_words(CUDA_VERSION, per_thread);
    }
}

static void release_waits(size_t size, int version)
{
    uint32_t *data = new_numbers(SIZE);
    _Atomic uint64_t *flags = new_managed(size);
    flags[0] = flags[1] = flags[2] = 0;
    CUstreamBatchMemOpParams batch = {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                                                    .address = (CUdeviceptr)&flags[2],
                                                    .value = 1}};
    CUstream stream = new_stream();
    launch_add(data, SIZE, 1, stream);
    require_ok(
        VERSION_OF(cuStreamWaitValue32, version, false)(stream, (CUdeviceptr)&flags[0], 1, 0));
    require_ok(
        VERSION_OF(cuStreamWaitValue64, version, false)(stream, (CUdeviceptr)&flags[1], 1, 0));
    require_ok(VERSION_OF(cuStreamBatchMemOp, version, false)(stream, 1, &batch, 0));
    launch_add(data, SIZE, 1, stream);
    for (int flag = 0; flag < 3; flag++) {
        require_result(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
        flags[flag] = 1;
    }
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(data, SIZE, 2));
}

static void the_cpu_ends_waits_for_a_flag(void)
{
    release_waits(64, 11030);
    release_waits(64, CUDA_VERSION);
}

static void the_cpu_ends_waits_for_words_of_a_large_allocation(void)
{
    release_waits(SIZE, CUDA_VERSION);
}

static void a_queued_write_outlives_the_free(void)
{
    uint32_t *words = new_managed(SIZE);
    _Atomic uint32_t *gate;
    require_ok(cuMemHostAlloc((void **)&gate, sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
    *gate = 0;
    CUstream stream = new_stream();
    require_ok(cuStreamWaitValue32(stream, (CUdeviceptr)gate, 1, 0));
    require_ok(cuStreamWriteValue32(stream, (CUdeviceptr)words, 77, 0));
    require_ok(cuMemFreeAsync((CUdeviceptr)words, stream));
    uint32_t *next = new_numbers(SIZE);
    *gate = 1;
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(next, SIZE, 0));
}

static void a_captured_write_runs_with_its_graph(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec executable;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    require_ok(cuStreamWriteValue32(stream, (CUdeviceptr)words, 77, 0));
    require_ok(cuStreamEndCapture(stream, &graph));
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    require(words[0] == 0);
    require_ok(cuGraphLaunch(executable, stream));
    require_ok(cuStreamSynchronize(stream));
    require(words[0] == 77);
}

static void a_freed_word_is_refused(void)
{
    const CUdeviceptr word = (CUdeviceptr)new_managed(SIZE);
    require_ok(cuMemFree(word));
    require_result(cuStreamWriteValue32(NULL, word, 1, 0), CUDA_ERROR_INVALID_VALUE);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(every_version_writes)},
        {SCENARIO(the_cpu_ends_waits_for_a_flag)},
        {SCENARIO(the_cpu_ends_waits_for_words_of_a_large_allocation)},
        {SCENARIO(a_queued_write_outlives_the_free)},
        {SCENARIO(a_captured_write_runs_with_its_graph)},
        {SCENARIO(a_freed_word_is_refused), .message = "do not lie inside one allocation"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
