/* How the driver's calls are defined. One lock guards all its state, and every call holds it. */
#ifndef DRIVER_ENTRY_H
#define DRIVER_ENTRY_H

/* cuda.h then declares every version of a call under its own symbol. */
#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>

#include "driver/test_driver.h"

#include <stdbool.h>

enum needs {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT,
    NEEDS_NO_CAPTURE, /* a context too: the call may synchronise, which capture modes forbid */
};

enum role {
    ROLE_OTHER,
    ROLE_ACQUIRES,
    ROLE_RELEASES,
    ROLE_WAITS,
    ROLE_NEVER_FAILS,
};

struct entry {
    struct entry *next;
    const char *symbol;
    int since; /* the CUDA version from which cuGetProcAddress gives this symbol */
    enum needs needs;
    bool per_thread;
    void *address;
    enum role role;
    uint64_t calls;
    bool is_hidden; /* the release that is played lacks it */
};

#define MOST_DEVICES 2

/* The contexts of a device share its default streams. */
struct CUctx_st {
    CUdevice device;
    unsigned retained;
    unsigned flags;
};

struct thread_state {
    const struct entry *call;
    CUcontext context;
    CUstreamCaptureMode capture_mode;
    bool in_host_function;
};

extern _Thread_local struct thread_state this_thread;

void driver_lock(void);
void driver_unlock(void);
/* Drops the lock until the next driver_announce. */
void driver_wait(void);
void driver_announce(void);

/* Adds a line to the record. */
void driver_record(const char *what);
/* Records and prints a broken rule, for the program may swallow the error. Returns the error. */
CUresult driver_complain(CUresult error, const char *rule);

void entry_register(struct entry *entry);
/* Takes the lock, whatever it returns. */
CUresult entry_begin(struct entry *entry);

/* From misbehaviour.c. */
void misbehaviour_call_hook(const struct entry *entry); /* without the lock */
enum role misbehaviour_role(const char *symbol);
CUresult misbehaviour_before(const struct entry *entry);
CUresult misbehaviour_after(const struct entry *entry, CUresult outcome);
/* Whether one of test_driver.h's variables names the symbol. */
bool misbehaviour_lists(const char *variable, const char *symbol);
/* In bytes, from one of test_driver.h's variables. SIZE_MAX if that is not set. */
size_t misbehaviour_limit(const char *variable);

#define DEFINE_SYMBOL(symbol, body, since, needs, per_thread, parameters, arguments)               \
    __attribute__((visibility("default"))) CUresult symbol parameters;                             \
    static struct entry symbol##_entry = {NULL,   #symbol,    since, needs, per_thread,            \
                                          symbol, ROLE_OTHER, 0,     false};                       \
    __attribute__((constructor)) static void symbol##_register(void)                               \
    {                                                                                              \
        entry_register(&symbol##_entry);                                                           \
    }                                                                                              \
    CUresult symbol parameters                                                                     \
    {                                                                                              \
        CUresult outcome = entry_begin(&symbol##_entry);                                           \
        if (!outcome)                                                                              \
            outcome = misbehaviour_after(&symbol##_entry, body arguments);                         \
        driver_unlock();                                                                           \
        return outcome;                                                                            \
    }

/* The function's body follows. */
#define ENTRY(name, since, needs, parameters, arguments)                                           \
    static CUresult name##_body parameters;                                                        \
    DEFINE_SYMBOL(name, name##_body, since, needs, false, parameters, arguments)                   \
    static CUresult name##_body parameters

/* Also defines the twin, ending in _ptsz or _ptds, to which NULL is the thread's own stream. */
#define STREAM_ENTRY(name, suffix, since, parameters, arguments)                                   \
    static CUresult name##_body parameters;                                                        \
    DEFINE_SYMBOL(name, name##_body, since, NEEDS_CONTEXT, false, parameters, arguments)           \
    DEFINE_SYMBOL(name##suffix, name##_body, since, NEEDS_CONTEXT, true, parameters, arguments)    \
    static CUresult name##_body parameters

#endif
