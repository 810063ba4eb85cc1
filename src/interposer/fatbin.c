#include "interposer/fatbin.h"

#include "interposer/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#define WRAPPER_MAGIC "\xb1\x43\x62\x46"

struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t size;
};

enum {
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_FOR_ARCHITECTURE = 0x100000,
    FLAG_FOR_FAMILY = 0x200000,
};

struct member_header {
    uint16_t kind;
    uint16_t version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size;
    uint32_t unused[2];
    uint32_t architecture;
    uint32_t name[2];
    uint64_t flags;
    uint64_t unused_too;
    uint64_t uncompressed_size;
};

bool fatbin_read_wrapper(struct bytes image, struct fatbin_wrapper *wrapper)
{
    if (!bytes_start_with(image, WRAPPER_MAGIC) || !bytes_read(image, 0, wrapper, sizeof *wrapper))
        return false;
    if (wrapper->version != 2)
        wrapper->prelinked = NULL;
    return true;
}

struct bytes fatbin_find(struct bytes image)
{
    struct fatbin_wrapper wrapper;
    struct fatbin_header header;
    if (fatbin_read_wrapper(image, &wrapper))
        image = (struct bytes){wrapper.fatbin, SIZE_UNKNOWN};
    if (!bytes_start_with(image, FATBIN_MAGIC) || !bytes_read(image, 0, &header, sizeof header) ||
        header.header_size < sizeof header ||
        !bytes_part(image, header.header_size, header.size).start)
        return (struct bytes){0};
    return bytes_part(image, 0, header.header_size + header.size);
}

struct bytes fatbin_members(struct bytes fatbin)
{
    struct fatbin_header header;
    return bytes_read(fatbin, 0, &header, sizeof header)
               ? bytes_part(fatbin, header.header_size, header.size)
               : (struct bytes){0};
}

bool fatbin_next(struct bytes *members, struct member *member)
{
    struct member_header header;
    if (!bytes_read(*members, 0, &header, sizeof header))
        return false;
    *member = (struct member){
        .kind = header.kind,
        .architecture = header.architecture,
        .is_specific = header.flags & (FLAG_FOR_ARCHITECTURE | FLAG_FOR_FAMILY),
        .heading = bytes_part(*members, 0, header.header_size),
        .stored = bytes_part(*members, header.header_size, header.size),
        .flags = header.flags,
        .compressed_size = header.compressed_size,
        .uncompressed_size = header.uncompressed_size,
    };
    const bool is_sound =
        member->stored.start && header.header_size >= offsetof(struct member_header, unused_too);
    const size_t taken = header.header_size + header.size;
    *members = is_sound ? bytes_part(*members, taken, members->size - taken) : (struct bytes){0};
    return is_sound;
}

static void *find_decompressor(void *_Atomic *cache, const char *library, const char *symbol)
{
    void *handle = *cache ? NULL : dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (handle)
        *cache = driver_real_dlsym()(handle, symbol);
    return *cache;
}

static enum unpacking decompress(uint64_t flags, struct bytes from, char *to, size_t size)
{
    static void *_Atomic lz4_cache, *_Atomic zstd_cache;
    if (flags & FLAG_LZ4) {
        int (*lz4)(const char *, char *, int, int) =
            find_decompressor(&lz4_cache, "liblz4.so.1", "LZ4_decompress_safe");
        if (!lz4)
            return UNPACKING_NEEDS_LZ4;
        return lz4(from.start, to, (int)from.size, (int)size) > 0 ? UNPACKED : UNPACKING_FAILED;
    }
    size_t (*zstd)(void *, size_t, const void *, size_t) =
        find_decompressor(&zstd_cache, "libzstd.so.1", "ZSTD_decompress");
    if (!zstd)
        return UNPACKING_NEEDS_ZSTD;
    return zstd(to, size, from.start, from.size) <= size ? UNPACKED : UNPACKING_FAILED;
}

enum unpacking fatbin_unpack(const struct member *member, struct bytes *code, char **buffer)
{
    *buffer = NULL;
    *code = member->stored;
    if (!(member->flags & (FLAG_LZ4 | FLAG_ZSTD)))
        return member->compressed_size ? UNPACKING_FAILED : UNPACKED;

    const size_t size = member->uncompressed_size;
    const struct bytes compressed = bytes_part(member->stored, 0, member->compressed_size);
    *buffer = compressed.start && size && size <= INT_MAX ? calloc(size, 1) : NULL;
    *code = (struct bytes){*buffer, size};
    return *buffer ? decompress(member->flags, compressed, *buffer, size) : UNPACKING_FAILED;
}
