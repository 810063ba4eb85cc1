#include "host/arena.h"

#include "backend/notice.h"
#include "base/error.h"
#include "base/os.h"
#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define UNUSED_ADDRESSES (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
/* An arena smaller than this is too high a price for plain launches. */
#define LEAST_DRIVER_RESERVATION GIB
/* Under a limit on addresses, the program keeps this many, or half of those that are left. */
#define SPARED_ADDRESSES (4 * GIB)

static bool is_pinned(const struct arena *arena, size_t offset)
{
    return arena->extents[offset / ARENA_EXTENT] == EXTENT_PINNED;
}

/* ---- Finding addresses ---- */

static size_t addresses_in_use(void)
{
    char pages[32] = "";
    const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    (void)!read(file, pages, sizeof pages - 1);
    close(file);
    return strtoull(pages, NULL, 10) * os_page_size();
}

/* The file is mapped twice, and to make it longer than RLIMIT_FSIZE would raise a signal. */
static size_t largest_allowed(const struct backend *backend)
{
    size_t room = os_limit(RLIMIT_AS);
    if (room != RLIM_INFINITY)
        room -= MIN(room, addresses_in_use());
    room -= MIN(room / 2, SPARED_ADDRESSES);
    const size_t most = MIN(room / 2, os_limit(RLIMIT_FSIZE));
    return round_down(backend->arena_limit ? MIN(most, backend->arena_limit) : most, ARENA_EXTENT);
}

/* Aligned to an extent, so that offsets and addresses have the same alignment. */
static int reserve(size_t size, char **start)
{
    char *room = mmap(NULL, size + ARENA_EXTENT, PROT_NONE, UNUSED_ADDRESSES, -1, 0);
    if (room == MAP_FAILED)
        return error_from_errno("cannot reserve addresses for an arena of %s",
                                size_format(size).text);
    *start = room + (round_up((uintptr_t)room, ARENA_EXTENT) - (uintptr_t)room);
    if (*start > room)
        munmap(room, (size_t)(*start - room));
    munmap(*start + size, (size_t)(room + ARENA_EXTENT - *start));
    return 0;
}

static void unreserve(struct arena *arena)
{
    if (arena->driver_reserved && arena->base) {
        /* The driver keeps the addresses for itself, so leave them as it made them. */
        (void)mmap(arena->base, arena->size, PROT_NONE, UNUSED_ADDRESSES | MAP_FIXED, -1, 0);
        arena->backend->mapper->unreserve(arena->backend, arena->base, arena->size);
    } else {
        os_unreserve(arena->base, arena->size);
    }
    os_unreserve(arena->frames, arena->size);
    arena->base = arena->frames = NULL;
}

/* Halves the size until there are addresses for both mappings. */
static int reserve_largest(struct arena *arena, size_t most, size_t least)
{
    struct backend *backend = arena->backend;
    for (arena->size = most;; arena->size = round_down(arena->size / 2, ARENA_EXTENT)) {
        int error = arena->driver_reserved
                        ? backend->mapper->reserve(backend, arena->size, ARENA_EXTENT,
                                                   (void **)&arena->base)
                        : reserve(arena->size, &arena->base);
        if (error)
            arena->base = NULL;
        else if ((error = reserve(arena->size, &arena->frames)))
            unreserve(arena);
        if (!error || error == -ENOTSUP || arena->size / 2 < least)
            return error;
    }
}

/* The device can have its own mappings only at addresses that its driver has reserved. */
static int reserve_addresses(struct arena *arena, size_t most, size_t spare)
{
    struct backend *backend = arena->backend;
    arena->driver_reserved = backend->mapper && backend->mapper->reserve;
    if (arena->driver_reserved) {
        if ((spare && reserve_largest(arena, most + spare, most) == 0) ||
            reserve_largest(arena, most, LEAST_DRIVER_RESERVATION) == 0)
            return 0;
        arena->driver_reserved = false;
        backend->chunks = NULL;
        backend->mapper = NULL;
        backend->features &= ~(FEATURE_VIRTUAL_MEMORY | FEATURE_HOST_CHUNKS);
        error_set(0, "%s", "");
    }
    return reserve_largest(arena, most, ARENA_EXTENT);
}

