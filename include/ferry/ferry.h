/*
 * Ferry: one pointer for the CPU and the GPU. This is the host API; kernels use ferry/device.h.
 *
 * The first call that needs the runtime starts it. Every call is thread-safe. Allocation returns
 * NULL and sets errno; other calls return 0 or a negative errno value. After any failure,
 * ferry_last_error() names the cause.
 */
#ifndef FERRY_FERRY_H
#define FERRY_FERRY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_API __attribute__((visibility("default")))

/* A location is one of these, or the ordinal of the one device in use: 0, unless it is set. */
#define FERRY_CPU (-1)
#define FERRY_NOWHERE (-2)

typedef enum ferry_access {
    FERRY_READ = 1,
    FERRY_WRITE = 2, /* includes reading */
} ferry_access;

/* The calling thread's latest failure, or "" if it has had none. */
FERRY_API const char *ferry_last_error(void);

/* ---- Memory ---- */

/* Aligned to 64 bytes, and to 256 from that size on. A size of 0 gives a pointer to free. */
FERRY_API void *ferry_malloc(size_t size);
FERRY_API void *ferry_calloc(size_t count, size_t size);
FERRY_API void *ferry_aligned_alloc(size_t alignment, size_t size);
/* Waits for all streams if the data has to move. On failure the old allocation is unchanged. */
FERRY_API void *ferry_realloc(void *ptr, size_t size);
/* Does not wait: work already submitted may go on using the memory. NULL does nothing. */
FERRY_API int ferry_free(void *ptr);
/* Names the allocation around ptr in the trace, if there is one. The first 255 bytes count. */
FERRY_API int ferry_set_label(const void *ptr, const char *label);

/*
 * A system call cannot fault memory in, so hold its buffer on the host while it runs. Kernels reach
 * held memory over the link. Holds nest; release each with the range that acquired it.
 */
FERRY_API int ferry_host_acquire(const void *ptr, size_t size, ferry_access access);
FERRY_API int ferry_host_release(const void *ptr, size_t size);

/* ---- Mapped files ---- */

typedef enum ferry_file_mode {
    FERRY_FILE_READ_ONLY = 1, /* a write by the CPU crashes; one by a kernel is private */
    FERRY_FILE_PRIVATE = 2,   /* writes never reach the file */
    FERRY_FILE_SHARED = 3,    /* changed bytes reach it by the next flush, free or exit */
} ferry_file_mode;

/*
 * Makes a whole file into an allocation, which is read as it is used. For a shared one, ferry_free
 * waits for all streams and for the writes, and leaves it mapped if those fail. A shutdown writes
 * it back too. The child of a fork can read a read-only one.
 */
FERRY_API int ferry_map_file(const char *path, ferry_file_mode mode, void **ptr, size_t *size);
/* Waits for all streams, writes the range's changes, and returns once they are durable. */
FERRY_API int ferry_flush(const void *ptr, size_t size);

/* ---- Streams: work in one runs in order, and streams overlap. NULL is the default stream. ---- */

typedef struct ferry_stream ferry_stream;

FERRY_API int ferry_stream_create(int device, ferry_stream **stream);
/* Adopts a CUstream or cudaStream_t of the primary context. The caller still owns it. */
FERRY_API int ferry_stream_wrap(int device, void *cuda_stream, ferry_stream **stream);
/* Waits for the stream's work first. */
FERRY_API int ferry_stream_destroy(ferry_stream *stream);
/* Both wait, then report any failure of asynchronous work since the last report. */
FERRY_API int ferry_stream_sync(ferry_stream *stream);
FERRY_API int ferry_sync(void);

/* ---- Stream-ordered work. A range must lie inside one allocation. ---- */

/* Defined by FERRY_KERNEL in ferry/device.h; other files declare it with FERRY_DECLARE_KERNEL. */
typedef struct ferry_kernel ferry_kernel;

#ifdef __cplusplus
#define FERRY_DECLARE_KERNEL(name) extern "C" const ferry_kernel name
#else
#define FERRY_DECLARE_KERNEL(name) extern const ferry_kernel name
#endif

/*
 * Copies *args and runs the kernel on as many threads as fill the device, but not many more than
 * max_threads: a GPU rounds up to 256. FERRY_FOR_EACH shares the work out among them.
 */
FERRY_API int ferry_launch(const ferry_kernel *kernel, size_t max_threads, const void *args,
                           ferry_stream *stream);
/* Brings the blocks to the device and writes them there. */
FERRY_API int ferry_memset(void *ptr, int byte, size_t size, ferry_stream *stream);
/*
 * One side may be CUDA device memory or ordinary host memory. With ordinary host memory the call
 * waits for the stream and returns when the copy is done. The ranges must not overlap.
 */
