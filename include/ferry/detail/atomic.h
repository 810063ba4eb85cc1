/* The ferry_atomic_* functions. All occupants of a block use one copy, so its atomics stay atomic.
 */
#ifndef FERRY_DETAIL_ATOMIC_H
#define FERRY_DETAIL_ATOMIC_H

#include <ferry/device.h>

/* Returns the result of `operation` on `word`, which is where `ptr` lives for now. */
#define FERRY_ATOMIC_BODY(type, operation)                                                         \
    char *address;                                                                                 \
    type *word;                                                                                    \
    type old = 0;                                                                                  \
    ferry_span span = {NULL, 0, 0, 0};                                                             \
    if (!ferry_is_leased(view, ptr, FERRY_WRITE, &address)) {                                      \
        if (ferry_needs_extras(view, ptr)) {                                                       \
            FERRY_ACCESS_WITH_EXTRAS(view, ptr, 1, FERRY_WRITE, address,                           \
                                     (word = (type *)address, old = operation));                   \
            return old;                                                                            \
        }                                                                                          \
        span = ferry_span_open(view, ptr, sizeof(type), FERRY_WRITE);                              \
        address = (char *)span.data;                                                               \
    }                                                                                              \
    word = (type *)address;                                                                        \
    old = operation;                                                                               \
    ferry_span_close(view, span);                                                                  \
    return old

#define FERRY_DEFINE_ATOMIC(name, type, operation)                                                 \
    FERRY_INLINE type ferry_atomic_##name(ferry_view_ref view, type *ptr, type value)              \
    {                                                                                              \
        FERRY_ATOMIC_BODY(type, operation);                                                        \
    }

/* For operations that the processor lacks: replaces `old` with `result`, by compare-and-swap. */
#define FERRY_DEFINE_CAS_LOOP(name, type, bits, result)                                            \
    FERRY_INLINE type ferry_word_##name(type *word, type value)                                    \
    {                                                                                              \
        uint##bits##_t *raw = (uint##bits##_t *)word;                                              \
        for (;;) {                                                                                 \
            const uint##bits##_t before = FERRY_PEEK(raw);                                         \
            uint##bits##_t after;                                                                  \
            type old;                                                                              \
            memcpy(&old, &before, sizeof old);                                                     \
            const type updated = result;                                                           \
            memcpy(&after, &updated, sizeof after);                                                \
            if (ferry_word_cas_u##bits(raw, before, after) == before)                              \
                return old;                                                                        \
        }                                                                                          \
    }                                                                                              \
    FERRY_DEFINE_ATOMIC(name, type, ferry_word_##name(word, value))

#ifdef __CUDA_ARCH__
#define FERRY_DEFINE_MIN_MAX(bits)                                                                 \
    FERRY_DEFINE_ATOMIC(min_u##bits, uint##bits##_t, FERRY_RMW##bits(Min, , word, value))          \
    FERRY_DEFINE_ATOMIC(max_u##bits, uint##bits##_t, FERRY_RMW##bits(Max, , word, value))
#else
#define FERRY_DEFINE_MIN_MAX(bits)                                                                 \
    FERRY_DEFINE_CAS_LOOP(min_u##bits, uint##bits##_t, bits, value < old ? value : old)            \
    FERRY_DEFINE_CAS_LOOP(max_u##bits, uint##bits##_t, bits, value > old ? value : old)
#endif

#define FERRY_DEFINE_INTEGER_ATOMICS(bits, type)                                                   \
    FERRY_DEFINE_ATOMIC(add_u##bits, type, FERRY_RMW##bits(Add, fetch_add, word, value))           \
    FERRY_DEFINE_ATOMIC(or_u##bits, type, FERRY_RMW##bits(Or, fetch_or, word, value))              \
    FERRY_DEFINE_ATOMIC(and_u##bits, type, FERRY_RMW##bits(And, fetch_and, word, value))           \
    FERRY_DEFINE_ATOMIC(exchange_u##bits, type, FERRY_RMW##bits(Exch, exchange_n, word, value))    \
    FERRY_DEFINE_MIN_MAX(bits)                                                                     \
    FERRY_INLINE type ferry_atomic_cas_u##bits(ferry_view_ref view, type *ptr, type expected,      \
                                               type value)                                         \
    {                                                                                              \
        FERRY_ATOMIC_BODY(type, ferry_word_cas_u##bits(word, expected, value));                    \
    }

FERRY_DEFINE_INTEGER_ATOMICS(32, uint32_t)
FERRY_DEFINE_INTEGER_ATOMICS(64, uint64_t)

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600
FERRY_DEFINE_ATOMIC(add_f32, float, atomicAdd(word, value))
FERRY_DEFINE_ATOMIC(add_f64, double, atomicAdd(word, value))
#else
FERRY_DEFINE_CAS_LOOP(add_f32, float, 32, old + value)
FERRY_DEFINE_CAS_LOOP(add_f64, double, 64, old + value)
#endif

#endif
