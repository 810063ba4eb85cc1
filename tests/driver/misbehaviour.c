/* Calls that are refused, fail or stall on request, and the count of what the program holds. */
#include "driver/page_table.h"

#include <stdlib.h>
#include <string.h>

static const char *const symbols_by_role[] = {
    [ROLE_OTHER] = "",
    [ROLE_ACQUIRES] = "cuDevicePrimaryCtxRetain,cuEventCreate,cuMemAddressReserve,cuMemAlloc_v2,"
                      "cuMemCreate,cuMemHostAlloc,cuMemHostRegister_v2,cuMemMap,cuModuleLoadData,"
                      "cuMemRetainAllocationHandle,cuStreamCreate",
    [ROLE_RELEASES] = "cuDevicePrimaryCtxRelease_v2,cuEventDestroy_v2,cuMemAddressFree,"
                      "cuMemFree_v2,cuMemRelease,cuMemFreeHost,cuMemHostUnregister,cuMemUnmap,"
                      "cuModuleUnload,cuStreamDestroy_v2",
    [ROLE_WAITS] = "cuEventQuery,cuStreamQuery,cuStreamSynchronize",
    [ROLE_NEVER_FAILS] = "cuCtxGetCurrent,cuGetErrorString,cuThreadExchangeStreamCaptureMode",
};

static bool (*call_fails)(bool releases);
static void (*_Atomic call_hook)(const char *symbol);

static bool is_listed(const char *list, const char *symbol)
{
    for (size_t length; list && *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(symbol) && strncmp(list, symbol, length) == 0)
            return true;
    }
    return false;
}

bool misbehaviour_lists(const char *variable, const char *symbol)
{
    return is_listed(getenv(variable), symbol);
}

enum role misbehaviour_role(const char *symbol)
{
    enum role role = ROLE_NEVER_FAILS;
    while (role != ROLE_OTHER && !is_listed(symbols_by_role[role], symbol))
        role--;
    return role;
}

void test_driver_fail_when(bool (*fails)(bool releases))
{
    driver_lock();
    call_fails = fails;
    driver_unlock();
}

void test_driver_before_calls(void (*hook)(const char *symbol))
{
    call_hook = hook;
}

void misbehaviour_call_hook(const struct entry *entry)
{
    void (*hook)(const char *symbol) = call_hook;
    if (hook)
        hook(entry->symbol);
}

CUresult misbehaviour_before(const struct entry *entry)
{
    if (entry->role == ROLE_WAITS || entry->role == ROLE_NEVER_FAILS)
        return CUDA_SUCCESS;
    if (misbehaviour_lists(TEST_DRIVER_REFUSES, entry->symbol))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!call_fails || !call_fails(entry->role == ROLE_RELEASES))
        return CUDA_SUCCESS;
    return entry->role == ROLE_ACQUIRES ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
}

CUresult misbehaviour_after(const struct entry *entry, CUresult outcome)
{
    if (outcome)
        return outcome;
    driver_counts.objects += entry->role == ROLE_ACQUIRES;
    driver_counts.objects -= entry->role == ROLE_RELEASES;
    const bool fails = entry->role == ROLE_WAITS && call_fails && call_fails(false);
    return fails ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

size_t misbehaviour_limit(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (size_t)strtoull(text, NULL, 10) << 20 : SIZE_MAX;
}
