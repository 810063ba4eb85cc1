/* Carrying out what the host tier asks for, and telling it what the store has done. */
#include "runtime/runtime.h"
#include "store/queue.h"

#include <sys/mman.h>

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

static uint64_t offset_in(const struct runtime *runtime, const struct mapped_file *mapped,
                          ferry_block id)
{
    return (id - mapped->first) * runtime->settings.block_size;
}

static void submit_moves(void *context, const struct tier_move *moves, uint32_t count)
{
    const struct runtime *runtime = context;
    const struct pool *pool = &runtime->pool;
    const size_t size = runtime->settings.block_size;
    struct request_list requests = {0};
    for (const struct tier_move *move = moves; move < moves + count; move++) {
        const struct mapped_file *mapped = move->file;
        pool->requests[move->slot] = (struct store_request){
            .operation = move->write ? STORE_WRITE : STORE_READ,
            .block = move->block,
            .file = mapped ? mapped->file : NULL,
            .offset = mapped ? offset_in(runtime, mapped, move->block) : 0,
            .buffer = pool->window.pool + move->slot * size,
            .unused = size - pool_bytes_in_use(pool, move->block, size),
            .urgent = move->urgent,
        };
        requests_append(&requests, &pool->requests[move->slot]);
    }
    store_submit(pool->store, requests.first);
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
    while (requests) {
        /* Finishing a move may start another with the same request. */
        const struct store_request done = *requests_pop(&requests);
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
    return (struct tier_port){map_slot, submit_moves, forget_block, runtime};
}
