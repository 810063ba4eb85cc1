/*
 * Launches an executable graph with twins in place of its kernels, as one checked launch.
 *
 * A twin's view is a parameter, and is good for one launch. So each launch updates the program's
 * executable from a copy of its graph that has the twins and that view. A second copy keeps the
 * originals and follows the program's changes. The executable is updated from that one before it is
 * launched in any other way. The program's own graph is never touched.
 */
#ifndef INTERPOSER_TWIN_GRAPHS_H
#define INTERPOSER_TWIN_GRAPHS_H

#include "interposer/driver.h"

/* The executable is new. `flags` are those of its instantiation. */
void twin_graphs_add(CUgraphExec executable, CUgraph graph, unsigned long long flags);
CUresult twin_graphs_destroy(CUgraphExec executable);

/* Gives NULL if nothing is known about the executable. The calls below accept that too. */
struct twin_graph *twin_graphs_lock(CUgraphExec executable);
void twin_graphs_unlock(struct twin_graph **graph);
/* Declares `graph`, and locks it until the enclosing block ends. */
#define LOCK_TWIN_GRAPH(graph, executable)                                                         \
    DEFER_CANCELLATION;                                                                            \
    struct twin_graph *graph __attribute__((cleanup(twin_graphs_unlock))) =                        \
        twin_graphs_lock(executable)

struct twin_graph_launch {
    struct twin_graph *graph;
    CUstream stream;
    __typeof__(cuGraphLaunch) *real;
};

/* A checked_attempt, for a struct twin_graph_launch. */
const char *twin_graphs_attempt(const void *launch, bool is_last_resort, CUresult *result);
bool twin_graphs_holds_twins(const struct twin_graph *graph);
/* Puts the program's kernels back into the executable. */
CUresult twin_graphs_withdraw(struct twin_graph *graph);

/* The whole executable has been updated from `model`. */
void twin_graphs_note_update(struct twin_graph *graph, CUgraph model);
/* Gives the node that must be changed as the executable's has been, or NULL if there is none. */
CUgraphNode twin_graphs_begin_change(struct twin_graph *graph, CUgraphNode node);
/* If that could not be done, and it holds no twins. It then stays plain until it is updated as a
 * whole. */
void twin_graphs_lose_track(struct twin_graph *graph);

/*
 * Makes the call `change`, which sets a node of the executable, and then `setter` for the copy. If
 * the copy cannot follow, the originals go back first, and so the change has to be made again.
 */
#define CHANGE_NODE(result, executable, node, change, setter, value)                               \
    do {                                                                                           \
        LOCK_TWIN_GRAPH(graph, executable);                                                        \
        if (((result) = (change)))                                                                 \
            break;                                                                                 \
        CUgraphNode copy = twin_graphs_begin_change(graph, node);                                  \
        if (copy && driver()->setter(copy, value) == CUDA_SUCCESS)                                 \
            break;                                                                                 \
        if (twin_graphs_holds_twins(graph) &&                                                      \
            (((result) = twin_graphs_withdraw(graph)) || ((result) = (change))))                   \
            break;                                                                                 \
        twin_graphs_lose_track(graph);                                                             \
    } while (0)

#endif
