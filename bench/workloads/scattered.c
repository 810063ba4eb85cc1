/* The workloads whose accesses cannot be predicted. */
#include "port.h"

#include <stdlib.h>

/* ---- Random reads of 128-byte lines. The width is a run's lines, or 0 for no skew. ---- */

#define LINE_WORDS 32U
#define LINES_PER_ITEM 8U
#define HOT_PERCENT 95U

/* Of each four runs of lines, one is hot. */
FERRY_FUNCTION uint32_t choose_line(uint32_t draw, uint32_t lines, uint32_t lines_per_run)
{
    const uint32_t random = noise(draw);
    if (!lines_per_run)
        return scale_below(random, lines);
    const uint32_t group = scale_below(random, lines / lines_per_run / 4);
    const uint32_t chance = noise(random);
    const uint32_t past_hot = scale_below(chance, 100) < HOT_PERCENT ? 0 : 1 + chance % 3;
    const uint32_t run = 4 * group + (noise(group) + past_hot) % 4;
    return run * lines_per_run + scale_below(noise(chance), lines_per_run);
}

WORKLOAD_KERNEL(read_lines)
{
    const uint32_t lines = work.items * LINES_PER_ITEM;
    uint32_t sum = 0;
    FOR_EACH_ITEM(port, item, work.items) {
        const uint32_t first_draw = work.step * lines + (uint32_t)item * LINES_PER_ITEM;
        for (uint32_t draw = 0; draw < LINES_PER_ITEM; draw++) {
            const size_t line = choose_line(first_draw + draw, lines, work.width);
            const bool in_head = !port.checked && line * LINE_WORDS < work.head_words;
            const uint32_t *words = in_head ? work.head : work.arrays[0];
            FERRY_FOR_EACH_LANE(word, LINE_WORDS)
                sum += load(port, &words[line * LINE_WORDS + word]);
        }
    }
    return sum;
}

static void plan_uniform(struct problem *problem)
{
    const size_t size = problem->size - problem->size % (4 * problem->block_size);
    problem->items = (uint32_t)(size / sizeof(uint32_t) / LINE_WORDS / LINES_PER_ITEM);
    plan_array(problem, 0, size / sizeof(uint32_t), initial_noise, false);
}

static void plan_skewed(struct problem *problem)
{
    plan_uniform(problem);
    problem->width = (uint32_t)(problem->block_size / sizeof(uint32_t) / LINE_WORDS);
}

static void plan_skewed_fine(struct problem *problem)
{
    plan_uniform(problem);
    problem->width = 1;
}

static void run_random(struct job *job, struct workload_args work)
{
    job_launch(job, &read_lines, &work);
}

struct draws {
    const uint32_t *words;
    uint32_t *line_sums;
    uint32_t lines, lines_per_run;
};

/* Each part takes the lines that start in it. */
static uint32_t sum_lines(const void *context, size_t first, size_t end)
{
    const struct draws draws = *(const struct draws *)context;
    for (size_t line = (first + LINE_WORDS - 1) / LINE_WORDS; line * LINE_WORDS < end; line++) {
        uint32_t sum = 0;
        for (size_t word = 0; word < LINE_WORDS; word++)
            sum += draws.words[line * LINE_WORDS + word];
        draws.line_sums[line] = sum;
    }
    return 0;
}

static uint32_t sum_draws(const void *context, size_t first, size_t end)
{
    const struct draws draws = *(const struct draws *)context;
    uint32_t sum = 0;
    for (size_t draw = first; draw < end; draw++)
        sum += draws.line_sums[choose_line((uint32_t)draw, draws.lines, draws.lines_per_run)];
    return sum;
}

static uint32_t solve_random(const struct problem *problem, uint32_t *const *arrays)
{
    const uint32_t lines = problem->items * LINES_PER_ITEM;
    const struct draws draws = {arrays[0], allocate_words(lines), lines, problem->width};
    sum_in_parts(problem->arrays[0].words, sum_lines, &draws);
    const uint32_t sum = sum_in_parts((size_t)problem->passes * lines, sum_draws, &draws);
    free(draws.line_sums);
    return sum;
}

const struct workload workload_random_uniform = {"random-uniform", plan_uniform, run_random,
                                                 solve_random, 0};
