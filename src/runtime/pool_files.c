/* Which file is mapped at which blocks, in this process and in the child of a fork. */
#include "runtime/runtime.h"

#include <stdlib.h>
#include <sys/mman.h>

struct mapped_file *pool_file_at(const struct runtime *runtime, ferry_block id)
{
    const struct tier *tier = &runtime->space.tier;
    const bool has_file =
        runtime->pool.open && id < runtime->space.capacity && bitset_has(&tier->file_blocks, id);
    return has_file ? tier->blocks[id].file : NULL;
}

struct mapped_file *pool_file_from(const struct runtime *runtime, ferry_block id)
{
    const struct bitset *taken = &runtime->space.tier.file_blocks;
    return runtime->pool.open ? pool_file_at(runtime, bitset_next(taken, id)) : NULL;
}

void pool_release(struct runtime *runtime, ferry_block first)
{
    struct mapped_file *file = pool_file_at(runtime, first);
    if (!file)
        return;
    for (ferry_block id = first; id < file->end; id++)
        bitset_remove(&runtime->space.tier.file_blocks, id);
    store_detach(file->file);
    free(file);
}

/*
 * The child has nothing at the arena's addresses, so it maps the files there itself. It needs no
 * lock: a file is in the table only while its record is whole.
 */
void pool_files_after_fork(const struct runtime *runtime)
{
    for (const struct mapped_file *file = pool_file_from(runtime, 0); file;
         file = pool_file_from(runtime, file->end))
        if (file->mode == FERRY_FILE_READ_ONLY)
            (void)mmap(runtime->arena.base + file->first * runtime->settings.block_size,
                       file->length, PROT_READ, MAP_SHARED | MAP_FIXED,
                       store_descriptor(file->file), 0);
}
