/* Memory lives until all the work that was submitted before its free has ended. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdatomic.h>

#define SMALL 128
#define MEDIUM (40 * 1024)
#define LARGE (4 * MIB)
/* In milliseconds. A free that waits for the host function is slow, but not wrong. */
#define HOLD_BACK 300
#define NEXT_ALLOCATIONS 4

enum way_to_queue {
    FUNCTION,
    CALLBACK,
    GRAPH
};

struct plan {
    enum way_to_queue queue;
    bool no_kernel;
    bool direct; /* by ferry_malloc and ferry_free */
    bool async;  /* by cuMemFreeAsync */
    bool writes; /* the host function does; otherwise it reads */
};

struct victim {
    uint32_t *words;
    size_t size;
    uint32_t first; /* what the host function must find in the first word */
    bool writes;
    atomic_bool may_go, has_run;
};

static void use_victim(void *argument)
{
    struct victim *victim = argument;
    for (int waited = 0; !victim->may_go && waited < HOLD_BACK; waited++)
        usleep(1000);
    if (victim->writes)
        number_from(victim->words, victim->size, 0xbad00000);
    else
        require(is_numbered_from(victim->words, victim->size, victim->first));
    victim->has_run = true;
}

static void use_victim_as_callback(CUstream stream, CUresult status, void *victim)
{
    (void)stream;
    require_ok(status);
    use_victim(victim);
}

static void submit(struct plan plan, struct victim *victim, CUstream stream)
{
    if (plan.queue == GRAPH)
        require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (!plan.no_kernel)
        launch_add(victim->words, victim->size, 1, stream);
    require_ok(plan.queue == CALLBACK
                   ? cuStreamAddCallback(stream, use_victim_as_callback, victim, 0)
                   : cuLaunchHostFunc(stream, use_victim, victim));
    if (plan.queue != GRAPH)
        return;
    CUgraph graph;
    CUgraphExec executable;
    require_ok(cuStreamEndCapture(stream, &graph));
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    require_ok(cuGraphLaunch(executable, stream));
}

static uint32_t *allocate(struct plan plan, size_t size, uint32_t first)
{
    uint32_t *words = plan.direct ? PRELOADED(ferry_malloc)(size) : new_managed(size);
    require(words);
    number_from(words, size, first);
    return words;
}

static void release(struct plan plan, uint32_t *words, CUstream stream)
{
    if (plan.direct)
        require_ok(PRELOADED(ferry_free)(words));
    else
        require_ok(plan.async ? cuMemFreeAsync((CUdeviceptr)words, stream)
                              : cuMemFree((CUdeviceptr)words));
}

static void free_under_host_function(struct plan plan, size_t size)
{
    (void)fprintf(stderr, "%s %zu bytes, freed %s\n", plan.writes ? "writing" : "reading", size,
                  plan.async ? "on the stream" : "at once");
    struct victim victim = {.words = allocate(plan, size, 0),
                            .size = size,
                            .first = !plan.no_kernel,
                            .writes = plan.writes};
    CUstream stream = new_stream();
    submit(plan, &victim, stream);
    /* So that the kernel has ended, and only the host function keeps the memory. */
    usleep(20000);
    release(plan, victim.words, stream);
    usleep(20000);

    uint32_t *next[NEXT_ALLOCATIONS];
    for (size_t index = 0; index < LENGTH(next); index++)
        next[index] = allocate(plan, size, 500);
    victim.may_go = true;
    require_ok(cuStreamSynchronize(stream));
    require(victim.has_run);
    for (size_t index = 0; index < LENGTH(next); index++) {
        require(is_numbered_from(next[index], size, 500));
        release(plan, next[index], stream);
    }
}

static void try_every_free(struct plan plan, size_t size)
{
    for (int writes = 0; writes < 2; writes++)
        for (int async = 0; async < (plan.direct ? 1 : 2); async++) {
            plan.writes = writes;
            plan.async = async;
            free_under_host_function(plan, size);
        }
}

/* Two cases, since small objects and whole blocks are freed in different ways. */
#define CASES(name, ...)                                                                           \
    static void name##_keeps_small_objects(void)                                                   \
    {                                                                                              \
        try_every_free((struct plan){__VA_ARGS__}, SMALL);                                         \
        try_every_free((struct plan){__VA_ARGS__}, MEDIUM);                                        \
    }                                                                                              \
    static void name##_keeps_blocks(void)                                                          \
    {                                                                                              \
        try_every_free((struct plan){__VA_ARGS__}, LARGE);                                         \
    }
#define BOTH(name)                                                                                 \
    {SCENARIO(name##_keeps_small_objects)},                                                        \
    {                                                                                              \
        SCENARIO(name##_keeps_blocks)                                                              \
    }

CASES(a_function_after_a_kernel, .queue = FUNCTION)
CASES(a_callback_after_a_kernel, .queue = CALLBACK)
CASES(a_graph_with_a_host_node, .queue = GRAPH)
CASES(a_function_alone, .queue = FUNCTION, .no_kernel = true)
CASES(a_callback_alone, .queue = CALLBACK, .no_kernel = true)
CASES(a_host_node_alone, .queue = GRAPH, .no_kernel = true)
CASES(a_function_after_a_kernel_on_direct_memory, .queue = FUNCTION, .direct = true)
CASES(a_function_alone_on_direct_memory, .queue = FUNCTION, .direct = true, .no_kernel = true)
CASES(a_host_node_alone_on_direct_memory, .queue = GRAPH, .direct = true, .no_kernel = true)

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        BOTH(a_function_after_a_kernel),
        BOTH(a_callback_after_a_kernel),
        BOTH(a_graph_with_a_host_node),
        BOTH(a_function_alone),
        BOTH(a_callback_alone),
        BOTH(a_host_node_alone),
        BOTH(a_function_after_a_kernel_on_direct_memory),
        BOTH(a_function_alone_on_direct_memory),
        BOTH(a_host_node_alone_on_direct_memory),
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
