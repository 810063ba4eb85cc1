/* Graphs: building, reading and launching them. */
#include "driver/modules.h"
#include "driver/page_table.h"
#include "driver/streams.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

struct CUuserObject_st {
    void *pointer;
    CUhostFn destroy;
    unsigned references;
};

ENTRY(cuUserObjectCreate, 11030, NEEDS_INIT,
      (CUuserObject * object, void *pointer, CUhostFn destroy, unsigned references, unsigned flags),
      (object, pointer, destroy, references, flags))
{
    if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC || !(*object = malloc(sizeof **object)))
        return CUDA_ERROR_INVALID_VALUE;
    **object = (struct CUuserObject_st){pointer, destroy, references};
    return CUDA_SUCCESS;
}

ENTRY(cuGraphRetainUserObject, 11030, NEEDS_INIT,
      (CUgraph graph, CUuserObject object, unsigned count, unsigned flags),
      (graph, object, count, flags))
{
    if (count != 1 || graph->object_count == MOST_USER_OBJECTS)
        return CUDA_ERROR_NOT_SUPPORTED;
    object->references += !(flags & CU_GRAPH_USER_OBJECT_MOVE);
    graph->objects[graph->object_count++] = object;
    return CUDA_SUCCESS;
}

/* NOLINTNEXTLINE(misc-no-recursion): graphs nest */
static void free_nodes(CUgraph graph)
{
    for (size_t index = 0; index < graph->object_count; index++) {
        CUuserObject object = graph->objects[index];
        if (--object->references == 0) {
            object->destroy(object->pointer);
            free(object);
        }
    }
    for (work *node = graph->nodes.first, *next; node; node = next) {
        next = node->next;
        if (node->type == CU_GRAPH_NODE_TYPE_GRAPH) {
            free_nodes(node->child);
            free(node->child);
        }
        free(node);
    }
}

