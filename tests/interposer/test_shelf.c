/* A model that is larger than the budget and pinned memory together. */
#include "interposer/blas/library.h"
#include "interposer/support/scenario.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With 64 MiB pinnable, a plain launch can have 20 MiB beside the budget. */
#define PINNING "FERRY_PIN_LIMIT=64M"
#define MODEL_BUDGET (64 * MIB)

/* A layer's weights are M by K, which is no whole number of blocks. */
#define M 900
#define K 2048
#define LAYER_WORDS ((size_t)M * K)
#define LAYER_BYTES (LAYER_WORDS * sizeof(uint32_t))
#define LAYERS 16
#define TOKENS 128
#define INPUT_BYTES ((size_t)K * TOKENS * sizeof(uint32_t))

struct model {
    uint32_t *weights;       /* one allocation for all */
    uint32_t firsts[LAYERS]; /* each is numbered from its own */
    uint32_t *input, *output;
    struct blas_handle handle;
};

static uint32_t *layer(const struct model *model, size_t index)
{
    return model->weights + index * LAYER_WORDS;
}

/* Ferry reads them at the first allocation. */
static void set_budget_and_trust(const char *trust)
{
    require(!setenv("FERRY_BUDGET", "64M", 1) && !setenv("FERRY_BLOCK_SIZE", "2M", 1) &&
            !setenv("FERRY_TRUST_ARGUMENTS", trust, 1));
}

static CUresult load(struct model *model, size_t index, uint32_t first)
{
    static uint32_t words[LAYER_WORDS];
    number_from(words, sizeof words, model->firsts[index] = first);
    return cuMemcpyHtoD((CUdeviceptr)layer(model, index), words, sizeof words);
}

static struct model load_model(const char *trust)
{
    set_budget_and_trust(trust);
    struct model model = {.weights = new_managed(LAYERS * LAYER_BYTES)};
    blas_open();
    for (size_t index = 0; index < LAYERS; index++)
        require_ok(load(&model, index, (uint32_t)index * 1000003));
    model.input = new_numbers(INPUT_BYTES);
    model.output = new_managed(4 * MIB);
    return model;
}

static uint32_t weighted_sum(uint32_t first)
{
    uint32_t sum = 0;
    for (uint32_t index = 0; index < K; index++)
        sum += (index + 1) * (first + index);
    return sum;
}

static void apply(struct model *model, size_t index)
{
    require_ok(cublasSgemm_v2(&model->handle, 1, 0, M, TOKENS, K, NULL, layer(model, index), K,
                              model->input, K, NULL, model->output, M));
}

/* It reads the output with a copy, so that no block moves for the check's sake. */
static void require_output_of(const struct model *model, size_t index)
{
    uint32_t column[M];
    require_ok(cuMemcpyDtoH(column, (CUdeviceptr)model->output, sizeof column));
    for (uint32_t row = 0; row < M; row++)
        require(column[row] == weighted_sum(model->firsts[index] + row * K) + weighted_sum(0));
}

/* Returns how many layers were copied for their products. */
static size_t pass(struct model *model)
{
    size_t copied = 0;
    for (size_t index = 0; index < LAYERS; index++) {
        apply(model, index);
        require_output_of(model, index);
        copied += model->handle.a != layer(model, index);
    }
    return copied;
}

static void add_to_layer(struct model *model, size_t index, uint32_t value)
{
    launch_add(layer(model, index), LAYER_BYTES, value, NULL);
    model->firsts[index] += value;
}

/* ---- Without the promise ---- */

static void the_error_names_the_option(void)
{
    set_budget_and_trust("off");
    struct model model = {.weights = new_managed(LAYERS * LAYER_BYTES)};
    require(load(&model, 0, 0) == CUDA_ERROR_OUT_OF_MEMORY);
}

