/* The workloads on graphs and sparse matrices. */
#include "port.h"

#include <math.h>

/*
 * ---- Breadth-first search. The width is the number of vertices, and the step is the level. ----
 *
 * An item is a tile of edges, whoever owns them, so that a hub's edges are shared among warps.
 */

#define MEAN_DEGREE 32U
#define GROUP 32U
#define UNSEEN 0U

enum {
    EDGES,
    FIRST_EDGES, /* of each vertex, and then the end */
    OWNERS,      /* of each tile's first edge, and then the last vertex */
    LEVELS
};

/* One bit for each of the GROUP vertices from `first` that is at this level. */
FERRY_FUNCTION uint32_t frontier_among(struct port port, struct workload_args work, uint32_t first,
                                       uint32_t last)
{
    uint32_t frontier = 0;
    FERRY_FOR_EACH_LANE(bit, GROUP)
        if (first + bit <= last && load(port, &work.arrays[LEVELS][first + bit]) == work.step)
            frontier |= 1U << bit;
    return warp_or(frontier);
}

/* Follows those of a vertex's edges that are in the open tile, which starts with edge `base`. */
FERRY_FUNCTION bool visit_neighbours(struct port port, struct workload_args work, uint32_t vertex,
                                     const uint32_t *tile, uint32_t base)
{
    const uint32_t begin = load(port, &work.arrays[FIRST_EDGES][vertex]);
    const uint32_t end = load(port, &work.arrays[FIRST_EDGES][vertex + 1]) - base;
    bool found = false;
    for (uint32_t at = (begin > base ? begin - base : 0) + ferry_lane();
         at < end && at < TILE_WORDS; at += FERRY_LANES) {
        uint32_t *level = &work.arrays[LEVELS][tile[at]];
        if (load(port, level) == UNSEEN) {
            store(port, level, work.step + 1);
            found = true;
        }
    }
    return found;
}

WORKLOAD_KERNEL(expand_frontier)
{
    bool found = false;
    FOR_EACH_ITEM(port, tile, work.items) {
        const uint32_t last = load(port, &work.arrays[OWNERS][tile + 1]);
        for (uint32_t first = load(port, &work.arrays[OWNERS][tile]);
             first <= last && goes_on(port, first); first += GROUP) {
            const uint32_t frontier = frontier_among(port, work, first, last);
            if (!frontier)
                continue;
            const ferry_span edges = open_tile(port, work.arrays[EDGES], tile, FERRY_READ);
            for (unsigned bit = 0; bit < GROUP; bit++)
                if (frontier >> bit & 1)
                    found |= visit_neighbours(port, work, first + bit, (const uint32_t *)edges.data,
                                              (uint32_t)tile * TILE_WORDS);
            close_span(port, edges);
        }
    }
    if (warp_or(found) && ferry_lane() == 0)
        FERRY_POKE(&port.signals->progress, 1U);
    return 0;
}

/* A search starts from the last vertex, at level 1. */
static uint32_t initial_level(const struct problem *problem, size_t vertex)
{
    return vertex + 1 == problem->width;
}

/* Sums the levels, and puts them back as they were. */
WORKLOAD_KERNEL(collect_levels)
{
    uint32_t sum = 0;
    FOR_EACH_ITEM(port, tile, work.width / TILE_WORDS) {
        const ferry_span span = open_tile(port, work.arrays[LEVELS], tile, FERRY_WRITE);
        uint32_t *levels = (uint32_t *)span.data;
        FERRY_FOR_EACH_LANE(at, TILE_WORDS) {
            sum += levels[at] * weight_of(tile * TILE_WORDS + at);
            levels[at] = levels[at] == 1;
        }
        close_span(port, span);
    }
    return sum;
}

/* Degrees, in and out, fall as the root of the vertex's number: a power law of exponent 3. */
static uint32_t initial_edge(const struct problem *problem, size_t edge)
{
    return skew_below(noise((uint32_t)edge), problem->width);
}

static uint32_t initial_first_edge(const struct problem *problem, size_t vertex)
{
    const uint32_t edges = problem->items * TILE_WORDS;
    return (uint32_t)(sqrt((double)vertex / problem->width) * edges);
}

static uint32_t initial_owner(const struct problem *problem, size_t tile)
{
    uint32_t owner = 0;
    for (uint32_t stride = 1U << 31; stride; stride /= 2)
        if (owner + stride < problem->width &&
            initial_first_edge(problem, owner + stride) <= tile * TILE_WORDS)
            owner += stride;
    return owner;
}

static void plan_bfs(struct problem *problem)
{
    const uint32_t tiles = (uint32_t)(problem->size / TILE_BYTES);
    const uint32_t vertex_tiles = tiles / (MEAN_DEGREE + 2);
    problem->width = vertex_tiles * TILE_WORDS;
    problem->items = tiles - 2 * vertex_tiles;
    plan_array(problem, EDGES, (size_t)problem->items * TILE_WORDS, initial_edge, false);
    plan_array(problem, FIRST_EDGES, problem->width + 1, initial_first_edge, false);
    plan_array(problem, OWNERS, problem->items + 1, initial_owner, false);
    plan_array(problem, LEVELS, problem->width, initial_level, false);
}

static void run_bfs(struct job *job, struct workload_args work)
{
    for (work.step = 1; work.step <= work.width; work.step++) {
        job_launch(job, &expand_frontier, &work);
        if (!job_made_progress(job))
            break;
    }
    job_launch(job, &collect_levels, &work);
}

