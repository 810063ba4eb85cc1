/* Nodes that the program makes or changes by hand. Those that Ferry cannot serve are refused. */
#include "interposer/arguments.h"
#include "interposer/bypass.h"
#include "interposer/executables.h"
#include "interposer/serving.h"
#include "interposer/transfer.h"
#include "interposer/twin_graphs.h"

/* Every version of a kernel node's parameters has these fields. */
#define KERNEL_OF(launch, ...)                                                                     \
    (&(CUDA_KERNEL_NODE_PARAMS){.func = (launch)->func,                                            \
                                .kernelParams = (launch)->kernelParams,                            \
                                .extra = (launch)->extra,                                          \
                                __VA_ARGS__})

/* ---- What a node may do ---- */

static CUresult refuse_transfer(const char *call)
{
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: its copy and memset nodes cannot use Ferry's memory; use the calls "
                  "for those two kinds of node, or capture from a stream",
                  call);
}

static CUresult admit_copy(const char *call, const CUDA_MEMCPY3D *copy)
{
    const bool uses_ferry = copy && (is_ferry_address(COPY_ADDRESS(copy, src)) ||
                                     is_ferry_address(COPY_ADDRESS(copy, dst)));
    return uses_ferry ? refuse_transfer(call) : CUDA_SUCCESS;
}

static CUresult admit_pool(const char *call, const CUmemPoolProps *pool)
{
    if (pool->allocType != CU_MEM_ALLOCATION_TYPE_MANAGED)
        return CUDA_SUCCESS;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: a graph cannot allocate managed memory; use cudaMallocManaged",
                  call);
}

/* Kernels and memory operations always pass, but may be the first sign of direct memory. */
static CUresult admit_kernel(const char *call, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    (void)call;
    if (!launch || !serving_may_have_direct_memory())
        return CUDA_SUCCESS;
    struct arguments arguments;
    CUfunction function = launch->func ? launch->func : (CUfunction)launch->kern;
    if (!arguments_gather(&arguments, function, launch->kernelParams, launch->extra))
        serving_note_arguments(arguments.bytes, arguments.size);
    arguments_release(&arguments);
    return CUDA_SUCCESS;
}

static CUresult admit_old_kernel(const char *call, const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    return launch ? admit_kernel(call, KERNEL_OF(launch, .kern = NULL)) : CUDA_SUCCESS;
}

static CUresult admit_words(const char *call, const CUDA_BATCH_MEM_OP_NODE_PARAMS *batch)
{
    (void)call;
    if (batch && batch->paramArray)
        serving_note_arguments(batch->paramArray, batch->count * sizeof *batch->paramArray);
    return CUDA_SUCCESS;
}