static void a_system_that_can_pin_enough_needs_no_promise(void)
{
    require(!setenv("FERRY_DISABLE", "large-pinned", 1));
    struct model model = load_model("off");
    require(pass(&model) > 0);
}

static void products_buffers_give_way_to_a_launch(void)
{
    struct model model = load_model("off");
    require(pass(&model) > 0);
    /* The model has 120 MiB of blocks, and a launch can have 64 and 102. */
    launch_add(new_managed(46 * MIB), 46 * MIB, 1, NULL);
    pass(&model);
}

/* ---- Products ---- */

static void weights_stream_and_nothing_moves(void)
{
    struct model model = load_model("on");
    pass(&model);
    pass(&model);
    const struct test_driver_counts before = test_driver_count();
    pass(&model);
    const struct test_driver_counts after = test_driver_count();
    const size_t overflow = LAYERS * LAYER_BYTES - MODEL_BUDGET;
    require(after.mapping_changes == before.mapping_changes);
    require(after.kernel_host_bytes - before.kernel_host_bytes < MIB);
    require(after.bytes_copied - before.bytes_copied >= overflow);
    require(after.bytes_copied - before.bytes_copied <= LAYERS * LAYER_BYTES);
}

static void products_are_right(void)
{
    struct model model = load_model("on");
    pass(&model);
    pass(&model);
}

static void the_caller_copies_if_streams_cannot_wait(void)
{
    require(!setenv(TEST_DRIVER_REFUSES, "cuStreamWaitValue32_v2,cuStreamWriteValue32_v2", 1));
    struct model model = load_model("on");
    require(pass(&model) > 0);
}

static void streaming_keeps_within_a_systems_own_limit(void)
{
    require(!setenv("FERRY_DISABLE", "large-pinned", 1));
    weights_stream_and_nothing_moves();
}

static void a_model_that_meets_the_limit_needs_no_setting(void)
{
    struct model model = load_model("on");
    pass(&model);
    /* The limit is met when the model is in use already, with its weights in large chunks. */
    struct model other = load_model("on");
    pass(&other);
    pass(&model);
    add_to_layer(&model, 3, 5);
    pass(&model);
}

static void the_promise_can_be_checked(void)
{
    struct model model = load_model("check");
    pass(&model);
}

static void queued_products_each_get_their_own_weights(void)
{
    struct model model = load_model("on");
    uint32_t *outputs = new_managed((size_t)LAYERS * M * TOKENS * sizeof *outputs);
    for (size_t index = 0; index < 2 * LAYERS; index++) {
        model.output = outputs + index % LAYERS * M * TOKENS;
        apply(&model, index % LAYERS);
    }
    for (size_t index = 0; index < LAYERS; index++) {
        model.output = outputs + index * M * TOKENS;
        require_output_of(&model, index);
    }
}

static void the_caller_does_not_wait_for_weights(void)
{
    struct model model = load_model("on");
    _Atomic uint32_t *flag = new_managed(sizeof *flag);
    const struct array_job awaiting = {(uint32_t *)flag, sizeof *flag, 1};
    for (int settling = 0; settling < 3; settling++) {
        *flag = 1;
        launch(kernels.await, awaiting, NULL);
        pass(&model);
    }
    /* Far more than the buffers hold is queued behind a kernel that only this thread can end. */
    const uint64_t waits = test_driver_calls("cuStreamWaitValue32_v2");
    const uint64_t mapping_changes = test_driver_count().mapping_changes;
    *flag = 0;
    launch(kernels.await, awaiting, NULL);
    for (size_t index = 0; index < LAYERS; index++)
        apply(&model, index);
    require(test_driver_calls("cuStreamWaitValue32_v2") > waits + LAYERS / 2);
    require(test_driver_count().mapping_changes == mapping_changes);
    *flag = 1;
    require_output_of(&model, LAYERS - 1);
}

