/* Executable graphs. A launch of one is one piece of work, plain or checked. */
#include "interposer/bracket.h"
#include "interposer/checked.h"
#include "interposer/devices.h"
#include "interposer/executables.h"
#include "interposer/host_functions.h"
#include "interposer/serving.h"
#include "interposer/twin_graphs.h"

/* ---- Instantiation and launch ---- */

static CUresult instantiated(CUresult result, const CUgraphExec *executable, CUgraph graph,
                             unsigned long long flags)
{
    if (!result) {
        /* A reset destroys executables unseen, and the driver then reuses their handles. */
        executables_forget(*executable);
        executables_note_graph(*executable, graph);
        twin_graphs_add(*executable, graph, flags);
    }
    return result;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, CUgraphNode *culprit, char *log,
                            size_t log_size)
{
    return instantiated(driver()->cuGraphInstantiate(executable, graph, culprit, log, log_size),
                        executable, graph, 0);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *executable, CUgraph graph, CUgraphNode *culprit,
                               char *log, size_t log_size)
{
    return instantiated(driver()->cuGraphInstantiate_v2(executable, graph, culprit, log, log_size),
                        executable, graph, 0);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    return instantiated(driver()->cuGraphInstantiateWithFlags(executable, graph, flags), executable,
                        graph, flags);
}

WRAP_TWO(cuGraphInstantiateWithParams, _ptsz,
         (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options),
         (executable, graph, options))
{
    return instantiated(real(executable, graph, options), executable, graph,
                        options ? options->flags : 0);
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    executables_forget(executable);
    return twin_graphs_destroy(executable);
}

static CUresult launch_unbracketed(const struct twin_graph_launch *launch, CUgraphExec executable,
                                   bool has_host_node)
{
    CUresult result = twin_graphs_withdraw(launch->graph);
    if (result || !has_host_node)
        return result ? result : launch->real(executable, launch->stream);
    struct host_call *call = host_functions_begin_graph();
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    result = launch->real(executable, launch->stream);
    host_functions_end_graph(call, launch->stream, result == CUDA_SUCCESS);
    return result;
}

static CUresult launch_here(const struct twin_graph_launch *launch, CUgraphExec executable,
                            const struct graph_launch *plain)
{
    CUresult result;
    if (checked_is_on && checked_launch(twin_graphs_attempt, launch, &result))
        return result;
    if ((result = twin_graphs_withdraw(launch->graph)))
        return result;
    struct bracket bracket;
    if ((result = bracket_open(&bracket, launch->stream, plain->named,
                               plain->named_count * sizeof *plain->named, plain->flags)))
        return checked_launch_instead(twin_graphs_attempt, launch, result);
    /* It may write more than those: not every kind of node can be read. */
    bracket.written = NULL;
    if (timing_is_on)
        bracket.timing = timing_begin("(graphs)", 0, launch->stream);
    /* Twins must know of its host nodes, as of any host function that they might follow. */
    const bool is_counted = checked_is_on && (plain->flags & FERRY_PLAIN_ON_HOST);
    struct host_call *call = is_counted ? host_functions_begin_graph() : NULL;
    const CUresult submitted =
        is_counted && !call ? CUDA_ERROR_OUT_OF_MEMORY : launch->real(executable, launch->stream);
    result = bracket_close(&bracket, submitted);
    if (call)
        host_functions_end_graph(call, launch->stream, submitted == CUDA_SUCCESS);
    return result;
}

WRAP_TWO(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream), (executable, stream))
{
    LOCK_TWIN_GRAPH(graph, executable);
    const struct twin_graph_launch launch = {graph, stream_or(stream, default_stream), real};
    serving_note_graph_launch();
    const enum route route = devices_route(launch.stream);
    /* Even with no sign of it yet, a host node may use memory from ferry_malloc. */
    if (route == ROUTE_UNSEEN &&
        (!serving_may_have_direct_memory() || stream_is_capturing(launch.stream)))
        return launch_unbracketed(&launch, executable, false);
    struct graph_launch plain;
    const CUresult refusal = executables_admit(executable, route == ROUTE_ELSEWHERE, &plain);
    if (refusal)
        return refusal;
    return route == ROUTE_BRACKETED
               ? launch_here(&launch, executable, &plain)
               : launch_unbracketed(&launch, executable, plain.flags & FERRY_PLAIN_ON_HOST);
}

/* ---- Updates, which may give kernels other pointers ---- */

static CUresult updated(CUresult result, struct twin_graph *graph, CUgraphExec executable,
                        CUgraph model)
{
    if (!result) {
        executables_note_update(executable, NULL, model);
        twin_graphs_note_update(graph, model);
    }
    return result;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph model, CUgraphNode *culprit,
                           CUgraphExecUpdateResult *outcome)
{
    LOCK_TWIN_GRAPH(graph, executable);
    return updated(driver()->cuGraphExecUpdate(executable, model, culprit, outcome), graph,
                   executable, model);
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph model,
                              CUgraphExecUpdateResultInfo *outcome)
{
    LOCK_TWIN_GRAPH(graph, executable);
    return updated(driver()->cuGraphExecUpdate_v2(executable, model, outcome), graph, executable,
                   model);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child)
{
    CUgraphNodeParams work = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = child};
    CUresult result;
    CHANGE_NODE(result, executable, node,
                driver()->cuGraphExecChildGraphNodeSetParams(executable, node, child),
                cuGraphNodeSetParams, &work);
    if (!result)
        executables_note_update(executable, node, child);
    return result;
}
