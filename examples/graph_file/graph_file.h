/* Loads a SNAP edge list or a Matrix Market file as an undirected graph, in ordinary memory. */
#ifndef GRAPH_FILE_H
#define GRAPH_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The source and every vertex that has an edge, numbered from 0 in the order of their ids. */
struct graph {
    size_t vertices;
    uint32_t source;
    uint64_t *offsets; /* vertex v has the neighbours from offsets[v] up to offsets[v + 1] */
    uint32_t *neighbours;
};

/*
 * On bad input, ends the program with a message that names the file, the line and the cause.
 * With `is_edge_list`, the file's name does not choose its format.
 */
struct graph graph_load(const char *path, const char *source_id, bool is_edge_list);
void graph_free(struct graph *graph);

#ifdef __cplusplus
}
#endif

#endif
