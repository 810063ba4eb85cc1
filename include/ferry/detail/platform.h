/* The few operations that differ between a GPU and the emulated device, whose warps have 1 lane. */
#ifndef FERRY_DETAIL_PLATFORM_H
#define FERRY_DETAIL_PLATFORM_H

#include <ferry/detail/table.h>

#include <string.h>
#include <threads.h>
#include <time.h>

#ifdef __CUDA_ARCH__

#define FERRY_LANES 32U
#define FERRY_LEASE_LOOKS 12U
/* Loading before the lease is checked, and dropping the value if need be, is quicker. */
#define FERRY_LOADS_EAGERLY true

FERRY_INLINE size_t ferry_thread_index(const ferry_view *)
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

FERRY_INLINE size_t ferry_thread_count(const ferry_view *)
{
    return (size_t)gridDim.x * blockDim.x;
}

FERRY_INLINE unsigned ferry_lane(void)
{
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

FERRY_INLINE uint64_t ferry_clock_ns(void)
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

FERRY_INLINE void ferry_pause(const ferry_view *, uint32_t waited_us)
{
#if __CUDA_ARCH__ >= 700
    __nanosleep(waited_us < 32 ? 32 : 2000);
#else
    /* Counting cycles keeps the waiting warps off the words that the others need. */
    const long long end = clock64() + (waited_us < 32 ? 32 : 2000);
    while (clock64() < end)
        continue;
#endif
}

FERRY_INLINE void ferry_fence_device(void)
{
#if __CUDA_ARCH__ >= 700
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
    __threadfence();
#endif
}

/* These two are fence.sc: unlike the one above, they order a write before a later read. */
FERRY_INLINE void ferry_fence_sequential(void)
{
    __threadfence();
}

FERRY_INLINE void ferry_fence_system(void)
{
    __threadfence_system();
}

/* Relaxed accesses go past the L1 cache, which may hold a frame's previous contents. */
#define FERRY_PEEK(address) (*(const volatile __typeof__(*(address)) *)(address))
#define FERRY_POKE(address, value) (*(volatile __typeof__(*(address)) *)(address) = (value))

#ifdef __NVCC__
#define FERRY_PEEK_CACHED(address) __ldca(address)
#else
/* clang has no __ldca. */
#define FERRY_PEEK_CACHED(address) ferry_word_cached(address)

FERRY_INLINE uint32_t ferry_word_cached(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(word));
    return value;
}
#endif

/* Acquiring operations also empty the L1 cache. */
FERRY_INLINE uint32_t ferry_word_acquire(const uint32_t *word)
{
    uint32_t value;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
#else
    value = FERRY_PEEK(word);
    __threadfence();
#endif
    return value;
}

FERRY_INLINE uint64_t ferry_state_acquire(const uint64_t *word)
{
    uint64_t value;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
#else
    value = FERRY_PEEK(word);
    __threadfence();
#endif
    return value;
}

/* Later reads of host memory see what preceded the word's last change. Cheaper than a fence. */
FERRY_INLINE void ferry_acquire_system(const uint32_t *word)
{
#if __CUDA_ARCH__ >= 700
    asm volatile("{ .reg .u32 unused; ld.acquire.sys.u32 unused, [%0]; }" ::"l"(word) : "memory");
#else
    (void)word;
    __threadfence_system();
#endif
}

FERRY_INLINE uint64_t ferry_word_add(uint64_t *word, uint64_t amount)
{
    uint64_t old;
#if __CUDA_ARCH__ >= 700
    asm volatile("atom.acquire.gpu.add.u64 %0, [%1], %2;"
                 : "=l"(old)
                 : "l"(word), "l"(amount)
                 : "memory");
#else
    old = atomicAdd((unsigned long long *)word, amount);
    __threadfence();
#endif
    return old;
}

/* An acquiring compare-and-swap. */
FERRY_INLINE uint64_t ferry_word_switch(uint64_t *word, uint64_t expected, uint64_t value)
{
    uint64_t old;
#if __CUDA_ARCH__ >= 700
    asm volatile("atom.acquire.gpu.cas.b64 %0, [%1], %2, %3;"
                 : "=l"(old)
                 : "l"(word), "l"(expected), "l"(value)
                 : "memory");
#else
    old = atomicCAS((unsigned long long *)word, expected, value);
    __threadfence();
#endif
    return old;
}

#define FERRY_RMW32(name, builtin, word, value) atomic##name((unsigned *)(word), value)
#define FERRY_RMW64(name, builtin, word, value) atomic##name((unsigned long long *)(word), value)

FERRY_INLINE uint32_t ferry_word_cas_u32(uint32_t *word, uint32_t expected, uint32_t value)
{
    return atomicCAS(word, expected, value);
}

