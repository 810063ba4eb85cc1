/* What the CUDA backend's files share. */
#ifndef BACKEND_CUDA_DEVICE_H
#define BACKEND_CUDA_DEVICE_H

#include "backend/backend.h"
#include "backend/cuda_driver.h"
#include "kernels/builtin.h"

struct loaded_kernel {
    CUfunction function;
    int groups_per_multiprocessor;
};

struct cuda_chunk {
    CUmemGenericAllocationHandle handle;
    size_t size;
};

struct cuda_device {
    struct backend backend;
    int ordinal;
    CUdevice device;
    CUcontext context;
    CUstream setup_stream;
    int multiprocessors;
    CUmodule module;
    struct loaded_kernel builtins[BUILTIN_KERNELS][2]; /* lean, and with extras */

    CUdeviceptr frames;
    size_t granule_count;
    struct cuda_chunk *chunks; /* for each granule: the one that starts there, if any */
    pthread_mutex_t marks_lock;
    struct plain_stream *plain_streams; /* only ever added to, at the front */
};

static inline struct cuda_device *cuda_device_of(struct backend *backend)
{
    return (struct cuda_device *)backend;
}

/* What a thread had before cuda_enter. */
struct cuda_caller {
    CUcontext context;
    CUstreamCaptureMode capture_mode;
};

/* Makes the primary context current, and the thread's capture mode relaxed, until cuda_leave. */
struct cuda_caller cuda_enter(const struct cuda_device *device);
/* A thread that had no context keeps ours, as it would after any CUDA runtime call. */
void cuda_leave(const struct cuda_device *device, struct cuda_caller previous);

/* Unless a thread is in the relaxed mode, its calls break the program's graph captures. */
void cuda_exchange_capture_mode(CUstreamCaptureMode *mode);

/* Runs one driver call in the primary context, and gives 0 or a Ferry error. */
#define CUDA_CALL(device, doing, call)                                                             \
    __extension__({                                                                                \
        const struct cuda_caller previous = cuda_enter(device);                                    \
        const CUresult result = cuda.call;                                                         \
        cuda_leave(device, previous);                                                              \
        cuda_check(result, doing);                                                                 \
    })

/* For tidying up, whose failure must not replace the message of the one that led to it. */
#define CUDA_TIDY(device, call)                                                                    \
    do {                                                                                           \
        const struct cuda_caller previous = cuda_enter(device);                                    \
        (void)cuda.call;                                                                           \
        cuda_leave(device, previous);                                                              \
    } while (0)

/* Makes host memory reachable by the device, at the same address. */
int cuda_register(struct cuda_device *device, void *memory, size_t size);

/* Fills in the backend's features, and the limits that follow. The context must be current. */
void cuda_find_features(struct cuda_device *device, const struct backend_options *options);
void cuda_write_details(struct backend *backend, char *text, size_t size);

/* What a frame of the mapper's is made of. */
CUmemAllocationProp cuda_frame_properties(const struct cuda_device *device, bool compressible);
extern const struct chunks cuda_chunks;
extern const struct mapper cuda_mapper;

int cuda_mark_plain(struct backend *backend, void *native, struct timeline **timeline,
                    uint64_t *mark);
int cuda_poll_plain(struct backend *backend, bool *any);
/* The context must be current. */
void cuda_destroy_plain_marks(struct cuda_device *device);

int cuda_create_queue(struct backend *backend, enum queue_kind kind, void *native,
                      struct queue **created);
void cuda_destroy_queue(struct queue *queue);
void *cuda_native_queue(struct queue *queue);
void cuda_borrow(struct queue *queue, void *native);
int cuda_copy(struct queue *queue, enum copy_kind kind, const struct copy *copies, size_t count);
int cuda_launch(struct queue *queue, const ferry_kernel *kernel, size_t max_threads,
                const ferry_view *view, const void *args);
int cuda_mark(struct queue *queue);
int cuda_poll(struct queue *queue, uint64_t *marks);
int cuda_wait(struct queue *queue);
int cuda_is_drained(struct queue *queue, bool *drained);

#endif
