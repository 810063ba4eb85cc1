/* A device made of threads: each queue has one, and a launch adds more to play its warps. */
#include "backend/emulated.h"

#include "backend/backend.h"
#include "base/error.h"
#include "base/host_memory.h"

#include <errno.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WARPS 4
#define TOTAL_BYTES (16 * GIB)

struct emulated {
    struct backend backend;
    void (*wake_host)(void);
    char *frames;
    size_t frames_size, chunk_bytes;
};

/* Copies, a launch, or a mark if it is neither. */
struct task {
    struct task *next;
    size_t copies;
    const ferry_kernel *kernel;
    ferry_view view;
    alignas(64) char payload[]; /* the copies, or the kernel's arguments */
};

struct queue {
    struct emulated *device;
    pthread_t thread;
    _Atomic uint64_t marks;
    _Atomic uint32_t submitted, finished; /* tasks */
    _Atomic uint32_t waiters;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task *head, *tail;
    bool closing;
};

/* ---- Misbehaviour ---- */

static _Atomic uint32_t copies_stalled;
static _Atomic int64_t successes_left;
static _Atomic int64_t failures_wanted;

void emulated_stall_copies(bool stalled)
{
    copies_stalled = stalled;
    os_wake(&copies_stalled);
}

void emulated_fail_copies(uint32_t successes, uint32_t failures)
{
    failures_wanted = 0;
    successes_left = successes;
    failures_wanted = failures;
}

static int misbehave(void)
{
    while (copies_stalled)
        os_wait(&copies_stalled, true, FOREVER);
    const int64_t left = successes_left--;
    return left <= 0 && -left < failures_wanted ? error_set(EIO, "the emulated copy failed") : 0;
}

/* ---- Running tasks ---- */

struct warp {
    const struct task *task;
    uint32_t index;
    pthread_t thread;
    bool has_thread;
};

static void *run_warp(void *argument)
{
    const struct warp *warp = argument;
    ferry_view view = warp->task->view;
    view.thread = warp->index;
    warp->task->kernel->emulate(&view, warp->task->payload);
    return NULL;
}

static void run_kernel(const struct task *task)
{
    struct warp warps[WARPS];
    const uint32_t count = task->view.threads;
    for (uint32_t index = 0; index < count; index++) {
        struct warp *warp = &warps[index];
        *warp = (struct warp){.task = task, .index = index};
        warp->has_thread = index && !os_start_thread(&warp->thread, "ferry-warp", run_warp, warp);
    }
    for (struct warp *warp = warps; warp < warps + count; warp++) {
        if (warp->has_thread)
            pthread_join(warp->thread, NULL);
        else
            run_warp(warp);
    }
}

/* Kernels use table words while they are copied, so a copy must not tear them. */
static void run_copy(const struct copy *copy)
{
    if (copy->size >= 64 * KIB) {
        memcpy(copy->to, copy->from, copy->size);
    } else if (((uintptr_t)copy->to | (uintptr_t)copy->from | copy->size) % 8 == 0) {
        for (size_t word = 0; word < copy->size / 8; word++)
            ((_Atomic uint64_t *)copy->to)[word] = ((const _Atomic uint64_t *)copy->from)[word];
    } else {
        for (size_t word = 0; word < copy->size / 4; word++)
            ((_Atomic uint32_t *)copy->to)[word] = ((const _Atomic uint32_t *)copy->from)[word];
    }
}

static void run_task(struct queue *queue, const struct task *task)
{
    for (size_t index = 0; index < task->copies; index++)
        run_copy((const struct copy *)task->payload + index);
    if (task->kernel)
        run_kernel(task);
    if (!task->kernel && !task->copies) {
        queue->marks++;
        queue->device->wake_host();
    }
}

