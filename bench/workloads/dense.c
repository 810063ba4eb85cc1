/* The workloads on dense grids and matrices. */
#include "port.h"

#include <math.h>

/* ---- A five-point stencil between two grids. A row is a tile, and the edges repeat. ---- */

FERRY_FUNCTION void relax_row(struct quad *out, const struct quad *above, const struct quad *row,
                              const struct quad *below)
{
    FERRY_FOR_EACH_LANE(index, TILE_QUADS) {
        const struct quad up = above[index];
        const struct quad down = below[index];
        const struct quad here = row[index];
        const uint32_t left = index > 0 ? row[index - 1].w : here.x;
        const uint32_t right = index + 1 < TILE_QUADS ? row[index + 1].x : here.w;
        const struct quad relaxed = {
            up.x + down.x + left + here.x + here.y, up.y + down.y + here.x + here.y + here.z,
            up.z + down.z + here.y + here.z + here.w, up.w + down.w + here.z + here.w + right};
        out[index] = relaxed;
    }
}

WORKLOAD_KERNEL(relax)
{
    uint32_t *from = work.step % 2 ? work.arrays[1] : work.arrays[0];
    uint32_t *to = work.step % 2 ? work.arrays[0] : work.arrays[1];
    FOR_EACH_ITEM(port, y, work.items) {
        const ferry_span above = open_tile(port, from, y - (y > 0), FERRY_READ);
        const ferry_span row = open_tile(port, from, y, FERRY_READ);
        const ferry_span below = open_tile(port, from, y + (y + 1 < work.items), FERRY_READ);
        const ferry_span out = open_tile(port, to, y, FERRY_WRITE);
        relax_row((struct quad *)out.data, (const struct quad *)above.data,
                  (const struct quad *)row.data, (const struct quad *)below.data);
        close_span(port, out);
        close_span(port, below);
        close_span(port, row);
        close_span(port, above);
    }
    return 0;
}

static void plan_stencil(struct problem *problem)
{
    problem->items = (uint32_t)(problem->size / TILE_BYTES / 2);
    for (int grid = 0; grid < 2; grid++)
        plan_array(problem, grid, (size_t)problem->items * TILE_WORDS, initial_noise, true);
}

static void run_stencil(struct job *job, struct workload_args work)
{
    job_launch(job, &relax, &work);
}

static uint32_t solve_stencil(const struct problem *problem, uint32_t *const *arrays)
{
    const size_t cells = problem->arrays[0].words;
    for (uint32_t pass = 0; pass < problem->passes; pass++) {
        const uint32_t *from = arrays[pass % 2];
        uint32_t *to = arrays[1 - pass % 2];
        for (size_t at = 0; at < cells; at++)
            to[at] = from[at] + from[at >= TILE_WORDS ? at - TILE_WORDS : at] +
                     from[at + TILE_WORDS < cells ? at + TILE_WORDS : at] +
                     from[at % TILE_WORDS ? at - 1 : at] +
                     from[(at + 1) % TILE_WORDS ? at + 1 : at];
    }
    return 0;
}

const struct workload workload_stencil = {"stencil", plan_stencil, run_stencil, solve_stencil,
                                          PREDICTABLE};

/*
 * ---- product += left x right, in squares; the width counts those along a side. ----
 *
 * The factors are stored in panels, of SIDE rows on the left and SIDE columns on the right. Their
 * entries are floats from 0 to 3, so the sums are exact.
 */

#define SIDE 32U
#define SQUARE (SIDE * SIDE)
#define COLUMNS_PER_LANE (SIDE / FERRY_LANES)

enum {
    LEFT,
    RIGHT,
    PRODUCT
};

struct __attribute__((aligned(16))) float_quad {
    float x, y, z, w;
};

FERRY_FUNCTION void multiply_squares(float (*sums)[SIDE], const struct float_quad *left,
                                     const float *right)
{
    for (unsigned depth = 0; depth < SIDE; depth++) {
        for (unsigned own = 0; own < COLUMNS_PER_LANE; own++) {
            const float factor = right[depth * SIDE + own + ferry_lane()];
            for (unsigned row = 0; row < SIDE; row += 4) {
                const struct float_quad four = left[(depth * SIDE + row) / 4];
                sums[own][row] += four.x * factor;
                sums[own][row + 1] += four.y * factor;
                sums[own][row + 2] += four.z * factor;
                sums[own][row + 3] += four.w * factor;
            }
        }
    }
}

