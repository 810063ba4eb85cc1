#include "interposer/twin_graphs.h"

#include "interposer/arguments.h"
#include "interposer/checked.h"
#include "interposer/host_functions.h"
#include "interposer/map.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define EXTRA_LENGTH 5

struct twin_node {
    struct twin_node *next;
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS launch;
    char *bytes; /* the parameters, which start with the view */
    size_t size;
    void *list[]; /* the launch's kernelParams or extra */
};

/* The copy that has twins. It is made at the first checked launch after each change. */
struct twinned {
    CUgraph graph;
    const char *obstacle;
    struct twin_node *kernels;
    bool has_host_node;
    CUdeviceptr *pointers; /* the kernels' arguments that point into the arena */
    size_t pointer_count;
};

struct twin_graph {
    CUgraphExec executable;
    bool is_for_kernels; /* they may launch it, unseen */

    pthread_mutex_t lock; /* guards the rest, and what the executable holds */
    bool holds_twins;
    CUgraph plain;
    const char *why_no_copy; /* if that is NULL */
    struct twinned twinned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map graphs; /* by executable */

static const char no_memory[] = "could not be rewritten, for lack of memory";
static const char unreadable[] = "was in a graph that the driver would not describe";
static const char not_copied[] =
    "was in a graph that CUDA does not copy, such as one with allocations or conditional nodes";

/* ---- The copy with the originals ---- */

static void clear_twinned(struct twinned *twinned)
{
    if (twinned->graph)
        (void)driver()->cuGraphDestroy(twinned->graph);
    for (struct twin_node *next; twinned->kernels; twinned->kernels = next) {
        next = twinned->kernels->next;
        free(twinned->kernels->bytes);
        free(twinned->kernels);
    }
    free(twinned->pointers);
    *twinned = (struct twinned){0};
}

static void drop_copies(struct twin_graph *graph)
{
    clear_twinned(&graph->twinned);
    if (graph->plain)
        (void)driver()->cuGraphDestroy(graph->plain);
    graph->plain = NULL;
}

static void make_copy(struct twin_graph *graph, CUgraph model)
{
    graph->why_no_copy =
        graph->is_for_kernels ? "was in a graph that other kernels may launch" : not_copied;
    if (!graph->is_for_kernels && driver()->cuGraphClone(&graph->plain, model))
        graph->plain = NULL;
}

void twin_graphs_note_update(struct twin_graph *graph, CUgraph model)
{
    if (!graph)
        return;
    drop_copies(graph);
    graph->holds_twins = false;
    /* A copy takes ten times as long as the update, which some programs make at every launch. */
    if (checked_is_on || ferry_private_may_need_twins())
        make_copy(graph, model);
    else
        graph->why_no_copy =
            "was in a graph that was last updated while all the data fitted, without --checked";
}

CUgraphNode twin_graphs_begin_change(struct twin_graph *graph, CUgraphNode node)
{
    CUgraphNode copy;
    if (!graph || !graph->plain)
        return NULL;
    clear_twinned(&graph->twinned);
    return driver()->cuGraphNodeFindInClone(&copy, node, graph->plain) ? NULL : copy;
}

void twin_graphs_lose_track(struct twin_graph *graph)
{
    if (!graph || !graph->plain)
        return;
    drop_copies(graph);
    graph->why_no_copy = "was in a graph with a changed node that Ferry could not find";
}

static CUresult update_executable(const struct twin_graph *graph, CUgraph model)
{
    CUgraphExecUpdateResultInfo outcome;
    return driver()->cuGraphExecUpdate_v2(graph->executable, model, &outcome);
}

bool twin_graphs_holds_twins(const struct twin_graph *graph)
{
    return graph && graph->holds_twins;
}

CUresult twin_graphs_withdraw(struct twin_graph *graph)
{
    if (!twin_graphs_holds_twins(graph))
        return CUDA_SUCCESS;
    SPARE_CAPTURES;
    const CUresult result = update_executable(graph, graph->plain);
    graph->holds_twins = result != CUDA_SUCCESS;
    return result ? report(result, "cannot put a graph's own kernels back (CUDA error %d)", result)
                  : result;
}

/* ---- The records ---- */

static struct twin_graph *take_record(CUgraphExec executable)
{
    pthread_mutex_lock(&lock);
    struct twin_graph *graph = (struct twin_graph *)map_remove(&graphs, executable);
    pthread_mutex_unlock(&lock);
    return graph;
}

/* If the executable has ended with its context, the driver is not asked about the copies either. */
static void free_record(struct twin_graph *graph, bool has_context)
{
    if (graph && !has_context)
        graph->plain = graph->twinned.graph = NULL;
    if (graph)
        drop_copies(graph);
    free(graph);
}

void twin_graphs_add(CUgraphExec executable, CUgraph model, unsigned long long flags)
{
    DEFER_CANCELLATION;
    free_record(take_record(executable), false);
    struct twin_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return;
    *graph =
        (struct twin_graph){.executable = executable,
                            .is_for_kernels = flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    make_copy(graph, model);
    pthread_mutex_lock(&lock);
    const bool is_added = map_put(&graphs, executable, (uintptr_t)graph);
    pthread_mutex_unlock(&lock);
    if (!is_added)
        free_record(graph, true);
} /* NOLINT(clang-analyzer-unix.Malloc): the map holds it, as an integer */

CUresult twin_graphs_destroy(CUgraphExec executable)
{
    DEFER_CANCELLATION;
    struct twin_graph *graph = take_record(executable);
    const CUresult result = driver()->cuGraphExecDestroy(executable);
    free_record(graph, result == CUDA_SUCCESS);
    return result;
}

struct twin_graph *twin_graphs_lock(CUgraphExec executable)
{
    pthread_mutex_lock(&lock);
    struct twin_graph *graph = (struct twin_graph *)map_get(&graphs, executable);
    pthread_mutex_unlock(&lock);
    if (graph)
        pthread_mutex_lock(&graph->lock);
    return graph;
}

void twin_graphs_unlock(struct twin_graph **graph)
{
    if (*graph)
        pthread_mutex_unlock(&(*graph)->lock);
}

/* ---- The copy with the twins. These return an obstacle, or NULL. ---- */

static const char *add_pointers(struct twinned *twinned, const struct arguments *arguments)
{
    CUdeviceptr word;
    for (size_t at = 0; at + sizeof word <= arguments->size; at += sizeof word) {
        memcpy(&word, arguments->bytes + at, sizeof word);
        const size_t count = twinned->pointer_count;
        if (!is_ferry_address(word))
            continue;
        if (!count || is_power_of_two(count)) {
            CUdeviceptr *more = reallocarray(twinned->pointers, MAX(2 * count, 1), sizeof word);
            if (!more)
                return no_memory;
            twinned->pointers = more;
        }
        twinned->pointers[twinned->pointer_count++] = word;
    }
    return NULL;
}

/* In the form that the original has, since a cooperative node takes no `extra`. */
static void list_parameters(struct twin_node *kernel, const struct arguments *arguments)
{
    void *extra[EXTRA_LENGTH] = {CU_LAUNCH_PARAM_BUFFER_POINTER, kernel->bytes,
                                 CU_LAUNCH_PARAM_BUFFER_SIZE, &kernel->size, CU_LAUNCH_PARAM_END};
    if (!arguments->count && arguments->size) {
        kernel->launch.extra = memcpy(kernel->list, extra, sizeof extra);
        return;
    }
    char *originals = kernel->bytes + kernel->size - arguments->size;
    kernel->list[0] = kernel->bytes;
    for (size_t index = 0; index < arguments->count; index++)
        kernel->list[index + 1] =
            originals + ((char *)arguments->parameters[index] - arguments->bytes);
    kernel->launch.kernelParams = kernel->list;
}

static const char *add_twin(struct twinned *twinned, CUgraphNode node, const struct twin *twin,
                            const CUDA_KERNEL_NODE_PARAMS *original,
                            const struct arguments *arguments)
{
    const struct bytes first = twin->first_parameter;
    struct twin_node *kernel =
        calloc(1, sizeof *kernel + MAX(arguments->count + 1, EXTRA_LENGTH) * sizeof(void *));
    if (!kernel)
        return no_memory;
    *kernel =
        (struct twin_node){twinned->kernels, node, *original, .size = first.size + arguments->size};
    twinned->kernels = kernel;
    if (!(kernel->bytes = malloc(kernel->size)))
        return no_memory;
    memcpy(kernel->bytes, first.start, first.size);
    memcpy(kernel->bytes + first.size, arguments->bytes, arguments->size);
    kernel->launch.func = twin->function;
    kernel->launch.kern = NULL;
    kernel->launch.kernelParams = kernel->launch.extra = NULL;
    list_parameters(kernel, arguments);
    return add_pointers(twinned, arguments);
}

static const char *add_kernel(struct twinned *twinned, CUgraphNode node)
{
    CUDA_KERNEL_NODE_PARAMS launch = {0};
    if (driver()->cuGraphKernelNodeGetParams_v2(node, &launch))
        return unreadable;
    if (launch.ctx && launch.ctx != serving_context())
        return checked_wrong_context;
    const CUlaunchConfig config = {.gridDimX = launch.gridDimX,
                                   .gridDimY = launch.gridDimY,
                                   .gridDimZ = launch.gridDimZ,
                                   .blockDimX = launch.blockDimX,
                                   .blockDimY = launch.blockDimY,
                                   .blockDimZ = launch.blockDimZ,
                                   .sharedMemBytes = launch.sharedMemBytes};
    /* If the program gave a CUkernel, it has never seen the function that the driver chose. */
    struct origin origin;
    struct twin twin;
    CUfunction function =
        origins_find(launch.func, &origin) ? launch.func : (CUfunction)launch.kern;
    const char *obstacle = checked_find_origin(function, &origin);
    if (obstacle || (obstacle = twins_find(&origin, &config, &twin)))
        return obstacle;
    struct arguments arguments;
    obstacle = arguments_copy(&arguments, function, launch.kernelParams, launch.extra)
                   ? unreadable
                   : add_twin(twinned, node, &twin, &launch, &arguments);
    arguments_release(&arguments);
    return obstacle;
}

static const char *add_graph(struct twinned *twinned, CUgraph graph);

/* NOLINTNEXTLINE(misc-no-recursion): graphs nest */
static const char *add_node(struct twinned *twinned, CUgraphNode node)
{
    CUgraphNodeType type;
    CUgraph child;
    if (driver()->cuGraphNodeGetType(node, &type))
        return unreadable;
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return add_kernel(twinned, node);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return driver()->cuGraphChildGraphNodeGetGraph(node, &child) ? unreadable
                                                                     : add_graph(twinned, child);
    case CU_GRAPH_NODE_TYPE_HOST:
        twinned->has_host_node = true;
        return NULL;
    /* Copies and memsets of Ferry's memory are kernels, so none of these reaches it. */
    case CU_GRAPH_NODE_TYPE_MEMCPY:
    case CU_GRAPH_NODE_TYPE_MEMSET:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        return NULL;
    default:
        return "was in a graph with a node that cannot be checked, such as a memory operation";
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const char *add_graph(struct twinned *twinned, CUgraph graph)
{
    size_t count = 0;
    if (driver()->cuGraphGetNodes(graph, NULL, &count))
        return unreadable;
    CUgraphNode *nodes = calloc(count + 1, sizeof *nodes);
    if (!nodes)
        return no_memory;
    const char *obstacle =
        count && driver()->cuGraphGetNodes(graph, nodes, &count) ? unreadable : NULL;
    for (size_t index = 0; !obstacle && index < count; index++)
        obstacle = add_node(twinned, nodes[index]);
    free(nodes);
    return obstacle;
}

static const char *find_twins(struct twin_graph *graph)
{
    struct twinned *twinned = &graph->twinned;
    CUgraph copy;
    if (!graph->plain)
        return graph->why_no_copy;
    if (twinned->graph)
        return twinned->obstacle;
    if (driver()->cuGraphClone(&copy, graph->plain))
        return not_copied;
    twinned->graph = copy;
    const char *obstacle = twinned->obstacle = add_graph(twinned, copy);
    /* That may be over by the next launch. */
    if (obstacle == twins_not_loaded)
        clear_twinned(twinned);
    return obstacle;
}

/* ---- Launching ---- */

static CUresult give_view(struct twin_node *kernel, const ferry_view *view)
{
    memcpy(kernel->bytes, view, sizeof *view);
    return driver()->cuGraphKernelNodeSetParams_v2(kernel->node, &kernel->launch);
}

static CUresult submit(const void *argument, const ferry_view *view)
{
    const struct twin_graph_launch *launch = argument;
    struct twin_graph *graph = launch->graph;
    CUresult result = CUDA_SUCCESS;
    for (struct twin_node *kernel = graph->twinned.kernels; kernel && !result;
         kernel = kernel->next)
        result = give_view(kernel, view);
    if (result || (result = update_executable(graph, graph->twinned.graph))) {
        graph->twinned.obstacle = "was in a graph that the driver would not update with twins";
        return result;
    }
    graph->holds_twins = true;
    return launch->real(graph->executable, launch->stream);
}

const char *twin_graphs_attempt(const void *argument, bool is_last_resort, CUresult *result)
{
    const struct twin_graph_launch *launch = argument;
    struct rewritten_launch work = {.name = "(graph)", .is_last_resort = is_last_resort};
    if (!launch->graph)
        return unreadable;
    const struct twinned *twinned = &launch->graph->twinned;
    /* Such a graph need not wait for its own previous launch. */
    work.has_host_function = twinned->has_host_node;
    const char *obstacle = checked_admit(launch->stream, &work);
    if (obstacle || (obstacle = find_twins(launch->graph)))
        return obstacle;

    work.args = twinned->pointers;
    work.args_size = twinned->pointer_count * sizeof *twinned->pointers;
    struct host_call *call = twinned->has_host_node ? host_functions_begin_graph() : NULL;
    if (twinned->has_host_node && !call)
        return no_memory;
    obstacle = checked_run(&work, submit, launch, result);
    if (call)
        host_functions_end_graph(call, launch->stream, !obstacle);
    return twinned->obstacle ? twinned->obstacle : obstacle;
}
