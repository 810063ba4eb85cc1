#include "heap/gaps.h"

#include "base/error.h"
#include "base/os.h"

/* The trees halve in size, so together they have twice the nodes of the first. */
static size_t table_bytes(const struct gaps *gaps)
{
    return (4 * gaps->leaves + gaps->capacity + 1) * sizeof(uint32_t);
}

int gaps_init(struct gaps *gaps, uint32_t capacity, size_t origin)
{
    *gaps =
        (struct gaps){.capacity = capacity, .allowance = capacity, .origin = origin, .leaves = 1};
    while (gaps->leaves < capacity)
        gaps->leaves *= 2;
    gaps->trees = os_reserve(table_bytes(gaps));
    if (!gaps->trees)
        return error_no_memory();
    gaps->length_before = gaps->trees + 4 * gaps->leaves;
    return 0;
}

void gaps_destroy(struct gaps *gaps)
{
    os_unreserve(gaps->trees, table_bytes(gaps));
}

/* The root is node 1, and the children of node n are 2n and 2n + 1. */
static uint32_t *tree_with(const struct gaps *gaps, size_t leaves)
{
    return gaps->trees + 2 * leaves;
}

static size_t align(const struct gaps *gaps, size_t block, size_t alignment)
{
    return round_up(gaps->origin + block, alignment) - gaps->origin;
}

static uint32_t length_from(const struct gaps *gaps, uint32_t first)
{
    return tree_with(gaps, gaps->leaves)[gaps->leaves + first];
}

static void record(struct gaps *gaps, uint32_t first, uint32_t end, bool is_gap)
{
    if (first == end)
        return;
    gaps->length_before[end] = is_gap ? end - first : 0;
    for (size_t alignment = 1, start;
         alignment <= gaps->leaves && (start = align(gaps, first, alignment)) < end;
         alignment *= 2) {
        uint32_t *tree = tree_with(gaps, gaps->leaves / alignment);
        uint32_t longest = is_gap ? end - (uint32_t)start : 0;
        for (size_t node = (gaps->leaves + start) / alignment; node && tree[node] != longest;
             node /= 2) {
            tree[node] = longest;
            longest = MAX(longest, tree[node ^ 1]);
        }
    }
}

/* Takes [first, first + count) out of the gap that ends at `end`. */
static void cut(struct gaps *gaps, uint32_t first, uint32_t count, uint32_t end)
{
    const uint32_t start = end - gaps->length_before[end];
    record(gaps, start, end, false);
    record(gaps, start, first, true);
    record(gaps, first + count, end, true);
}

static bool cut_tail(struct gaps *gaps, size_t first, size_t count)
{
    const size_t end = MIN(gaps->capacity, gaps->allowance);
    if (first > end || count > end - first)
        return false;
    record(gaps, gaps->tail, (uint32_t)first, true);
    gaps->tail = (uint32_t)(first + count);
    return true;
}

uint32_t gaps_take(struct gaps *gaps, size_t count, size_t alignment, uint32_t floor)
{
    const size_t leaves = gaps->leaves / alignment;
    const uint32_t *tree = tree_with(gaps, leaves);
    if (floor || !leaves || tree[1] < count) {
        const size_t first = align(gaps, MAX(gaps->tail, floor), alignment);
        return cut_tail(gaps, first, count) ? (uint32_t)first : NO_GAP;
    }
    size_t node = 1;
    while (node < leaves)
        node = 2 * node + (tree[2 * node] < count);
    const uint32_t first = (uint32_t)align(gaps, (node - leaves) * alignment, alignment);
    cut(gaps, first, (uint32_t)count, first + tree[node]);
    return first;
}

bool gaps_take_at(struct gaps *gaps, uint32_t first, size_t count)
{
    if (first == gaps->tail)
        return cut_tail(gaps, first, count);
    if (length_from(gaps, first) < count)
        return false;
    cut(gaps, first, (uint32_t)count, first + length_from(gaps, first));
    return true;
}

void gaps_give_back(struct gaps *gaps, uint32_t first, uint32_t end)
{
    const uint32_t start = first - gaps->length_before[first];
    record(gaps, start, first, false);
    if (end == gaps->tail) {
        gaps->tail = start;
        return;
    }
    const uint32_t stop = end + length_from(gaps, end);
    record(gaps, end, stop, false);
    record(gaps, start, stop, true);
}