const struct workload workload_random_skewed = {"random-skewed", plan_skewed, run_random,
                                                solve_random, 0};
const struct workload workload_random_skewed_fine = {"random-skewed-fine", plan_skewed_fine,
                                                     run_random, solve_random, 0};

/*
 * ---- Hash aggregation. The width is the table's slots. ----
 *
 * A record is a quad: a key, which is never 0, and three values. A slot is a key and its total.
 */

#define MOST_PROBES 1024U
#define SLOTS_PER_TILE (TILE_WORDS / 2)

enum {
    RECORDS,
    TABLE
};

/* The table is at most half full. A record that found no slot would show in the answer. */
FERRY_FUNCTION void add_to_key(struct port port, struct workload_args work, uint32_t key,
                               uint32_t value)
{
    uint32_t slot = scale_below(noise(key), work.width);
    for (unsigned probes = 0; probes < MOST_PROBES; probes++) {
        uint32_t *entry = &work.arrays[TABLE][2 * (size_t)slot];
        uint32_t owner = load(port, entry);
        if (!owner)
            owner = claim(port, entry, key);
        if (!owner || owner == key) {
            add_atomically(port, entry + 1, value);
            return;
        }
        slot = slot + 1 < work.width ? slot + 1 : 0;
    }
}

WORKLOAD_KERNEL(map_records)
{
    FOR_EACH_ITEM(port, tile, work.items) {
        const ferry_span records = open_tile(port, work.arrays[RECORDS], tile, FERRY_READ);
        for (uint32_t at = 0; at < TILE_QUADS && goes_on(port, (uint32_t)tile + at);
             at += FERRY_LANES) {
            const struct quad record = ((const struct quad *)records.data)[at + ferry_lane()];
            add_to_key(port, work, record.x, record.y + record.z + record.w);
        }
        close_span(port, records);
    }
    return 0;
}

FERRY_FUNCTION uint32_t digest_of(uint32_t key, uint32_t total)
{
    return total ? noise(noise(key) + total) : 0;
}

WORKLOAD_KERNEL(reduce_and_clear)
{
    const struct quad empty = {0, 0, 0, 0};
    uint32_t sum = 0;
    FOR_EACH_ITEM(port, tile, work.width / SLOTS_PER_TILE) {
        const ferry_span slots = open_tile(port, work.arrays[TABLE], tile, FERRY_WRITE);
        FERRY_FOR_EACH_LANE(index, TILE_QUADS) {
            const struct quad pair = ((const struct quad *)slots.data)[index];
            sum += digest_of(pair.x, pair.y) + digest_of(pair.z, pair.w);
            ((struct quad *)slots.data)[index] = empty;
        }
        close_span(port, slots);
    }
    return sum;
}

static uint32_t initial_record(const struct problem *problem, size_t index)
{
    const uint32_t random = noise((uint32_t)index);
    return index % 4 ? random : 1 + skew_below(random, problem->width / 2);
}

static void plan_aggregate(struct problem *problem)
{
    const uint32_t table_tiles = (uint32_t)(problem->size / TILE_BYTES / 4);
    problem->items = 3 * table_tiles;
    problem->width = table_tiles * SLOTS_PER_TILE;
    plan_array(problem, RECORDS, (size_t)problem->items * TILE_WORDS, initial_record, false);
    plan_array(problem, TABLE, (size_t)table_tiles * TILE_WORDS, initial_zero, true);
}

static void run_aggregate(struct job *job, struct workload_args work)
{
    job_launch(job, &map_records, &work);
    job_launch(job, &reduce_and_clear, &work);
}

static uint32_t solve_aggregate(const struct problem *problem, uint32_t *const *arrays)
{
    uint32_t *totals = allocate_words(problem->width);
    for (size_t at = 0; at < problem->arrays[RECORDS].words; at += 4) {
        const uint32_t *record = &arrays[RECORDS][at];
        totals[record[0]] += record[1] + record[2] + record[3];
    }
    uint32_t sum = 0;
    for (uint32_t key = 0; key < problem->width; key++)
        sum += digest_of(key, totals[key]);
    free(totals);
    return sum * problem->passes;
}

const struct workload workload_aggregate = {"aggregate", plan_aggregate, run_aggregate,
                                            solve_aggregate, 0};
