/* While a thread is stuck in the driver, a CPU fault that needs no copy is still answered. */
#include "base/os.h"
#include "driver/test_driver.h"
#include "limits/scenario.h"

#include <ferry/plain.h>

#include <cuda.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BLOCK (64 * KIB)
#define PATIENCE_NS (5 * SECOND)
#define SETTINGS .settings = {"FERRY_BUDGET=4M", "FERRY_BLOCK_SIZE=64K", "FERRY_EARLY_UPLOAD=off"}

/* Allocations that nothing has touched, so that each first touch is such a fault. */
static char *untouched[32];
static size_t touched;
static atomic_bool is_touching;
static _Thread_local bool is_main;

static void allocate_untouched(void)
{
    for (size_t index = 0; index < LENGTH(untouched); index++)
        require((untouched[index] = ferry_malloc(BLOCK)));
}

static void *touch(void *unused)
{
    /* A thread that is made inside a launch inherits its blocked signals. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    require(touched < LENGTH(untouched));
    *(volatile char *)untouched[touched++] = 1;
    is_touching = false;
    return unused;
}

static void stall_while_touching(const char *symbol)
{
    const uint64_t deadline = os_now() + PATIENCE_NS;
    while (is_touching && os_now() < deadline)
        usleep(200);
    if (os_now() < deadline)
        return;
    (void)fprintf(stderr, "a fault went unanswered during %s\n", symbol);
    _exit(1);
}

static uint64_t cpu_faults(void)
{
    ferry_stats stats;
    require(ferry_get_stats(0, &stats, sizeof stats) == 0);
    return stats.cpu_faults;
}

/* ---- The launching thread ---- */

static void touch_during_call(const char *symbol)
{
    if (!is_main || strstr(symbol, "cuCtx"))
        return;
    pthread_t thread;
    is_touching = true;
    require(pthread_create(&thread, NULL, touch, NULL) == 0);
    stall_while_touching(symbol);
    require(pthread_join(thread, NULL) == 0);
}

static void a_fault_is_answered_during_each_call_of_a_launch(void)
{
    start();
    allocate_untouched();
    char *bytes = ferry_malloc(BLOCK);
    require(bytes && !ferry_prefetch(bytes, BLOCK, 0, NULL));
    require(!ferry_memset(bytes, 7, BLOCK, NULL) && !ferry_sync());
    /* With the device idle, this changes an entry that the next launch has to send. */
    bytes[0]++;

    const uint64_t faults = cpu_faults();
    is_main = true;
    test_driver_before_calls(touch_during_call);
    require(!ferry_memset(bytes + 1, 9, 1, NULL));
    test_driver_before_calls(NULL);
    require(!ferry_sync() && touched && cpu_faults() >= faults + touched);
    require(bytes[0] == 8 && bytes[1] == 9 && bytes[2] == 7);
}

/* ---- The service thread ---- */

static void stall_polls(const char *symbol)
{
    if (strstr(symbol, "Query"))
        stall_while_touching(symbol);
}

static void a_fault_is_answered_during_a_poll(void)
{
    ferry_stream *stream;
    void *native;
    _Atomic uint32_t *gate;
    start();
    allocate_untouched();
    char *bytes = ferry_malloc(BLOCK);
    require(bytes && !ferry_stream_create(0, &stream) && !ferry_stream_get_cuda(stream, &native));
    require(!cuMemHostAlloc((void **)&gate, sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
    /* The launch behind the gate gives the service thread something to poll. */
    require(!cuStreamWaitValue32(native, (CUdeviceptr)gate, 1, 0));
    require(!ferry_memset(bytes, 7, BLOCK, stream));

    const uint64_t faults = cpu_faults();
    test_driver_before_calls(stall_polls);
    for (int round = 0; round < 8; round++) {
        /* It naps by then, so the fault wakes it before it polls again. */
        usleep(30000);
        is_touching = true;
        touch(NULL);
    }
    test_driver_before_calls(NULL);
    *gate = 1;
    require(!ferry_sync() && cpu_faults() >= faults + touched && bytes[BLOCK - 1] == 7);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_fault_is_answered_during_each_call_of_a_launch), SETTINGS},
        {SCENARIO(a_fault_is_answered_during_a_poll), SETTINGS},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
