/* Carrying out what the host tier asks for, and telling it what the store has done. */
#include "runtime/runtime.h"

#include <string.h>
#include <sys/mman.h>

static char *slot_address(const struct runtime *runtime, uint32_t slot)
{
    return runtime->pool.window.pool + slot * runtime->settings.block_size;
}

static int map_slot(void *context, ferry_block id, uint32_t slot)
{
    struct runtime *runtime = context;
    const size_t size = runtime->settings.block_size;
    char *address = runtime->arena.base + id * size;
    pthread_mutex_lock(&runtime->protect_lock);
    const int error = slot == NO_SLOT
                          ? os_map_file(address, size, PROT_NONE, runtime->arena.file, id * size)
                          : os_map_file(address, size, PROT_NONE, runtime->pool.file, slot * size);
    pthread_mutex_unlock(&runtime->protect_lock);
    return error;
}

static void clear_slot(void *context, uint32_t slot)
{
    const struct runtime *runtime = context;
    memset(slot_address(runtime, slot), 0, runtime->settings.block_size);
}

static uint64_t offset_in(const struct runtime *runtime, const struct mapped_file *mapped,
                          ferry_block id)
{
    return (id - mapped->first) * runtime->settings.block_size;
}

static void add_move(void *context, const struct tier_move *move)
{
    struct runtime *runtime = context;
    struct pool *pool = &runtime->pool;
    const struct mapped_file *mapped = move->file;
    const size_t size = runtime->settings.block_size;
    struct store_request *request = &pool->requests[move->slot];
    *request = (struct store_request){
        .operation = move->write ? STORE_WRITE : STORE_READ,
        .block = move->block,
        .file = mapped ? mapped->file : NULL,
        .offset = mapped ? offset_in(runtime, mapped, move->block) : 0,
        .buffer = slot_address(runtime, move->slot),
        .unused = size - pool_bytes_in_use(pool, move->block, size),
        .urgent = move->urgent,
    };
    *(pool->gathered ? pool->gathered_end : &pool->gathered) = request;
    pool->gathered_end = &request->next;
}

static void submit_moves(void *context)
{
    struct pool *pool = &((struct runtime *)context)->pool;
    if (pool->gathered)
        store_submit(pool->store, pool->gathered);
    pool->gathered = NULL;
}

static void forget_block(void *context, ferry_block id)
{
    const struct runtime *runtime = context;
    const struct mapped_file *mapped = runtime->pool.files[id];
    if (mapped && mapped->mode == FERRY_FILE_SHARED)
        store_forget_twin(mapped->file, offset_in(runtime, mapped, id));
    else
        store_forget(runtime->pool.store, id);
}

void pool_finish_moves(void *context, struct store_request *requests)
{
    struct runtime *runtime = context;
    runtime_lock(runtime);
    for (struct store_request *request = requests, *next; request; request = next) {
        /* Finishing a move may start another with the same request. */
        const struct store_request done = *request;
        next = done.next;
        tier_finish_move(&runtime->space, done.block, done.error ? done.message : NULL,
                         done.file_bytes);
    }
    if (!runtime->service.stopping)
        pager_plan_host(runtime->pager);
    const bool faults_wait = runtime->service.unanswered;
    runtime_unlock_quietly(runtime);
    service_wake();
    if (faults_wait)
        service_wake_standby();
}

struct tier_port pool_port(struct runtime *runtime)
{
    return (struct tier_port){map_slot, clear_slot, add_move, submit_moves, forget_block, runtime};
}