/* ---- Creating and destroying ---- */

static int make_frames(struct arena *arena, const char *name, const char *owner)
{
    arena->file = memfd_create(name, MFD_CLOEXEC);
    if (arena->file < 0 || ftruncate(arena->file, (off_t)arena->size) != 0)
        return error_from_errno("cannot create the %s's memory file", owner);
    arena->extents = calloc(arena->size / ARENA_EXTENT + 1, sizeof *arena->extents);
    if (!arena->extents)
        return error_no_memory();
    return os_map_file(arena->frames, arena->size, PROT_READ | PROT_WRITE, arena->file, 0);
}

int arena_init(struct arena *arena, struct backend *backend, size_t size, size_t spare)
{
    *arena = (struct arena){.backend = backend,
                            .uses_huge_pages = true,
                            .pinning = PTHREAD_MUTEX_INITIALIZER,
                            .file = -1};
    const size_t most = largest_allowed(backend);
    if (!most)
        return error_set(ENOMEM,
                         "an arena of even %s is more than `ulimit -v` or `ulimit -f` allows",
                         size_format(ARENA_EXTENT).text);
    int error = reserve_addresses(arena, MIN(size, most), size + spare <= most ? spare : 0);
    if (error)
        return error;
    if (arena->size < size)
        notice("addresses are limited, so the arena (FERRY_ARENA) is %s and not %s",
               size_format(arena->size).text, size_format(size).text);

    error = make_frames(arena, "ferry", "arena");
    return error ? error : os_map_file(arena->base, arena->size, PROT_NONE, arena->file, 0);
}

int arena_init_pool(struct arena *arena, struct backend *backend, size_t size)
{
    *arena = (struct arena){.backend = backend,
                            .frames = os_reserve(size),
                            .size = size,
                            .pinning = PTHREAD_MUTEX_INITIALIZER,
                            .file = -1};
    return arena->frames ? make_frames(arena, "ferry-pool", "pool") : -ENOMEM;
}

void arena_destroy(struct arena *arena)
{
    if (!arena->backend)
        return;
    arena_unpin(arena);
    unreserve(arena);
    if (arena->file >= 0)
        close(arena->file);
    free((void *)arena->extents);
}

/* ---- Protecting, pinning and clearing ---- */

int arena_protect(const struct arena *arena, size_t start, size_t end, unsigned access)
{
    static const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
    return mprotect(arena->base + start, end - start, protections[access]) ? -errno : 0;
}

/*
 * Pinning fills the range with pages anyway, and huge ones are quicker to make, pin and protect,
 * even a small block at a time. Linux 6.1 and later make one on request, around a page that exists.
 * It is not worth copying for.
 */
static void fill_with_huge_pages(const struct arena *arena, size_t start, size_t end)
{
    for (size_t offset = round_up(start, HUGE_PAGE);
         arena->uses_huge_pages && offset + HUGE_PAGE <= end; offset += HUGE_PAGE) {
        if (arena_next_touched(arena, offset, offset + HUGE_PAGE) < offset + HUGE_PAGE)
            continue;
        if (!os_make_huge_page(arena->frames + offset))
            return;
    }
}

void arena_prepare_write(const struct arena *arena, size_t offset)
{
    const size_t start = round_down(offset, HUGE_PAGE);
    if (!arena->uses_huge_pages || !arena->backend->ops->pin || arena->has_pooled_blocks ||
        !start || is_pinned(arena, start) ||
        arena_next_touched(arena, start - HUGE_PAGE, start + HUGE_PAGE) >= start ||
        arena_next_touched(arena, start, start + HUGE_PAGE) < start + HUGE_PAGE)
        return;
    fill_with_huge_pages(arena, start, MIN(round_up(start + 1, ARENA_EXTENT), arena->size));
}

