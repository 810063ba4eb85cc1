#include "backend/probe.h"

#include "base/error.h"
#include "base/host_memory.h"
#include "base/os.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PINNING_STEP (32 * MIB)
#define STEP_ROOM (PINNING_STEP + HUGE_PAGE)
#define WORDS 4

/* Two words go by each kind of copy, and all come back. The backend notes what was refused. */
static int send_words(struct backend *backend, struct queue *queue, uint32_t *host,
                      uint32_t *device)
{
    const struct backend_ops *ops = backend->ops;
    struct copy out[WORDS];
    for (uint32_t index = 0; index < WORDS; index++) {
        host[index] = index + 1;
        out[index] = (struct copy){device + index, host + index, sizeof *host};
    }
    int error = ops->copy(queue, COPY_DATA, out, 2);
    if (!error)
        error = ops->copy(queue, COPY_WORDS, out + 2, 2);
    if (!error)
        error = ops->copy(queue, COPY_DATA,
                          &(struct copy){host + WORDS, device, WORDS * sizeof *host}, 1);
    const int wait_error = ops->wait(queue);
    if (error || wait_error)
        return error ? error : wait_error;
    for (uint32_t index = 0; index < WORDS; index++)
        if (host[WORDS + index] != host[index])
            return error_set(EIO, "a word came back from the device changed");
    return 0;
}

static int try_copies(struct backend *backend)
{
    const struct backend_ops *ops = backend->ops;
    const size_t size = sizeof(uint32_t[2 * WORDS]);
    struct queue *queue = NULL;
    void *host = NULL;
    void *device = NULL;
    int error = ops->create_queue(backend, QUEUE_KIND_OWN, NULL, &queue);
    if (error)
        return error;
    if (!(error = ops->allocate_mapped(backend, size, &host)) &&
        !(error = ops->allocate_device(backend, size, &device)))
        error = send_words(backend, queue, host, device);
    ops->destroy_queue(queue);
    ops->free_device(backend, device, size);
    ops->free_mapped(backend, host, size);
    return error;
}

static bool can_map_frame(struct backend *backend, void *address)
{
    const struct mapper *mapper = backend->mapper;
    void *frames;
    if (backend->chunks->open(backend, GRANULE, &frames))
        return false;
    const bool mapped = !backend->chunks->make(backend, 0, GRANULE, GRANULE) &&
                        !mapper->map_frames(backend, address, &(uint32_t){0}, 1) &&
                        !mapper->unmap_frames(backend, address, 1);
    backend->chunks->close(backend);
    return mapped;
}

static bool can_map_host(struct backend *backend, void *address)
{
    const int flags = MAP_ANONYMOUS | MAP_FIXED;
    const bool mapped =
        mmap(address, GRANULE, PROT_READ | PROT_WRITE, flags | MAP_SHARED, -1, 0) != MAP_FAILED &&
        !backend->mapper->map_host(backend, address, GRANULE) &&
        !backend->mapper->unmap_host(backend, address);
    (void)mmap(address, GRANULE, PROT_NONE, flags | MAP_PRIVATE, -1, 0);
    return mapped;
}

static unsigned working_mappings(struct backend *backend)
{
    const struct mapper *mapper = backend->mapper;
    void *address;
    if (!mapper || !mapper->reserve || mapper->reserve(backend, GRANULE, GRANULE, &address))
        return 0;
    const unsigned working = (can_map_frame(backend, address) ? FEATURE_VIRTUAL_MEMORY : 0) |
                             (can_map_host(backend, address) ? FEATURE_HOST_CHUNKS : 0);
    mapper->unreserve(backend, address, GRANULE);
    return working;
}

/* Each step has room to start at a huge page, because those are four times as quick to pin. */
static char *step_in(char *room)
{
    return room + -(uintptr_t)room % HUGE_PAGE;
}

static char *make_pages(void)
{
    char *room = os_reserve(STEP_ROOM);
    if (room && mmap(step_in(room), PINNING_STEP, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        for (size_t offset = 0; offset < PINNING_STEP; offset += HUGE_PAGE)
            (void)os_make_huge_page(step_in(room) + offset);
        return room;
    }
    os_unreserve(room, STEP_ROOM);
    return NULL;
}

/* Pins the same pages at new addresses, as a plain launch does with the pool's. NULL if refused. */
static char *pin_again(struct backend *backend, char *pages)
{
    char *room = os_reserve(STEP_ROOM);
    if (room &&
        mremap(pages, 0, PINNING_STEP, MREMAP_MAYMOVE | MREMAP_FIXED, step_in(room)) !=
            MAP_FAILED &&
        backend->ops->pin(backend, step_in(room), PINNING_STEP) == 0)
        return room;
    os_unreserve(room, STEP_ROOM);
    error_set(0, "%s", "");
    return NULL;
}

size_t probe_pinnable(struct backend *backend, size_t most)
{
    char *pages = make_pages();
    char **rooms = pages ? (char **)calloc(most / PINNING_STEP, sizeof *rooms) : NULL;
    size_t count = 0;
    while (rooms && count < most / PINNING_STEP &&
           (rooms[count] = pin_again(backend, step_in(pages))))
        count++;
    for (size_t index = 0; index < count; index++) {
        backend->ops->unpin(backend, step_in(rooms[index]));
        os_unreserve(rooms[index], STEP_ROOM);
    }
    free((void *)rooms);
    os_unreserve(pages, STEP_ROOM);
    return count * PINNING_STEP;
}

/* Blocks keep unpinned homes too, so there is no use for more than half of the host's memory. */
size_t probe_pin_limit(struct backend *backend, size_t most)
{
    return MAX(probe_pinnable(backend, MIN(most, host_memory_usable() / 2)), 1);
}

int probe_features(struct backend *backend, size_t *pinned)
{
    const unsigned mappings = FEATURE_VIRTUAL_MEMORY | FEATURE_HOST_CHUNKS;
    backend->features &= ~mappings | working_mappings(backend);
    if (!(backend->features & FEATURE_VIRTUAL_MEMORY))
        backend->compresses = false;

    *pinned = 0;
    if (backend->features & FEATURE_LARGE_PINNED) {
        const size_t most =
            round_down(MIN(PROBE_PINNED_BYTES, host_memory_usable() / 4), PINNING_STEP);
        *pinned = probe_pinnable(backend, most);
        if (*pinned < most)
            backend->features &= ~FEATURE_LARGE_PINNED;
    }
    return try_copies(backend);
}
