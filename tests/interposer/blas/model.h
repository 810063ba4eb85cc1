/* Layers of weights in one allocation, at one and a half times the budget. */
#ifndef INTERPOSER_BLAS_MODEL_H
#define INTERPOSER_BLAS_MODEL_H

#include "interposer/blas/library.h"
#include "interposer/support/scenario.h"

#define ROOMY .option = "--budget=64M"
#define ROOMY_BUDGET (64 * MIB)

/* A layer's weights are M by K, and its input is K by the number of tokens. */
#define M 512
#define K 2048
#define LAYER_WORDS ((size_t)M * K)
#define LAYER_BYTES (LAYER_WORDS * sizeof(uint32_t))
#define LAYERS 24
#define PROMPT 256

struct model {
    uint32_t *weights; /* one allocation for all */
    uint32_t *input, *output;
    struct blas_handle handle;
};

static inline uint32_t *new_scrambled(size_t size)
{
    static uint32_t state;
    uint32_t *words = new_managed(size);
    for (size_t index = 0; index < size / sizeof *words; index++)
        words[index] = state = state * 1664525 + 1013904223;
    return words;
}

static inline void add_activations(struct model *model, size_t size)
{
    model->input = new_scrambled(size);
    model->output = new_managed(size);
}

/* As when a model is loaded, the weights come first and take every frame. */
static inline struct model new_model(size_t activation_size)
{
    struct model model = {.weights = new_scrambled(LAYERS * LAYER_BYTES)};
    blas_open();
    for (int turn = 0; turn < 100; turn++)
        launch_add(model.weights, sizeof(uint32_t), 0, NULL);
    require_ok(cuCtxSynchronize());
    add_activations(&model, activation_size);
    return model;
}

static inline const uint32_t *layer(const struct model *model, size_t index)
{
    return model->weights + index * LAYER_WORDS;
}

static inline void apply(struct model *model, size_t index, int tokens)
{
    require_ok(cublasSgemm_v2(&model->handle, 1, 0, M, tokens, K, NULL, layer(model, index), K,
                              model->input, K, NULL, model->output, M));
}

/* What the device did in one pass. */
static inline struct test_driver_counts pass(struct model *model, int tokens)
{
    const struct test_driver_counts before = test_driver_count();
    /* Or else a slow machine would run out the time that a move waits for earlier work. */
    for (size_t index = 0; index < LAYERS; index++) {
        apply(model, index, tokens);
        require_ok(cuCtxSynchronize());
    }
    const struct test_driver_counts after = test_driver_count();
    return (struct test_driver_counts){
        .bytes_copied = after.bytes_copied - before.bytes_copied,
        .mapping_changes = after.mapping_changes - before.mapping_changes,
        .kernel_host_bytes = after.kernel_host_bytes - before.kernel_host_bytes,
        .device_bytes = after.device_bytes};
}

/* Lets placement settle, and finds a layer that it leaves on the host, with others on both sides.
 */
static inline size_t layer_on_host(struct model *model)
{
    pass(model, PROMPT);
    pass(model, PROMPT);
    size_t index = LAYERS - 1;
    do {
        require(--index > 3);
        apply(model, index, PROMPT);
    } while (model->handle.a == layer(model, index));
    require_ok(cuCtxSynchronize());
    return index;
}

static inline uint32_t weighted_sum(const uint32_t *words, size_t count, size_t step)
{
    uint32_t sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += (uint32_t)(index + 1) * words[index * step];
    return sum;
}

static inline void require_output_of(const struct model *model, size_t index)
{
    require_ok(cuStreamSynchronize(model->handle.stream));
    const uint32_t of_input = weighted_sum(model->input + (size_t)(PROMPT - 1) * K, K, 1);
    for (size_t row = 0; row < M; row++)
        require(model->output[(size_t)(PROMPT - 1) * M + row] ==
                weighted_sum(layer(model, index) + row * K, K, 1) + of_input);
}

#endif
