/*
 * The route that each kind of request takes to `finished`:
 *
 *   unpinned memory    CHORE_COPY
 *   spill file, write  CHORE_ENCODE -> disk -> CHORE_FINISH
 *   spill file, read                   disk -> CHORE_FINISH
 *   attached file                      disk -> CHORE_FINISH, if ragged or writable
 *   block with a twin  CHORE_TWIN
 *
 * One that has no bytes for the disk goes straight to CHORE_FINISH.
 */
#include "store/store.h"

#include "backend/features.h"
#include "store/disk.h"
#include "store/feeder.h"
#include "store/file.h"
#include "store/spill.h"
#include "store/streaming.h"
#include "store/workers.h"

#include <errno.h>
#include <stdlib.h>

/* Each write to the spill file may hold a buffer that is no part of the pool. */
#define MAX_SPILLING_BYTES (32 * MIB)

struct store {
    struct store_config config; /* its directory is not kept */
    struct spill *spill;        /* or NULL */
    struct workers workers;
    struct feeder feeder;
    struct disk disk;
    _Atomic uint32_t in_flight;

    /* Not a real request: it sends a worker to shorten the spill file. */
    struct store_request trim;
    atomic_bool trim_queued;
};

static void count_out(struct store *store, size_t count)
{
    if (atomic_fetch_sub(&store->in_flight, (uint32_t)count) == count)
        os_wake(&store->in_flight);
}

static void deliver(struct store *store, struct store_request *requests)
{
    const size_t count = requests_count(requests);
    if (!count)
        return;
    store->config.finished(store->config.context, requests);
    count_out(store, count);
}

static void trim_soon_if_needed(struct store *store)
{
    if (!store->trim_queued && spill_has_slack(store->spill) &&
        !atomic_exchange(&store->trim_queued, true)) {
        store->in_flight++;
        workers_add(&store->workers, CHORE_FINISH, &store->trim);
    }
}

static void trim(struct store *store)
{
    store->trim_queued = false;
    spill_trim(store->spill);
    count_out(store, 1);
}

static void send_to_disk(struct store *store, struct store_request *requests)
{
    struct request_list moving = {0};
    struct request_list over = {0};
    for (struct store_request *request; (request = requests_pop(&requests));)
        requests_append(request->progress.size ? &moving : &over, request);
    disk_add(&store->disk, moving.first);
    workers_add(&store->workers, CHORE_FINISH, over.first);
}

static void back_from_disk(void *context, struct store_request *requests)
{
    struct store *store = context;
    struct request_list whole = {0};
    struct request_list unfinished = {0};
    for (struct store_request *request; (request = requests_pop(&requests));) {
        const bool is_whole = request->file && !request->file->writable &&
                              request->progress.size == store->config.block_size;
        requests_append(is_whole ? &whole : &unfinished, request);
    }
    workers_add(&store->workers, CHORE_FINISH, unfinished.first);
    deliver(store, whole.first);
}

static void finish(struct store *store, struct store_request *requests)
{
    struct request_list finished = {0};
    size_t spilled = 0;
    for (struct store_request *request; (request = requests_pop(&requests));) {
        if (request == &store->trim) {
            trim(store);
            continue;
        }
        const size_t size = request->progress.size;
        if (request->file && request->operation == STORE_READ) {
            memset(request->buffer + size, 0, round_up(MAX(size, 1), os_page_size()) - size);
            if (!request->error)
                twin_keep(request);
        } else if (!request->file && store->spill) {
            spill_finish(store->spill, request);
            spilled += request->operation == STORE_WRITE;
        }
        requests_append(&finished, request);
    }
    if (spilled) {
        workers_make_room(&store->workers, spilled);
        trim_soon_if_needed(store);
    }
    deliver(store, finished.first);
}

static void copy(struct store *store, struct store_request *requests)
{
    for (struct store_request *request = requests; request; request = request->next) {
        const size_t size = store->config.block_size - request->unused;
        char *home = store->config.memory + request->block * store->config.block_size;
        char *to = request->operation == STORE_READ ? request->buffer : home;
        const char *from = request->operation == STORE_READ ? home : request->buffer;
        if (request->urgent)
            workers_copy(&store->workers, to, from, size);
        else
            streaming_copy(to, from, size);
    }
    deliver(store, requests);
}

static void serve_with_twins(struct store *store, struct store_request *requests)
{
    for (struct store_request *request; (request = requests_pop(&requests));) {
        request->next = NULL;
        twin_serve(request);
        finish(store, request);
    }
}

