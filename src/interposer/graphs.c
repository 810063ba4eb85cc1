/* Executable graphs. A launch of one is one piece of plain work. */
#include "interposer/bracket.h"
#include "interposer/checked.h"
#include "interposer/devices.h"
#include "interposer/executables.h"
#include "interposer/host_functions.h"
#include "interposer/serving.h"
#include "interposer/summary.h"

/* ---- Instantiation and launch ---- */

static CUresult instantiated(CUresult result, const CUgraphExec *executable, CUgraph graph)
{
    if (!result) {
        /* A reset destroys executables unseen, and the driver then reuses their handles. */
        executables_forget(*executable);
        executables_note_graph(*executable, graph);
    }
    return result;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, CUgraphNode *culprit, char *log,
                            size_t log_size)
{
    return instantiated(driver()->cuGraphInstantiate(executable, graph, culprit, log, log_size),
                        executable, graph);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *executable, CUgraph graph, CUgraphNode *culprit,
                               char *log, size_t log_size)
{
    return instantiated(driver()->cuGraphInstantiate_v2(executable, graph, culprit, log, log_size),
                        executable, graph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    return instantiated(driver()->cuGraphInstantiateWithFlags(executable, graph, flags), executable,
                        graph);
}

WRAP_TWO(cuGraphInstantiateWithParams, _ptsz,
         (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options),
         (executable, graph, options))
{
    return instantiated(real(executable, graph, options), executable, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    executables_forget(executable);
    return driver()->cuGraphExecDestroy(executable);
}

WRAP_TWO(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream), (executable, stream))
{
    CUstream actual = stream_or(stream, default_stream);
    serving_note_graph_launch();
    const enum route route = devices_route(actual);
    /* Even with no sign of it yet, a host node may use memory from ferry_malloc. */
    if (route == ROUTE_UNSEEN && (!serving_may_have_direct_memory() || stream_is_capturing(actual)))
        return real(executable, stream);
    struct graph_launch launch;
    CUresult result = executables_admit(executable, route == ROUTE_ELSEWHERE, &launch);
    if (result)
        return result;
    if (route != ROUTE_BRACKETED)
        return launch.flags & FERRY_PLAIN_ON_HOST
                   ? host_functions_launch_graph(real, executable, actual)
                   : real(executable, stream);
    if (checked_is_on)
        summary_count_check("was part of a graph");
    struct bracket bracket;
    result = bracket_open(&bracket, actual, launch.named, launch.named_count * sizeof *launch.named,
                          launch.flags);
    /* It may write more than those: not every kind of node can be read. */
    bracket.written = NULL;
    if (!result && timing_is_on)
        bracket.timing = timing_begin("(graphs)", 0, actual);
    return result ? result : bracket_close(&bracket, real(executable, stream));
}

/* ---- Updates, which may give kernels other pointers ---- */

static CUresult updated(CUresult result, CUgraphExec executable, CUgraphNode node, CUgraph graph)
{
    if (!result)
        executables_note_update(executable, node, graph);
    return result;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode *culprit,
                           CUgraphExecUpdateResult *outcome)
{
    return updated(driver()->cuGraphExecUpdate(executable, graph, culprit, outcome), executable,
                   NULL, graph);
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo *outcome)
{
    return updated(driver()->cuGraphExecUpdate_v2(executable, graph, outcome), executable, NULL,
                   graph);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child)
{
    return updated(driver()->cuGraphExecChildGraphNodeSetParams(executable, node, child),
                   executable, node, child);
}
