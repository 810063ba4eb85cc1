/*
 * Kernels over Ferry's memory. A kernel passes each pointer through this header, which looks it up
 * in the residency table and waits for its block if need be. Pointers that are not Ferry's pass
 * through unchanged.
 *
 * Built by a C compiler, a kernel runs on the emulated device. Built by nvcc, it runs on both.
 *
 *     struct scale_args { float *data; size_t count; };
 *
 *     FERRY_KERNEL(scale, struct scale_args, view, args)
 *     {
 *         FERRY_FOR_EACH(view, i, args.count)
 *             FERRY_STORE(view, &args.data[i], 2 * FERRY_LOAD(view, &args.data[i]));
 *     }
 */
#ifndef FERRY_DEVICE_H
#define FERRY_DEVICE_H

#include <ferry/detail/extras.h>
#include <ferry/detail/kernel.h>

/* Defines the ferry_kernel `name`. Its body sees `ferry_view_ref view` and `args_type args`. */
#define FERRY_KERNEL(name, args_type, view, args) FERRY_DEFINE_KERNEL(name, args_type, view, args)

/* Marks a function that kernels call. Pass it the view as a `ferry_view_ref`, or as a pointer. */
#define FERRY_FUNCTION FERRY_INLINE

/* ---- Sharing out work. ferry_thread_index(view) and ferry_thread_count(view) also exist. ---- */

/* Gives each index below `count` to one thread. */
#define FERRY_FOR_EACH(view, index, count)                                                         \
    FERRY_SHARE_OUT(index, count, ferry_thread_index(view), ferry_thread_count(view))

/* Gives each index below `count` to all the lanes of one warp. */
#define FERRY_FOR_EACH_WARP(view, index, count)                                                    \
    FERRY_SHARE_OUT(index, count, ferry_thread_index(view) / FERRY_LANES,                          \
                    ferry_thread_count(view) / FERRY_LANES)

/* Inside FERRY_FOR_EACH_WARP, gives each index below `count` to one lane. */
#define FERRY_FOR_EACH_LANE(index, count)                                                          \
    for (unsigned index = ferry_lane(); (index) < (count); (index) += FERRY_LANES)

/* ---- Spans: one look-up for many accesses ---- */

typedef struct ferry_span {
    void *data;  /* an ordinary pointer, valid until the span is closed */
    size_t size; /* less than was asked for if the range runs past the end of a block */
    uint32_t private_block;
    uint32_t private_grant;
} ferry_span;

/*
 * Opens the start of a range. Lanes that open the same block together share the look-up. A thread
 * may hold several spans, and must close each before it ends.
 */
FERRY_INLINE ferry_span ferry_span_open(ferry_view_ref view, const void *ptr, size_t size,
                                        ferry_access access)
{
    const uint32_t block = ferry_block_of(view, ptr);
    ferry_span span = {(void *)ptr, size, block, 0};
    if (block >= view->arena_blocks || size == 0)
        return span;

    access = access & FERRY_WRITE ? FERRY_WRITE : FERRY_READ;
    const uint32_t room = view->block_size - ferry_offset_in_block(view, ptr);
    span.size = size < room ? size : room;
    const uint32_t lease = block < view->blocks ? ferry_word_acquire(&view->leases[block]) : 0;
    if (lease & access)
        span.private_grant = ferry_grant_of_lease(lease);
    else if (ferry_has_extras(view))
        span.private_grant = ferry_grant_with_extras(view, ptr, (uint32_t)span.size, access);
    else
        span.private_grant = ferry_grant_slowly(view, ptr, access, lease);
    span.data = ferry_any_granted_address(view, span.private_grant, ptr);
    return span;
}

FERRY_INLINE void ferry_span_close(ferry_view_ref view, ferry_span span)
{
    if (!(span.private_grant & FERRY_GRANT_COUNTED))
        return;
    if (ferry_has_extras(view))
        ferry_surrender_with_extras(view, span.private_block, span.private_grant,
                                    (uint32_t)span.size);
    else
        ferry_surrender_slowly(view, span.private_block, span.private_grant, (uint32_t)span.size);
}

/* ---- Elements: one look-up for each access ---- */

/* Copy between Ferry's memory and a thread's own variables, across blocks if need be. */
FERRY_INLINE void ferry_read(ferry_view_ref view, void *to, const void *ptr, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (ferry_may_need_slot(view, (const char *)ptr + done, FERRY_READ)) {
            done += ferry_copy_with_extras(view, (const char *)ptr + done, (char *)to + done,
                                           size - done, FERRY_READ);
            continue;
        }
        const ferry_span span =
            ferry_span_open(view, (const char *)ptr + done, size - done, FERRY_READ);
        memcpy((char *)to + done, span.data, span.size);
        ferry_span_close(view, span);
        done += span.size;
    }
}

FERRY_INLINE void ferry_write(ferry_view_ref view, void *ptr, const void *from, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (ferry_may_need_slot(view, (char *)ptr + done, FERRY_WRITE)) {
            done += ferry_copy_with_extras(view, (char *)ptr + done, (char *)from + done,
                                           size - done, FERRY_WRITE);
            continue;
        }
        const ferry_span span = ferry_span_open(view, (char *)ptr + done, size - done, FERRY_WRITE);
        memcpy(span.data, (const char *)from + done, span.size);
        ferry_span_close(view, span);
        done += span.size;
    }
}

#include <ferry/detail/element.h>

/* `*ptr` and `*ptr = value`, for any type, pointers and structs included. */
#define FERRY_LOAD(view, ptr) FERRY_ELEMENT_LOAD(view, ptr)
#define FERRY_STORE(view, ptr, value) FERRY_ELEMENT_STORE(view, ptr, value)

/*
 * Atomics return the old value. They are atomic among all kernels, but not with the CPU.
 *
 *     ferry_atomic_add_{u32,u64,f32,f64}(view, ptr, value)
 *     ferry_atomic_{min,max,or,and,exchange}_{u32,u64}(view, ptr, value)
 *     ferry_atomic_cas_{u32,u64}(view, ptr, expected, value)
 */
#include <ferry/detail/atomic.h>

/* ---- Launching a __global__ function yourself ---- */

/*
 * Fills in a view and gives the CUDA stream to launch on. Pass the view by value to one or more
 * kernels, then call ferry_launch_end from the same thread, which must not touch managed memory in
 * between. `args` may be NULL; if not, the
 * allocations that its pointers lead to stay on the fast path from one launch to the next.
 */
#define ferry_launch_begin(view, cuda_stream, args, args_size, stream)                             \
    ferry_launch_begin_abi(FERRY_KERNEL_ABI, view, cuda_stream, args, args_size, stream)

#ifdef __cplusplus
extern "C" {
#endif
FERRY_API int ferry_launch_begin_abi(uint32_t abi, ferry_view *view, void **cuda_stream,
                                     const void *args, size_t args_size, ferry_stream *stream);
FERRY_API int ferry_launch_end(ferry_stream *stream);
#ifdef __cplusplus
}
#include <ferry/detail/array.hpp>
#endif

#endif
