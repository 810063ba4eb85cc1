/* The workloads that sweep through their data a tile at a time. */
#include "port.h"

/* ---- Reading. The width is the stride, in tiles. ---- */

#define STRIDE 4U

WORKLOAD_KERNEL(read_tiles)
{
    const uint32_t per_sweep = work.items / work.width;
    uint32_t sum = 0;
    FOR_EACH_ITEM(port, item, work.items) {
        const uint32_t tile = (uint32_t)item % per_sweep * work.width + (uint32_t)item / per_sweep;
        const ferry_span span = open_tile(port, work.arrays[0], tile, FERRY_READ);
        sum += sum_tile(span.data) * weight_of(tile);
        close_span(port, span);
    }
    return sum;
}

static void plan_tiles(struct problem *problem, uint32_t stride, bool is_result)
{
    problem->width = stride;
    problem->items = (uint32_t)(problem->size / TILE_BYTES / stride * stride);
    plan_array(problem, 0, (size_t)problem->items * TILE_WORDS, initial_noise, is_result);
}

static void plan_read(struct problem *problem)
{
    plan_tiles(problem, 1, false);
}

static void plan_strided(struct problem *problem)
{
    plan_tiles(problem, STRIDE, false);
}

static void run_read(struct job *job, struct workload_args work)
{
    job_launch(job, &read_tiles, &work);
}

static uint32_t solve_read(const struct problem *problem, uint32_t *const *arrays)
{
    uint32_t sum = 0;
    for (size_t index = 0; index < problem->arrays[0].words; index++)
        sum += arrays[0][index] * weight_of(index / TILE_WORDS);
    return sum * problem->passes;
}

const struct workload workload_scan = {"scan", plan_read, run_read, solve_read,
                                       PREDICTABLE | STARTS_COLD};
const struct workload workload_cyclic_read = {"cyclic-read", plan_read, run_read, solve_read,
                                              PREDICTABLE};
const struct workload workload_strided = {"strided", plan_strided, run_read, solve_read,
                                          PREDICTABLE};

/* ---- Updating ---- */

WORKLOAD_KERNEL(update_tiles)
{
    FOR_EACH_ITEM(port, tile, work.items) {
        const ferry_span span = open_tile(port, work.arrays[0], tile, FERRY_WRITE);
        increment_tile(span.data);
        close_span(port, span);
    }
    return 0;
}

static void plan_update(struct problem *problem)
{
    plan_tiles(problem, 1, true);
}

static void run_update(struct job *job, struct workload_args work)
{
    job_launch(job, &update_tiles, &work);
}

static uint32_t solve_update(const struct problem *problem, uint32_t *const *arrays)
{
    for (size_t index = 0; index < problem->arrays[0].words; index++)
        arrays[0][index] += problem->passes;
    return 0;
}

const struct workload workload_cyclic_update = {"cyclic-update", plan_update, run_update,
                                                solve_update, PREDICTABLE};

/* ---- Training: a launch for each layer, up and then down. The step is the layer. ---- */

#define LAYERS 12U

enum {
    WEIGHTS,
    ACTIVATIONS, /* a layer's input, followed by its output */
    GRADIENT
};

FERRY_FUNCTION uint32_t through_layer(uint32_t signal, uint32_t weight)
{
    return signal * (weight | 1) + weight;
}

WORKLOAD_KERNEL(forward)
{
    FOR_EACH_ITEM(port, item, work.items) {
        const size_t tile = (size_t)work.step * work.items + item;
        const ferry_span weights = open_tile(port, work.arrays[WEIGHTS], tile, FERRY_READ);
        const ferry_span inputs = open_tile(port, work.arrays[ACTIVATIONS], tile, FERRY_READ);
        const ferry_span outputs =
            open_tile(port, work.arrays[ACTIVATIONS], tile + work.items, FERRY_WRITE);
        FERRY_FOR_EACH_LANE(index, TILE_QUADS) {
            const struct quad weight = ((const struct quad *)weights.data)[index];
            const struct quad in = ((const struct quad *)inputs.data)[index];
            const struct quad out = {through_layer(in.x, weight.x), through_layer(in.y, weight.y),
                                     through_layer(in.z, weight.z), through_layer(in.w, weight.w)};
            ((struct quad *)outputs.data)[index] = out;
        }
        close_span(port, outputs);
        close_span(port, inputs);
        close_span(port, weights);
    }
    return 0;
}

FERRY_FUNCTION void learn(uint32_t *weight, uint32_t *gradient, uint32_t activation)
{
    *gradient = through_layer(*gradient, *weight);
    *weight += *gradient ^ activation;
}

WORKLOAD_KERNEL(backward)
{
    FOR_EACH_ITEM(port, item, work.items) {
        const size_t tile = (size_t)work.step * work.items + item;
        const ferry_span weights = open_tile(port, work.arrays[WEIGHTS], tile, FERRY_WRITE);
        const ferry_span outputs =
            open_tile(port, work.arrays[ACTIVATIONS], tile + work.items, FERRY_READ);
        const ferry_span gradients = open_tile(port, work.arrays[GRADIENT], item, FERRY_WRITE);
        FERRY_FOR_EACH_LANE(index, TILE_QUADS) {
            const struct quad out = ((const struct quad *)outputs.data)[index];
            struct quad weight = ((const struct quad *)weights.data)[index];
            struct quad gradient = ((const struct quad *)gradients.data)[index];
            learn(&weight.x, &gradient.x, out.x);
            learn(&weight.y, &gradient.y, out.y);
            learn(&weight.z, &gradient.z, out.z);
            learn(&weight.w, &gradient.w, out.w);
            ((struct quad *)weights.data)[index] = weight;
            ((struct quad *)gradients.data)[index] = gradient;
        }
        close_span(port, gradients);
        close_span(port, outputs);
        close_span(port, weights);
    }
    return 0;
}

static void plan_training(struct problem *problem)
{
    problem->items = (uint32_t)(problem->size / TILE_BYTES / (2 * LAYERS + 2));
    const size_t layer = (size_t)problem->items * TILE_WORDS;
    plan_array(problem, WEIGHTS, LAYERS * layer, initial_noise, true);
    plan_array(problem, ACTIVATIONS, (LAYERS + 1) * layer, initial_noise, false);
    plan_array(problem, GRADIENT, layer, initial_zero, true);
}

static void run_training(struct job *job, struct workload_args work)
{
    for (work.step = 0; work.step < LAYERS; work.step++)
        job_launch(job, &forward, &work);
    for (work.step = LAYERS; work.step-- > 0;)
        job_launch(job, &backward, &work);
}

static uint32_t solve_training(const struct problem *problem, uint32_t *const *arrays)
{
    const size_t layer = problem->arrays[GRADIENT].words;
    uint32_t *weights = arrays[WEIGHTS];
    uint32_t *activations = arrays[ACTIVATIONS];
    for (uint32_t pass = 0; pass < problem->passes; pass++) {
        for (size_t at = 0; at < LAYERS * layer; at++)
            activations[at + layer] = through_layer(activations[at], weights[at]);
        for (size_t end = LAYERS * layer; end; end -= layer)
            for (size_t at = 0; at < layer; at++)
                learn(&weights[end - layer + at], &arrays[GRADIENT][at], activations[end + at]);
    }
    return 0;
}

const struct workload workload_training = {"training", plan_training, run_training, solve_training,
                                           PREDICTABLE};
