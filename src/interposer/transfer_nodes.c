/* Copy and memset nodes. Those that use Ferry's memory become kernel nodes, as captured ones do. */
#include "interposer/serving.h"
#include "interposer/transfer.h"
#include "interposer/twin_graphs.h"

struct kernel_node {
    struct transfer work;
    void *parameters[1];
    CUDA_KERNEL_NODE_PARAMS launch;
};

static bool copy_is_ours(const CUDA_MEMCPY3D *copy)
{
    return copy &&
           (is_ferry_address(COPY_ADDRESS(copy, src)) || is_ferry_address(COPY_ADDRESS(copy, dst)));
}

static bool fill_is_ours(const CUDA_MEMSET_NODE_PARAMS *fill)
{
    return fill && is_ferry_address(fill->dst);
}

static CUresult describe(struct kernel_node *node, enum operation operation, CUcontext context)
{
    CUresult result = serving_start();
    if (result)
        return result;
    node->parameters[0] = &node->work;
    node->launch = (CUDA_KERNEL_NODE_PARAMS){.kernelParams = node->parameters};
    if (!context || serving_context_is_elsewhere(context))
        context = serving_context();
    if ((result = driver()->cuCtxPushCurrent_v2(context)))
        return result;
    result = transfer_describe(operation, &node->work, &node->launch);
    (void)driver()->cuCtxPopCurrent_v2(&context);
    return result;
}

static CUresult copy_describe(struct kernel_node *node, const CUDA_MEMCPY3D *copy,
                              CUcontext context)
{
    if (HAS_ARRAY(copy))
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused a copy node between Ferry's memory and a CUDA array; go through "
                      "host memory");
    node->work = VOLUME(copy);
    return describe(node, COPY, context);
}

static CUresult fill_describe(struct kernel_node *node, const CUDA_MEMSET_NODE_PARAMS *fill,
                              CUcontext context)
{
    const CUresult result = transfer_of_fill(&node->work, fill->dst, fill->pitch, fill->value,
                                             fill->elementSize, fill->width, fill->height);
    return result ? result : describe(node, FILL, context);
}

static bool is_kernel(CUgraphNode node)
{
    CUgraphNodeType type;
    return driver()->cuGraphNodeGetType(node, &type) == CUDA_SUCCESS &&
           type == CU_GRAPH_NODE_TYPE_KERNEL;
}

static CUresult refuse_change(const char *call)
{
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: a node that was made for other memory cannot change to Ferry's; "
                  "make a new one",
                  call);
}

/* A node cannot change its type, so one that has become a kernel stays one for any memory. */
#define WRAP_NODES(Name, kind, type)                                                               \
    CUresult cuGraphAdd##Name##Node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,    \
                                    size_t count, const type *work, CUcontext context)             \
    {                                                                                              \
        struct kernel_node kernel;                                                                 \
        if (!kind##_is_ours(work))                                                                 \
            return driver()->cuGraphAdd##Name##Node(node, graph, after, count, work, context);     \
        const CUresult result = kind##_describe(&kernel, work, context);                           \
        return result ? result                                                                     \
                      : cuGraphAddKernelNode_v2(node, graph, after, count, &kernel.launch);        \
    }                                                                                              \
    CUresult cuGraph##Name##NodeSetParams(CUgraphNode node, const type *work)                      \
    {                                                                                              \
        struct kernel_node kernel;                                                                 \
        if (!work || !serving_has_started() || !is_kernel(node))                                   \
            return kind##_is_ours(work) ? refuse_change(__func__)                                  \
                                        : driver()->cuGraph##Name##NodeSetParams(node, work);      \
        const CUresult result = kind##_describe(&kernel, work, NULL);                              \
        return result ? result : cuGraphKernelNodeSetParams_v2(node, &kernel.launch);              \
    }                                                                                              \
    CUresult cuGraphExec##Name##NodeSetParams(CUgraphExec executable, CUgraphNode node,            \
                                              const type *work, CUcontext context)                 \
    {                                                                                              \
        struct kernel_node kernel;                                                                 \
        CUresult result;                                                                           \
        if (work && serving_has_started() && is_kernel(node))                                      \
            return (result = kind##_describe(&kernel, work, context))                              \
                       ? result                                                                    \
                       : cuGraphExecKernelNodeSetParams_v2(executable, node, &kernel.launch);      \
        if (kind##_is_ours(work))                                                                  \
            return refuse_change(__func__);                                                        \
        CHANGE_NODE(result, executable, node,                                                      \
                    driver()->cuGraphExec##Name##NodeSetParams(executable, node, work, context),   \
                    cuGraph##Name##NodeSetParams, work);                                           \
        return result;                                                                             \
    }

WRAP_NODES(Memcpy, copy, CUDA_MEMCPY3D)
WRAP_NODES(Memset, fill, CUDA_MEMSET_NODE_PARAMS)