void arena_keep(struct arena *arena, size_t start, size_t end)
{
    if (!arena->backend->ops->pin)
        return;
    for (size_t index = start / ARENA_EXTENT; index * ARENA_EXTENT < end; index++) {
        if (arena->extents[index] != EXTENT_LOOSE)
            continue;
        pthread_mutex_lock(&arena->pinning);
        arena->extents[index] = MAX(arena->extents[index], EXTENT_KEPT);
        pthread_mutex_unlock(&arena->pinning);
    }
    fill_with_huge_pages(arena, start, end);
}

static int pin_extent(struct arena *arena, size_t offset)
{
    const size_t size = MIN(ARENA_EXTENT, arena->size - offset);
    int error = 0;
    os_block_signals();
    pthread_mutex_lock(&arena->pinning);
    if (!is_pinned(arena, offset) && !arena->stays_unpinned) {
        fill_with_huge_pages(arena, offset, offset + size);
        error = arena->backend->ops->pin(arena->backend, arena->frames + offset, size);
        if (!error)
            arena->extents[offset / ARENA_EXTENT] = EXTENT_PINNED;
    }
    while (arena->pinned_below < arena->size && is_pinned(arena, arena->pinned_below))
        arena->pinned_below += ARENA_EXTENT;
    pthread_mutex_unlock(&arena->pinning);
    os_restore_signals();
    return error;
}

int arena_pin(struct arena *arena, size_t start, size_t end)
{
    if (!arena->backend->ops->pin)
        return 0;
    const bool must_wait = arena->stays_unpinned;
    const size_t pinned_below = must_wait ? 0 : arena->pinned_below;
    for (size_t offset = round_down(MAX(start, pinned_below), ARENA_EXTENT); offset < end;
         offset += ARENA_EXTENT) {
        const int error = is_pinned(arena, offset) && !must_wait ? 0 : pin_extent(arena, offset);
        if (error)
            return error;
    }
    return 0;
}

void arena_unpin(struct arena *arena)
{
    arena->pinned_below = 0;
    for (size_t offset = 0; arena->extents && offset < arena->size; offset += ARENA_EXTENT) {
        if (is_pinned(arena, offset))
            arena->backend->ops->unpin(arena->backend, arena->frames + offset);
        arena->extents[offset / ARENA_EXTENT] = EXTENT_LOOSE;
    }
}

size_t arena_next_touched(const struct arena *arena, size_t start, size_t end)
{
    if (start >= end || is_pinned(arena, start))
        return MIN(start, end);
    const off_t data = lseek(arena->file, (off_t)start, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? end : start;
    return MIN((size_t)data, end);
}

/* Punching a hole in pinned memory would leave the device with pages that the CPU has lost. */
static void clear(struct arena *arena, size_t start, size_t end, bool must_be_zero)
{
    os_block_signals();
    /* The lock may be held across a CUDA call, which is not worth waiting for. */
    const bool locked = pthread_mutex_trylock(&arena->pinning) == 0;
    for (size_t next; start < end; start = next) {
        next = MIN(end, round_down(start, ARENA_EXTENT) + ARENA_EXTENT);
        const bool punched = locked && arena->extents[start / ARENA_EXTENT] == EXTENT_LOOSE &&
                             fallocate(arena->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                       (off_t)start, (off_t)(next - start)) == 0;
        if (!punched && must_be_zero)
            memset(arena->frames + start, 0, next - start);
    }
    if (locked)
        pthread_mutex_unlock(&arena->pinning);
    os_restore_signals();
}

void arena_release(struct arena *arena, size_t start, size_t end)
{
    clear(arena, start, end, false);
}

void arena_zero(struct arena *arena, size_t start, size_t end)
{
    clear(arena, start, end, true);
}