FERRY_INLINE uint64_t ferry_word_cas_u64(uint64_t *word, uint64_t expected, uint64_t value)
{
    return atomicCAS((unsigned long long *)word, expected, value);
}

#else /* the emulated device */

#define FERRY_LEASE_LOOKS 1U
#define FERRY_LOADS_EAGERLY false

FERRY_INLINE size_t ferry_thread_index(const ferry_view *view)
{
    return view->thread;
}

FERRY_INLINE size_t ferry_thread_count(const ferry_view *view)
{
    return view->threads;
}

/* Calendar time is all that plain C11 offers. Waits subtract unsigned, so a step ends them. */
FERRY_INLINE uint64_t ferry_clock_ns(void)
{
    struct timespec now = {0, 0};
    (void)timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

FERRY_INLINE void ferry_pause(const ferry_view *view, uint32_t waited_us)
{
    const struct timespec nap = {0, waited_us < 2000 ? 10000 : 500000};
    if (waited_us == 0)
        view->wake_host();
    (void)thrd_sleep(&nap, NULL);
}

/* Every table operation below is sequentially consistent, which leaves a fence nothing to do. */
FERRY_INLINE void ferry_fence_device(void)
{
}

FERRY_INLINE void ferry_fence_sequential(void)
{
}

FERRY_INLINE void ferry_fence_system(void)
{
}

FERRY_INLINE void ferry_acquire_system(const uint32_t *word)
{
    (void)word;
}

#define FERRY_PEEK(address) __atomic_load_n(address, __ATOMIC_SEQ_CST)
#define FERRY_POKE(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define FERRY_PEEK_CACHED(address) FERRY_PEEK(address)
#define FERRY_RMW32(name, builtin, word, value) __atomic_##builtin(word, value, __ATOMIC_SEQ_CST)
#define FERRY_RMW64 FERRY_RMW32
#define ferry_word_switch ferry_word_cas_u64
#define ferry_state_acquire FERRY_PEEK

FERRY_INLINE uint32_t ferry_word_acquire(const uint32_t *word)
{
    return FERRY_PEEK(word);
}

FERRY_INLINE uint64_t ferry_word_add(uint64_t *word, uint64_t amount)
{
    return __atomic_fetch_add(word, amount, __ATOMIC_SEQ_CST);
}

FERRY_INLINE uint32_t ferry_word_cas_u32(uint32_t *word, uint32_t expected, uint32_t value)
{
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return expected;
}

FERRY_INLINE uint64_t ferry_word_cas_u64(uint64_t *word, uint64_t expected, uint64_t value)
{
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return expected;
}

#endif

/* ---- Lanes. A test may give the emulated device some, with the intrinsics that these use. ---- */

#ifdef FERRY_LANES

/* The lanes that are here together with the same key. They share one trip to the table. */
FERRY_INLINE unsigned ferry_peers(uint32_t key)
{
    const unsigned active = __activemask();
#if __CUDA_ARCH__ >= 700
    /*
     * The own bit is there anyway, but hides from ptxas that equal keys give equal masks. It would
     * go on assuming that after groups of lanes had mixed, and skip a wait that some still need.
     */
    return __match_any_sync(active, key) | 1U << ferry_lane();
#else
    const bool same = key == __shfl_sync(active, key, __ffs(active) - 1);
    return __all_sync(active, same) ? active : 1U << ferry_lane();
#endif
}

FERRY_INLINE unsigned ferry_peers_count(unsigned peers)
{
    return __popc(peers);
}

FERRY_INLINE bool ferry_peers_lead(unsigned peers)
{
    return ferry_lane() == __ffs(peers) - 1U;
}

/*
 * Gives the leader's value to its peers, and orders their memory accesses with the leader's. Before
 * Volta this cannot wait, so every path from ferry_peers must lead to the same call of it.
 */
FERRY_INLINE uint32_t ferry_peers_share(unsigned peers, uint32_t value)
{
    __syncwarp(peers);
    return __shfl_sync(peers, value, __ffs(peers) - 1);
}

#else

#define FERRY_LANES 1U

FERRY_INLINE unsigned ferry_lane(void)
{
    return 0;
}

FERRY_INLINE unsigned ferry_peers(uint32_t key)
{
    (void)key;
    return 1;
}

FERRY_INLINE unsigned ferry_peers_count(unsigned peers)
{
    return peers;
}

FERRY_INLINE bool ferry_peers_lead(unsigned peers)
{
    return peers != 0;
}

FERRY_INLINE uint32_t ferry_peers_share(unsigned peers, uint32_t value)
{
    (void)peers;
    return value;
}

#endif

#endif
