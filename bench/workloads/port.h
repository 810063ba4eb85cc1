/* How the workloads' kernels reach memory: through Ferry, or by raw pointer. */
#ifndef BENCH_WORKLOADS_PORT_H
#define BENCH_WORKLOADS_PORT_H

#include "../tiles.h"
#include "workload.h"

#define TILE_QUADS (TILE_WORDS / 4)
/* A prime, so that the turn to read the host's flag goes round the warps. */
#define ITEMS_PER_RELAY 61U
/* The flag is read about every 4 ms. */
#define RELAY_TICK_SHIFT 22
#define IS_STOPPED 1U

struct port {
    ferry_view_ref view;
    bool checked; /* a constant in each twin */
    uint32_t *stopped;
    struct signals *signals;
    struct listener *listener;
};

#define WORKLOAD_TWIN(name, body, is_checked)                                                      \
    FERRY_KERNEL(name, struct workload_args, view, args)                                           \
    {                                                                                              \
        const struct port port = {view, is_checked, args.stopped, args.signals, args.listener};    \
        const uint32_t sum = body(port, args);                                                     \
        if (sum)                                                                                   \
            args.sums[ferry_thread_index(view)] += sum;                                            \
    }

/* Defines the twins `name`. The body sees `port` and `work`, and returns its thread's sum. */
#define WORKLOAD_KERNEL(name)                                                                      \
    FERRY_FUNCTION uint32_t name##_work(struct port port, struct workload_args work);              \
    WORKLOAD_TWIN(name##_checked, name##_work, true)                                               \
    WORKLOAD_TWIN(name##_raw, name##_work, false)                                                  \
    static const struct twins name = {&name##_checked, &name##_raw};                               \
    FERRY_FUNCTION uint32_t name##_work(struct port port, struct workload_args work)

/* ---- Numbers ---- */

FERRY_FUNCTION uint32_t noise(uint32_t seed)
{
    seed = (seed + 1) * 2654435761U;
    seed = (seed ^ seed >> 16) * 2246822519U;
    seed = (seed ^ seed >> 13) * 3266489917U;
    return seed ^ seed >> 16;
}

FERRY_FUNCTION uint32_t scale_below(uint32_t random, uint32_t limit)
{
    return (uint32_t)((uint64_t)random * limit >> 32);
}

/* The chance of n falls as its square root. */
FERRY_FUNCTION uint32_t skew_below(uint32_t random, uint32_t limit)
{
    return scale_below(scale_below(random, random), limit);
}

/* Odd, so that no bit is lost, and different for each place, so that misplaced data shows. */
FERRY_FUNCTION uint32_t weight_of(size_t place)
{
    return 2 * (uint32_t)place + 1;
}

/* ---- Sharing out work. All the lanes of a warp call these together. ---- */

FERRY_FUNCTION uint32_t warp_or(uint32_t bits)
{
#ifdef __CUDA_ARCH__
    for (unsigned distance = FERRY_LANES / 2; distance; distance /= 2)
        bits |= __shfl_xor_sync(~0U, bits, distance);
#endif
    return bits;
}

/*
 * False once the run is stopped. Reads of the host's flag take turns on the link, and would set the
 * pace of a pass. So a warp passes the news on, or else the time, which spares the others a read.
 */
FERRY_FUNCTION bool goes_on(struct port port, uint32_t turn)
{
    const uint32_t news = FERRY_PEEK(port.stopped);
    if (turn % ITEMS_PER_RELAY == 0 && news != IS_STOPPED) {
        const uint32_t now = (uint32_t)(ferry_clock_ns() >> RELAY_TICK_SHIFT) << 1;
        if (news != now)
            FERRY_POKE(port.stopped, FERRY_PEEK(&port.signals->stop) ? IS_STOPPED : now);
    }
#ifdef __CUDA_ARCH__
    return !__any_sync(~0U, news == IS_STOPPED);
#else
    return news != IS_STOPPED;
#endif
}

FERRY_FUNCTION bool starts_item(struct port port, size_t item)
{
#ifndef __CUDA_ARCH__
    if (port.listener)
        port.listener->start_item(port.listener);
#endif
    return goes_on(port, (uint32_t)item);
}

#define FOR_EACH_ITEM(port, item, count)                                                           \
    FERRY_FOR_EACH_WARP(port.view, item, count)                                                    \
        if (!starts_item(port, item))                                                              \
            break;                                                                                 \
        else

/* ---- Memory ---- */

FERRY_FUNCTION void tell_listener(struct port port, const void *ptr, ferry_access access)
{
#ifndef __CUDA_ARCH__
    if (port.listener)
        port.listener->access(port.listener, ptr, access);
#endif
}

/* The range must lie in one tile, so that it opens whole. */
FERRY_FUNCTION ferry_span open_words(struct port port, uint32_t *ptr, size_t words,
                                     ferry_access access)
{
    if (port.checked)
        return ferry_span_open(port.view, ptr, words * sizeof *ptr, access);
    const ferry_span span = {ptr, words * sizeof *ptr, 0, 0};
    tell_listener(port, ptr, access);
    return span;
}

FERRY_FUNCTION ferry_span open_tile(struct port port, uint32_t *array, size_t tile,
                                    ferry_access access)
{
    return open_words(port, array + tile * TILE_WORDS, TILE_WORDS, access);
}

FERRY_FUNCTION void close_span(struct port port, ferry_span span)
{
    if (port.checked)
        ferry_span_close(port.view, span);
}

FERRY_FUNCTION uint32_t load(struct port port, const uint32_t *ptr)
{
    if (port.checked)
        return FERRY_LOAD(port.view, ptr);
    tell_listener(port, ptr, FERRY_READ);
#ifdef __CUDA_ARCH__
    return *ptr; /* the baseline may use the GPU's caches */
#else
    return FERRY_PEEK(ptr);
#endif
}

FERRY_FUNCTION void store(struct port port, uint32_t *ptr, uint32_t value)
{
    if (port.checked) {
        FERRY_STORE(port.view, ptr, value);
        return;
    }
    tell_listener(port, ptr, FERRY_WRITE);
    FERRY_POKE(ptr, value);
}

FERRY_FUNCTION uint32_t add_atomically(struct port port, uint32_t *ptr, uint32_t value)
{
    if (port.checked)
        return ferry_atomic_add_u32(port.view, ptr, value);
    tell_listener(port, ptr, FERRY_WRITE);
    return FERRY_RMW32(Add, fetch_add, ptr, value);
}

/* Sets a word that is zero, and returns what it held. */
FERRY_FUNCTION uint32_t claim(struct port port, uint32_t *ptr, uint32_t value)
{
    if (port.checked)
        return ferry_atomic_cas_u32(port.view, ptr, 0, value);
    tell_listener(port, ptr, FERRY_WRITE);
    return ferry_word_cas_u32(ptr, 0, value);
}

#endif
