/* FERRY_LOAD and FERRY_STORE. Under a lease, a scalar costs one cached look-up and the access. */
#ifndef FERRY_DETAIL_ELEMENT_H
#define FERRY_DETAIL_ELEMENT_H

#include <ferry/device.h>

/* It has no branch: other addresses look up the empty entry at the table's end. */
FERRY_INLINE uint32_t ferry_cached_lease(const ferry_view *view, const void *ptr)
{
    const uint32_t block = ferry_block_of(view, ptr);
    return FERRY_PEEK_CACHED(&view->leases[block < view->blocks ? block : view->arena_blocks]);
}

/* Whether the stream's lease allows the access. Without one, the address is in the first frame. */
FERRY_INLINE bool ferry_is_leased(const ferry_view *view, const void *ptr, ferry_access access,
                                  char **address)
{
    const uint32_t lease = ferry_cached_lease(view, ptr);
    *address = ferry_frame_address(view, lease >> FERRY_LEASE_FRAME_SHIFT, ptr);
    return (lease & access) != 0;
}

FERRY_INLINE uint64_t ferry_scalar_peek(const void *address, size_t size)
{
    switch (size) {
    case 1:
        return FERRY_PEEK((const uint8_t *)address);
    case 2:
        return FERRY_PEEK((const uint16_t *)address);
    case 4:
        return FERRY_PEEK((const uint32_t *)address);
    default:
        return FERRY_PEEK((const uint64_t *)address);
    }
}

FERRY_INLINE void ferry_scalar_poke(void *address, uint64_t bits, size_t size)
{
    switch (size) {
    case 1:
        FERRY_POKE((uint8_t *)address, (uint8_t)bits);
        break;
    case 2:
        FERRY_POKE((uint16_t *)address, (uint16_t)bits);
        break;
    case 4:
        FERRY_POKE((uint32_t *)address, (uint32_t)bits);
        break;
    default:
        FERRY_POKE((uint64_t *)address, bits);
    }
}

FERRY_OUTLINE uint64_t ferry_scalar_load_slowly(const ferry_view *view, const void *ptr,
                                                unsigned size)
{
    const uint32_t block = ferry_block_of(view, ptr);
    if (block >= view->arena_blocks)
        return ferry_scalar_peek(ptr, size);
    const uint32_t lease = ferry_cached_lease(view, ptr);
    uint32_t grant = FERRY_GRANT_REMOTE;
    if (ferry_lease_is_asleep(lease))
        grant = ferry_wake_lease(view, block, lease);
    else if (!ferry_may_load_remotely(view, block))
        grant = ferry_grant(view, ptr, FERRY_READ, 0);
    const uint64_t bits = ferry_scalar_peek(ferry_granted_address(view, grant, ptr), size);
    if (grant & FERRY_GRANT_COUNTED)
        ferry_surrender(view, block, grant, 1);
    else if (grant == FERRY_GRANT_REMOTE && ferry_peers_lead(ferry_peers(block)))
        ferry_count_traffic(view, block, 1);
    return bits;
}

FERRY_OUTLINE void ferry_scalar_store_slowly(const ferry_view *view, void *ptr, uint64_t bits,
                                             unsigned size)
{
    if (ferry_block_of(view, ptr) >= view->arena_blocks) {
        ferry_scalar_poke(ptr, bits, size);
        return;
    }
    const uint32_t grant = ferry_grant(view, ptr, FERRY_WRITE, 0);
    ferry_scalar_poke(ferry_granted_address(view, grant, ptr), bits, size);
    if (grant & FERRY_GRANT_COUNTED)
        ferry_surrender(view, ferry_block_of(view, ptr), grant, 1);
}

/* A scalar is aligned to its own size, so it never straddles two blocks. */
FERRY_INLINE bool ferry_is_scalar(size_t size, size_t alignment)
{
    return size == alignment && size <= sizeof(uint64_t);
}

FERRY_INLINE void ferry_element_load(ferry_view_ref view, void *to, const void *ptr, size_t size,
                                     size_t alignment)
{
    if (!ferry_is_scalar(size, alignment)) {
        ferry_read(view, to, ptr, size);
        return;
    }
    char *address;
    const bool leased = ferry_is_leased(view, ptr, FERRY_READ, &address);
    uint64_t bits = leased || FERRY_LOADS_EAGERLY ? ferry_scalar_peek(address, size) : 0;
    if (!leased && ferry_needs_extras(view, ptr)) {
        FERRY_ACCESS_WITH_EXTRAS(view, ptr, 1, FERRY_READ, address,
                                 bits = ferry_scalar_peek(address, size));
    } else if (__builtin_expect(!leased, 0)) {
        bits = ferry_scalar_load_slowly(view, ptr, (unsigned)size);
    }
    /* Without the bound, gcc -O0 warns about structs, which never get here. */
    memcpy(to, &bits, size < sizeof bits ? size : sizeof bits);
}

FERRY_INLINE void ferry_element_store(ferry_view_ref view, void *ptr, const void *from, size_t size,
                                      size_t alignment)
{
    if (!ferry_is_scalar(size, alignment)) {
        ferry_write(view, ptr, from, size);
        return;
    }
    char *address;
    uint64_t bits = 0;
    memcpy(&bits, from, size < sizeof bits ? size : sizeof bits);
    if (__builtin_expect(ferry_is_leased(view, ptr, FERRY_WRITE, &address), 1)) {
        ferry_scalar_poke(address, bits, size);
    } else if (ferry_needs_extras(view, ptr)) {
        FERRY_ACCESS_WITH_EXTRAS(view, ptr, 1, FERRY_WRITE, address,
                                 ferry_scalar_poke(address, bits, size));
    } else {
        ferry_scalar_store_slowly(view, ptr, bits, (unsigned)size);
    }
}

#ifdef __cplusplus
#include <type_traits>

template <typename T> FERRY_INLINE T ferry_typed_load(ferry_view_ref view, const T *ptr)
{
    T value;
    ferry_element_load(view, &value, ptr, sizeof(T), alignof(T));
    return value;
}

template <typename T>
FERRY_INLINE void ferry_typed_store(ferry_view_ref view, T *ptr,
                                    const typename std::remove_cv<T>::type &value)
{
    ferry_element_store(view, ptr, &value, sizeof(T), alignof(T));
}

#define FERRY_ELEMENT_LOAD(view, ptr) ferry_typed_load(view, ptr)
#define FERRY_ELEMENT_STORE(view, ptr, value) ferry_typed_store(view, ptr, value)
#else
/* The comma operator drops const from the type. */
#define FERRY_ELEMENT_LOAD(view, ptr)                                                              \
    __extension__({                                                                                \
        __typeof__((void)0, *(ptr)) ferry_loaded;                                                  \
        ferry_element_load(view, &ferry_loaded, ptr, sizeof ferry_loaded,                          \
                           __alignof__(ferry_loaded));                                             \
        ferry_loaded;                                                                              \
    })
#define FERRY_ELEMENT_STORE(view, ptr, value)                                                      \
    __extension__({                                                                                \
        __typeof__(*(ptr)) ferry_stored = (value);                                                 \
        ferry_element_store(view, ptr, &ferry_stored, sizeof ferry_stored,                         \
                            __alignof__(ferry_stored));                                            \
    })
#endif

#endif
