/*
 * A device, as the runtime needs it: memory, and queues that copy and run kernels. All calls are
 * thread-safe, except that one thread at a time may add work to a queue.
 */
#ifndef BACKEND_BACKEND_H
#define BACKEND_BACKEND_H

#include "backend/features.h"
#include "base/os.h"
#include "work/ledger.h"

#include <ferry/detail/table.h>

#include <assert.h>

/* What the emulated device can pin if FEATURE_LARGE_PINNED is switched off. */
#define EMULATED_PIN_LIMIT (480 * MIB)
/* The largest arena without FEATURE_LARGE_RESERVATIONS. */
#define SMALL_ARENA_LIMIT (16 * GIB)

struct queue;

enum queue_kind {
    QUEUE_KIND_OWN,     /* synchronises with nothing else */
    QUEUE_KIND_WRAPPED, /* the program's CUDA stream, or its default one */
};

enum copy_kind {
    COPY_DATA,
    COPY_WORDS, /* to the device, of a few 32-bit words, whose source may be read at once */
};

struct copy {
    void *to;
    const void *from;
    size_t size;
};

struct backend {
    const struct backend_ops *ops;
    const struct chunks *chunks; /* NULL if frames can only be had all at once, and for good */
    const struct mapper *mapper; /* NULL if the device cannot run plain launches */
    char device_name[112];
    /* The driver's that are in use. One that the driver turns out to refuse is taken away. */
    _Atomic unsigned features;
    bool compresses;   /* the chunks so far are compressible */
    size_t free_bytes; /* of device memory, on opening, or 0 if that is not known */
    size_t total_bytes;
    size_t default_budget;
    size_t default_arena;
    size_t arena_limit; /* or 0 for none */
    size_t pin_limit;   /* the most that can be pinned, or 0 if no limit is known */
    atomic_bool has_refused_pinning;
    uint64_t patience_ns; /* how long a warp waits for the host */
    uint32_t tick_shift;  /* see ferry_view */
    /* Nothing wakes the host when this device finishes or misses, so it has to poll. */
    bool needs_polling;
};

struct backend_options {
    int ordinal;
    unsigned disabled;       /* features */
    bool compress;           /* asks for compressible frames */
    void (*wake_host)(void); /* called when work completes */
    size_t pin_limit;        /* or 0 for none but the system's */
};

struct backend_ops {
    const char *name;
    /* Fails with -ENODEV if there is no such device. */
    int (*open)(struct backend **backend, const struct backend_options *options);
    void (*close)(struct backend *backend);
    /* Writes a line about the device and its driver, for people. May be NULL. */
    void (*write_details)(struct backend *backend, char *text, size_t size);
    /* Writes a file name that is the same in every process, and is this device's alone. */
    int (*identify)(struct backend *backend, char *name, size_t size);
    /* Called by each thread of Ferry's own that uses the device. May be NULL. */
    void (*adopt_thread)(struct backend *backend);

    /* Both are zeroed. Mapped memory is on the host, at the same address for the device. */
    int (*allocate_device)(struct backend *backend, size_t size, void **memory);
    void (*free_device)(struct backend *backend, void *memory, size_t size);
    int (*allocate_mapped)(struct backend *backend, size_t size, void **memory);
    void (*free_mapped)(struct backend *backend, void *memory, size_t size);
    /* NULL for a device that can reach any host memory. */
    int (*pin)(struct backend *backend, void *memory, size_t size);
    void (*unpin)(struct backend *backend, void *memory);
    bool (*is_device_memory)(struct backend *backend, const void *ptr);

    int (*create_queue)(struct backend *backend, enum queue_kind kind, void *native,
                        struct queue **queue);
    void (*destroy_queue)(struct queue *queue);
    void *(*native_queue)(struct queue *queue);
    /* Points a wrapped queue at a stream that may be gone after the next mark. NULL without a GPU.
     */
    void (*borrow)(struct queue *queue, void *native);

    /* The copies follow earlier work, in any order among themselves. */
    int (*copy)(struct queue *queue, enum copy_kind kind, const struct copy *copies, size_t count);
    int (*launch)(struct queue *queue, const ferry_kernel *kernel, size_t max_threads,
                  const ferry_view *view, const void *args);
    /* Marks are counted from 1. One that fails still counts, once the work before it has ended. */
    int (*mark)(struct queue *queue);
    /* How many marks the queue has passed. Work that failed has passed, and gives an error. */
    int (*poll)(struct queue *queue, uint64_t *marks);
    /* Waits for all the work so far, whoever submitted it. */
    int (*wait)(struct queue *queue);
    /* Whether that wait would end at once. Only for a device that needs polling. */
    int (*is_drained)(struct queue *queue, bool *drained);
};

/* The least memory that a chunk can have, and the size of a frame that can be mapped. */
#define GRANULE (2 * MIB)

/* The memory behind frames. Offsets are from the first frame. One thread at a time may use it. */
struct chunks {
    /* The one range of addresses for frames. Closing it gives back all its chunks. */
    int (*open)(struct backend *backend, size_t size, void **frames);
    void (*close)(struct backend *backend);
    /* Makes all the chunks, or none. Their contents are undefined. */
    int (*make)(struct backend *backend, size_t offset, size_t size, size_t chunk_size);
    void (*give_back)(struct backend *backend, size_t offset, size_t size);
    /* How much the driver says that it could give now, or 0. */
    size_t (*available)(struct backend *backend);
};

/* Decides what the device finds at the arena's addresses. */
struct mapper {
    /* This group is NULL for a device that shares the CPU's addresses, and so can map no frames. */
    int (*reserve)(struct backend *backend, size_t size, size_t alignment, void **address);
    void (*unreserve)(struct backend *backend, void *address, size_t size);
    /* Whole chunks, one after another. All or none. */
    int (*map_frames)(struct backend *backend, char *address, const uint32_t *frames, size_t count);
    int (*unmap_frames)(struct backend *backend, void *address, size_t count);

    /* The CPU must be able to write the range during this call. Unmapping waits for kernels. */
    int (*map_host)(struct backend *backend, void *address, size_t size);
    int (*unmap_host)(struct backend *backend, void *address);

    /* These two are NULL for a device whose plain work has ended when it is submitted. */

    /* Marks the work so far on a CUDA stream. If it waits for that instead, it sets neither. */
    int (*mark)(struct backend *backend, void *stream, struct timeline **timeline, uint64_t *mark);
    /* Brings those timelines up to date, and sets *any if one moves. Failed work has ended. */
    int (*poll)(struct backend *backend, bool *any);
};

/* Set while the thread has the runtime's lock. Any call may wait for a kernel that needs that. */
extern _Thread_local bool backend_is_off_limits __attribute__((tls_model("initial-exec")));

static inline void backend_assert_unlocked(void)
{
    assert(!backend_is_off_limits && "invariant 10");
}

extern const struct backend_ops backend_cuda;
extern const struct backend_ops backend_emulated;

#endif
