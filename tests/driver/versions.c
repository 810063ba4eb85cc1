#include "driver/versions.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define MEMBER_PTX 1
#define MEMBER_COMPRESSED 0xa000
#define MEMBER_ZSTD 0x8000
#define FIRST_WITH_ZSTD 12040
#define CUBIN_FORMAT_OF_CUDA_13 8

static const struct release {
    const char *name;
    int version;
    unsigned newest_ptx; /* 74 is 7.4 */
} releases[] = {
    {"11.4", 11040, 74}, {"12.0", 12000, 80}, {"12.8", 12080, 87},
    {"13.0", 13000, 90}, {"13.2", 13020, 92},
};

static const struct release *played(void)
{
    static const struct release *release;
    const size_t count = sizeof releases / sizeof *releases;
    const char *name = release ? NULL : getenv(TEST_DRIVER_VERSION);
    for (size_t index = 0; !release && index < count; index++)
        if (name ? strcmp(name, releases[index].name) == 0 : index == count - 1)
            release = &releases[index];
    if (!release) {
        (void)fprintf(stderr, "the test driver cannot play CUDA %s\n", name);
        abort();
    }
    return release;
}

int driver_version(void)
{
    return played()->version;
}

/* The loader passes over a symbol that has no value. */
static void unexport(const void *function)
{
    Dl_info info;
    Elf64_Sym *symbol;
    const size_t page = (size_t)getpagesize();
    if (!dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) ||
        mprotect((void *)((uintptr_t)&symbol->st_value & -page), page, PROT_READ | PROT_WRITE))
        abort();
    symbol->st_value = 0;
}

bool versions_hide(const struct entry *entry)
{
    const bool is_absent =
        entry->since > driver_version() || misbehaviour_lists(TEST_DRIVER_LACKS, entry->symbol);
    if (is_absent)
        unexport(entry->address);
    return is_absent;
}

/* ---- Images ---- */

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct member_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size, unused;
    uint16_t minor, major; /* of the PTX, or of the cubin's format */
    uint32_t unused_too[3];
    uint64_t flags;
};

static CUresult check_ptx(unsigned major, unsigned minor)
{
    return major * 10 + minor <= played()->newest_ptx ? CUDA_SUCCESS
                                                      : CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

/* Machine code runs on every driver of its toolkit's major version. */
static CUresult check_toolkit(unsigned major)
{
    return (int)major <= driver_version() / 1000 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

static CUresult check_cubin(const char *cubin)
{
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    return check_toolkit(
        header.e_ident[EI_ABIVERSION] == CUBIN_FORMAT_OF_CUDA_13 ? 13 : header.e_version / 10);
}

/* It decompresses nothing, so it takes a compressed cubin of CUDA 12 for one of CUDA 11. */
static CUresult check_member(const struct member_header *member, const char *code)
{
    if (member->flags & MEMBER_ZSTD && driver_version() < FIRST_WITH_ZSTD)
        return CUDA_ERROR_INVALID_IMAGE;
    if (member->kind == MEMBER_PTX)
        return check_ptx(member->major, member->minor);
    if (member->flags & MEMBER_COMPRESSED)
        return check_toolkit(member->minor == CUBIN_FORMAT_OF_CUDA_13 ? 13 : 11);
    return check_cubin(code);
}

/* One member that it can use is enough. */
static CUresult check_fatbin(const char *fatbin)
{
    struct fatbin_header header;
    struct member_header member;
    memcpy(&header, fatbin, sizeof header);
    CUresult result = header.size ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
    const char *at = fatbin + header.header_size;
    for (const char *end = at + header.size; result && at < end;
         at += member.header_size + member.size) {
        memcpy(&member, at, sizeof member);
        result = check_member(&member, at + member.header_size);
    }
    return result;
}

CUresult versions_check_image(const char *image)
{
    if (strncmp(image, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0)
        return check_fatbin(image);
    if (strncmp(image, ELFMAG, SELFMAG) == 0)
        return check_cubin(image);
    char *at = strstr(image, ".version");
    if (!at)
        return CUDA_SUCCESS;
    const unsigned major = (unsigned)strtoul(at + strlen(".version"), &at, 10);
    return check_ptx(major, *at == '.' ? (unsigned)strtoul(at + 1, NULL, 10) : 0);
}
