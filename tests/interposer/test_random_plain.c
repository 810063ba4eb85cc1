/* The random test of plain work, on the test driver and the stand-in for cuBLAS. */
#include "interposer/blas/library.h"
#include "interposer/support/scenario.h"
#include "support/random_plain.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TILE_WORDS 4096
#define OPERATIONS 60
/* The test driver has no link, so a kernel sleeps instead. */
#define BYTES_PER_MICROSECOND 8192

struct queue {
    struct blas_handle handle;
};

static CUfunction mix_function;
static atomic_uint copied_inputs;

static void mix(const void *parameters)
{
    struct mixing job = *(const struct mixing *)parameters;
    const uint64_t host_bytes = test_driver_count().kernel_host_bytes;
    if (!job.to || !job.from)
        test_driver_read(job.to ? (void *)&job.from : (void *)&job.to, (uintptr_t)job.stored,
                         sizeof job.to);
    uint32_t to[TILE_WORDS], from[TILE_WORDS];
    for (size_t done = 0; done < job.count; done += TILE_WORDS) {
        const size_t count = job.count - done < TILE_WORDS ? job.count - done : TILE_WORDS;
        test_driver_read(to, (uintptr_t)(job.to + done), count * sizeof *to);
        test_driver_read(from, (uintptr_t)(job.from + done), count * sizeof *from);
        for (size_t index = 0; index < count; index++)
            to[index] = to[index] * 5 + job.seed + job.passes * from[index];
        test_driver_write((uintptr_t)(job.to + done), to, count * sizeof *to);
    }
    usleep((test_driver_count().kernel_host_bytes - host_bytes) * job.passes /
           BYTES_PER_MICROSECOND);
}

struct queue *queue_create(void)
{
    static _Thread_local struct queue queue;
    gpu_enter();
    queue.handle.stream = new_stream();
    return &queue;
}

void *queue_stream(const struct queue *queue)
{
    return queue->handle.stream;
}

bool queue_wait(struct queue *queue)
{
    return !cuStreamSynchronize(queue->handle.stream);
}

bool queue_mix(struct queue *queue, struct mixing job)
{
    return !cuLaunchKernel(mix_function, 1, 1, 1, 1, 1, 1, 0, queue->handle.stream,
                           (void *[]){&job}, NULL);
}

bool queue_multiply(struct queue *queue, struct multiplying job)
{
    const int status = cublasSgemm_v2(&queue->handle, 1, 0, job.m, job.n, job.k, NULL, job.a, job.k,
                                      job.b, job.k, NULL, job.c, job.m);
    copied_inputs += (queue->handle.a != job.a) + (queue->handle.b != job.b);
    return !status;
}

bool queue_copy(struct queue *queue, void *to, const void *from, size_t size)
{
    return !cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, queue->handle.stream);
}

bool queue_fill(struct queue *queue, void *to, uint8_t byte, size_t size)
{
    return !cuMemsetD8Async((uintptr_t)to, byte, size, queue->handle.stream);
}

static uint32_t weighted_sum(const uint32_t *lines, int line, int length)
{
    uint32_t sum = 0;
    for (int index = 0; index < length; index++)
        sum += (uint32_t)(index + 1) * lines[line * length + index];
    return sum;
}

void predict_product(struct multiplying job)
{
    for (int row = 0; row < job.m; row++)
        job.c[row] = weighted_sum(job.a, row, job.k);
    for (int column = job.n - 1; column >= 0; column--) {
        const uint32_t sum = weighted_sum(job.b, column, job.k);
        for (int row = 0; row < job.m; row++)
            job.c[column * job.m + row] = job.c[row] + sum;
    }
}

static void run_with(size_t threads, uint64_t operations)
{
    static const struct test_kernel body = {"mix", mix, {sizeof(struct mixing)}};
    mix_function = gpu_load(&body);
    blas_open();
    random_plain_run(threads, operations);
}

static void one_thread(void)
{
    run_with(1, 2 * OPERATIONS);
    printf("%u inputs were copied\n", copied_inputs);
    /* With other seeds, or with threads that interleave as they please, there may be none. */
    require(copied_inputs || getenv("TEST_SEED"));
}

static void three_threads(void)
{
    run_with(3, OPERATIONS);
}

static void in_large_chunks(void)
{
    run_with(1, OPERATIONS);
}

static void with_trusted_arguments(void)
{
    run_with(2, OPERATIONS);
}

static void with_blocks_on_the_shelf(void)
{
    run_with(3, OPERATIONS);
}

/* So low that nearly every trade seems to pay. */
#define EAGER .setting = "FERRY_PLAIN=default:payoff=0.01"

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(one_thread), EAGER},
        {SCENARIO(three_threads), EAGER},
        {SCENARIO(in_large_chunks), EAGER, .option = "--budget=72M"},
        {SCENARIO(with_trusted_arguments), EAGER, .option = "--trust-arguments"},
        {SCENARIO(with_blocks_on_the_shelf), "FERRY_PIN_LIMIT=64M", .option = "--trust-arguments"},
        {"meeting_a_limit_on_pinning", with_blocks_on_the_shelf,
         .setting = TEST_DRIVER_MOST_PINNED "=96", .option = "--trust-arguments"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
