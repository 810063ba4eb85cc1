/* Files as managed memory. */
#include "api/files.h"

#include "api/pinning.h"
#include "base/descriptors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Flushing ---- */

/* Moves past what has failed, so that as much as possible still reaches the file. */
static void skip_failure(struct flush *flush)
{
    if (flush->recalled < flush->end)
        flush->recalled = flush->end;
    else
        flush->written++;
}

static int write_out(struct runtime *runtime, struct block_range blocks, uint64_t stall_limit)
{
    struct flush flush = {blocks.first, blocks.first, blocks.first, blocks.first, blocks.end};
    struct patience patience = {.length = stall_limit};
    int failure = 0;
    runtime_lock(runtime);
    for (int error; (error = pager_flush(runtime->pager, &flush));) {
        /* The disk is waited for however slow it is. */
        if (runtime->space.tier.moving)
            patience.since = 0;
        if (error == -EAGAIN && runtime_wait_for_copies(runtime, &patience))
            continue;
        failure = error == -EAGAIN ? error_set(EBUSY, "kernels are still running") : error;
        skip_failure(&flush);
    }
    runtime_unlock(runtime);
    return failure;
}

/* The first live mapping that ends after a block. Its `file` is NULL if there is none. */
static struct mapped_file mapping_from(struct runtime *runtime, ferry_block id)
{
    struct allocation allocation;
    pthread_mutex_lock(&runtime->heap_lock);
    const struct mapped_file *file = pool_file_from(runtime, id);
    while (file &&
           !heap_find(&runtime->heap, file->first * runtime->settings.block_size, &allocation))
        file = pool_file_from(runtime, file->end);
    const struct mapped_file found = file ? *file : (struct mapped_file){0};
    pthread_mutex_unlock(&runtime->heap_lock);
    return found;
}

/* Likewise the one that has a block, which may have been freed. */
static struct mapped_file mapping_at(struct runtime *runtime, ferry_block id)
{
    pthread_mutex_lock(&runtime->heap_lock);
    const struct mapped_file *file = pool_file_at(runtime, id);
    const struct mapped_file found = file ? *file : (struct mapped_file){0};
    pthread_mutex_unlock(&runtime->heap_lock);
    return found;
}

int ferry_flush(const void *ptr, size_t size)
{
    DEFER_CANCELLATION;
    struct range range;
    int error = size ? api_find_range(__func__, ptr, size, &range) : 0;
    if (error || !size)
        return error;
    struct runtime *runtime = range.runtime;
    const struct block_range blocks = runtime_blocks_around(runtime, range.offset, size);
    const struct mapped_file mapped = mapping_at(runtime, blocks.first);
    if (!mapped.file)
        return error_set(EINVAL, "%s: %p is not in a mapped file", __func__, ptr);
    if (mapped.mode != FERRY_FILE_SHARED)
        return 0;

    stream_wait(runtime, NULL);
    error = write_out(runtime, blocks, FOREVER);
    return error ? error : store_sync(mapped.file);
}

int files_prepare_free(struct runtime *runtime, const void *ptr)
{
    if (!runtime->pool.open || !api_is_in_arena(runtime, ptr))
        return 0;
    const size_t block_size = runtime->settings.block_size;
    const size_t offset = (size_t)((const char *)ptr - runtime->arena.base);
    const struct mapped_file mapped = mapping_at(runtime, (ferry_block)(offset / block_size));
    if (mapped.mode != FERRY_FILE_SHARED || mapped.first * block_size != offset ||
        mapping_from(runtime, mapped.first).file != mapped.file)
        return 0;
    api_wait_for_all_work(runtime);
    return write_out(runtime, (struct block_range){mapped.first, mapped.end}, FOREVER);
}

/* An exit tries more than once, and must name each file once. */
static int report_loss(struct runtime *runtime, ferry_block first, int error)
{
    pthread_mutex_lock(&runtime->heap_lock);
    struct mapped_file *mapped = pool_file_at(runtime, first);
    if (mapped) {
        error_set(-error, "writes to %s are lost: %s", store_name(mapped->file),
                  ferry_last_error());
        if (!mapped->loss_reported)
            error_print(ferry_last_error());
        mapped->loss_reported = true;
    }
    pthread_mutex_unlock(&runtime->heap_lock);
    return error;
}

int files_write_back(struct runtime *runtime, uint64_t stall_limit)
{
    if (!runtime->pool.open)
        return 0;
    int failure = 0;
    for (struct mapped_file mapped = mapping_from(runtime, 0); mapped.file;
         mapped = mapping_from(runtime, mapped.end)) {
        const struct block_range blocks = {mapped.first, mapped.end};
        const int error =
            mapped.mode == FERRY_FILE_SHARED ? write_out(runtime, blocks, stall_limit) : 0;
        failure = error ? report_loss(runtime, mapped.first, error) : failure;
    }
    return failure;
}

/* ---- Mapping ---- */

static int attach(struct runtime *runtime, const char *path, struct mapped_file *mapped,
                  uint64_t *length)
{
    /* The program may have closed them since Ferry started. */
    descriptors_fill_standard();
    pthread_mutex_lock(&runtime->heap_lock);
    int error = pool_open(runtime);
    pthread_mutex_unlock(&runtime->heap_lock);
    /* Falling back opens the pool too. */
    if (!error || pinning_fall_back(runtime, error))
        error = store_attach(runtime->space.tier.store, path, mapped->mode == FERRY_FILE_SHARED,
                             &mapped->file, length);
    if (error || *length <= runtime->arena.size)
        return error;
    store_detach(mapped->file);
    return error_set(ENOMEM,
                     "cannot map %s: its %" PRIu64 " bytes do not fit in the arena (FERRY_ARENA)",
                     path, *length);
}

static int map_file(const char *path, ferry_file_mode mode, void **ptr, uint64_t *length)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error)
        return error;
    struct mapped_file *mapped = calloc(1, sizeof *mapped);
    if (!mapped)
        return error_no_memory();
    mapped->mode = mode;
    if ((error = attach(runtime, path, mapped, length))) {
        free(mapped);
        return error;
    }

    mapped->length = *length;
    struct allocation allocation;
    error =
        api_allocate(runtime, *length, runtime->settings.block_size, false, mapped, &allocation);
    if (error) {
        store_detach(mapped->file);
        free(mapped);
        return error_set(-error, "cannot map %s (FERRY_ARENA): %s", path, ferry_last_error());
    }
    *ptr = runtime->arena.base + allocation.offset;
    return ferry_set_label(*ptr, path);
}

int ferry_map_file(const char *path, ferry_file_mode mode, void **ptr, size_t *size)
{
    DEFER_CANCELLATION;
    if (!path || !ptr || !size)
        return error_set(EINVAL, "%s: the path or the pointer for a result is NULL", __func__);
    if (mode < FERRY_FILE_READ_ONLY || mode > FERRY_FILE_SHARED)
        return error_set(EINVAL, "%s: unknown mode %d", __func__, (int)mode);
    /* The path may be in managed memory, which a system call cannot fault in. */
    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= PATH_MAX)
        return error_set(ENAMETOOLONG, "%s: the path is too long", __func__);
    uint64_t length = 0;
    const int error = map_file(copy, mode, ptr, &length);
    if (!error)
        *size = length;
    return error;
}
