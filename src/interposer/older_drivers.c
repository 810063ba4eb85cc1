#include "interposer/older_drivers.h"

#include "interposer/map.h"
#include "interposer/origins.h"

#include <pthread.h>
#include <stdatomic.h>

/* ---- Before 12.0: ids of streams. A stream's id may change, but no other stream gets it. ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map stream_ids; /* a context stands for its legacy stream */
static atomic_ullong last_id;

static CUresult get_stream_id(CUstream stream, unsigned long long *id)
{
    static _Thread_local CUcontext thread_context;
    static _Thread_local unsigned long long thread_id;
    CUcontext context;
    const CUresult result = driver()->cuStreamGetCtx(stream, &context);
    if (result)
        return result;
    if (stream == CU_STREAM_PER_THREAD) {
        *id = thread_id = context == thread_context ? thread_id : ++last_id;
        thread_context = context;
        return CUDA_SUCCESS;
    }
    const void *key = !stream || stream == CU_STREAM_LEGACY ? (void *)context : (void *)stream;
    pthread_mutex_lock(&lock);
    if (!(*id = map_get(&stream_ids, key)))
        (void)map_put(&stream_ids, key, *id = ++last_id);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* Its work may go on while another stream has its handle. */
static CUresult destroy_stream(CUresult (*real)(CUstream), CUstream stream)
{
    pthread_mutex_lock(&lock);
    map_remove(&stream_ids, stream);
    pthread_mutex_unlock(&lock);
    return real(stream);
}

CUresult cuStreamDestroy(CUstream stream)
{
    return destroy_stream(driver()->cuStreamDestroy, stream);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    return destroy_stream(driver()->cuStreamDestroy_v2, stream);
}

/* ---- Before 12.0: a kernel node, but for its CUkernel and its context ---- */

static CUresult get_kernel_node(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch)
{
    *launch = (CUDA_KERNEL_NODE_PARAMS){0};
    return driver()->cuGraphKernelNodeGetParams(node, (CUDA_KERNEL_NODE_PARAMS_v1 *)launch);
}

static CUresult add_kernel_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                size_t count, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    return driver()->cuGraphAddKernelNode(node, graph, after, count, (const void *)launch);
}

static CUresult set_kernel_node(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    return driver()->cuGraphKernelNodeSetParams(node, (const void *)launch);
}

static CUresult update_kernel_node(CUgraphExec executable, CUgraphNode node,
                                   const CUDA_KERNEL_NODE_PARAMS *launch)
{
    return driver()->cuGraphExecKernelNodeSetParams(executable, node, (const void *)launch);
}

/* ---- Before 12.0: the update of a whole graph. Ferry does not read the outcome. ---- */

static CUresult update_graph(CUgraphExec executable, CUgraph graph,
                             CUgraphExecUpdateResultInfo *outcome)
{
    CUgraphNode culprit;
    CUgraphExecUpdateResult verdict;
    (void)outcome;
    return driver()->cuGraphExecUpdate(executable, graph, &culprit, &verdict);
}

/* ---- Before 12.3: names of functions ---- */

static CUresult get_function_name(const char **name, CUfunction function)
{
    struct origin origin;
    if (!origins_find(function, &origin))
        return CUDA_ERROR_NOT_FOUND;
    *name = origin.name;
    return CUDA_SUCCESS;
}

#define FILL_GAP(symbol, stand_in)                                                                 \
    (found->symbol =                                                                               \
         (void *)found->symbol == (void *)driver_missing_function ? (stand_in) : found->symbol)

void older_drivers_fill_gaps(struct driver *found)
{
    FILL_GAP(cuStreamGetId, get_stream_id);
    FILL_GAP(cuGraphKernelNodeGetParams_v2, get_kernel_node);
    FILL_GAP(cuGraphAddKernelNode_v2, add_kernel_node);
    FILL_GAP(cuGraphKernelNodeSetParams_v2, set_kernel_node);
    FILL_GAP(cuGraphExecKernelNodeSetParams_v2, update_kernel_node);
    FILL_GAP(cuGraphExecUpdate_v2, update_graph);
    FILL_GAP(cuFuncGetName, get_function_name);
}
