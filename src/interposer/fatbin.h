/* Reads fatbins, which hold the PTX and the cubins that were built from one source. */
#ifndef INTERPOSER_FATBIN_H
#define INTERPOSER_FATBIN_H

#include "interposer/elf_file.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"

/* What nvcc puts in a program, and cudart hands to the driver. */
struct fatbin_wrapper {
    uint32_t magic;
    uint32_t version;
    const char *fatbin;
    const char *const *prelinked; /* NULL, or the fatbins that were linked, and then NULL */
};

/* There are other kinds, which only NVIDIA reads. */
enum member_kind {
    MEMBER_PTX = 1,
    MEMBER_CUBIN = 2
};

struct member {
    enum member_kind kind;
    unsigned architecture; /* such as 90 */
    bool is_specific;      /* to that architecture or its family, as sm_90a and sm_100f are */
    struct bytes heading;  /* for PTX, it has the options that were given to ptxas */

    /* For fatbin_unpack. */
    struct bytes stored;
    uint64_t flags;
    size_t compressed_size, uncompressed_size;
};

enum unpacking {
    UNPACKED,
    UNPACKING_FAILED, /* it is damaged, or there is no memory */
    UNPACKING_NEEDS_LZ4,
    UNPACKING_NEEDS_ZSTD,
};

/* Fails if the image is not a wrapper. */
bool fatbin_read_wrapper(struct bytes image, struct fatbin_wrapper *wrapper);
/* The fatbin that an image is, or wraps, with its true size. It has no start if there is none. */
struct bytes fatbin_find(struct bytes image);

/* The bytes that fatbin_next takes members from. */
struct bytes fatbin_members(struct bytes fatbin);
/* Fails at the end. If that is because of damage, *members then has no start. */
bool fatbin_next(struct bytes *members, struct member *member);
/* Gives the code, which may end in padding. Afterwards free *buffer, which may be NULL. */
enum unpacking fatbin_unpack(const struct member *member, struct bytes *code, char **buffer);

#endif
