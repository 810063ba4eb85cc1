/* When a kernel's checked twin runs in its place, and what that gives a program. */
#include "interposer/support/scenario.h"
#include "interposer/support/twins.h"
#include "support/listed_policies.h"
#include "trace/reader.h"

#include <ferry/ferry.h>

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#define SIZE (BUDGET + 8 * MIB)
#define CHECKED .option = "--checked"
#define CHECKED_WITH_STATS CHECKED, .setting = "FERRY_RUN_STATS=1"
#define NO_FEATURES .setting = "FERRY_DISABLE=all"

static struct rewritable prepare(void)
{
    twins_prepare();
    return twins_load();
}

static void add_one(CUfunction kernel, uint32_t *words, size_t size)
{
    launch(kernel, (struct array_job){words, size, 1}, NULL);
    require_ok(cuCtxSynchronize());
}

static CUresult try_to_add_one(CUfunction kernel, struct array_job job)
{
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, JOB_PARAMETERS(job), NULL);
}

static ferry_stats read_stats(void)
{
    ferry_stats stats;
    require(PRELOADED(ferry_get_stats)(0, &stats, sizeof stats) == 0);
    return stats;
}

/* ---- With the flag ---- */

/* test_kernel_cache.c runs this one too. */
static void every_kind_of_launch_is_checked(void)
{
    const struct rewritable with = prepare();
    struct array_job job = {new_numbers(SIZE), SIZE, 1};
    size_t size = sizeof job;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &job, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, NULL, NULL, 0};
    launch(with.add, job, NULL);
    require_ok(cuLaunchKernel(with.add, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    require_ok(cuLaunchKernelEx(&config, with.add, JOB_PARAMETERS(job), NULL));
    require_ok(cuLaunchCooperativeKernel(with.add, 1, 1, 1, 1, 1, 1, 0, NULL, JOB_PARAMETERS(job)));
    require_ok(cuCtxSynchronize());
    require(twins_count() == 4 && is_numbered_from(job.words, SIZE, 4));
    printf("compiled %d\n", (int)test_driver_calls("cuLinkComplete"));
}

static void streams_come_and_go(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(SIZE);
    for (size_t done = 0; done < SIZE; done += MIB) {
        CUstream stream = new_stream();
        launch(with.add, (struct array_job){words + done / sizeof *words, MIB, 1}, stream);
        require_ok(cuStreamDestroy(stream));
    }
    require_ok(cuCtxSynchronize());
    require(twins_count() == SIZE / MIB && is_numbered_from(words, SIZE, 1));
}

static void a_twin_uses_the_originals_variable(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(MIB);
    CUdeviceptr amount;
    require_ok(cuModuleGetGlobal(&amount, NULL, with.module, "amount"));
    *(uint32_t *)amount = 7;
    add_one(with.add_amount, words, MIB);
    require(twins_count() == 1 && is_numbered_from(words, MIB, 7));
}

static void a_twin_that_needs_its_module_is_loaded_with_it(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(MIB);
    add_one(with.add_by_pointer, words, MIB);
    require(twins_count() == 1 && test_driver_calls("cuLinkComplete") == 0);
    require(is_numbered_from(words, MIB, 1));
}

static void plain_kernels_share_the_data(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(SIZE);
    for (int round = 0; round < 2; round++) {
        launch(with.add, (struct array_job){words, SIZE, 1}, NULL);
        launch(with.add_printing, (struct array_job){words, SIZE, 1}, NULL);
        launch(with.add, (struct array_job){words, SIZE, 1}, NULL);
        launch(with.add_missing, (struct array_job){words, SIZE, 1}, NULL);
    }
    require_ok(cuCtxSynchronize());
    require(twins_count() == 4 && is_numbered_from(words, SIZE, 8));
}

static void a_huge_kernel_stays_plain(void)
{
    char *ptx;
    size_t size;
    CUmodule module;
    CUfunction add;
    FILE *text = open_memstream(&ptx, &size);
    (void)fputs(
        ".version 8.0\n.target sm_75\n.address_size 64\n"
        ".entry add(.param .u64 words, .param .u64 size, .param .u32 value)\n{ .reg .b64 a;",
        text);
    for (int access = 0; access < 2000; access++)
        (void)fputs("ld.u64 a, [a];", text);
    require(fputs("}", text) != EOF && fclose(text) == 0);
    twins_prepare();
    require_ok(cuModuleLoadData(&module, ptx));
    require_ok(cuModuleGetFunction(&add, module, "add"));
    uint32_t *words = new_numbers(MIB);
    add_one(add, words, MIB);
    require(!test_driver_calls("cuLinkCreate_v2") && is_numbered_from(words, MIB, 1));
    free(ptx);
}

static void twins_end_with_their_module_or_context(void)
{
    struct rewritable with = prepare();
    uint32_t *words = new_numbers(MIB);
    add_one(with.add, words, MIB);
    require_ok(cuModuleUnload(with.module));
    require(test_driver_calls("cuModuleUnload") == 2);
    with = twins_load();
    add_one(with.add, words, MIB);
    require(is_numbered_from(words, MIB, 2));

    require_ok(cuDevicePrimaryCtxReset(0));
    gpu_open();
    with = twins_load();
    words = new_numbers(MIB);
    add_one(with.add, words, MIB);
    require(test_driver_calls("cuLinkComplete") == 3 && is_numbered_from(words, MIB, 1));
}

/* ---- Without it ---- */

static void a_program_that_fits_compiles_nothing(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(SIZE);
    add_one(with.add, words, SIZE);
    require(!twins_count() && !test_driver_calls("cuLinkCreate_v2"));
    require(is_numbered_from(words, SIZE, 1));
}

static void twins_stand_in_without_virtual_memory(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_managed(SIZE);
    require_ok(cuMemsetD32((CUdeviceptr)words, 5, MIB / sizeof *words));
    add_one(with.add, words, SIZE);
    require(try_to_add_one(with.add_printing, (struct array_job){words, SIZE, 1}) ==
            CUDA_ERROR_NOT_SUPPORTED);
    require(twins_count() == 2 && is_filled_with(words, MIB, 6));
}

static CUfunction rivals_kernel;

static void *add_to_other_memory(void *words)
{
    gpu_enter();
    add_one(rivals_kernel, words, MIB);
    return NULL;
}

/* This call comes just before a plain launch is refused. */
static void let_a_rival_go_first(const char *symbol)
{
    pthread_t rival;
    if (strcmp(symbol, "cuThreadExchangeStreamCaptureMode") != 0 || gettid() != getpid())
        return;
    test_driver_before_calls(NULL);
    require(!pthread_create(&rival, NULL, add_to_other_memory, new_numbers(MIB)));
    require(!pthread_join(rival, NULL));
}

static void two_threads_are_refused_at_once(void)
{
    rivals_kernel = prepare().add;
    uint32_t *words = new_numbers(MIB);
    test_driver_before_calls(let_a_rival_go_first);
    add_one(rivals_kernel, words, MIB);
    require(twins_count() == 2 && is_numbered_from(words, MIB, 1));
}

static pthread_t queuer;
static atomic_bool is_queued;

static void do_nothing(void *data)
{
    (void)data;
}

static void *queue_a_host_function(void *unused)
{
    gpu_enter();
    require_ok(cuLaunchHostFunc(NULL, do_nothing, NULL));
    is_queued = true;
    return unused;
}

static void queue_one_during_the_compile(const char *symbol)
{
    if (strcmp(symbol, "cuLinkComplete") == 0) {
        require(!pthread_create(&queuer, NULL, queue_a_host_function, NULL));
        usleep(100 * 1000);
    }
    if (queuer && strcmp(symbol, "cuModuleLoadData") == 0)
        require(!is_queued);
}

/* The load would wait for the function, and keep its faults from being served. */
static void no_host_function_gets_ahead_of_a_twins_load(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(MIB);
    test_driver_before_calls(queue_one_during_the_compile);
    add_one(with.add, words, MIB);
    require(queuer && !pthread_join(queuer, NULL) && is_queued);
    require(is_numbered_from(words, MIB, 1));

    /* The function may have come between the load and that launch, which then stayed plain. */
    require_ok(cuCtxSynchronize());
    const unsigned before = twins_count();
    add_one(with.add, words, MIB);
    require(twins_count() == before + 1 && is_numbered_from(words, MIB, 2));
}

static void one_kernel_walks_ten_times_both_budgets(void)
{
    const size_t size = 10 * (MIB + 2 * MIB);
    setenv("FERRY_BUDGET", "1M", true);
    setenv("FERRY_HOST_BUDGET", "2M", true);
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(size);
    add_one(with.add, words, size);
    require(read_stats().bytes_from_file > size / 2 && is_numbered_from(words, size, 1));
}

static void twins_stand_in_beyond_pinned_memory(void)
{
    const size_t size = BUDGET + 72 * MIB;
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(size);
    add_one(with.add, words, size);
    require(twins_count() == 1 && is_numbered_from(words, size, 1));
}

/* ---- What it gives. On a starved machine warps give up on copies, so some passes repeat. ---- */

static void a_kernel_moves_only_what_it_touches(void)
{
    const size_t size = 100 * MIB;
    setenv("FERRY_BLOCK_SIZE", "64K", true);
    /* Or the CPU's writes would start uploads. */
    setenv("FERRY_EARLY_UPLOAD", "off", true);
    const struct rewritable with = prepare();
    uint32_t *words = new_managed(size);
    uint32_t *middle = words + size / 2 / sizeof *words;
    number_from(words, size, 0);
    uint32_t passes = 0;
    for (; read_stats().bytes_to_device < MIB; passes++)
        add_one(with.add, middle, MIB);
    require(passes && is_numbered_from(middle, MIB, (uint32_t)(middle - words) + passes));
    require(read_stats().bytes_to_device <= 3 * MIB);
}

static void the_cpu_works_beside_a_long_kernel(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(4 * MIB);
    uint32_t *flag = new_managed(sizeof *flag);
    for (uint32_t pass = 1; read_stats().bytes_to_host < 4 * MIB; pass++) {
        *flag = 0;
        add_one(with.add, words, 4 * MIB);
        launch(with.await, (struct array_job){flag, sizeof *flag, 1}, NULL);
        while (twins_count() < 2 * pass)
            usleep(1000);
        require(is_numbered_from(words, 4 * MIB, pass));
        __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
        require_ok(cuCtxSynchronize());
        require(*flag == 2);
    }
}

static void policies_apply(void)
{
    const struct rewritable with = prepare();
    uint32_t *words = new_numbers(4 * MIB);
    add_one(with.add, words, 4 * MIB);
    require(read_stats().remote_blocks >= 2 && read_stats().bytes_to_device == 0);
    require(is_numbered_from(words, 4 * MIB, 1));
}

static CUfunction policys_kernel;
static uint64_t least_moved = UINT64_MAX, most_moved;

static void loop_under(const char *setting, const char *policy)
{
    const size_t size = 3 * MIB;
    const unsigned twins = twins_count();
    printf("%s=%s\n", setting, policy);
    require_ok(PRELOADED(ferry_configure)(setting, policy));
    uint32_t *words = PRELOADED(ferry_malloc)(size);
    number_from(words, size, 0);
    for (int pass = 0; pass < 3; pass++)
        add_one(policys_kernel, words, size);
    require(twins_count() == twins + 3 && is_numbered_from(words, size, 3));
    const ferry_stats stats = read_stats();
    require(stats.gpu_faults > 0);
    least_moved = MIN(least_moved, stats.bytes_to_device);
    most_moved = MAX(most_moved, stats.bytes_to_device);
    require_ok(PRELOADED(ferry_shutdown)());
    require_ok(PRELOADED(ferry_configure)(setting, NULL));
}

static void every_policy_serves_a_twin(void)
{
    setenv("FERRY_BUDGET", "2M", true);
    setenv("FERRY_BLOCK_SIZE", "128K", true);
    /* Early uploads race with the kernel, and happen under any placement policy. */
    setenv("FERRY_EARLY_UPLOAD", "off", true);
    policys_kernel = prepare().add;
    require(visit_listed_policies(loop_under) >= 40);
    require(least_moved == 0 && most_moved > 6 * MIB);
}

/* The viewer's stories are told from these records. tests/viewer/gpu.test.js reads some. */
static void the_trace_says_which_kernel_missed_each_block(void)
{
    char path[] = "/tmp/ferry-checked-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "r");
    setenv("FERRY_TRACE", path, true);
    setenv("FERRY_EARLY_UPLOAD", "off", true);
    setenv("FERRY_PREFETCH", "none", true);
    setenv("FERRY_BLOCK_SIZE", "1M", true);
    const struct rewritable with = prepare();
    uint32_t *words = PRELOADED(ferry_malloc)(4 * MIB);
    number_from(words, 4 * MIB, 0);
    add_one(with.add, words, 4 * MIB);
    require_ok(PRELOADED(ferry_shutdown)());
    (void)unlink(path);

    static struct trace_reader reader;
    uint32_t named = 0, misses = 0, arrivals = 0;
    require_ok(trace_reader_start(&reader, file, path));
    for (struct trace_record record; trace_read(&reader, &record) == 1;) {
        if (record.kind == TRACE_LAUNCH && !record.flags && strcmp(reader.text, "add") == 0)
            named = record.launch;
        misses += record.kind == TRACE_MISS && named && record.launch == named;
        arrivals += record.kind == TRACE_UPLOADED;
    }
    require(misses >= 4 && arrivals == 4);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(every_kind_of_launch_is_checked), CHECKED_WITH_STATS,
         .message = "checked launches 4\n"},
        {SCENARIO(streams_come_and_go), CHECKED},
        {SCENARIO(no_host_function_gets_ahead_of_a_twins_load), CHECKED},
        {SCENARIO(a_twin_uses_the_originals_variable), CHECKED},
        {SCENARIO(a_twin_that_needs_its_module_is_loaded_with_it), CHECKED},
        {SCENARIO(plain_kernels_share_the_data), CHECKED_WITH_STATS,
         .message = "left plain       2: the kernel calls printf"},
        {SCENARIO(a_huge_kernel_stays_plain), CHECKED_WITH_STATS,
         .message = "more than 2 MiB of PTX"},
        {SCENARIO(twins_end_with_their_module_or_context), CHECKED},
        {SCENARIO(a_program_that_fits_compiles_nothing)},
        {SCENARIO(twins_stand_in_without_virtual_memory), NO_FEATURES,
         .message = "cannot page on demand either: it calls printf"},
        {SCENARIO(two_threads_are_refused_at_once), NO_FEATURES},
        {SCENARIO(one_kernel_walks_ten_times_both_budgets), .message = "as with --checked"},
        {SCENARIO(one_kernel_walks_ten_times_both_budgets), NO_FEATURES},
        {SCENARIO(twins_stand_in_beyond_pinned_memory), .setting = "FERRY_PIN_LIMIT=64M",
         .message = "as with --checked"},
        {SCENARIO(a_kernel_moves_only_what_it_touches), CHECKED},
        {SCENARIO(a_kernel_moves_only_what_it_touches), NO_FEATURES},
        {SCENARIO(the_cpu_works_beside_a_long_kernel), CHECKED},
        {SCENARIO(the_cpu_works_beside_a_long_kernel), NO_FEATURES},
        {SCENARIO(policies_apply), CHECKED, .setting = "FERRY_PLACE=never"},
        {SCENARIO(every_policy_serves_a_twin), CHECKED},
        {SCENARIO(every_policy_serves_a_twin), NO_FEATURES},
        {SCENARIO(the_trace_says_which_kernel_missed_each_block), CHECKED},
        {SCENARIO(the_trace_says_which_kernel_missed_each_block), NO_FEATURES},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
