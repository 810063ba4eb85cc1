/* The two graph formats: SNAP edge lists and Matrix Market. */
#ifndef EDGES_H
#define EDGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct edges {
    uint64_t *ends; /* two ids for each edge; the caller frees them */
    size_t end_count, capacity;
    uint64_t declared_vertices; /* the ids from 1 to this exist even if they have no edge */
};

/* Ends the program on bad input. With `is_edge_list`, the name does not choose the format. */
struct edges edges_read(const char *path, bool is_edge_list);

#endif
