/* Allocation and free. */
#include "api/files.h"

#include "base/size.h"

#include <errno.h>
#include <string.h>

/* How long an allocation that does not fit waits for kernels to finish with freed memory. */
#define FREED_MEMORY_WAIT_NS (5 * SECOND)

static void *fail(int error)
{
    errno = -error;
    return NULL;
}

/* ---- Allocation ---- */

int api_allocate(struct runtime *runtime, size_t size, size_t alignment, unsigned flags,
                 struct mapped_file *file, struct allocation *allocation)
{
    for (uint64_t deadline = 0;;) {
        struct heap *heap = &runtime->heap;
        pthread_mutex_lock(&runtime->heap_lock);
        heap_reap(heap, runtime->ledger.finished);
        heap->floor = file ? pool_floor(runtime) : 0;
        runtime->pool.adopting = file;
        const int error = heap_allocate(heap, size, alignment, flags, allocation);
        runtime->pool.adopting = NULL;
        if (error)
            operands_free_buffers(runtime);
        const bool room_is_coming = heap->freed || heap->delayed || heap->floor;
        heap->floor = 0;
        pthread_mutex_unlock(&runtime->heap_lock);
        if (!error || !room_is_coming || (deadline && os_now() > deadline))
            return error;

        deadline = deadline ? deadline : os_now() + FREED_MEMORY_WAIT_NS;
        service_wake();
        runtime_lock(runtime);
        runtime_wait(runtime);
        runtime_unlock(runtime);
    }
}

/* Not inlined, so that the quick way needs no stack frame. */
__attribute__((noinline)) static void *allocate_from_heap(size_t size, size_t alignment,
                                                          unsigned flags)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    struct allocation allocation;
    int error = api_runtime(&runtime);
    if (error)
        return fail(error);
    if (MAX(size, alignment) > runtime->arena.size)
        return fail(error_set(ENOMEM, "cannot allocate %s: the size is too large for the %s arena",
                              size_format(MAX(size, alignment)).text,
                              size_format(runtime->arena.size).text));
    error = api_allocate(runtime, size, alignment, flags, NULL, &allocation);
    if (error)
        return fail(error);

    char *ptr = runtime->arena.base + allocation.offset;
    if ((flags & HEAP_ZEROED) && allocation.shared)
        memset(ptr, 0, size);
    return ptr;
}

static inline void *allocate(size_t size, size_t alignment, bool zeroed)
{
    struct cache *cache = MAX(size, alignment) <= CACHE_LARGEST ? cache_enter() : NULL;
    if (cache) {
        /* The class of a multiple of the alignment has that alignment. */
        void *ptr = (void *)cache_lend(cache, (MAX(size, 1) + alignment - 1) & -alignment);
        cache_leave(cache);
        if (ptr)
            return zeroed ? memset(ptr, 0, size) : ptr;
    }
    return allocate_from_heap(size, alignment, zeroed ? HEAP_ZEROED : 0);
}

void *ferry_malloc(size_t size)
{
    return allocate(size, 1, false);
}

void *ferry_calloc(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return fail(error_set(
            ENOMEM, "cannot allocate %zu objects of %zu bytes: the size overflows", count, size));
    return allocate(total, 1, true);
}

void *ferry_aligned_alloc(size_t alignment, size_t size)
{
    if (!is_power_of_two(alignment))
        return fail(
            error_set(EINVAL, "%s: the alignment %zu is not a power of two", __func__, alignment));
    return allocate(size, alignment, false);
}

/* ---- Free ---- */

/* With the heap's lock. */
static int find_start(const char *call, struct runtime *runtime, const void *ptr,
                      struct allocation *allocation)
{
    const int error = api_find_allocation(call, runtime, ptr, allocation);
    if (!error && allocation->is_committed)
        return error_set(EINVAL, "%s: %p was mapped by cuMemMap, so only cuMemUnmap frees it", call,
                         ptr);
    if (!error && ptr != runtime->arena.base + allocation->offset)
        return error_set(EINVAL, "%s: %p is inside an allocation, not at its start (%p)", call, ptr,
                         (void *)(runtime->arena.base + allocation->offset));
    return error;
}

/* Advice on a page that it shares with live objects stays. */
static void forget_small_object_advice(struct runtime *runtime, const struct allocation *object)
{
    const size_t page = os_page_size();
    const size_t end = object->offset + object->size;
    struct advice_map *advice = &runtime->space.advice;
    runtime_lock(runtime);
    advice_set(advice, round_up(object->offset, page), round_down(end, page), ADVICE_FIELDS, 0);
    advice_set(advice, object->offset, end, ADVICE_ATTACHMENT, 0);
    runtime_unlock(runtime);
}

