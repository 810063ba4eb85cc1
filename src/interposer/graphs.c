/* Graphs: a launch is one piece of plain work, and nodes that Ferry cannot serve are refused. */
#include "interposer/bracket.h"
#include "interposer/devices.h"
#include "interposer/executables.h"
#include "interposer/host_functions.h"
#include "interposer/serving.h"
#include "interposer/transfer.h"

/* ---- Instantiation and launch ---- */

static CUresult instantiated(CUresult result, const CUgraphExec *executable, CUgraph graph)
{
    if (!result) {
        /* A reset destroys executables unseen, and the driver then reuses their handles. */
        executables_forget(*executable);
        executables_note_graph(*executable, NULL, graph);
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
    const enum route route = devices_route(actual);
    /* Even with no sign of it yet, a host node may use memory from ferry_malloc. */
    if (route == ROUTE_UNSEEN && (!serving_may_have_direct_memory() || stream_is_capturing(actual)))
        return real(executable, stream);
    unsigned flags;
    CUresult result = executables_admit(executable, route == ROUTE_ELSEWHERE, &flags);
    if (result)
        return result;
    if (route != ROUTE_BRACKETED)
        return flags & FERRY_PLAIN_ON_HOST ? host_functions_launch_graph(real, executable, actual)
                                           : real(executable, stream);
    struct bracket bracket;
    result = bracket_open(&bracket, actual, NULL, 0, flags);
    return result ? result : bracket_close(&bracket, real(executable, stream));
}

/* ---- Updates, which may give kernels other pointers ---- */

static CUresult updated(CUresult result, CUgraphExec executable, CUgraphNode node, CUgraph graph)
{
    if (!result && devices_are_several())
        executables_note_graph(executable, node, graph);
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

/* Every version of a kernel node's parameters has these fields. */
#define KERNEL_OF(launch, ...)                                                                     \
    (&(CUDA_KERNEL_NODE_PARAMS){.func = (launch)->func,                                            \
                                .kernelParams = (launch)->kernelParams,                            \
                                .extra = (launch)->extra,                                          \
                                __VA_ARGS__})

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    const CUresult result = driver()->cuGraphExecKernelNodeSetParams(executable, node, launch);
    if (!result)
        executables_note_kernel(executable, node, KERNEL_OF(launch, .kern = NULL));
    return result;
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *launch)
{
    const CUresult result = driver()->cuGraphExecKernelNodeSetParams_v2(executable, node, launch);
    if (!result)
        executables_note_kernel(executable, node, launch);
    return result;
}

/* ---- Nodes ---- */

static CUresult refuse_transfer(const char *call)
{
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: copy and memset nodes cannot use Ferry's memory; capture the call "
                  "from a stream instead",
                  call);
}

static CUresult admit_copy(const char *call, const CUDA_MEMCPY3D *copy)
{
    const bool uses_ferry = copy && (is_ferry_address(COPY_ADDRESS(copy, src)) ||
                                     is_ferry_address(COPY_ADDRESS(copy, dst)));
    return uses_ferry ? refuse_transfer(call) : CUDA_SUCCESS;
}

static CUresult admit_fill(const char *call, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    return fill && is_ferry_address(fill->dst) ? refuse_transfer(call) : CUDA_SUCCESS;
}

static CUresult admit_pool(const char *call, const CUmemPoolProps *pool)
{
    if (pool->allocType != CU_MEM_ALLOCATION_TYPE_MANAGED)
        return CUDA_SUCCESS;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: a graph cannot allocate managed memory; use cudaMallocManaged",
                  call);
}

static CUresult admit_allocation(const char *call, const CUDA_MEM_ALLOC_NODE_PARAMS *allocation)
{
    return allocation ? admit_pool(call, &allocation->poolProps) : CUDA_SUCCESS;
}

static CUresult admit_any(const char *call, const CUgraphNodeParams *node)
{
    switch (node ? node->type : CU_GRAPH_NODE_TYPE_EMPTY) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return admit_copy(call, &node->memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return is_ferry_address(node->memset.dst) ? refuse_transfer(call) : CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        return admit_pool(call, &node->alloc.poolProps);
    default:
        return CUDA_SUCCESS;
    }
}

/* Passes the call on if `admit` accepts its parameter `work`. */
#define WRAP_NODE(symbol, admit, parameters, arguments)                                            \
    CUresult symbol parameters                                                                     \
    {                                                                                              \
        const CUresult refusal = admit(__func__, work);                                            \
        return refusal ? refusal : driver()->symbol arguments;                                     \
    }

/* clang-format off */
#define NEW_NODE CUgraphNode *node, CUgraph graph, const CUgraphNode *after

WRAP_NODE(cuGraphAddMemAllocNode, admit_allocation,
          (NEW_NODE, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *work),
          (node, graph, after, count, work))
WRAP_NODE(cuGraphAddMemcpyNode, admit_copy,
          (NEW_NODE, size_t count, const CUDA_MEMCPY3D *work, CUcontext context),
          (node, graph, after, count, work, context))
WRAP_NODE(cuGraphAddMemsetNode, admit_fill,
          (NEW_NODE, size_t count, const CUDA_MEMSET_NODE_PARAMS *work, CUcontext context),
          (node, graph, after, count, work, context))
WRAP_NODE(cuGraphAddNode, admit_any,
          (NEW_NODE, size_t count, CUgraphNodeParams *work),
          (node, graph, after, count, work))
WRAP_NODE(cuGraphAddNode_v2, admit_any,
          (NEW_NODE, const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *work),
          (node, graph, after, edges, count, work))
WRAP_NODE(cuGraphMemcpyNodeSetParams, admit_copy,
          (CUgraphNode node, const CUDA_MEMCPY3D *work),
          (node, work))
WRAP_NODE(cuGraphMemsetNodeSetParams, admit_fill,
          (CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *work),
          (node, work))
WRAP_NODE(cuGraphNodeSetParams, admit_any,
          (CUgraphNode node, CUgraphNodeParams *work),
          (node, work))
WRAP_NODE(cuGraphExecMemcpyNodeSetParams, admit_copy,
          (CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *work, CUcontext context),
          (executable, node, work, context))
WRAP_NODE(cuGraphExecMemsetNodeSetParams, admit_fill,
          (CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *work,
           CUcontext context),
          (executable, node, work, context))
/* clang-format on */

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *work)
{
    CUresult result = admit_any(__func__, work);
    if (result || (result = driver()->cuGraphExecNodeSetParams(executable, node, work)))
        return result;
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL)
        executables_note_kernel(executable, node,
                                KERNEL_OF(&work->kernel, .kern = work->kernel.kern));
    return work->type == CU_GRAPH_NODE_TYPE_GRAPH
               ? updated(result, executable, node, work->graph.graph)
               : result;
}