static void streams_take_turns_at_the_buffers(void)
{
    struct model model = load_model("on");
    uint32_t *outputs = new_managed((size_t)LAYERS * M * TOKENS * sizeof *outputs);
    const CUstream streams[] = {new_stream(), new_stream()};
    for (size_t index = 0; index < 2 * LAYERS; index++) {
        model.handle.stream = streams[index / 2 % 2];
        model.output = outputs + index % LAYERS * M * TOKENS;
        apply(&model, index % LAYERS);
    }
    require_ok(cuCtxSynchronize());
    for (size_t index = 0; index < LAYERS; index++) {
        model.output = outputs + index * M * TOKENS;
        require_output_of(&model, index);
    }
}

static void products_see_what_kernels_copies_and_the_cpu_wrote(void)
{
    struct model model = load_model("on");
    pass(&model);
    for (size_t index = 0; index < LAYERS; index++) {
        if (index % 3 == 0)
            add_to_layer(&model, index, 5);
        else if (index % 3 == 1)
            require_ok(load(&model, index, 6));
        else
            number_from(layer(&model, index), LAYER_BYTES, model.firsts[index] = 7);
        apply(&model, index);
        require_output_of(&model, index);
    }
    pass(&model);
}

static void a_matrix_may_be_loaded_in_parts(void)
{
    set_budget_and_trust("on");
    struct model model = {.weights = new_managed(LAYERS * LAYER_BYTES)};
    blas_open();
    for (size_t index = 0; index < LAYERS; index++)
        require_ok(load(&model, index, (uint32_t)(index * LAYER_WORDS)));
    model.input = new_numbers(INPUT_BYTES);
    model.output = new_managed(4 * MIB);
    /* Two layers are too large to copy, so the kernel reads them where they are. */
    for (size_t index = 0; index < LAYERS; index += 2) {
        require_ok(cublasSgemm_v2(&model.handle, 1, 0, 2 * M, 1, K, NULL, layer(&model, index), K,
                                  model.input, K, NULL, model.output, 2 * M));
        require_ok(cuCtxSynchronize());
        require(model.output[2 * M - 1] ==
                weighted_sum(model.firsts[index] + (2 * M - 1) * K) + weighted_sum(0));
    }
}

static void a_large_weight_keeps_its_frames_longest(void)
{
    /* Above a thirty-second of the budget. Its turn by rank would come first. */
    const int rows = 768;
    const size_t large_size = (size_t)rows * K * sizeof(uint32_t);
    static uint32_t words[768 * K];
    set_budget_and_trust("on");
    blas_open();
    void *large = NULL;
    for (int index = 0; index < 48; index++) {
        const size_t size = index == 4 ? large_size : 2 * MIB;
        void *weights = new_managed(size);
        require_ok(cuMemcpyHtoD((CUdeviceptr)weights, words, size));
        large = index == 4 ? weights : large;
    }
    struct blas_handle handle = {0};
    const uint32_t *input = new_numbers(INPUT_BYTES);
    require_ok(cublasSgemm_v2(&handle, 1, 0, rows, TOKENS, K, NULL, large, K, input, K, NULL,
                              new_managed(2 * MIB), rows));
    require(handle.a == large && !test_driver_calls("cuStreamWaitValue32_v2"));
}

/* So that more blocks reach the host while one is being mapped. */
static void map_host_slowly(const char *symbol)
{
    if (strstr(symbol, "cuMemHostRegister"))
        usleep(20000);
}