struct search {
    uint32_t *const *arrays;
    uint32_t level;
};

/* Follows the edges in [first, end) that leave the level. Returns whether any led somewhere new. */
static uint32_t search_edges(const void *context, size_t first, size_t end)
{
    const struct search search = *(const struct search *)context;
    const uint32_t *edges = search.arrays[EDGES];
    const uint32_t *first_edges = search.arrays[FIRST_EDGES];
    uint32_t *levels = search.arrays[LEVELS];
    uint32_t found = 0;
    for (uint32_t vertex = search.arrays[OWNERS][first / TILE_WORDS]; first_edges[vertex] < end;
         vertex++) {
        if (__atomic_load_n(&levels[vertex], __ATOMIC_RELAXED) != search.level)
            continue;
        for (size_t edge = first_edges[vertex] > first ? first_edges[vertex] : first;
             edge < first_edges[vertex + 1] && edge < end; edge++) {
            if (__atomic_load_n(&levels[edges[edge]], __ATOMIC_RELAXED) == UNSEEN) {
                __atomic_store_n(&levels[edges[edge]], search.level + 1, __ATOMIC_RELAXED);
                found = 1;
            }
        }
    }
    return found;
}

static uint32_t solve_bfs(const struct problem *problem, uint32_t *const *arrays)
{
    struct search search = {arrays, 1};
    while (sum_in_parts(problem->arrays[EDGES].words, search_edges, &search))
        search.level++;
    uint32_t sum = 0;
    for (uint32_t vertex = 0; vertex < problem->width; vertex++)
        sum += arrays[LEVELS][vertex] * weight_of(vertex);
    return sum * problem->passes;
}

const struct workload workload_bfs = {"bfs", plan_bfs, run_bfs, solve_bfs, PREDICTABLE};

/*
 * ---- A sparse matrix times a vector, which it then replaces. The width is the rows. ----
 *
 * The format is sliced ELLPACK: a tile holds the first entries of SLICE rows, then their second.
 */

#define ENTRIES_PER_ROW 16U
#define SLICE (TILE_WORDS / ENTRIES_PER_ROW)
#define BAND 1024U

enum {
    COLUMNS,
    VALUES,
    VECTORS /* and the next: they take turns */
};

WORKLOAD_KERNEL(multiply_sparse)
{
    const uint32_t *from = work.step % 2 ? work.arrays[VECTORS + 1] : work.arrays[VECTORS];
    uint32_t *to = work.step % 2 ? work.arrays[VECTORS] : work.arrays[VECTORS + 1];
    FOR_EACH_ITEM(port, slice, work.items) {
        const ferry_span columns = open_tile(port, work.arrays[COLUMNS], slice, FERRY_READ);
        const ferry_span values = open_tile(port, work.arrays[VALUES], slice, FERRY_READ);
        for (uint32_t first = 0; first < SLICE && goes_on(port, (uint32_t)slice + first);
             first += FERRY_LANES) {
            const uint32_t row = first + ferry_lane();
            uint32_t sum = 0;
            for (uint32_t at = row; at < TILE_WORDS; at += SLICE)
                sum += ((const uint32_t *)values.data)[at] *
                       load(port, &from[((const uint32_t *)columns.data)[at]]);
            store(port, &to[slice * SLICE + row], sum);
        }
        close_span(port, values);
        close_span(port, columns);
    }
    return 0;
}

static size_t row_of(size_t entry)
{
    return entry / TILE_WORDS * SLICE + entry % SLICE;
}

/* Three entries in four are near the diagonal. */
static uint32_t initial_column(const struct problem *problem, size_t entry)
{
    const uint32_t random = noise(~(uint32_t)entry);
    return random % 4 ? ((uint32_t)row_of(entry) + scale_below(random, BAND)) % problem->width
                      : scale_below(random, problem->width);
}

static void plan_spmv(struct problem *problem)
{
    problem->items = (uint32_t)(problem->size / sizeof(uint32_t) / (2 * TILE_WORDS + 2 * SLICE));
    problem->width = problem->items * SLICE;
    plan_array(problem, COLUMNS, (size_t)problem->items * TILE_WORDS, initial_column, false);
    plan_array(problem, VALUES, (size_t)problem->items * TILE_WORDS, initial_noise, false);
    plan_array(problem, VECTORS, problem->width, initial_noise, true);
    plan_array(problem, VECTORS + 1, problem->width, initial_zero, true);
}

static void run_spmv(struct job *job, struct workload_args work)
{
    job_launch(job, &multiply_sparse, &work);
}

static uint32_t solve_spmv(const struct problem *problem, uint32_t *const *arrays)
{
    for (uint32_t pass = 0; pass < problem->passes; pass++) {
        const uint32_t *from = arrays[VECTORS + pass % 2];
        uint32_t *to = arrays[VECTORS + 1 - pass % 2];
        memset(to, 0, problem->width * sizeof *to);
        for (size_t entry = 0; entry < problem->arrays[VALUES].words; entry++)
            to[row_of(entry)] += arrays[VALUES][entry] * from[arrays[COLUMNS][entry]];
    }
    return 0;
}

const struct workload workload_spmv = {"spmv", plan_spmv, run_spmv, solve_spmv, PREDICTABLE};