FERRY_API int ferry_memcpy(void *to, const void *from, size_t size, ferry_stream *stream);
/* Moves whole blocks to a device or to FERRY_CPU. Access stays coherent before and during it. */
FERRY_API int ferry_prefetch(const void *ptr, size_t size, int location, ferry_stream *stream);
/*
 * Makes the contents indeterminate, so that the blocks wholly inside need no copying. That includes
 * whatever a launch writes there if, on another stream, it overlaps the discard.
 */
FERRY_API int ferry_discard(void *ptr, size_t size, ferry_stream *stream);

/* ---- Advice: it changes where data lives, never what a program reads. ---- */

typedef enum ferry_advice {
    FERRY_SET_READ_MOSTLY = 1,
    FERRY_UNSET_READ_MOSTLY = 2,
    FERRY_SET_PREFERRED_LOCATION = 3,
    FERRY_UNSET_PREFERRED_LOCATION = 4,
    FERRY_SET_ACCESSED_BY = 5,
    FERRY_UNSET_ACCESSED_BY = 6,
} ferry_advice;

/* Applies to whole CPU pages. Advice that names no location ignores the argument. */
FERRY_API int ferry_advise(const void *ptr, size_t size, ferry_advice advice, int location);

typedef enum ferry_attachment {
    FERRY_ATTACH_GLOBAL = 1,
    FERRY_ATTACH_HOST = 2,
    FERRY_ATTACH_SINGLE = 4,
} ferry_attachment;

/* Says who uses the whole allocation at ptr: any stream, the CPU, or only this stream. */
FERRY_API int ferry_attach(const void *ptr, ferry_attachment attachment, ferry_stream *stream);

/* ---- Queries. Pass sizeof the struct: later versions only append fields. ---- */

typedef struct ferry_range_info {
    void *allocation; /* the start of the allocation that holds the range */
    size_t allocation_size;
    size_t device_bytes;    /* how much of the range has a copy in device memory */
    int read_mostly;        /* 1 if every page has the advice */
    int preferred_location; /* FERRY_NOWHERE if unset or mixed */
    int last_prefetch;      /* the last request, not residency; FERRY_NOWHERE if none or mixed */
    int accessed_by_cpu;    /* 1 if every page has the advice */
    uint32_t accessed_by_devices; /* bit n is set if every page is accessed by device n */
    ferry_attachment attachment;
} ferry_range_info;

FERRY_API int ferry_query(const void *ptr, size_t size, ferry_range_info *info, size_t info_size);

typedef struct ferry_device_info {
    char backend[16]; /* "cuda" or "emulated" */
    char name[112];
    size_t budget;
    size_t block_size;
} ferry_device_info;

FERRY_API int ferry_get_device_info(int device, ferry_device_info *info, size_t info_size);

typedef struct ferry_stats {
    /* Totals since the runtime started. */
    uint64_t bytes_to_device;
    uint64_t bytes_to_host;
    uint64_t cpu_faults;
    uint64_t gpu_faults;    /* table misses, even those served remotely */
    uint64_t evictions;     /* frames taken from one block to make room for another */
    uint64_t remote_blocks; /* times that kernels were told to use a block over the link */
    uint64_t copies;        /* data copies, after merging neighbours */
    uint64_t launches;
    /* Present values. */
    uint64_t allocated_bytes; /* in whole blocks */
    uint64_t device_bytes;
    uint64_t bookkeeping_bytes; /* on the host and the device together */
    /* More totals: for the spill file, after compression, and for mapped files. */
    uint64_t bytes_to_file;
    uint64_t bytes_from_file;
} ferry_stats;

FERRY_API int ferry_get_stats(int device, ferry_stats *stats, size_t stats_size);

/* ---- Settings and shutdown ---- */

/*
 * Sets "backend", "budget", "block_size" or any other setting, in place of its FERRY_* variable.
 * A NULL value goes back to the variable. Fails with -EBUSY while the runtime is up.
 */
FERRY_API int ferry_configure(const char *name, const char *value);
/*
 * Changes the budget until the next shutdown. It does not wait: after a lowering, blocks leave as
 * soon as the work that may be using them lets them, and their memory then goes back to the driver.
 * -EINVAL for less than 8 blocks, and -ENOTSUP without CUDA's virtual memory API.
 */
FERRY_API int ferry_set_budget(int device, size_t bytes);
/*
 * Optional. Waits for all work, then frees every allocation and stream; the next call starts a new
 * runtime. No other thread may be using Ferry or its memory. -EDEADLK inside a launch's bracket.
 */
FERRY_API int ferry_shutdown(void);

#ifdef __cplusplus
}
#endif

#endif
