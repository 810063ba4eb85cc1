#include "heap/cache.h"

#include "base/os.h"
#include "heap/slab.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every depth is a multiple of it, so that threads' batches seldom share a cache line of states. */
#define LEAST_DEPTH 32

/* Only a pointer, because a library that dlopen loads has little room for this model. */
_Thread_local struct cache *cache_of_thread __attribute__((tls_model("initial-exec")));

static pthread_key_t exit_key;
static bool has_hooks;
static _Atomic uint64_t exits;

/* ---- The states ---- */

int caches_init(struct caches *caches)
{
    void *states = os_reserve(caches->view.size / CACHE_GRAIN);
    if (!states)
        return -ENOMEM;
    /* A core would hold the whole reservation. */
    madvise(states, caches->view.size / CACHE_GRAIN, MADV_DONTDUMP);
    caches->view.states = states;
    return 0;
}

bool caches_look_up(struct caches *caches, size_t offset)
{
    _Atomic uint8_t *state = &caches->view.states[offset / CACHE_GRAIN];
    uint8_t found = *state;
    return found != STATE_NONE && atomic_compare_exchange_strong(state, &found, STATE_LOOKED_UP);
}

void caches_forget(struct caches *caches, size_t start, size_t end)
{
    const size_t first = round_up(start / CACHE_GRAIN, os_page_size());
    const size_t last = round_down(end / CACHE_GRAIN, os_page_size());
    if (first < last)
        madvise((void *)&caches->view.states[first], last - first, MADV_DONTNEED);
}

/* ---- A cache's life ---- */

static void release(struct cache *cache)
{
    if (atomic_exchange(&cache->half_released, true))
        free(cache);
}

static void forget_own_cache(void)
{
    cache_of_thread = NULL;
}

/* It leaves the objects to caches_reap, since a thread may exit while the heap is destroyed. */
static void release_at_exit(void *cache)
{
    forget_own_cache();
    release(cache);
    exits++;
}

static void release_own_cache(void)
{
    if (!cache_of_thread)
        return;
    pthread_setspecific(exit_key, NULL);
    release_at_exit(cache_of_thread);
}

static void install_hooks(void)
{
    has_hooks = pthread_key_create(&exit_key, release_at_exit) == 0 &&
                pthread_atfork(NULL, NULL, forget_own_cache) == 0;
}

/* A share of a slab, which is less for the one slab whose flags all threads must share. */
uint16_t caches_depth(const struct caches *caches, unsigned bin)
{
    const size_t cells = caches->block_size / slab_class_size(bin % CACHE_CLASSES);
    const size_t share = cells / (bin < CACHE_FLAG_CLASSES ? 32 : 8);
    return (uint16_t)clamp(round_down(share, LEAST_DEPTH), LEAST_DEPTH, CACHE_DEPTH);
}

static struct cache *own_cache(struct caches *caches)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (cache_of_thread && cache_of_thread->open)
        return cache_of_thread;
    release_own_cache(); /* it belonged to an earlier heap */
    pthread_once(&once, install_hooks);
    struct cache *cache = has_hooks ? calloc(1, sizeof *cache) : NULL;
    if (!cache || pthread_setspecific(exit_key, cache) != 0) {
        free(cache);
        return NULL;
    }

    for (size_t grains = 0; grains < LENGTH(cache->class_of_grains); grains++)
        cache->class_of_grains[grains] = (uint8_t)slab_class(grains * CACHE_GRAIN, 1);
    for (unsigned bin = 0; bin < CACHE_BINS; bin++)
        cache->bins[bin].depth = caches_depth(caches, bin);
    cache->view = caches->view;
    cache->open = true;
    cache->next = caches->first;
    caches->first = cache;
    caches->count++;
    *caches->bookkeeping_bytes += sizeof *cache;
    return cache_of_thread = cache;
}

struct cache_bin *caches_own_bin(struct caches *caches, unsigned bin)
{
    struct cache *cache = own_cache(caches);
    return cache ? &cache->bins[bin] : NULL;
}

void caches_destroy(struct caches *caches)
{
    while (caches->first) {
        struct cache *cache = caches->first;
        caches->first = cache->next;
        cache->open = false;
        release(cache);
    }
    release_own_cache();
    os_unreserve((void *)caches->view.states, caches->view.size / CACHE_GRAIN);
}

/* ---- Giving objects back ---- */

void caches_flush(struct caches *caches, struct cache_bin *bin, uint32_t kept)
{
    caches->give_back(caches->heap, bin->offsets + kept, bin->count - kept);
    bin->count = kept;
}

static void empty(struct caches *caches, struct cache *cache)
{
    for (unsigned bin = 0; bin < CACHE_BINS; bin++)
        caches_flush(caches, &cache->bins[bin], 0);
}

void caches_reap(struct caches *caches)
{
    const uint64_t exits_now = exits;
    if (caches->exits_seen == exits_now)
        return;
    caches->exits_seen = exits_now;
    for (struct cache **link = &caches->first, *cache; (cache = *link);) {
        if (cache->half_released) {
            *link = cache->next;
            caches->count--;
            empty(caches, cache);
            *caches->bookkeeping_bytes -= sizeof *cache;
            free(cache);
        } else {
            link = &cache->next;
        }
    }
}

static bool fence_every_thread(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/*
 * A thread sets in_use and then reads open; this clears open and then reads in_use. The kernel
 * supplies the fence that cache_enter leaves out, so one of the two sees the other.
 */
void caches_drain(struct caches *caches)
{
    bool has_others = false;
    for (struct cache *cache = caches->first; cache; cache = cache->next) {
        cache->open = false;
        has_others |= cache != cache_of_thread;
    }
    const bool fenced = has_others && fence_every_thread();
    for (struct cache *cache = caches->first; cache; cache = cache->next) {
        if (fenced || cache == cache_of_thread) {
            while (cache->in_use)
                os_sleep(10 * MICROSECOND);
            empty(caches, cache);
        }
        cache->open = true;
    }
}
