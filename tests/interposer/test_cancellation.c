/* A thread is cancelled at its first call to the driver, then at its second, and so on. */
#include "interposer/support/scenario.h"

#include <pthread.h>

#define SIZE (2 * MIB)
/* A start makes many calls that are all alike. */
#define CALLS_TRIED_ONE_BY_ONE 12

static _Thread_local int calls_left = -1;
static bool was_cancelled;
static void (*doomed_call)(void);
static uint32_t *words;

static void cancel_when_due(const char *symbol)
{
    (void)symbol;
    if (calls_left >= 0 && calls_left-- == 0) {
        was_cancelled = true;
        require_ok(pthread_cancel(pthread_self()));
    }
    pthread_testcancel();
}

static void *run_doomed(void *calls)
{
    gpu_enter();
    calls_left = *(int *)calls;
    doomed_call();
    pthread_testcancel();
    return NULL;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void reset(void)
{
    require_ok(cuDevicePrimaryCtxReset(0));
}

/* Needs each of the interposer's locks, and all earlier work to have been accounted for. */
static void require_usable(void)
{
    static uint32_t pageable[SIZE / sizeof(uint32_t)];
    uint32_t *fresh = new_numbers(SIZE);
    launch_add(fresh, SIZE, 1, NULL);
    /* The parameters of a kernel are still cached. */
    const uint64_t questions = test_driver_calls("cuFuncGetParamInfo");
    launch_add(fresh, SIZE, 1, NULL);
    require(test_driver_calls("cuFuncGetParamInfo") == questions);
    require_ok(cuLaunchHostFunc(NULL, do_nothing, NULL));
    require_ok(cuMemcpyDtoH(pageable, (CUdeviceptr)fresh, SIZE));
    require(is_numbered_from(pageable, SIZE, 2) && is_numbered_from(fresh, SIZE, 2));
    require_ok(cuMemFree((CUdeviceptr)fresh));
}

/* `prepare` runs before each try. */
static void cancel_everywhere_in(void (*call)(void), void (*prepare)(void))
{
    test_driver_before_calls(cancel_when_due);
    doomed_call = call;
    int calls = 0;
    do {
        pthread_t thread;
        void *ending;
        prepare();
        was_cancelled = false;
        require_ok(pthread_create(&thread, NULL, run_doomed, &calls));
        require_ok(pthread_join(thread, &ending));
        require(was_cancelled == (ending == PTHREAD_CANCELED) && (was_cancelled || calls));
        require_usable();
        calls += calls < CALLS_TRIED_ONE_BY_ONE ? 1 : calls;
    } while (was_cancelled);
}

static void allocate(void)
{
    words = new_managed(SIZE);
}

static void allocate_once(void)
{
    if (!words)
        allocate();
}

static void in_the_first_allocation(void)
{
    cancel_everywhere_in(allocate, reset);
}

static void in_a_reset(void)
{
    cancel_everywhere_in(reset, allocate);
}

static void copy_from_pageable(void)
{
    static const uint32_t source[64];
    require_ok(cuMemcpyHtoD((CUdeviceptr)words, source, sizeof source));
}

static void in_a_copy(void)
{
    cancel_everywhere_in(copy_from_pageable, allocate_once);
}

static void write_word(void)
{
    require_ok(cuStreamWriteValue32(NULL, (CUdeviceptr)words, 1, 0));
}

static void in_a_write_by_a_stream(void)
{
    cancel_everywhere_in(write_word, allocate_once);
}

static void add_nothing(void)
{
    launch_add(words, SIZE, 0, NULL);
}

static void in_a_launch(void)
{
    cancel_everywhere_in(add_nothing, allocate_once);
}

static void queue_host_function(void)
{
    require_ok(cuLaunchHostFunc(NULL, do_nothing, NULL));
}

static void in_queueing_a_host_function(void)
{
    cancel_everywhere_in(queue_host_function, allocate_once);
}

static void load_and_unload(void)
{
    CUmodule module;
    require_ok(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n"));
    require_ok(cuModuleUnload(module));
}

static void in_an_unload(void)
{
    cancel_everywhere_in(load_and_unload, allocate_once);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(in_the_first_allocation)},     {SCENARIO(in_a_reset)},   {SCENARIO(in_a_copy)},
        {SCENARIO(in_a_write_by_a_stream)},      {SCENARIO(in_an_unload)}, {SCENARIO(in_a_launch)},
        {SCENARIO(in_queueing_a_host_function)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