WORKLOAD_KERNEL(multiply)
{
    FOR_EACH_ITEM(port, item, work.items) {
        const size_t panel = (size_t)work.width * SQUARE;
        uint32_t *rows = work.arrays[LEFT] + (uint32_t)item / work.width * panel;
        uint32_t *columns = work.arrays[RIGHT] + (uint32_t)item % work.width * panel;
        float sums[COLUMNS_PER_LANE][SIDE] = {{0}};
        for (uint32_t at = 0; at < work.width && goes_on(port, (uint32_t)item + at); at++) {
            const ferry_span left = open_words(port, rows + at * SQUARE, SQUARE, FERRY_READ);
            const ferry_span right = open_words(port, columns + at * SQUARE, SQUARE, FERRY_READ);
            multiply_squares(sums, (const struct float_quad *)left.data, (const float *)right.data);
            close_span(port, right);
            close_span(port, left);
        }
        const ferry_span out =
            open_words(port, work.arrays[PRODUCT] + item * SQUARE, SQUARE, FERRY_WRITE);
        for (unsigned own = 0; own < COLUMNS_PER_LANE; own++)
            for (unsigned row = 0; row < SIDE; row++)
                ((uint32_t *)out.data)[row * SIDE + own + ferry_lane()] += (uint32_t)sums[own][row];
        close_span(port, out);
    }
    return 0;
}

static uint32_t entry_of(int factor, size_t index)
{
    return noise((uint32_t)index) >> (factor == LEFT ? 8 : 16) & 3;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t initial_left(const struct problem *problem, size_t index)
{
    (void)problem;
    return bits_of((float)entry_of(LEFT, index));
}

static uint32_t initial_right(const struct problem *problem, size_t index)
{
    (void)problem;
    return bits_of((float)entry_of(RIGHT, index));
}

static void plan_matmul(struct problem *problem)
{
    problem->width = (uint32_t)lround(sqrt((double)problem->size / 3 / sizeof(float)) / SIDE);
    problem->items = problem->width * problem->width;
    const size_t words = (size_t)problem->items * SQUARE;
    plan_array(problem, LEFT, words, initial_left, false);
    plan_array(problem, RIGHT, words, initial_right, false);
    plan_array(problem, PRODUCT, words, initial_zero, true);
}

static void run_matmul(struct job *job, struct workload_args work)
{
    job_launch(job, &multiply, &work);
}

/*
 * An entry's weight in the checksum is a part for its row plus a part for its column. So the
 * checksum follows from the factors in quadratic time, and the product is left at zero.
 */
static uint32_t solve_matmul(const struct problem *problem, uint32_t *const *arrays)
{
    const size_t order = (size_t)problem->width * SIDE;
    uint32_t checksum = 0;
    (void)arrays;
    for (size_t depth = 0; depth < order; depth++) {
        uint32_t plain[2] = {0, 0};
        uint32_t weighted[2] = {0, 0};
        for (size_t line = 0; line < order; line++) {
            const size_t index = (line / SIDE * order + depth) * SIDE + line % SIDE;
            const uint32_t parts[2] = {weight_of(line / SIDE * order * SIDE + line % SIDE * SIDE),
                                       weight_of(line / SIDE * SQUARE + line % SIDE) - 1};
            for (int factor = LEFT; factor <= RIGHT; factor++) {
                plain[factor] += entry_of(factor, index);
                weighted[factor] += entry_of(factor, index) * parts[factor];
            }
        }
        checksum += weighted[LEFT] * plain[RIGHT] + plain[LEFT] * weighted[RIGHT];
    }
    return checksum * problem->passes;
}

const struct workload workload_matmul = {"matmul", plan_matmul, run_matmul, solve_matmul,
                                         PREDICTABLE};
