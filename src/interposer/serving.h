/* Ferry's life inside the program: its start, the allocations that it serves, and its end. */
#ifndef INTERPOSER_SERVING_H
#define INTERPOSER_SERVING_H

#include "interposer/driver.h"

/* Managed allocations up to this size stay on the host. */
#define LARGEST_FLAG 256

enum memory_kind {
    MEMORY_MANAGED,
    MEMORY_DEVICE
};

struct served {
    CUdeviceptr start;
    size_t size; /* as the program asked for it, unless it is direct */
    enum memory_kind kind;
    unsigned long long id;
    CUcontext owner;          /* it ends with this context; NULL if it is a pool's or direct */
    bool is_direct;           /* from ferry_malloc */
    bool syncs_memops;        /* CU_POINTER_ATTRIBUTE_SYNC_MEMOPS */
    bool has_unawaited_memop; /* a synchronous copy or memset of it has returned before its end */
};

/* Starts Ferry on the current context's device, or joins it where the program has started it. */
CUresult serving_start(void);
bool serving_has_started(void);
/* Whether anyone has started it, and on which device. Neither starts it. */
bool serving_is_running(void);
int serving_find_device(void);
/* Put these around a reset. No thread starts Ferry in between, and one may stop it. */
void serving_lock(void);
void serving_unlock(void);
void serving_stop(void);

/* These three are valid after serving_start. */
int serving_device(void);
CUcontext serving_context(void);
ferry_stream *serving_hint_stream(void);

/* Whether Ferry is running on a device other than the current context's. */
bool serving_is_elsewhere(void);
/* The same for any context. Valid while Ferry has memory. */
bool serving_context_is_elsewhere(CUcontext asked);
/* Call it before a context ends, since the driver reuses handles. */
void serving_forget_contexts(void);
/* Whether Ferry's memory is the emulated device's, which a GPU cannot reach. */
bool serving_is_emulated(void);
/* Whether any allocation made through a wrapper is live, or kernels use direct memory. */
bool serving_has_memory(void);
size_t serving_bytes_of(enum memory_kind kind);
/* How much of the current context's device Ferry has taken. It does not start Ferry. */
size_t serving_held(void);

/*
 * Direct memory is what the program gets from libferry itself, as the Python package does. No
 * wrapper sees that, so once libferry has used the driver, kernels' arguments are searched for it.
 */
void serving_note_driver_use(void);
bool serving_may_have_direct_memory(void);
/* Does nothing unless that is so. */
void serving_note_arguments(const void *bytes, size_t size);
/* A graph that was built while other memory was served has not been searched, and may have some. */
void serving_note_graph_launch(void);

CUresult serving_allocate(CUdeviceptr *address, size_t size, enum memory_kind kind,
                          CUcontext owner);
CUresult serving_free(CUdeviceptr address);
/* Counts device memory that is served in another way, under a name, as a pool's is counted. */
bool serving_count(const void *name, size_t size);
void serving_uncount(const void *name);
/* Fails silently unless the range is inside one allocation. ferry_malloc's count as managed. */
bool serving_find(CUdeviceptr address, size_t size, struct served *served);
/* These two do nothing to direct memory. */
void serving_set_syncs_memops(CUdeviceptr start, bool syncs);
void serving_note_unawaited_memop(CUdeviceptr start);

/* The id of the latest allocation. Later ones have larger ids. */
unsigned long long serving_last_id(void);
/* Frees the context's allocations up to that id. */
void serving_free_owned(CUcontext owner, unsigned long long last_id);
void serving_change_owner(CUcontext old, CUcontext heir);
size_t serving_bytes_not_owned_by(CUcontext owner);

#endif
