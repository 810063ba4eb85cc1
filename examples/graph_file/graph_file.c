/* Turns edges between sparse ids into adjacency arrays over dense vertex numbers. */
#include "graph_file.h"

#include "edges.h"
#include "fields.h"

#include <err.h>
#include <stdlib.h>

struct id_set {
    uint64_t *sorted;
    size_t count;
};

static void *new_array(size_t count, size_t size)
{
    void *array = calloc(count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory for the graph");
    return array;
}

static int compare_ids(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static struct id_set collect_ids(const struct edges *edges, uint64_t source)
{
    uint64_t *ids = new_array(edges->end_count + 1, sizeof *ids);
    ids[0] = source;
    for (size_t end = 0; end < edges->end_count; end++)
        ids[end + 1] = edges->ends[end];
    qsort(ids, edges->end_count + 1, sizeof *ids, compare_ids);

    size_t count = 1;
    for (size_t index = 1; index <= edges->end_count; index++)
        if (ids[index] != ids[count - 1])
            ids[count++] = ids[index];
    return (struct id_set){ids, count};
}

static uint32_t vertex_of(struct id_set ids, uint64_t id)
{
    const uint64_t *found = bsearch(&id, ids.sorted, ids.count, sizeof id, compare_ids);
    return (uint32_t)(found - ids.sorted);
}

static bool has_vertex(const struct edges *edges, uint64_t id)
{
    for (size_t end = 0; end < edges->end_count; end++)
        if (edges->ends[end] == id)
            return true;
    return id >= 1 && id <= edges->declared_vertices;
}

/* Each offset starts at the end of its vertex's range, and moves down as the range fills. */
static void link_vertices(struct graph *graph, const uint64_t *ends, size_t end_count)
{
    graph->offsets = new_array(graph->vertices + 1, sizeof *graph->offsets);
    graph->neighbours = new_array(end_count, sizeof *graph->neighbours);
    for (size_t end = 0; end < end_count; end++)
        graph->offsets[ends[end]]++;
    for (size_t vertex = 0; vertex < graph->vertices; vertex++)
        graph->offsets[vertex + 1] += graph->offsets[vertex];
    for (size_t end = 0; end < end_count; end++)
        graph->neighbours[--graph->offsets[ends[end]]] = (uint32_t)ends[end ^ 1];
}

struct graph graph_load(const char *path, const char *source_id, bool is_edge_list)
{
    uint64_t source;
    const char *problem = field_parse_number(source_id, &source);
    if (problem)
        errx(EXIT_FAILURE, "the source '%s' %s", source_id, problem);
    const struct edges edges = edges_read(path, is_edge_list);
    if (!has_vertex(&edges, source))
        errx(EXIT_FAILURE, "%s: the source %s is not a vertex of this graph", path, source_id);

    const struct id_set ids = collect_ids(&edges, source);
    if (ids.count >= UINT32_MAX)
        errx(EXIT_FAILURE, "%s: %zu vertices are too many to number in 32 bits", path, ids.count);
    for (size_t end = 0; end < edges.end_count; end++)
        edges.ends[end] = vertex_of(ids, edges.ends[end]);

    struct graph graph = {.vertices = ids.count, .source = vertex_of(ids, source)};
    link_vertices(&graph, edges.ends, edges.end_count);
    free(ids.sorted);
    free(edges.ends);
    return graph;
}

void graph_free(struct graph *graph)
{
    free(graph->offsets);
    free(graph->neighbours);
}