/* Fills an empty graph, or a new one if that is NULL. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static CUgraph copy_graph(CUgraph copy, CUgraph graph)
{
    if (!copy && !(copy = calloc(1, sizeof *copy)))
        abort();
    for (const work *node = graph->nodes.first; node; node = node->next) {
        work *added = work_list_append(&copy->nodes, node);
        added->original = node;
        if (node->type == CU_GRAPH_NODE_TYPE_GRAPH)
            added->child = copy_graph(NULL, node->child);
    }
    for (size_t index = 0; index < graph->object_count; index++)
        cuGraphRetainUserObject_body(copy, graph->objects[index], 1, 0);
    return copy;
}

static work *find_copy(CUgraph graph, CUgraphNode original)
{
    work *node = graph->nodes.first;
    while (node && node->original != original)
        node = node->next;
    return node;
}

ENTRY(cuGraphClone, 10000, NEEDS_INIT, (CUgraph * clone, CUgraph graph), (clone, graph))
{
    for (const work *node = graph->nodes.first; node; node = node->next)
        if (node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
            return CUDA_ERROR_NOT_SUPPORTED;
    *clone = copy_graph(NULL, graph);
    return CUDA_SUCCESS;
}

ENTRY(cuGraphNodeFindInClone, 10000, NEEDS_INIT,
      (CUgraphNode * node, CUgraphNode original, CUgraph clone), (node, original, clone))
{
    return (*node = find_copy(clone, original)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuGraphCreate, 10000, NEEDS_INIT, (CUgraph * graph, unsigned flags), (graph, flags))
{
    (void)flags;
    *graph = calloc(1, sizeof **graph);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuGraphDestroy, 10000, NEEDS_INIT, (CUgraph graph), (graph))
{
    free_nodes(graph);
    free(graph);
    return CUDA_SUCCESS;
}

ENTRY(cuGraphAddKernelNode_v2, 12000, NEEDS_CONTEXT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, size_t after_count,
       const CUDA_KERNEL_NODE_PARAMS *launch),
      (node, graph, after, after_count, launch))
{
    (void)after;
    (void)after_count;
    work item;
    const CUresult result = work_make_kernel(&item, launch);
    if (!result)
        *node = work_list_append(&graph->nodes, &item);
    return result;
}

ENTRY(cuGraphAddNode_v2, 12030, NEEDS_CONTEXT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
       size_t after_count, CUgraphNodeParams *any),
      (node, graph, after, edges, after_count, any))
{
    (void)edges;
    if (any->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return CUDA_ERROR_NOT_SUPPORTED;
    const CUDA_KERNEL_NODE_PARAMS launch = {.func = any->kernel.func,
                                            .gridDimX = any->kernel.gridDimX,
                                            .blockDimX = any->kernel.blockDimX,
                                            .kernelParams = any->kernel.kernelParams};
    return cuGraphAddKernelNode_v2_body(node, graph, after, after_count, &launch);
}

ENTRY(cuGraphAddHostNode, 10000, NEEDS_INIT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, size_t after_count,
       const CUDA_HOST_NODE_PARAMS *call),
      (node, graph, after, after_count, call))
{
    (void)after;
    (void)after_count;
    const work item = work_make_host_call(call->fn, call->userData);
    *node = work_list_append(&graph->nodes, &item);
    return CUDA_SUCCESS;
}

ENTRY(cuGraphAddChildGraphNode, 10000, NEEDS_INIT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, size_t after_count,
       CUgraph child),
      (node, graph, after, after_count, child))
{
    (void)after;
    (void)after_count;
    const work item = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = copy_graph(NULL, child)};
    *node = work_list_append(&graph->nodes, &item);
    return CUDA_SUCCESS;
}

ENTRY(cuGraphChildGraphNodeGetGraph, 10000, NEEDS_INIT, (CUgraphNode node, CUgraph *child),
      (node, child))
{
    *child = node->child;
    return node->type == CU_GRAPH_NODE_TYPE_GRAPH ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuGraphGetNodes, 10000, NEEDS_INIT, (CUgraph graph, CUgraphNode *nodes, size_t *count),
      (graph, nodes, count))
{
    size_t found = 0;
    for (work *node = graph->nodes.first; node && (!nodes || found < *count); node = node->next) {
        if (nodes)
            nodes[found] = node;
        found++;
    }
    *count = found;
    return CUDA_SUCCESS;
}

ENTRY(cuGraphNodeGetType, 10000, NEEDS_INIT, (CUgraphNode node, CUgraphNodeType *type),
      (node, type))
{
    *type = node->type;
    return CUDA_SUCCESS;
}

ENTRY(cuGraphKernelNodeGetParams_v2, 12000, NEEDS_INIT,
      (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch), (node, launch))
{
    if (node->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return CUDA_ERROR_INVALID_VALUE;
    *launch = node->kernel.launch;
    launch->kernelParams = node->kernel.pointers;
    for (size_t index = 0, offset, size; function_parameter(launch->func, index, &offset, &size);
         index++)
        node->kernel.pointers[index] = node->kernel.parameters + offset;
    return CUDA_SUCCESS;
}

ENTRY(cuGraphKernelNodeGetParams, 10000, NEEDS_INIT,
      (CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1 *old), (node, old))
{
    CUDA_KERNEL_NODE_PARAMS launch;
    const CUresult result = cuGraphKernelNodeGetParams_v2_body(node, &launch);
    if (!result)
        memcpy(old, &launch, sizeof *old);
    return result;
}

ENTRY(cuGraphInstantiateWithFlags, 11040, NEEDS_CONTEXT,
      (CUgraphExec * executable, CUgraph graph, unsigned long long flags),
      (executable, graph, flags))
{
    (void)flags;
    *executable = calloc(1, sizeof **executable);
    if (!*executable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    copy_graph(&(*executable)->graph, graph);
    return CUDA_SUCCESS;
}

static void overwrite(work *node, work item)
{
    item.next = node->next;
    item.original = node->original;
    *node = item;
}

ENTRY(cuGraphKernelNodeSetParams_v2, 12000, NEEDS_CONTEXT,
      (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch), (node, launch))
{
    work item;
    const CUresult result = work_make_kernel(&item, launch);
    if (!result)
        overwrite(node, item);
    return result;
}

ENTRY(cuGraphExecKernelNodeSetParams_v2, 12000, NEEDS_CONTEXT,
      (CUgraphExec executable, CUgraphNode original, const CUDA_KERNEL_NODE_PARAMS *launch),
      (executable, original, launch))
{
    work item, *node = find_copy(&executable->graph, original);
    const CUresult result = node ? work_make_kernel(&item, launch) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    item.kernel.launch.ctx = node->kernel.launch.ctx;
    overwrite(node, item);
    return CUDA_SUCCESS;
}

static CUDA_KERNEL_NODE_PARAMS widen(const CUDA_KERNEL_NODE_PARAMS_v1 *old)
{
    CUDA_KERNEL_NODE_PARAMS launch = {0};
    memcpy(&launch, old, sizeof *old);
    return launch;
}

ENTRY(cuGraphAddKernelNode, 10000, NEEDS_CONTEXT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, size_t after_count,
       const CUDA_KERNEL_NODE_PARAMS_v1 *old),
      (node, graph, after, after_count, old))
{
    const CUDA_KERNEL_NODE_PARAMS launch = widen(old);
    return cuGraphAddKernelNode_v2_body(node, graph, after, after_count, &launch);
}

ENTRY(cuGraphKernelNodeSetParams, 10000, NEEDS_CONTEXT,
      (CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *old), (node, old))
{
    const CUDA_KERNEL_NODE_PARAMS launch = widen(old);
    return cuGraphKernelNodeSetParams_v2_body(node, &launch);
}

ENTRY(cuGraphExecKernelNodeSetParams, 10010, NEEDS_CONTEXT,
      (CUgraphExec executable, CUgraphNode original, const CUDA_KERNEL_NODE_PARAMS_v1 *old),
      (executable, original, old))
{
    const CUDA_KERNEL_NODE_PARAMS launch = widen(old);
    return cuGraphExecKernelNodeSetParams_v2_body(executable, original, &launch);
}

ENTRY(cuGraphHostNodeSetParams, 10000, NEEDS_INIT,
      (CUgraphNode node, const CUDA_HOST_NODE_PARAMS *call), (node, call))
{
    if (!node || node->type != CU_GRAPH_NODE_TYPE_HOST)
        return CUDA_ERROR_INVALID_VALUE;
    node->host.call = *call;
    return CUDA_SUCCESS;
}

ENTRY(cuGraphExecHostNodeSetParams, 10020, NEEDS_INIT,
      (CUgraphExec executable, CUgraphNode original, const CUDA_HOST_NODE_PARAMS *call),
      (executable, original, call))
{
    return cuGraphHostNodeSetParams_body(find_copy(&executable->graph, original), call);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool have_same_shape(CUgraph graph, CUgraph model)
{
    const work *node = graph->nodes.first, *other = model->nodes.first;
    for (; node && other; node = node->next, other = other->next)
        if (node->type != other->type ||
            (node->type == CU_GRAPH_NODE_TYPE_GRAPH && !have_same_shape(node->child, other->child)))
            return false;
    return !node && !other;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool update(CUgraph graph, CUgraph model)
{
    if (!have_same_shape(graph, model))
        return false;
    const work *other = model->nodes.first;
    for (work *node = graph->nodes.first; node; node = node->next, other = other->next)
        if (node->type == CU_GRAPH_NODE_TYPE_GRAPH)
            update(node->child, other->child);
        else
            overwrite(node, *other);
    return true;
}

ENTRY(cuGraphNodeSetParams, 12020, NEEDS_INIT, (CUgraphNode node, CUgraphNodeParams *any),
      (node, any))
{
    if (!node || node->type != any->type)
        return CUDA_ERROR_INVALID_VALUE;
    if (any->type != CU_GRAPH_NODE_TYPE_GRAPH)
        return CUDA_ERROR_NOT_SUPPORTED;
    return update(node->child, any->graph.graph) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuGraphExecChildGraphNodeSetParams, 11010, NEEDS_CONTEXT,
      (CUgraphExec executable, CUgraphNode original, CUgraph child), (executable, original, child))
{
    return cuGraphNodeSetParams_body(
        find_copy(&executable->graph, original),
        &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = child});
}

ENTRY(cuGraphExecUpdate, 10020, NEEDS_CONTEXT,
      (CUgraphExec executable, CUgraph graph, CUgraphNode *culprit,
       CUgraphExecUpdateResult *verdict),
      (executable, graph, culprit, verdict))
{
    *culprit = NULL;
    *verdict = update(&executable->graph, graph) ? CU_GRAPH_EXEC_UPDATE_SUCCESS
                                                 : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    return *verdict ? CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE : CUDA_SUCCESS;
}

ENTRY(cuGraphExecUpdate_v2, 12000, NEEDS_CONTEXT,
      (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *verdict),
      (executable, graph, verdict))
{
    return cuGraphExecUpdate_body(executable, graph, &verdict->errorNode, &verdict->result);
}

ENTRY(cuGraphExecDestroy, 10000, NEEDS_INIT, (CUgraphExec executable), (executable))
{
    free_nodes(&executable->graph);
    free(executable);
    return CUDA_SUCCESS;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static CUresult submit_graph(CUgraph graph, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    for (const work *node = graph->nodes.first; !result && node; node = node->next)
        result = node->type == CU_GRAPH_NODE_TYPE_GRAPH ? submit_graph(node->child, stream)
                                                        : stream_submit(stream, node);
    return result;
}

STREAM_ENTRY(cuGraphLaunch, _ptsz, 10000, (CUgraphExec executable, CUstream stream),
             (executable, stream))
{
    return submit_graph(&executable->graph, stream);
}

ENTRY(cuGraphAddMemAllocNode, 11040, NEEDS_CONTEXT,
      (CUgraphNode * node, CUgraph graph, const CUgraphNode *after, size_t after_count,
       CUDA_MEM_ALLOC_NODE_PARAMS *allocation),
      (node, graph, after, after_count, allocation))
{
    (void)after;
    (void)after_count;
    if (allocation->poolProps.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED)
        driver_record("managed allocation");
    *node = work_list_append(&graph->nodes, &(work){.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC});
    return allocate_mapping(MAPPING_DEVICE, allocation->bytesize, &allocation->dptr);
}
