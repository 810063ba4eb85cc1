/* What is known of each executable graph, since the driver does not show its nodes. */
#ifndef INTERPOSER_EXECUTABLES_H
#define INTERPOSER_EXECUTABLES_H

#include "interposer/driver.h"

/* What the bracket of a graph's launch is given. */
struct graph_launch {
    unsigned flags;
    CUdeviceptr named[64]; /* Ferry heeds no more. If the graph names more, they take turns */
    size_t named_count;
};

void executables_note_graph(CUgraphExec executable, CUgraph graph);
/* The executable now matches the graph; or, unless `node` is NULL, that child graph of it does. */
void executables_note_update(CUgraphExec executable, CUgraphNode node, CUgraph graph);
/* One of its kernel nodes has new parameters. */
void executables_note_kernel(CUgraphExec executable, CUgraphNode node,
                             const CUDA_KERNEL_NODE_PARAMS *launch);
void executables_forget(CUgraphExec executable);

/*
 * Refuses a launch if a kernel has a live pointer of Ferry's, and either it or the launch is on
 * another device. Otherwise describes the launch.
 */
CUresult executables_admit(CUgraphExec executable, bool is_elsewhere, struct graph_launch *launch);

#endif
