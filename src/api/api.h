/* What the public calls share: finding the runtime, and checking their arguments. */
#ifndef API_API_H
#define API_API_H

#include "api/pinning.h"
#include "api/sharing.h"
#include "base/cancel.h"
#include "runtime/launch.h"

/* Starts the runtime if it is not up. */
int api_runtime(struct runtime **runtime);
/* NULL if it is not. */
struct runtime *api_running(void);
/* For all streams, and for host functions too, unless it is called from one. */
void api_wait_for_all_work(struct runtime *runtime);
/* Undoes the device's mappings of the blocks. -EBUSY if running work keeps one for too long. */
int api_unmap(struct runtime *runtime, struct block_range blocks);
/* Once it is up. */
void api_admit_early_host_functions(struct runtime *runtime);

/* `call` is the public function's name, for the message. */
int api_check_device(const char *call, int device);
int api_check_location(const char *call, int location);
/* Replaces NULL with the default stream. */
int api_check_stream(const char *call, struct runtime *runtime, ferry_stream **stream);

struct range {
    struct runtime *runtime;
    size_t offset, size;
    struct allocation allocation;
};

/* Starts the runtime, and checks that the range lies inside one live allocation. */
int api_find_range(const char *call, const void *ptr, size_t size, struct range *range);
/* With the heap's lock. */
int api_find_allocation(const char *call, struct runtime *runtime, const void *ptr,
                        struct allocation *allocation);
bool api_is_in_arena(const struct runtime *runtime, const void *ptr);

/* Arguments may be in managed memory, where a fault under a lock or in CUDA cannot be served. */
struct copied_args {
    _Alignas(64) char bytes[4096];
    size_t size;
};

/* Copies as much as fits. `args` may be NULL. */
void api_copy_args(struct copied_args *copied, const void *args, size_t size);

/* Copies a struct out to a caller who may know fewer of its fields, or more. */
int api_copy_out(const char *call, void *to, size_t to_size, const void *from, size_t from_size);

/* Waits a while for freed room if need be. `file` is what the blocks will hold, or NULL. */
int api_allocate(struct runtime *runtime, size_t size, size_t alignment, unsigned flags,
                 struct mapped_file *file, struct allocation *allocation);

#endif
