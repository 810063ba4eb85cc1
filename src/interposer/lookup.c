/* Hands out the wrappers to code that finds the driver by dlsym or cuGetProcAddress. */
#include "interposer/blas.h"
#include "interposer/driver.h"
#include "interposer/interposer.h"
#include "interposer/nvrtc.h"
#include "interposer/objects.h"
#include "interposer/serving.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

struct entry {
    const char *symbol;
    const char *name;
    int since;
    bool per_thread;
    void *wrapper;
};

#define ENTRY_ONE(symbol, name, since) {#symbol, #name, since, false, (void *)symbol},
#define ENTRY_TWO(symbol, name, since, suffix)                                                     \
    ENTRY_ONE(symbol, name, since){#symbol #suffix, #name, since, true, (void *)symbol##suffix},

static const struct entry entries[] = {WRAPPED_FUNCTIONS(ENTRY_ONE, ENTRY_TWO)};

/* ---- Who was handed cuMemAllocManaged ---- */

static const void *_Atomic askers[256];
static atomic_uint asker_count;

static void *hand_out(const struct entry *entry, const void *caller)
{
    if (entry->wrapper == (void *)cuMemAllocManaged)
        askers[asker_count++ % LENGTH(askers)] = caller;
    return entry->wrapper;
}

int ferry_interposer_check(const void *code)
{
    const unsigned total = asker_count;
    if (!code)
        return (int)total;
    int count = 0;
    for (size_t index = 0; index < MIN(total, LENGTH(askers)); index++)
        count += objects_are_same(askers[index], code);
    return count;
}

/* ---- dlsym ---- */

static const struct entry *find_symbol(const char *symbol)
{
    for (const struct entry *entry = entries; entry < entries + LENGTH(entries); entry++)
        if (strcmp(symbol, entry->symbol) == 0)
            return entry;
    return NULL;
}

static bool needs_real_driver(const void *caller)
{
    if (!objects_are_same(caller, driver_real_dlsym()(RTLD_NEXT, "ferry_owns")))
        return objects_are_same(caller, driver()->code);
    serving_note_driver_use();
    return true;
}

/* Makes the real look-up last, so that dlerror tells of that one. */
static void *look_up(void *handle, const struct entry *entry, const void *caller)
{
    dlsym_function *real = driver_real_dlsym();
    /* A static cudart whose program has managed variables must not reach the driver at all. */
    if (objects_refuse_managed(caller))
        return real(RTLD_NEXT, "ferry_refuses_managed_variables");

    const bool has_driver = driver()->code;
    const bool searches_all = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    void *found = real(searches_all ? RTLD_DEFAULT : handle, entry->symbol);
    /* Our own export is no sign of a driver. */
    if (found == entry->wrapper && !has_driver)
        return real(RTLD_NEXT, entry->symbol);
    if (found && handle == RTLD_DEFAULT && found != entry->wrapper)
        return found;
    return found ? hand_out(entry, caller) : NULL;
}

/* For dlsym.S. Returns the function to jump to, or NULL after setting *answer. */
__attribute__((no_sanitize("address", "thread"))) dlsym_function *
lookup_intercept(void *handle, const char *symbol, const void *caller, void **answer)
{
    if (!symbol ||
        ((symbol[0] != 'c' || symbol[1] != 'u') && (symbol[0] != 'n' || symbol[1] != 'v')))
        return driver_real_dlsym();
    const struct entry *entry = find_symbol(symbol);
    if (!entry) {
        *answer = (symbol[0] == 'c' ? blas_look_up : nvrtc_look_up)(handle, symbol, caller);
        return *answer ? NULL : driver_real_dlsym();
    }
    if (needs_real_driver(caller))
        return driver_real_dlsym();
    *answer = look_up(handle, entry, caller);
    return NULL;
}

/* ---- cuGetProcAddress ---- */

static const struct entry *find_name(const char *name, int version, cuuint64_t flags)
{
    const bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const struct entry *newest = NULL;
    for (const struct entry *entry = entries; entry < entries + LENGTH(entries); entry++)
        if (entry->since <= version && (per_thread || !entry->per_thread) &&
            strcmp(name, entry->name) == 0)
            newest = entry;
    return newest;
}

/* Whether a newer CUDA has replaced the function by one whose signature we cannot know. */
static bool is_unknown_abi(const char *name, const void *function, int version, cuuint64_t flags)
{
    void *known = NULL;
    return version > NEWEST_KNOWN_CUDA &&
           driver()->cuGetProcAddress_v2(name, &known, NEWEST_KNOWN_CUDA, flags, NULL) ==
               CUDA_SUCCESS &&
           known != function;
}

/* Replaces the driver's answer. */
static CUresult substitute(const char *name, void **function, int version, cuuint64_t flags,
                           const void *caller)
{
    if (!name || !function || !*function)
        return CUDA_SUCCESS;
    const struct entry *entry = find_name(name, version, flags);
    /* The driver may be more lenient than its manual, about suffixes or about versions. */
    if (!entry && (strchr(name, '_') || strcmp(name, "cuMemAllocManaged") == 0))
        entry = find_symbol(name);
    if (!entry)
        return CUDA_SUCCESS;
    if (is_unknown_abi(name, *function, version, flags)) {
        *function = NULL;
        return report(CUDA_ERROR_NOT_FOUND, "refused %s of CUDA version %d: this Ferry is older",
                      name, version);
    }
    *function = hand_out(entry, caller);
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    const CUresult result = driver()->cuGetProcAddress(name, function, version, flags);
    return result ? result
                  : substitute(name, function, version, flags, __builtin_return_address(0));
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    CUresult result = driver()->cuGetProcAddress_v2(name, function, version, flags, status);
    if (result)
        return result;
    result = substitute(name, function, version, flags, __builtin_return_address(0));
    if (result && status)
        *status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return result;
}