static void run_chore(void *context, enum chore chore, struct store_request *requests)
{
    struct store *store = context;
    if (chore == CHORE_COPY) {
        copy(store, requests);
    } else if (chore == CHORE_ENCODE) {
        spill_plan_writes(store->spill, requests);
        send_to_disk(store, requests);
    } else if (chore == CHORE_TWIN) {
        serve_with_twins(store, requests);
    } else {
        finish(store, requests);
    }
}

static void plan_for_file(const struct store *store, struct store_request *request)
{
    const uint64_t length = request->file->length;
    if (request->operation == STORE_WRITE && !request->file->writable) {
        request_fail(request, error_set(EBADF, "%s is open only for reading", request->file->name));
        return;
    }
    request->progress = (struct store_progress){
        .file = request->file,
        .offset = request->offset,
        .data = request->buffer,
        .size = MIN(length - MIN(request->offset, length), store->config.block_size),
    };
}

void store_submit(struct store *store, struct store_request *requests)
{
    struct request_list to_copy = {0};
    struct request_list to_encode = {0};
    struct request_list twinned = {0};
    struct request_list planned = {0};
    store->in_flight += (uint32_t)requests_count(requests);

    for (struct store_request *request; (request = requests_pop(&requests));) {
        struct request_list *list = &planned;
        request->error = 0;
        request->file_bytes = 0;
        request->message[0] = '\0';
        request->progress = (struct store_progress){0};

        if (request->file)
            plan_for_file(store, request);
        else if (store->spill && request->operation == STORE_READ)
            spill_plan_read(store->spill, request);
        else if (store->spill)
            list = &to_encode;
        else if (store->config.memory)
            list = &to_copy;
        else
            request_fail(request, error_set(ENOSPC, "there is nowhere to spill a block to"));
        requests_append(request->file && twin_exists(request) ? &twinned : list, request);
    }
    send_to_disk(store, planned.first);
    workers_add(&store->workers, CHORE_COPY, to_copy.first);
    workers_add(&store->workers, CHORE_ENCODE, to_encode.first);
    workers_add(&store->workers, CHORE_TWIN, twinned.first);
}

void store_forget(struct store *store, uint32_t block)
{
    if (!store->spill)
        return;
    spill_forget(store->spill, block);
    trim_soon_if_needed(store);
}

void store_copy(struct store *store, void *to, const void *from, size_t size)
{
    workers_copy(&store->workers, to, from, size);
}

int store_start_feeding(struct store *store)
{
    return feeder_start(&store->feeder, &store->workers);
}

void store_feed(struct store *store, struct feed *feed)
{
    feeder_add(&store->feeder, feed);
}

int store_attach(struct store *store, const char *path, bool writable, struct store_file **file,
                 uint64_t *length)
{
    const int error = file_open(path, writable, &store->config, file);
    if (!error)
        *length = (*file)->length;
    return error;
}

static size_t spilling_limit(const struct store_config *config)
{
    const size_t bytes =
        config->compress ? MIN(MAX_SPILLING_BYTES, config->pool_size / 4) : MAX_SPILLING_BYTES;
    return MAX(bytes / config->block_size, 2);
}

int store_open(const struct store_config *config, struct store **store)
{
    struct store *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_no_memory();
    opened->config = *config;
    opened->config.directory = NULL;
    opened->workers = (struct workers){.block_size = config->block_size,
                                       .run = run_chore,
                                       .context = opened,
                                       .encode_room = spilling_limit(config)};
    opened->disk = (struct disk){.moved = back_from_disk, .context = opened};

    int error = workers_start(&opened->workers);
    if (!error)
        error = disk_start(&opened->disk, config);
    if (!error && config->directory)
        error = spill_open(config, spilling_limit(config) + opened->workers.count, &opened->spill);
    if (error)
        store_close(opened);
    else
        *store = opened;
    return error;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (uint32_t count; (count = store->in_flight);)
        os_wait(&store->in_flight, count, FOREVER);
    feeder_stop(&store->feeder);
    /* A worker may still be waking the disk for a request that has finished. */
    workers_stop(&store->workers);
    disk_stop(&store->disk);
    spill_close(store->spill);
    free(store);
}

unsigned store_probe(const char *directory, unsigned disabled)
{
    unsigned features = 0;
    struct ring *ring = disabled & FEATURE_IO_URING ? NULL : ring_open(NULL, 0);
    if (ring) {
        features |= FEATURE_IO_URING;
        ring_close(ring);
    }
    struct store_file *file = NULL;
    if (directory && file_create_spill(directory, disabled, &file) == 0 && file->direct >= 0)
        features |= FEATURE_DIRECT_IO;
    store_detach(file);
    return features;
}