__attribute__((noinline)) static int free_to_heap(const char *call, void *ptr)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    struct allocation allocation;
    int error = ptr ? api_runtime(&runtime) : 0;
    if (!ptr || error || (error = files_prepare_free(runtime, ptr)))
        return error;

    pthread_mutex_lock(&runtime->heap_lock);
    const uint64_t begun = runtime->ledger.begun;
    const uint64_t finished = runtime->ledger.finished;
    error = find_start(call, runtime, ptr, &allocation);
    if (!error && allocation.shared && runtime->space.advice.count)
        forget_small_object_advice(runtime, &allocation);
    if (!error)
        error = heap_free(&runtime->heap, &allocation, begun > finished ? begun : 0);
    heap_reap(&runtime->heap, finished);
    /* Nobody looks for the end of plain work unless asked. */
    if (runtime->heap.delayed)
        service_wake();
    pthread_mutex_unlock(&runtime->heap_lock);
    return error;
}

int ferry_free(void *ptr)
{
    struct cache *cache = cache_enter();
    if (cache) {
        const struct runtime *runtime = cache->view.context;
        const bool freed =
            ledger_is_empty(&runtime->ledger) && cache_take_back(cache, (uintptr_t)ptr);
        cache_leave(cache);
        if (freed)
            return 0;
    }
    return free_to_heap(__func__, ptr);
}

/* ---- Resizing ---- */

/* An attachment is to a whole allocation, so it follows the end. */
static void resize_attachment(struct runtime *runtime, const struct allocation *old, size_t size)
{
    struct advice_map *advice = &runtime->space.advice;
    runtime_lock(runtime);
    const struct advice first = advice_any(advice, old->offset, old->offset + 1);
    advice_set(advice, old->offset + MIN(size, old->size), old->offset + MAX(size, old->size),
               ADVICE_ATTACHMENT, size > old->size ? first.field[ADVICE_ATTACHMENT] : 0);
    runtime_unlock(runtime);
}

/* Returns -EAGAIN if it would have to move. */
static int resize_in_place(struct runtime *runtime, void *ptr, size_t size, struct allocation *old)
{
    static const char call[] = "ferry_realloc";
    pthread_mutex_lock(&runtime->heap_lock);
    heap_reap(&runtime->heap, runtime->ledger.finished);
    int error = find_start(call, runtime, ptr, old);
    if (!error && pool_file_at(runtime, (ferry_block)(old->offset / runtime->settings.block_size)))
        error = error_set(EINVAL, "%s: %p is a mapped file, which cannot be resized", call, ptr);
    if (!error && !heap_resize(&runtime->heap, old, size))
        error = -EAGAIN;
    if (!error && !old->shared && runtime->space.advice.count)
        resize_attachment(runtime, old, size);
    heap_reap(&runtime->heap, runtime->ledger.finished);
    pthread_mutex_unlock(&runtime->heap_lock);
    return error;
}

static bool may_have_data(struct runtime *runtime, size_t offset)
{
    runtime_lock(runtime);
    const bool has_data =
        pager_may_have_data(runtime->pager, (ferry_block)(offset / runtime->settings.block_size));
    runtime_unlock(runtime);
    return has_data;
}

/* Copies a range within one block, apart from the pages that are known to be untouched. */
static void copy_pages(const struct runtime *runtime, char *to, size_t start, size_t end)
{
    const struct arena *arena = &runtime->arena;
    const size_t page = os_page_size();
    /* The read brings back what kernels wrote, so that the host's pages tell the whole story. */
    (void)*(volatile const char *)&arena->base[start];
    /* Unless it went to a slot, and a block may become pooled at any time. */
    if (runtime->space.tier.takes_all || end - start <= page) {
        memcpy(to, arena->base + start, end - start);
        return;
    }
    for (size_t at = start, next; (at = arena_next_touched(arena, at, end)) < end; at = next) {
        next = MIN(round_down(at, page) + page, end);
        memcpy(to + (at - start), arena->base + at, next - at);
    }
}

static void *move(struct runtime *runtime, const struct allocation *old, size_t size)
{
    /* Untouched zeros are not copied, so the new place must start with its own. */
    char *moved = allocate_from_heap(
        size, 1, (old->zeroed ? HEAP_ZEROED : 0) | (size > old->size ? HEAP_GROWING : 0));
    const size_t end = old->offset + MIN(size, old->size);
    for (size_t start = old->offset, next; moved && start < end; start = next) {
        next = MIN(start + runtime->settings.block_size, end);
        if (may_have_data(runtime, start))
            copy_pages(runtime, moved + (start - old->offset), start, next);
    }
    if (moved)
        (void)ferry_free(runtime->arena.base + old->offset);
    return moved;
}

void *ferry_realloc(void *ptr, size_t size)
{
    DEFER_CANCELLATION;
    if (!ptr)
        return ferry_malloc(size);
    struct runtime *runtime;
    struct allocation old;
    int error = api_runtime(&runtime);
    if (error)
        return fail(error);

    error = resize_in_place(runtime, ptr, size, &old);
    if (error == -EAGAIN) {
        /* What is in the way may be freed memory that only waits for kernels to end. */
        stream_wait(runtime, NULL);
        error = resize_in_place(runtime, ptr, size, &old);
    }
    if (error == -EAGAIN)
        return move(runtime, &old, size);
    return error ? fail(error) : ptr;
}
