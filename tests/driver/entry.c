/* The checks that every call passes, the record, and the look-up of calls by name. */
#include "driver/entry.h"

#include "driver/streams.h"
#include "driver/versions.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Thread_local struct thread_state this_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct entry *entries;
static bool initialised;

void driver_lock(void)
{
    pthread_mutex_lock(&lock);
}

void driver_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void driver_wait(void)
{
    pthread_cond_wait(&changed, &lock);
}

void driver_announce(void)
{
    pthread_cond_broadcast(&changed);
}

void driver_record(const char *what)
{
    const char *path = getenv(TEST_DRIVER_RECORD);
    if (!path)
        return;
    /* A record that silently stayed empty would prove anything. */
    const int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0 || dprintf(file, "%s\n", what) < 0)
        abort();
    close(file);
}

CUresult driver_complain(CUresult error, const char *rule)
{
    char line[256];
    (void)snprintf(line, sizeof line, "broken rule in %s: %s",
                   this_thread.call ? this_thread.call->symbol : "queued work", rule);
    (void)fprintf(stderr, "%s\n", line);
    driver_record(line);
    return error;
}

void entry_register(struct entry *entry)
{
    entry->is_hidden = versions_hide(entry);
    entry->role = misbehaviour_role(entry->symbol);
    entry->next = entries;
    entries = entry;
}

static CUresult check_needs(const struct entry *entry)
{
    if (entry->needs == NEEDS_NOTHING)
        return CUDA_SUCCESS;
    if (this_thread.in_host_function)
        return driver_complain(CUDA_ERROR_NOT_PERMITTED, "called from a host function");
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (entry->needs >= NEEDS_CONTEXT && !this_thread.context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return entry->needs == NEEDS_NO_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

CUresult entry_begin(struct entry *entry)
{
    misbehaviour_call_hook(entry);
    driver_lock();
    this_thread.call = entry;
    entry->calls++;
    const CUresult result = check_needs(entry);
    return result ? result : misbehaviour_before(entry);
}

uint64_t test_driver_calls(const char *symbol)
{
    const struct entry *entry = entries;
    while (entry && strcmp(entry->symbol, symbol) != 0)
        entry = entry->next;
    if (!entry)
        abort();
    driver_lock();
    const uint64_t calls = entry->calls;
    driver_unlock();
    return calls;
}

const char *test_driver_name(void)
{
    return TEST_DRIVER_NAME;
}

ENTRY(cuInit, 2000, NEEDS_NOTHING, (unsigned flags), (flags))
{
    initialised |= flags == 0;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static bool is_better(const struct entry *entry, const struct entry *best)
{
    return !best || entry->since > best->since ||
           (entry->since == best->since && entry->per_thread);
}

/* The newest symbol that the version knows; `status` tells a missing name from a young one. */
static void *look_up(const char *name, int version, cuuint64_t flags,
                     CUdriverProcAddressQueryResult *status)
{
    const bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const struct entry *best = NULL;
    *status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        const size_t length = strcspn(entry->symbol, "_");
        if (entry->is_hidden || strlen(name) != length || strncmp(name, entry->symbol, length) != 0)
            continue;
        *status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry->since <= version && (per_thread || !entry->per_thread) && is_better(entry, best))
            best = entry;
    }
    if (!best)
        return NULL;
    *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return best->address;
}

ENTRY(cuGetProcAddress, 11030, NEEDS_NOTHING,
      (const char *name, void **address, int version, cuuint64_t flags),
      (name, address, version, flags))
{
    CUdriverProcAddressQueryResult status;
    if (!name || !address || version > driver_version())
        return CUDA_ERROR_INVALID_VALUE;
    *address = look_up(name, version, flags, &status);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

ENTRY(cuGetProcAddress_v2, 12000, NEEDS_NOTHING,
      (const char *name, void **address, int version, cuuint64_t flags,
       CUdriverProcAddressQueryResult *status),
      (name, address, version, flags, status))
{
    CUdriverProcAddressQueryResult ignored;
    if (!name || !address || version > driver_version())
        return CUDA_ERROR_INVALID_VALUE;
    *address = look_up(name, version, flags, status ? status : &ignored);
    return CUDA_SUCCESS;
}