static void an_input_may_be_leaving_when_its_kernel_needs_it(void)
{
    /* The output takes the frames of the input, which is larger than the pinned pool. */
    const size_t size = 44 * MIB;
    const int side = 64;
    const int rows = (int)(size / sizeof(uint32_t) / side);
    set_budget_and_trust("on");
    require(!setenv("FERRY_BUDGET", "96M", 1));
    struct blas_handle handle = {0};
    uint32_t *small = new_numbers(MIB);
    uint32_t *other = new_managed(50 * MIB);
    blas_open();
    test_driver_before_calls(map_host_slowly);
    for (int round = 0; round < 2; round++) {
        uint32_t *input = new_numbers(size);
        launch_add(input, size, 1, NULL);
        launch_add(other, 50 * MIB, 1, NULL);
        require_ok(cuCtxSynchronize());
        uint32_t *output = new_managed(size);
        require_ok(cublasSgemm_v2(&handle, 1, 0, rows, side, side, NULL, input, side, small, side,
                                  NULL, output, rows));
        require_ok(cuCtxSynchronize());
        for (uint32_t row = 0; row < (uint32_t)rows; row++)
            require(output[row] - output[0] == row * side * (side * (side + 1) / 2));
        require_ok(cuMemFree((CUdeviceptr)input));
        require_ok(cuMemFree((CUdeviceptr)output));
    }
}

/* ---- Other kernels ---- */

static void a_kernel_gets_the_load_that_it_points_into(void)
{
    struct model model = load_model("on");
    for (size_t index = 0; index < 2 * LAYERS; index++)
        add_to_layer(&model, index % LAYERS, 3);
    require_ok(cuCtxSynchronize());
    for (size_t index = 0; index < LAYERS; index++)
        require(is_numbered_from(layer(&model, index), LAYER_BYTES, model.firsts[index]));
}

static void a_kernel_gets_a_whole_allocation_that_fits(void)
{
    /* More than the budget, so that some of each is mapped from the host. */
    const size_t size = 10 * LAYER_BYTES;
    struct model models[2];
    set_budget_and_trust("on");
    for (struct model *model = models; model < models + 2; model++) {
        model->weights = new_managed(size);
        for (size_t index = 0; index < 10; index++)
            require_ok(load(model, index, (uint32_t)(index * LAYER_WORDS)));
    }
    for (size_t turn = 0; turn < 4; turn++)
        launch_add(models[turn % 2].weights, size, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(models[0].weights, size, 2));
    require(is_numbered_from(models[1].weights, size, 2));
}

static void too_large_an_array_is_refused_and_a_free_ends_shelving(void)
{
    set_budget_and_trust("on");
    uint32_t *small = new_numbers(30 * MIB);
    struct array_job job = {new_managed(100 * MIB), 100 * MIB, 1};
    struct link *first = new_managed(sizeof *first);
    require(cuLaunchKernel(kernels.add, 1, 1, 1, 1, 1, 1, 0, NULL, JOB_PARAMETERS(job), NULL) ==
            CUDA_ERROR_OUT_OF_MEMORY);
    struct link *second = (struct link *)(small + 4 * MIB);
    *first = (struct link){NULL, 1};
    *second = (struct link){NULL, 2};
    require_ok(cuLaunchKernel(kernels.follow, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&first}, NULL));
    require_ok(cuCtxSynchronize());
    require_ok(cuMemFree((CUdeviceptr)job.words));

    /* A kernel with no arguments needs everything, and so takes it all off the shelf. */
    gpu_release_spinner();
    require_ok(cuLaunchKernel(kernels.spin, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    first->next = second;
    require_ok(cuLaunchKernel(kernels.follow, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&first}, NULL));
    require_ok(cuCtxSynchronize());
    require(first->value == 4 && second->value == 4);
}

static void advise(const void *start, size_t size, CUmem_advise advice, CUmemLocationType where)
{
    require_ok(cuMemAdvise((CUdeviceptr)start, size, advice, (CUmemLocation){.type = where}));
}

/* A wait for frames would end in another error. */
static void require_refusal_until_advice_goes(uint32_t *needed, size_t size, void *advised,
                                              size_t advised_size)
{
    struct array_job job = {needed, size, 1};
    require(cuLaunchKernel(kernels.add, 1, 1, 1, 1, 1, 1, 0, NULL, JOB_PARAMETERS(job), NULL) ==
            CUDA_ERROR_OUT_OF_MEMORY);
    advise(advised, advised_size, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
           CU_MEM_LOCATION_TYPE_HOST);
    launch_add(needed, size, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(needed, size, 1));
}

