/* Matrix products beyond the budget: what crosses the link, what stays, and exact results. */
#include "interposer/blas/model.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

/* ---- Placement ---- */

static void after_two_passes_the_overflow_crosses_the_link_once_and_nothing_moves(void)
{
    struct model model = new_model(2 * MIB);
    const uint64_t device_bytes = test_driver_count().device_bytes;
    pass(&model, PROMPT);
    pass(&model, PROMPT);
    /* The two activations, and a buffer for both inputs, are resident in place of weights. */
    const size_t overflow = LAYERS * LAYER_BYTES - ROOMY_BUDGET + 4 * MIB + (LAYER_BYTES + 2 * MIB);
    for (int turn = 0; turn < 2; turn++) {
        const struct test_driver_counts counts = pass(&model, PROMPT);
        require(counts.kernel_host_bytes <= overflow + LAYER_BYTES);
        require(!counts.bytes_copied && !counts.mapping_changes);
        require(counts.device_bytes == device_bytes);
    }
    require_output_of(&model, LAYERS - 1);
}

static void the_overflow_is_spread_through_the_pass(void)
{
    struct model model = new_model(2 * MIB);
    pass(&model, PROMPT);
    pass(&model, PROMPT);
    unsigned copies[4] = {0};
    for (size_t index = 0; index < LAYERS; index++) {
        apply(&model, index, PROMPT);
        copies[index * LENGTH(copies) / LAYERS] += model.handle.a != layer(&model, index);
    }
    for (size_t quarter = 0; quarter < LENGTH(copies); quarter++)
        require(copies[quarter] >= 2 && copies[quarter] <= 4);
}

static void an_input_that_is_read_once_is_not_copied(void)
{
    struct model model = new_model(2 * MIB);
    require(pass(&model, 1).kernel_host_bytes > 0);
    require(model.handle.a == layer(&model, LAYERS - 1));
}

static void frames_follow_a_change_of_phase_and_come_back(void)
{
    struct model prompt = new_model(6 * MIB);
    struct model decoding = prompt;
    const size_t shortfall = LAYERS * LAYER_BYTES - ROOMY_BUDGET;
    add_activations(&decoding, 2 * MIB);
    for (int turn = 0; turn < 2; turn++) {
        pass(&prompt, PROMPT);
        pass(&prompt, PROMPT);
        require(pass(&prompt, PROMPT).kernel_host_bytes <= shortfall + 18 * MIB + LAYER_BYTES);
        for (int token = 0; token < 4; token++)
            pass(&decoding, 1);
        require(pass(&decoding, 1).kernel_host_bytes == shortfall + 4 * MIB);
    }
}

