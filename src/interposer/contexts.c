/* The end of a context, which takes its allocations with it. Those of pools belong to none. */
#include "base/size.h"
#include "interposer/arguments.h"
#include "interposer/bypass.h"
#include "interposer/map.h"
#include "interposer/reservations.h"
#include "interposer/serving.h"
#include "interposer/transfer_module.h"
#include "interposer/variables.h"
#include "interposer/virtual_memory.h"

#include <pthread.h>

/* ---- Resets ---- */

/* After a kernel's fault the context is of no more use, and a reset is the only cure. */
static bool finish_work(void)
{
    CUcontext popped;
    if (driver()->cuCtxPushCurrent_v2(serving_context()))
        return false;
    const bool is_sound = driver()->cuCtxSynchronize() == CUDA_SUCCESS;
    (void)driver()->cuCtxPopCurrent_v2(&popped);
    return is_sound;
}

/* Ferry cannot outlive the primary context, so that stays while other memory has to. */
static bool reset_in_part(void)
{
    const size_t allocated = serving_bytes_not_owned_by(serving_context());
    const size_t spared = allocated ? allocated : reservations_bytes();
    if (!spared)
        return false;
    if (!finish_work()) {
        report(CUDA_SUCCESS,
               "the device has failed, so its reset also frees %s from pools or other contexts",
               size_format(spared).text);
        return false;
    }
    serving_free_owned(serving_context(), serving_last_id());
    report(CUDA_SUCCESS,
           "a reset has kept the device's context, because %s from pools or other contexts must "
           "outlive it; free that first for a full reset",
           size_format(spared).text);
    return true;
}

static CUresult reset(CUresult (*real)(CUdevice), CUdevice device)
{
    DEFER_CANCELLATION;
    CUresult result = CUDA_SUCCESS;
    serving_lock();
    const bool is_ours = serving_is_running() && device == serving_find_device();
    if (is_ours && variables_are_in_a_library() && !finish_work()) {
        result = report(CUDA_ERROR_NOT_SUPPORTED,
                        "refused to reset the failed device: unload the libraries that have "
                        "__managed__ variables first");
    } else if (!is_ours || !reset_in_part()) {
        if (is_ours) {
            virtual_memory_end();
            serving_stop();
        }
        arguments_suspend_cache();
        bypass_reset_device(device);
        result = real(device);
        arguments_resume_cache();
    }
    serving_unlock();
    return result;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    return reset(driver()->cuDevicePrimaryCtxReset, device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    return reset(driver()->cuDevicePrimaryCtxReset_v2, device);
}

/* ---- The program's own contexts ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map attachments; /* by context: how many cuCtxAttach has added to its first use */

/* Ferry must see the context's work end while its events still exist. */
static void begin_destroying(void)
{
    serving_forget_contexts();
    if (serving_is_running())
        (void)report_ferry(ferry_sync());
    arguments_suspend_cache();
}

static CUresult destroy(CUresult (*real)(CUcontext), CUcontext doomed)
{
    DEFER_CANCELLATION;
    /* Another thread's new context may get the handle at once. */
    const unsigned long long last_id = serving_last_id();
    begin_destroying();
    transfer_module_forget(doomed);
    const CUresult result = real(doomed);
    arguments_resume_cache();
    if (result || !doomed || doomed == serving_context())
        return result;
    serving_free_owned(doomed, last_id);
    bypass_end_context(doomed);
    pthread_mutex_lock(&lock);
    map_remove(&attachments, doomed);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext doomed)
{
    return destroy(driver()->cuCtxDestroy, doomed);
}

CUresult cuCtxDestroy_v2(CUcontext doomed)
{
    return destroy(driver()->cuCtxDestroy_v2, doomed);
}

CUresult cuCtxAttach(CUcontext *context, unsigned flags)
{
    DEFER_CANCELLATION;
    const CUresult result = driver()->cuCtxAttach(context, flags);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    const bool is_counted = map_put(&attachments, *context, map_get(&attachments, *context) + 1);
    pthread_mutex_unlock(&lock);
    if (!is_counted)
        (void)driver()->cuCtxDetach(*context);
    return is_counted ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* The last one destroys the context. */
CUresult cuCtxDetach(CUcontext context)
{
    DEFER_CANCELLATION;
    pthread_mutex_lock(&lock);
    const uintptr_t count = map_get(&attachments, context);
    const CUresult result = count ? driver()->cuCtxDetach(context) : CUDA_SUCCESS;
    if (count == 1 && !result)
        map_remove(&attachments, context);
    else if (count && !result)
        (void)map_put(&attachments, context, count - 1);
    pthread_mutex_unlock(&lock);
    return count ? result : destroy(driver()->cuCtxDetach, context);
}

/* A green context is a share of the primary one, which keeps the memory. */
CUresult cuGreenCtxDestroy(CUgreenCtx doomed)
{
    DEFER_CANCELLATION;
    CUcontext context = NULL;
    if (driver()->cuCtxFromGreenCtx(&context, doomed) == CUDA_SUCCESS && context)
        serving_change_owner(context, serving_context());
    begin_destroying();
    const CUresult result = driver()->cuGreenCtxDestroy(doomed);
    arguments_resume_cache();
    return result;
}
