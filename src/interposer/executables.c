#include "interposer/executables.h"

#include "interposer/arguments.h"
#include "interposer/devices.h"
#include "interposer/map.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A kernel's parameter that points into the arena. Kept only if there are several devices. */
struct pointer {
    struct pointer *next;
    CUgraphNode node; /* the kernel's, or that of the child graph which holds it */
    CUdeviceptr address;
    bool is_elsewhere; /* the kernel is */
};

struct executable {
    bool may_have_host_node; /* an update cannot add one */
    bool has_kernel_elsewhere;
    struct pointer *pointers;

    /* The allocations that its kernels named when it was made. They only guide placement. */
    CUdeviceptr *named;
    size_t named_count, next_named;
    struct map seen; /* those, while the graph is being read */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map executables;

/* ---- Reading a graph ---- */

static void add_named(struct executable *found, CUdeviceptr address)
{
    struct served served;
    if (!serving_find(address, 1, &served) || map_get(&found->seen, (void *)served.start))
        return;
    const size_t count = found->named_count;
    CUdeviceptr *named = count && !is_power_of_two(count)
                             ? found->named
                             : reallocarray(found->named, MAX(2 * count, 1), sizeof *named);
    found->named = named ? named : found->named;
    if (named && map_put(&found->seen, (void *)served.start, 1))
        named[found->named_count++] = served.start;
}

static void survey_kernel(struct executable *found, CUgraphNode owner,
                          const CUDA_KERNEL_NODE_PARAMS *launch, CUcontext context)
{
    struct arguments arguments;
    CUfunction function = launch->func ? launch->func : (CUfunction)launch->kern;
    const bool is_seen =
        !arguments_gather(&arguments, function, launch->kernelParams, launch->extra);
    CUdeviceptr word;
    for (size_t at = 0; is_seen && at + sizeof word <= arguments.size; at += sizeof word) {
        memcpy(&word, arguments.bytes + at, sizeof word);
        if (!is_ferry_address(word))
            continue;
        add_named(found, word);
        struct pointer *pointer = devices_are_several() ? malloc(sizeof *pointer) : NULL;
        if (!pointer)
            continue;
        *pointer = (struct pointer){found->pointers, owner, word,
                                    context && serving_context_is_elsewhere(context)};
        found->pointers = pointer;
        found->has_kernel_elsewhere |= pointer->is_elsewhere;
    }
    arguments_release(&arguments);
}

/* `owner` is the outermost graph's node that holds this graph, or NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): graphs nest */
static void survey(struct executable *found, CUgraph graph, CUgraphNode owner)
{
    size_t count = 0;
    CUgraphNode *nodes =
        driver()->cuGraphGetNodes(graph, NULL, &count) ? NULL : calloc(count + 1, sizeof *nodes);
    const bool is_listed = nodes && (!count || !driver()->cuGraphGetNodes(graph, nodes, &count));
    found->may_have_host_node |= !is_listed;
    for (size_t index = 0; is_listed && index < count; index++) {
        CUgraphNode node = nodes[index];
        CUgraphNodeType type;
        CUgraph child;
        CUDA_KERNEL_NODE_PARAMS launch = {0};
        if (driver()->cuGraphNodeGetType(node, &type) || type == CU_GRAPH_NODE_TYPE_HOST ||
            (type == CU_GRAPH_NODE_TYPE_GRAPH &&
             driver()->cuGraphChildGraphNodeGetGraph(node, &child)))
            found->may_have_host_node = true;
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH)
            survey(found, child, owner ? owner : node);
        else if (type == CU_GRAPH_NODE_TYPE_KERNEL &&
                 (serving_has_memory() || devices_are_several()) &&
                 !driver()->cuGraphKernelNodeGetParams_v2(node, &launch))
            survey_kernel(found, owner ? owner : node, &launch, launch.ctx);
    }
    free(nodes);
}

/* ---- The records ---- */

/* All of them if `node` is NULL. Returns the link at the end of the list. */
static struct pointer **drop_pointers(struct pointer **link, CUgraphNode node)
{
    while (*link) {
        struct pointer *pointer = *link;
        if (node && pointer->node != node) {
            link = &pointer->next;
        } else {
            *link = pointer->next;
            free(pointer);
        }
    }
    return link;
}

/* Puts what was found in place of the node's pointers, or of everything if `node` is NULL. */
static void merge(CUgraphExec handle, CUgraphNode node, struct executable *found)
{
    pthread_mutex_lock(&lock);
    struct executable *known = (struct executable *)map_get(&executables, handle);
    if (!known && !node && (known = calloc(1, sizeof *known)) &&
        !map_put(&executables, handle, (uintptr_t)known)) {
        free(known);
        known = NULL;
    }
    if (known) {
        *drop_pointers(&known->pointers, node) = found->pointers;
        known->may_have_host_node |= found->may_have_host_node;
        known->has_kernel_elsewhere |= found->has_kernel_elsewhere;
    } else {
        drop_pointers(&found->pointers, NULL);
    }
    if (known && !known->named) {
        known->named = found->named;
        known->named_count = found->named_count;
    } else {
        free(found->named);
    }
    map_clear(&found->seen, NULL);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&lock);
}

static void note(CUgraphExec executable, CUgraphNode node, CUgraph graph)
{
    DEFER_CANCELLATION;
    struct executable found = {0};
    survey(&found, graph, node);
    merge(executable, node, &found);
}

void executables_note_graph(CUgraphExec executable, CUgraph graph)
{
    note(executable, NULL, graph);
}

void executables_note_update(CUgraphExec executable, CUgraphNode node, CUgraph graph)
{
    if (devices_are_several())
        note(executable, node, graph);
}

void executables_note_kernel(CUgraphExec executable, CUgraphNode node,
                             const CUDA_KERNEL_NODE_PARAMS *launch)
{
    if (!devices_are_several())
        return;
    DEFER_CANCELLATION;
    struct executable found = {0};
    /* An update cannot change a node's context. */
    CUDA_KERNEL_NODE_PARAMS original = {0};
    (void)driver()->cuGraphKernelNodeGetParams_v2(node, &original);
    survey_kernel(&found, node, launch, original.ctx);
    merge(executable, node, &found);
}

void executables_forget(CUgraphExec executable)
{
    pthread_mutex_lock(&lock);
    struct executable *known = (struct executable *)map_remove(&executables, executable);
    pthread_mutex_unlock(&lock);
    if (!known)
        return;
    drop_pointers(&known->pointers, NULL);
    free(known->named);
    free(known);
}

CUresult executables_admit(CUgraphExec executable, bool is_elsewhere, struct graph_launch *launch)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    struct executable *known = (struct executable *)map_get(&executables, executable);
    launch->flags = !known || known->may_have_host_node ? FERRY_PLAIN_ON_HOST : 0;
    launch->named_count = known ? MIN(known->named_count, LENGTH(launch->named)) : 0;
    for (size_t index = 0; index < launch->named_count; index++)
        launch->named[index] = known->named[known->next_named++ % known->named_count];
    if (known && (is_elsewhere || known->has_kernel_elsewhere))
        for (const struct pointer *at = known->pointers; at && !result; at = at->next)
            if (is_elsewhere || at->is_elsewhere)
                result = devices_admit_elsewhere(&at->address, sizeof at->address);
    pthread_mutex_unlock(&lock);
    return result;
}
