/* Irregular access: breadth-first search, a launch per level, paged on demand with no hints. */
#include "example.h"
#include "graph_file/graph_file.h"

#include <ferry/device.h>

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNREACHED UINT32_MAX
#define USAGE "usage: examples/run graph FILE --source ID [--edge-list]"

struct search {
    uint64_t *offsets;
    uint32_t *neighbours;
    uint32_t *distances;
    uint32_t *queue; /* every vertex reached so far, level after level */
    uint32_t *queue_length;
    uint32_t level, level_start, level_end;
};

FERRY_KERNEL(visit_level, struct search, view, search)
{
    FERRY_FOR_EACH(view, i, search.level_end - search.level_start) {
        const uint32_t vertex = FERRY_LOAD(view, &search.queue[search.level_start + i]);
        const uint64_t end = FERRY_LOAD(view, &search.offsets[vertex + 1]);
        for (uint64_t edge = FERRY_LOAD(view, &search.offsets[vertex]); edge < end; edge++) {
            const uint32_t neighbour = FERRY_LOAD(view, &search.neighbours[edge]);
            uint32_t *distance = &search.distances[neighbour];
            /* Of the threads that find a vertex, the one whose swap succeeds queues it. */
            if (FERRY_LOAD(view, distance) == UNREACHED &&
                ferry_atomic_cas_u32(view, distance, UNREACHED, search.level + 1) == UNREACHED) {
                const uint32_t slot = ferry_atomic_add_u32(view, search.queue_length, 1);
                FERRY_STORE(view, &search.queue[slot], neighbour);
            }
        }
    }
}

static void *managed_copy(const char *label, const void *data, size_t size)
{
    return memcpy(example_array(label, size), data, size);
}

static struct search new_search(const struct graph *graph)
{
    const size_t vertices = graph->vertices;
    const struct search search = {
        (uint64_t *)managed_copy("offsets", graph->offsets, (vertices + 1) * sizeof(uint64_t)),
        (uint32_t *)managed_copy("neighbours", graph->neighbours,
                                 graph->offsets[vertices] * sizeof(uint32_t)),
        (uint32_t *)example_array("distances", vertices * sizeof(uint32_t)),
        (uint32_t *)example_array("queue", vertices * sizeof(uint32_t)),
        (uint32_t *)example_array("queue length", sizeof(uint32_t)),
        /* level */ 0,
        /* level_start */ 0,
        /* level_end */ 1,
    };
    for (size_t vertex = 0; vertex < vertices; vertex++)
        search.distances[vertex] = vertex == graph->source ? 0 : UNREACHED;
    search.queue[0] = graph->source;
    *search.queue_length = 1;
    return search;
}

static void free_search(struct search search)
{
    example_check(ferry_free(search.offsets));
    example_check(ferry_free(search.neighbours));
    example_check(ferry_free(search.distances));
    example_check(ferry_free(search.queue));
    example_check(ferry_free(search.queue_length));
}

static void search_on_device(struct search search)
{
    for (; search.level_start < search.level_end; search.level++) {
        example_check(
            ferry_launch(&visit_level, search.level_end - search.level_start, &search, NULL));
        example_check(ferry_sync());
        search.level_start = search.level_end;
        search.level_end = *search.queue_length;
    }
}

/* Returns the distances, for the caller to free. */
static uint32_t *search_on_cpu(const struct graph *graph)
{
    uint32_t *distances = (uint32_t *)malloc(graph->vertices * sizeof *distances);
    uint32_t *queue = (uint32_t *)malloc(graph->vertices * sizeof *queue);
    if (!distances || !queue)
        errx(EXIT_FAILURE, "out of memory");
    for (size_t vertex = 0; vertex < graph->vertices; vertex++)
        distances[vertex] = UNREACHED;
    distances[graph->source] = 0;
    queue[0] = graph->source;
    for (size_t head = 0, length = 1; head < length; head++) {
        const uint32_t vertex = queue[head];
        for (uint64_t edge = graph->offsets[vertex]; edge < graph->offsets[vertex + 1]; edge++) {
            const uint32_t neighbour = graph->neighbours[edge];
            if (distances[neighbour] == UNREACHED) {
                distances[neighbour] = distances[vertex] + 1;
                queue[length++] = neighbour;
            }
        }
    }
    free(queue);
    return distances;
}

static void print_summary(const uint32_t *distances, size_t vertices)
{
    size_t reached = 0;
    uint32_t depth = 0;
    uint64_t sum = 0;
    for (size_t vertex = 0; vertex < vertices; vertex++) {
        if (distances[vertex] == UNREACHED)
            continue;
        reached++;
        depth = distances[vertex] > depth ? distances[vertex] : depth;
        sum += distances[vertex];
    }
    printf("reached=%zu depth=%" PRIu32 " distance_sum=%" PRIu64 "\n", reached, depth, sum);
}

static struct graph load_from_arguments(int argc, char **argv)
{
    static const struct option options[] = {{"source", required_argument, NULL, 's'},
                                            {"edge-list", no_argument, NULL, 'e'},
                                            {NULL, 0, NULL, 0}};
    const char *source = NULL;
    bool is_edge_list = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (option == 's')
            source = optarg;
        else if (option == 'e')
            is_edge_list = true;
        else
            errx(2, USAGE);
    if (optind != argc - 1)
        errx(2, "expected one graph file\n" USAGE);
    if (!source)
        errx(2, "--source is missing\n" USAGE);
    return graph_load(argv[optind], source, is_edge_list);
}

int main(int argc, char **argv)
{
    struct graph graph = load_from_arguments(argc, argv);
    const struct search search = new_search(&graph);
    search_on_device(search);

    uint32_t *expected = search_on_cpu(&graph);
    size_t wrong = 0;
    for (size_t vertex = 0; vertex < graph.vertices; vertex++)
        wrong += search.distances[vertex] != expected[vertex];
    print_summary(search.distances, graph.vertices);
    const int status = example_report(graph.vertices, wrong);

    free(expected);
    free_search(search);
    graph_free(&graph);
    return status;
}