static void *run_queue(void *argument)
{
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (queue->head || !queue->closing) {
        struct task *task = queue->head;
        if (!task) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        queue->head = task->next;
        pthread_mutex_unlock(&queue->lock);
        run_task(queue, task);
        free(task);
        queue->finished++;
        if (queue->waiters)
            os_wake(&queue->finished);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static int submit(struct queue *queue, const struct task *header, const void *payload, size_t size)
{
    backend_assert_unlocked();
    struct task *task = aligned_alloc(64, round_up(sizeof *task + size, 64));
    if (!task)
        return error_no_memory();
    *task = *header;
    if (size)
        memcpy(task->payload, payload, size);

    pthread_mutex_lock(&queue->lock);
    *(queue->head ? &queue->tail->next : &queue->head) = task;
    queue->tail = task;
    queue->submitted++;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
    return 0;
}

/* ---- Queues ---- */

static int create_queue(struct backend *backend, enum queue_kind kind, void *native,
                        struct queue **created)
{
    if (kind == QUEUE_KIND_WRAPPED && native)
        return error_set(ENOTSUP, "the emulated device cannot adopt a CUDA stream");
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return error_no_memory();
    *queue = (struct queue){.device = (struct emulated *)backend,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    const int error = os_start_thread(&queue->thread, "ferry-queue", run_queue, queue);
    if (error)
        free(queue);
    else
        *created = queue;
    return error;
}

static void destroy_queue(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closing = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    free(queue);
}

static void *native_queue(struct queue *queue)
{
    (void)queue;
    return NULL;
}

static int copy(struct queue *queue, enum copy_kind kind, const struct copy *copies, size_t count)
{
    (void)kind;
    const int error = misbehave();
    return error ? error
                 : submit(queue, &(struct task){.copies = count}, copies, count * sizeof *copies);
}

static int launch(struct queue *queue, const ferry_kernel *kernel, size_t max_threads,
                  const ferry_view *view, const void *args)
{
    struct task task = {.kernel = kernel, .view = *view};
    task.view.threads = (uint32_t)MIN(max_threads, WARPS);
    task.view.wake_host = queue->device->wake_host;
    return submit(queue, &task, args, kernel->args_size);
}

/* Without the lock, which the queue would need while a signal handler waited for it. */
static int wait_for_queue(struct queue *queue)
{
    backend_assert_unlocked();
    const uint32_t submitted = queue->submitted;
    queue->waiters++;
    for (uint32_t finished; (int32_t)(submitted - (finished = queue->finished)) > 0;)
        os_wait(&queue->finished, finished, FOREVER);
    queue->waiters--;
    return 0;
}

static int mark(struct queue *queue)
{
    if (submit(queue, &(struct task){0}, NULL, 0) != 0) {
        wait_for_queue(queue);
        queue->marks++;
    }
    return 0;
}

static int poll_queue(struct queue *queue, uint64_t *marks)
{
    *marks = queue->marks;
    return 0;
}

/* ---- Plain launches. The CPU plays the kernel, which has ended when its bracket does. ---- */

static int map_host(struct backend *backend, void *address, size_t size)
{
    (void)backend;
    (void)address;
    (void)size;
    return 0;
}

static int unmap_host(struct backend *backend, void *address)
{
    return map_host(backend, address, 0);
}

static const struct mapper mapper = {.map_host = map_host, .unmap_host = unmap_host};

/* ---- Chunks. A frame without one is out of reach, as on a GPU. ---- */

static _Atomic size_t device_bytes;

size_t emulated_device_bytes(void)
{
    return device_bytes;
}

static int open_chunks(struct backend *backend, size_t size, void **frames)
{
    struct emulated *device = (struct emulated *)backend;
    *frames = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*frames == MAP_FAILED)
        return error_from_errno("cannot reserve addresses for frames");
    device->frames = *frames;
    device->frames_size = size;
    return 0;
}

static void close_chunks(struct backend *backend)
{
    struct emulated *device = (struct emulated *)backend;
    munmap(device->frames, device->frames_size);
    device_bytes -= device->chunk_bytes;
    device->chunk_bytes = 0;
}

static int make_chunks(struct backend *backend, size_t offset, size_t size, size_t chunk_size)
{
    struct emulated *device = (struct emulated *)backend;
    (void)chunk_size;
    backend_assert_unlocked();
    if (mprotect(device->frames + offset, size, PROT_READ | PROT_WRITE) != 0)
        return error_from_errno("cannot allocate device memory");
    device->chunk_bytes += size;
    device_bytes += size;
    return 0;
}

static void give_back(struct backend *backend, size_t offset, size_t size)
{
    struct emulated *device = (struct emulated *)backend;
    (void)madvise(device->frames + offset, size, MADV_DONTNEED);
    (void)mprotect(device->frames + offset, size, PROT_NONE);
    device->chunk_bytes -= size;
    device_bytes -= size;
}

static size_t available(struct backend *backend)
{
    return backend->total_bytes - MIN(backend->total_bytes, device_bytes);
}

static const struct chunks chunks = {open_chunks, close_chunks, make_chunks, give_back, available};

/* ---- The device. It answers to any ordinal. ---- */

static int open_device(struct backend **backend, const struct backend_options *options)
{
    struct emulated *device = calloc(1, sizeof *device);
    if (!device)
        return error_no_memory();
    device->wake_host = options->wake_host;
    device->backend = (struct backend){
        .ops = &backend_emulated,
        .chunks = &chunks,
        .mapper = &mapper,
        .device_name = "emulated device",
        .total_bytes = TOTAL_BYTES,
        .default_budget = 256 * MIB,
        /* Nothing is pinned, so a sparse allocation may exceed the machine's memory. */
        .default_arena = MAX(host_memory_usable(), 256 * GIB),
        .pin_limit = options->pin_limit,
        /* Long enough to outlast a busy machine's scheduling delays. */
        .patience_ns = 400 * MILLISECOND,
        .tick_shift = 16,
    };
    if (!options->pin_limit && options->disabled & FEATURE_LARGE_PINNED)
        device->backend.pin_limit = EMULATED_PIN_LIMIT;
    *backend = &device->backend;
    return 0;
}

static void close_device(struct backend *backend)
{
    free(backend);
}

static int identify(struct backend *backend, char *name, size_t size)
{
    (void)snprintf(name, size, "%s", backend->ops->name);
    return 0;
}

static int allocate(struct backend *backend, size_t size, void **memory)
{
    (void)backend;
    *memory = os_reserve(size);
    return *memory ? 0 : -ENOMEM;
}

static void release(struct backend *backend, void *memory, size_t size)
{
    (void)backend;
    os_unreserve(memory, size);
}

static int allocate_device(struct backend *backend, size_t size, void **memory)
{
    const int error = allocate(backend, size, memory);
    device_bytes += error ? 0 : size;
    return error;
}

static void free_device(struct backend *backend, void *memory, size_t size)
{
    device_bytes -= memory ? size : 0;
    release(backend, memory, size);
}

static bool is_device_memory(struct backend *backend, const void *ptr)
{
    (void)backend;
    (void)ptr;
    return false;
}

const struct backend_ops backend_emulated = {
    .name = "emulated",
    .open = open_device,
    .close = close_device,
    .identify = identify,
    .allocate_device = allocate_device,
    .free_device = free_device,
    .allocate_mapped = allocate,
    .free_mapped = release,
    .is_device_memory = is_device_memory,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .native_queue = native_queue,
    .copy = copy,
    .launch = launch,
    .mark = mark,
    .poll = poll_queue,
    .wait = wait_for_queue,
};
