/* Which file is mapped at which blocks, in this process and in the child of a fork. */
#include "runtime/runtime.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The runtime whose read-only files the child of a fork gets. */
static struct runtime *_Atomic bequeathing;

int pool_files_init(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    pool->files = calloc(runtime->table.blocks, sizeof *pool->files);
    return pool->files ? bitset_init(&pool->file_blocks, runtime->table.blocks) : error_no_memory();
}

void pool_files_destroy(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    bequeathing = NULL;
    for (ferry_block id = 0; pool_file_from(pool, id);) {
        id = pool_file_from(pool, id)->first;
        pool_release(runtime, id);
    }
    bitset_destroy(&pool->file_blocks);
    free((void *)pool->files);
    pool->files = NULL;
}

void pool_add_file(struct runtime *runtime, struct mapped_file *file, ferry_block first,
                   ferry_block end)
{
    file->first = first;
    file->end = end;
    for (ferry_block id = first; id < end; id++) {
        runtime->pool.files[id] = file;
        bitset_add(&runtime->pool.file_blocks, id);
    }
    bequeathing = runtime;
}

void pool_release(struct runtime *runtime, ferry_block first)
{
    struct pool *pool = &runtime->pool;
    struct mapped_file *file = pool_file_at(pool, first);
    if (!file)
        return;
    for (ferry_block id = first; id < file->end; id++) {
        bitset_remove(&pool->file_blocks, id);
        pool->files[id] = NULL;
    }
    store_detach(file->file);
    free(file);
}

struct mapped_file *pool_file_at(const struct pool *pool, ferry_block id)
{
    return pool->files && id < pool->file_blocks.capacity ? pool->files[id] : NULL;
}

struct mapped_file *pool_file_from(const struct pool *pool, ferry_block id)
{
    return pool->files ? pool_file_at(pool, bitset_next(&pool->file_blocks, id)) : NULL;
}

bool pool_has_file_at(struct runtime *runtime, size_t offset)
{
    return pool_file_at(&runtime->pool, (ferry_block)(offset / runtime->settings.block_size));
}

size_t pool_bytes_in_use(const struct pool *pool, ferry_block id, size_t block_size)
{
    const struct mapped_file *file = pool->files[id];
    if (!file)
        return block_size;
    const uint64_t rest = file->length - (uint64_t)(id - file->first) * block_size;
    return MIN(round_up(MAX(rest, 1), os_page_size()), block_size);
}

/*
 * The child has nothing at the arena's addresses, so it maps the files there itself. It needs no
 * lock: a file is in the table only while its record is whole.
 */
void pool_files_after_fork(void)
{
    const struct runtime *runtime = atomic_exchange(&bequeathing, NULL);
    if (!runtime)
        return;
    for (const struct mapped_file *file = pool_file_from(&runtime->pool, 0); file;
         file = pool_file_from(&runtime->pool, file->end))
        if (file->mode == FERRY_FILE_READ_ONLY)
            (void)mmap(runtime->arena.base + file->first * runtime->settings.block_size,
                       file->length, PROT_READ, MAP_SHARED | MAP_FIXED,
                       store_descriptor(file->file), 0);
}