static void advice_may_keep_too_much_on_the_host(void)
{
    set_budget_and_trust("on");
    uint32_t *words = new_managed(30 * MIB);
    advise(words, 30 * MIB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_MEM_LOCATION_TYPE_HOST);
    number_from(words, 30 * MIB, 0);
    require_refusal_until_advice_goes(words, 30 * MIB, words, 30 * MIB);
}

static void advice_may_keep_other_data_in_the_frames(void)
{
    set_budget_and_trust("on");
    uint32_t *other = new_managed(50 * MIB);
    advise(other, 50 * MIB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_MEM_LOCATION_TYPE_DEVICE);
    launch_add(other, 50 * MIB, 1, NULL);
    require_ok(cuCtxSynchronize());
    require_refusal_until_advice_goes(new_numbers(40 * MIB), 40 * MIB, other, 50 * MIB);
}

static void a_kernel_that_goes_beyond_its_load_faults(void)
{
    struct model model = load_model("on");
    /* This case breaks the driver's rule on purpose. */
    require(!unsetenv(TEST_DRIVER_RECORD));
    launch_add(model.weights, LAYERS * LAYER_BYTES, 0, NULL);
    require(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(the_error_names_the_option), PINNING, .message = "with --trust-arguments"},
        {SCENARIO(a_system_that_can_pin_enough_needs_no_promise), TEST_DRIVER_MOST_PINNED "=320"},
        {SCENARIO(products_buffers_give_way_to_a_launch), "FERRY_PIN_LIMIT=320M"},
        {SCENARIO(weights_stream_and_nothing_moves), PINNING},
        {SCENARIO(streaming_keeps_within_a_systems_own_limit), TEST_DRIVER_MOST_PINNED "=128"},
        {SCENARIO(a_model_that_meets_the_limit_needs_no_setting), TEST_DRIVER_MOST_PINNED "=192"},
        {"a_first_load_may_meet_the_limit", products_are_right,
         .setting = TEST_DRIVER_MOST_PINNED "=48"},
        {"weights_stream_from_the_spill_file", products_are_right,
         .setting = "FERRY_HOST_BUDGET=32M"},
        {SCENARIO(the_promise_can_be_checked), PINNING},
        {SCENARIO(queued_products_each_get_their_own_weights), PINNING},
        {SCENARIO(the_caller_does_not_wait_for_weights), PINNING},
        {SCENARIO(streams_take_turns_at_the_buffers), PINNING},
        {SCENARIO(the_caller_copies_if_streams_cannot_wait), PINNING},
        {SCENARIO(products_see_what_kernels_copies_and_the_cpu_wrote), PINNING},
        {SCENARIO(a_matrix_may_be_loaded_in_parts), PINNING},
        {SCENARIO(a_large_weight_keeps_its_frames_longest), PINNING},
        {SCENARIO(an_input_may_be_leaving_when_its_kernel_needs_it), PINNING},
        {SCENARIO(a_kernel_gets_the_load_that_it_points_into), PINNING},
        {SCENARIO(a_kernel_gets_a_whole_allocation_that_fits), PINNING},
        {SCENARIO(too_large_an_array_is_refused_and_a_free_ends_shelving), PINNING,
         .message = "arguments that lead to 100 MiB"},
        {SCENARIO(advice_may_keep_too_much_on_the_host), PINNING,
         .message = "advice keeps 30 MiB of it on the host"},
        {SCENARIO(advice_may_keep_other_data_in_the_frames), PINNING,
         .message = "50 MiB of other data on the device"},
        {SCENARIO(a_kernel_that_goes_beyond_its_load_faults), PINNING,
         .message = "may give it an illegal address"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