static CUresult admit_any(const char *call, const CUgraphNodeParams *node)
{
    switch (node ? node->type : CU_GRAPH_NODE_TYPE_EMPTY) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return admit_kernel(call, KERNEL_OF(&node->kernel, .kern = node->kernel.kern));
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return admit_words(call,
                           &(CUDA_BATCH_MEM_OP_NODE_PARAMS){.count = node->memOp.count,
                                                            .paramArray = node->memOp.paramArray});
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

/* ---- The calls ---- */

/* Passes the call on if `admit` accepts its parameter `work`. */
#define WRAP_NODE(symbol, admit, parameters, arguments)                                            \
    CUresult symbol parameters                                                                     \
    {                                                                                              \
        const CUresult refusal = admit(__func__, work);                                            \
        return refusal ? refusal : driver()->symbol arguments;                                     \
    }

/* clang-format off */
#define NEW_NODE CUgraphNode *node, CUgraph graph, const CUgraphNode *after

WRAP_NODE(cuGraphAddKernelNode, admit_old_kernel,
          (NEW_NODE, size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *work),
          (node, graph, after, count, work))
WRAP_NODE(cuGraphAddKernelNode_v2, admit_kernel,
          (NEW_NODE, size_t count, const CUDA_KERNEL_NODE_PARAMS *work),
          (node, graph, after, count, work))
WRAP_NODE(cuGraphAddBatchMemOpNode, admit_words,
          (NEW_NODE, size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS *work),
          (node, graph, after, count, work))
WRAP_NODE(cuGraphKernelNodeSetParams, admit_old_kernel,
          (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *work),
          (node, work))
WRAP_NODE(cuGraphKernelNodeSetParams_v2, admit_kernel,
          (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *work),
          (node, work))
WRAP_NODE(cuGraphBatchMemOpNodeSetParams, admit_words,
          (CUgraphNode node, const CUDA_BATCH_MEM_OP_NODE_PARAMS *work),
          (node, work))
WRAP_NODE(cuGraphNodeSetParams, admit_any,
          (CUgraphNode node, CUgraphNodeParams *work),
          (node, work))
WRAP_NODE(cuGraphExecBatchMemOpNodeSetParams, admit_words,
          (CUgraphExec executable, CUgraphNode node, const CUDA_BATCH_MEM_OP_NODE_PARAMS *work),
          (executable, node, work))
/* clang-format on */

/* ---- Nodes that may allocate or free, which the driver does outside the budget ---- */

CUresult cuGraphAddMemAllocNode(NEW_NODE, size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *work)
{
    CUresult result = work ? admit_pool(__func__, &work->poolProps) : CUDA_ERROR_INVALID_VALUE;
    if (!result && !(result = driver()->cuGraphAddMemAllocNode(node, graph, after, count, work)))
        bypass_add(work->dptr, work->bytesize, BYPASS_GRAPH);
    return result;
}

CUresult cuGraphAddMemFreeNode(NEW_NODE, size_t count, CUdeviceptr address)
{
    bypass_release(address);
    return driver()->cuGraphAddMemFreeNode(node, graph, after, count, address);
}

static CUresult added(CUresult result, const CUgraphNodeParams *work)
{
    if (!result && work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        bypass_add(work->alloc.dptr, work->alloc.bytesize, BYPASS_GRAPH);
    if (!result && work->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        bypass_release(work->free.dptr);
    return result;
}

CUresult cuGraphAddNode(NEW_NODE, size_t count, CUgraphNodeParams *work)
{
    const CUresult refusal = admit_any(__func__, work);
    return refusal ? refusal
                   : added(driver()->cuGraphAddNode(node, graph, after, count, work), work);
}

CUresult cuGraphAddNode_v2(NEW_NODE, const CUgraphEdgeData *edges, size_t count,
                           CUgraphNodeParams *work)
{
    const CUresult refusal = admit_any(__func__, work);
    return refusal
               ? refusal
               : added(driver()->cuGraphAddNode_v2(node, graph, after, edges, count, work), work);
}

/* ---- Changes to an executable's nodes ---- */

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *work)
{
    CUresult result = admit_any(__func__, work);
    if (!result)
        CHANGE_NODE(result, executable, node,
                    driver()->cuGraphExecNodeSetParams(executable, node, work),
                    cuGraphNodeSetParams, work);
    if (result)
        return result;
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL)
        executables_note_kernel(executable, node,
                                KERNEL_OF(&work->kernel, .kern = work->kernel.kern));
    if (work->type == CU_GRAPH_NODE_TYPE_GRAPH)
        executables_note_update(executable, node, work->graph.graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *launch)
{
    (void)admit_old_kernel(__func__, launch);
    CUresult result;
    CHANGE_NODE(result, executable, node,
                driver()->cuGraphExecKernelNodeSetParams(executable, node, launch),
                cuGraphKernelNodeSetParams, launch);
    if (!result)
        executables_note_kernel(executable, node, KERNEL_OF(launch, .kern = NULL));
    return result;
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *launch)
{
    (void)admit_kernel(__func__, launch);
    CUresult result;
    CHANGE_NODE(result, executable, node,
                driver()->cuGraphExecKernelNodeSetParams_v2(executable, node, launch),
                cuGraphKernelNodeSetParams_v2, launch);
    if (!result)
        executables_note_kernel(executable, node, launch);
    return result;
}

/* These need only be repeated on the copy that twins are made from. */
#define WRAP_CHANGE(name, type)                                                                    \
    CUresult cuGraphExec##name(CUgraphExec executable, CUgraphNode node, type value)               \
    {                                                                                              \
        CUresult result;                                                                           \
        CHANGE_NODE(result, executable, node,                                                      \
                    driver()->cuGraphExec##name(executable, node, value), cuGraph##name, value);   \
        return result;                                                                             \
    }

WRAP_CHANGE(HostNodeSetParams, const CUDA_HOST_NODE_PARAMS *)
WRAP_CHANGE(EventRecordNodeSetEvent, CUevent)
WRAP_CHANGE(EventWaitNodeSetEvent, CUevent)