/* Ordinary kernels use it too, which no library call tells of. */
static void an_input_that_a_kernel_has_just_made_keeps_its_frames(void)
{
    uint32_t *made = new_scrambled(2 * MIB);
    struct model model = new_model(2 * MIB);
    model.input = made;
    for (int turn = 0; turn < 200; turn++)
        launch_add(made, sizeof *made, 1, NULL);
    apply(&model, 0, PROMPT);
    require_ok(cuCtxSynchronize());
    launch_add(new_managed(4 * MIB), 4 * MIB, 1, NULL);
    require_ok(cuCtxSynchronize());

    const uint64_t before = test_driver_count().kernel_host_bytes;
    launch_add(made, 2 * MIB, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(test_driver_count().kernel_host_bytes == before);
}

static void streamed_data_comes_to_the_device_once_it_fits(void)
{
    uint32_t *other = new_managed(ROOMY_BUDGET - 8 * MIB);
    launch_add(other, MIB, 0, NULL);
    struct model model = {.weights = new_scrambled(4 * LAYER_BYTES)};
    blas_open();
    add_activations(&model, 2 * MIB);
    for (size_t index = 0; index < 4; index++)
        apply(&model, index, PROMPT);
    require_ok(cuCtxSynchronize());
    require_ok(cuMemFree((CUdeviceptr)other));

    /* No library call reads it again. */
    launch_add(model.weights, 4 * LAYER_BYTES, 1, NULL);
    require_ok(cuCtxSynchronize());
    const uint64_t before = test_driver_count().kernel_host_bytes;
    launch_add(model.weights, 4 * LAYER_BYTES, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(test_driver_count().kernel_host_bytes == before);
}

static void a_large_input_has_the_room_that_a_small_one_leaves(void)
{
    struct model model = new_model(2 * MIB);
    pass(&model, PROMPT);
    const uint32_t *large = new_scrambled(3 * LAYER_BYTES);
    const uint32_t *output = model.output;
    require_ok(cublasSgemm_v2(&model.handle, 1, 0, 3 * M, PROMPT, K, NULL, large, K, model.input, K,
                              NULL, model.output, 3 * M));
    require_ok(cuCtxSynchronize());
    require(model.handle.a != large);
    require(output[0] == weighted_sum(large, K, 1) + weighted_sum(model.input, K, 1));
}

static void inputs_too_large_to_copy_stay_and_the_output_goes(void)
{
    enum {
        SIDE = 1448
    };
    const size_t size = (size_t)SIDE * SIDE * sizeof(uint32_t);
    uint32_t *c = new_managed(size);
    for (int turn = 0; turn < 4; turn++)
        launch_add(c, size, 0, NULL);
    const uint32_t *a = new_scrambled(size);
    const uint32_t *b = new_scrambled(size);
    struct blas_handle handle = {0};
    blas_open();
    require_ok(cuCtxSynchronize());
    const uint64_t before = test_driver_count().kernel_host_bytes;
    require_ok(
        cublasSgemm_v2(&handle, 0, 0, SIDE, SIDE, SIDE, NULL, a, SIDE, b, SIDE, NULL, c, SIDE));
    require_ok(cuCtxSynchronize());
    require(test_driver_count().kernel_host_bytes - before == size);
    require(c[1] == weighted_sum(a + 1, SIDE, SIDE) + weighted_sum(b, SIDE, 1));
}

/* ---- Exactness ---- */

static void a_write_through_a_stored_pointer_reaches_the_next_product(void)
{
    struct model model = new_model(2 * MIB);
    const size_t index = layer_on_host(&model);
    struct link *inside = (struct link *)layer(&model, index);
    struct link *head = new_managed(sizeof *head);
    *inside = (struct link){NULL, 1};
    *head = (struct link){inside, 0};
    require_ok(cuLaunchKernel(kernels.follow, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&head}, NULL));
    apply(&model, index, PROMPT);
    require(model.handle.a != inside);
    require_output_of(&model, index);
    require(inside->value == 2);
}

static void *apply_many(void *argument)
{
    struct model *model = argument;
    gpu_enter();
    for (size_t index = LAYERS - 6; index < LAYERS; index++) {
        apply(model, index - 6, PROMPT);
        apply(model, index, PROMPT);
        require_output_of(model, index);
    }
    return NULL;
}

static void threads_and_streams_never_share_a_buffer(void)
{
    struct model models[4] = {new_model(2 * MIB)};
    pthread_t threads[LENGTH(models)];
    for (size_t index = 1; index < LENGTH(models); index++) {
        models[index] = models[0];
        models[index].output = new_managed(2 * MIB);
        models[index].handle.stream = index < 2 ? NULL : new_stream();
    }
    for (size_t index = 0; index < LENGTH(models); index++)
        require_ok(pthread_create(&threads[index], NULL, apply_many, &models[index]));
    for (size_t index = 0; index < LENGTH(models); index++)
        require_ok(pthread_join(threads[index], NULL));
}

static void a_stream_does_not_wait_for_the_buffer_of_one_that_is_stuck(void)
{
    struct model stuck = new_model(2 * MIB);
    struct model other = stuck;
    other.output = new_managed(2 * MIB);
    stuck.handle.stream = new_stream();
    other.handle.stream = new_stream();
    pass(&stuck, PROMPT);
    require_ok(cuLaunchKernel(kernels.spin, 1, 1, 1, 1, 1, 1, 0, stuck.handle.stream, NULL, NULL));
    apply(&stuck, LAYERS - 1, PROMPT);
    apply(&other, LAYERS - 2, PROMPT);
    require(other.handle.a != stuck.handle.a);
    require_ok(cuStreamSynchronize(other.handle.stream));
    gpu_release_spinner();
    require_output_of(&stuck, LAYERS - 1);
    require_output_of(&other, LAYERS - 2);
}

static CUgraphExec capture(struct model *model, size_t index)
{
    CUgraph graph;
    CUgraphExec executable;
    model->handle.stream = new_stream();
    require_ok(cuStreamBeginCapture(model->handle.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    apply(model, index - 1, PROMPT);
    apply(model, index, PROMPT);
    require_ok(cuStreamEndCapture(model->handle.stream, &graph));
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    require_ok(cuGraphDestroy(graph));
    return executable;
}

static void a_graph_copies_its_inputs_afresh_at_each_launch(void)
{
    struct model model = new_model(2 * MIB);
    const size_t index = layer_on_host(&model);
    CUgraphExec executable = capture(&model, index);
    for (int turn = 0; turn < 3; turn++) {
        launch_add((uint32_t *)layer(&model, index), LAYER_BYTES, 1, model.handle.stream);
        require_ok(cuStreamSynchronize(model.handle.stream));
        const uint64_t before = test_driver_count().kernel_host_bytes;
        require_ok(cuGraphLaunch(executable, model.handle.stream));
        require_output_of(&model, index);
        require(test_driver_count().kernel_host_bytes - before <= 2 * (LAYER_BYTES + 4 * MIB));
    }
}

static void a_graph_keeps_its_buffer_to_itself_until_it_is_destroyed(void)
{
    struct model model = new_model(2 * MIB);
    const size_t index = layer_on_host(&model);
    CUgraphExec executable = capture(&model, index);
    const void *of_graph = model.handle.a;
    require(of_graph != layer(&model, index));
    apply(&model, index, PROMPT);
    require(model.handle.a != of_graph);
    require_output_of(&model, index);
    require_ok(cuGraphExecDestroy(executable));
    /* Only a quarter of the budget may be buffers. */
    for (int turn = 0; turn < 6; turn++) {
        pass(&model, 1);
        executable = capture(&model, index);
        require(model.handle.a != layer(&model, index));
        require_ok(cuGraphExecDestroy(executable));
    }
}

static void a_graph_of_a_program_that_fits_gets_no_copies(void)
{
    struct model model = {.weights = new_scrambled(2 * LAYER_BYTES)};
    blas_open();
    add_activations(&model, 2 * MIB);
    CUgraphExec executable = capture(&model, 1);
    require(model.handle.a == layer(&model, 1));
    require_ok(cuGraphLaunch(executable, model.handle.stream));
    require_output_of(&model, 1);
}

static unsigned seed = 1;

static int64_t draw(int64_t least, int64_t most)
{
    return least + rand_r(&seed) % (most - least + 1);
}

static struct blas_layout draw_layout(int64_t rows, int64_t columns, int32_t batches)
{
    const int32_t order = (int32_t)draw(0, 1);
    const int64_t step = (order ? columns : rows) + draw(0, 1) * draw(1, 99);
    const int64_t batch_step = draw(0, 1) * (step * (order ? rows : columns) + draw(0, 9));
    return (struct blas_layout){CUDA_R_32F, order, rows, columns, step, batches, batch_step, 0, 0};
}

static void require_product(const uint32_t *a, const uint32_t *b, const uint32_t *c,
                            const struct blas_layout layouts[3])
{
    const size_t k = (size_t)layouts[0].columns;
    const size_t a_step = (size_t)layouts[0].step;
    const size_t b_step = (size_t)layouts[1].step;
    const size_t m = (size_t)layouts[2].rows;
    const size_t n = (size_t)layouts[2].columns;
    for (int batch = 0; batch < layouts[2].batches; batch++) {
        /* Every row and every column, once or more. */
        for (size_t turn = 0; turn < m + n; turn++) {
            const size_t i = turn % m;
            const size_t j = turn % n;
            require(c[j * m + i] == (layouts[0].order ? weighted_sum(a + i * a_step, k, 1)
                                                      : weighted_sum(a + i, k, a_step)) +
                                        (layouts[1].order ? weighted_sum(b + j, k, b_step)
                                                          : weighted_sum(b + j * b_step, k, 1)));
        }
        a += layouts[0].batch_step;
        b += layouts[1].batch_step;
        c += layouts[2].batch_step;
    }
}

static void random_products_between_writes_are_exact(void)
{
    struct model model = new_model(4 * MIB);
    unsigned copies = 0;
    for (int turn = 0; turn < 150; turn++) {
        const int64_t m = draw(1, 400), n = draw(1, 400), k = draw(1, 500);
        const int32_t batches = (int32_t)draw(1, 3);
        const struct blas_layout layouts[] = {draw_layout(m, k, batches),
                                              draw_layout(k, n, batches),
                                              {CUDA_R_32F, 0, m, n, m, batches, m * n, 0, 0}};
        uint32_t *a = model.weights + draw(0, (LAYERS - 1) * LAYER_WORDS);
        uint32_t *b = model.weights + draw(0, (LAYERS - 1) * LAYER_WORDS);
        if (draw(0, 1))
            *a += 1;
        launch_add(b, (size_t)draw(1, 9999) * sizeof *b, 1, NULL);
        require_ok(draw(0, 1) ? cublasLtMatmul(&model.handle, NULL, NULL, a, &layouts[0], b,
                                               &layouts[1], NULL, NULL, NULL, model.output,
                                               &layouts[2], NULL, NULL, 0, NULL)
                              : cublasGemmStridedBatchedEx_64(
                                    &model.handle, layouts[0].order, layouts[1].order, m, n, k,
                                    NULL, a, CUDA_R_32F, layouts[0].step, layouts[0].batch_step, b,
                                    CUDA_R_32F, layouts[1].step, layouts[1].batch_step, NULL,
                                    model.output, CUDA_R_32F, m, m * n, batches, 0, 0));
        require(((uintptr_t)model.handle.a ^ (uintptr_t)a) % 256 == 0);
        require(((uintptr_t)model.handle.b ^ (uintptr_t)b) % 256 == 0);
        copies += (model.handle.a != a) + (model.handle.b != b);
        require_ok(cuCtxSynchronize());
        require_product(a, b, model.output, layouts);
    }
    require(copies >= 20);
}

static void calls_that_cannot_be_described_reach_the_library_unchanged(void)
{
    struct model model = new_model(2 * MIB);
    const uint32_t *a = layer(&model, LAYERS - 1);
    const struct blas_layout b = {CUDA_R_32F, 0, K, PROMPT, K, 1, 0, 0, 0};
    const struct blas_layout c = {CUDA_R_32F, 0, M, PROMPT, M, 1, 0, 0, 0};
    const struct blas_layout odd[] = {
        {CUDA_R_32F, 0, M, K, -M, 1, 0, 0, 0},
        {CUDA_R_32F, 0, M, K, INT64_MAX, 1, 0, 0, 0},
        {CUDA_R_32F, 0, M, K, (int64_t)INT32_MAX + 1, 1, 0, 0, 0},
        {CUDA_R_32F, 0, M, K, M, 1, 0, .plane_offset = 4096},
        {CUDA_R_32F, 0, M, K, M, 1, 0, .batch_mode = 1},
    };
    for (size_t index = 0; index < LENGTH(odd); index++) {
        require_result(cublasLtMatmul(&model.handle, NULL, NULL, a, &odd[index], model.input, &b,
                                      NULL, NULL, NULL, model.output, &c, NULL, NULL, 0, NULL),
                       BLAS_INVALID_VALUE);
        require(model.handle.a == a);
    }
}

static void a_product_that_awaits_its_inputs_gets_no_copy(void)
{
    struct model model = new_model(2 * MIB);
    const size_t index = layer_on_host(&model);
    const uint32_t *a = layer(&model, index);
    const struct blas_layout layouts[] = {{CUDA_R_32F, 1, M, K, K, 1, 0, 0, 0},
                                          {CUDA_R_32F, 0, K, PROMPT, K, 1, 0, 0, 0},
                                          {CUDA_R_32F, 0, M, PROMPT, M, 1, 0, 0, 0}};
    int counters;
    for (int awaits = 0; awaits < 2; awaits++) {
        require_ok(cublasLtMatmul(&model.handle, awaits ? &counters : NULL, NULL, a, &layouts[0],
                                  model.input, &layouts[1], NULL, NULL, NULL, model.output,
                                  &layouts[2], NULL, NULL, 0, NULL));
        require((model.handle.a == a) == awaits);
        require_output_of(&model, index);
    }
}

/* ---- Limits ---- */

static void a_program_that_fits_gets_no_buffer(void)
{
    struct model model = {.weights = new_scrambled(ROOMY_BUDGET - 4 * MIB)};
    blas_open();
    add_activations(&model, 2 * MIB);
    for (size_t index = 0; index < 3; index++)
        apply(&model, index, PROMPT);
    launch_add(model.weights, ROOMY_BUDGET - 4 * MIB, 0, NULL);
    require_output_of(&model, 2);
    require(test_driver_count().kernel_host_bytes == 0);
}

static void wait_for_semaphore(void *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* Its launch runs on host memory, so moves for it would be waited for and then undone. */
static void a_product_behind_a_host_function_gets_no_copy(void)
{
    struct model model = new_model(2 * MIB);
    sem_t released;
    require_ok(sem_init(&released, 0, 0));
    pass(&model, PROMPT);
    require_ok(cuLaunchHostFunc(NULL, wait_for_semaphore, &released));
    apply(&model, LAYERS - 1, PROMPT);
    require(model.handle.a == layer(&model, LAYERS - 1));
    require_ok(sem_post(&released));
    require_output_of(&model, LAYERS - 1);
}

static void the_buffer_gives_way_to_an_allocation(void)
{
    struct model model = new_model(2 * MIB);
    const size_t index = layer_on_host(&model);
    apply(&model, index, PROMPT);
    require(model.handle.a != layer(&model, index));
    uint32_t *rest = new_numbers(28 * MIB);
    require_output_of(&model, index);
    apply(&model, index - 1, PROMPT);
    require_output_of(&model, index - 1);
    require(is_numbered_from(rest, 28 * MIB, 0));
}

static void nothing_is_copied(void)
{
    struct model model = new_model(2 * MIB);
    apply(&model, LAYERS - 1, PROMPT);
    require(model.handle.a == layer(&model, LAYERS - 1));
    require_output_of(&model, LAYERS - 1);
}

static void a_reset_forgets_the_buffer(void)
{
    for (int turn = 0; turn < 2; turn++) {
        uint32_t *first = turn ? new_numbers(128 * MIB) : NULL;
        struct model model = new_model(2 * MIB);
        apply(&model, LAYERS - 1, PROMPT);
        require_output_of(&model, LAYERS - 1);
        require(!first || is_numbered_from(first, 128 * MIB, 0));
        require_ok(cuDevicePrimaryCtxReset(0));
        gpu_open();
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(after_two_passes_the_overflow_crosses_the_link_once_and_nothing_moves), ROOMY},
        {SCENARIO(the_overflow_is_spread_through_the_pass), ROOMY},
        {SCENARIO(an_input_that_is_read_once_is_not_copied), ROOMY},
        {SCENARIO(frames_follow_a_change_of_phase_and_come_back), ROOMY},
        {SCENARIO(an_input_that_a_kernel_has_just_made_keeps_its_frames), ROOMY},
        {SCENARIO(streamed_data_comes_to_the_device_once_it_fits), ROOMY},
        {SCENARIO(a_large_input_has_the_room_that_a_small_one_leaves), ROOMY},
        {SCENARIO(inputs_too_large_to_copy_stay_and_the_output_goes)},
        {SCENARIO(a_write_through_a_stored_pointer_reaches_the_next_product), ROOMY},
        {SCENARIO(threads_and_streams_never_share_a_buffer), ROOMY},
        {SCENARIO(a_stream_does_not_wait_for_the_buffer_of_one_that_is_stuck), ROOMY},
        {SCENARIO(a_graph_copies_its_inputs_afresh_at_each_launch), ROOMY},
        {SCENARIO(a_graph_keeps_its_buffer_to_itself_until_it_is_destroyed), ROOMY},
        {SCENARIO(a_graph_of_a_program_that_fits_gets_no_copies), ROOMY},
        {SCENARIO(random_products_between_writes_are_exact), ROOMY},
        {SCENARIO(calls_that_cannot_be_described_reach_the_library_unchanged), ROOMY},
        {SCENARIO(a_product_that_awaits_its_inputs_gets_no_copy), ROOMY},
        {SCENARIO(a_program_that_fits_gets_no_buffer), ROOMY},
        {SCENARIO(a_product_behind_a_host_function_gets_no_copy), ROOMY},
        {SCENARIO(the_buffer_gives_way_to_an_allocation), ROOMY, .setting = "FERRY_ARENA=128M"},
        {"nothing_is_copied_under_a_host_budget", nothing_is_copied, ROOMY,
         .setting = "FERRY_HOST_BUDGET=256M"},
        {"nothing_is_copied_to_a_buffer_without_frames", nothing_is_copied, ROOMY,
         .setting = "FERRY_PLAIN=never"},
        {SCENARIO(a_reset_forgets_the_buffer), ROOMY},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
