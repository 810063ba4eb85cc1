#include "interposer/jit.h"

#include "api/private.h"
#include "interposer/fatbin.h"
#include "interposer/image.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAP_MICROSECONDS 100
#define MOST_NAPS 1000
/* A larger module would take too much time and device memory, for kernels that may never run. */
#define MOST_ORIGINALS 256

unsigned jit_architecture(CUdevice device)
{
    int major = 0;
    int minor = 0;
    (void)driver()->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                         device);
    (void)driver()->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                         device);
    return (unsigned)(10 * major + minor);
}

/* ---- Finding PTX ---- */

/* The driver prefers a higher rank, and cannot use rank 0. */
static unsigned rank_of(const struct member *member, unsigned architecture)
{
    const bool needs_family = member->kind == MEMBER_CUBIN || member->is_specific;
    if (member->architecture > architecture ||
        (needs_family && member->architecture / 10 != architecture / 10))
        return 0;
    return 2 * member->architecture + member->is_specific;
}

/*
 * Libraries such as CUB ask which architecture a kernel was built for, and lay out its data to
 * suit. So PTX for another architecture than the cubin's cannot stand in for it.
 */
static bool choose_ptx(struct bytes fatbin, unsigned architecture, struct member *chosen)
{
    unsigned best[] = {[MEMBER_PTX] = 0, [MEMBER_CUBIN] = 0};
    struct bytes members = fatbin_members(fatbin);
    for (struct member member; fatbin_next(&members, &member);) {
        const unsigned rank = rank_of(&member, architecture);
        if ((member.kind != MEMBER_PTX && member.kind != MEMBER_CUBIN) || rank <= best[member.kind])
            continue;
        best[member.kind] = rank;
        *chosen = member.kind == MEMBER_PTX ? member : *chosen;
    }
    return best[MEMBER_PTX] && (!best[MEMBER_CUBIN] || best[MEMBER_CUBIN] == best[MEMBER_PTX]);
}

struct bytes jit_find_ptx(struct bytes image, unsigned architecture, char **buffer)
{
    const struct bytes fatbin = fatbin_find(image);
    struct member member = {0};
    struct bytes ptx = image;
    *buffer = NULL;
    if (!image.start || bytes_start_with(image, ELFMAG) ||
        (fatbin.start && (!choose_ptx(fatbin, architecture, &member) ||
                          fatbin_unpack(&member, &ptx, buffer) != UNPACKED)))
        return (struct bytes){0};
    return (struct bytes){ptx.start, strnlen(ptx.start, ptx.size)};
}

/* ---- Options that were given to ptxas ---- */

static bool names_cache_option(struct bytes options)
{
    static const char *const names[] = {"-dlcm", "-flcm", "-load-cache"};
    for (size_t index = 0; options.start && index < LENGTH(names); index++)
        if (memmem(options.start, options.size, names[index], strlen(names[index])))
            return true;
    return false;
}

bool jit_has_cache_option(struct bytes image)
{
    Elf64_Shdr note;
    if (elf_find_section(image, ".note.nv.tkinfo", &note))
        return names_cache_option(bytes_part(image, note.sh_offset, note.sh_size));
    struct bytes members = fatbin_members(fatbin_find(image));
    for (struct member member; fatbin_next(&members, &member);)
        if (names_cache_option(member.heading))
            return true;
    return false;
}

/* ---- Compiling ---- */

/* A load holds up copies until running kernels end, and checked ones may be waiting for those. */
static void let_checked_kernels_end(void)
{
    for (int naps = 0; naps < MOST_NAPS && !ferry_private_has_ended(0); naps++)
        usleep(NAP_MICROSECONDS);
}

void jit_load_originals(const void *owner, bool is_library)
{
    CUmodule module = (CUmodule)owner;
    CUfunction functions[MOST_ORIGINALS];
    unsigned count;
    let_checked_kernels_end();
    if ((is_library && driver()->cuLibraryGetModule(&module, (CUlibrary)owner)) ||
        driver()->cuModuleGetFunctionCount(&count, module) || count > MOST_ORIGINALS ||
        driver()->cuModuleEnumerateFunctions(functions, count, module))
        return;
    for (unsigned index = 0; index < count; index++)
        (void)driver()->cuFuncLoad(functions[index]);
}

static CUmodule load(const void *cubin)
{
    CUmodule module;
    let_checked_kernels_end();
    return driver()->cuModuleLoadData(&module, cubin) == CUDA_SUCCESS ? module : NULL;
}

CUmodule jit_load_cached(struct cache_key key)
{
    const struct bytes cubin = cache_read(key);
    CUmodule module = cubin.start && image_inspect(cubin) == IMAGE_CLEAN ? load(cubin.start) : NULL;
    free((void *)cubin.start);
    return module;
}

CUmodule jit_compile(struct bytes ptx, struct cache_key key)
{
    CUlinkState linker;
    CUmodule module = NULL;
    void *cubin;
    size_t size;
    /* A recipe comes from the disk, and nothing has searched it for __managed__ variables yet. */
    if (image_inspect(ptx) != IMAGE_CLEAN || driver()->cuLinkCreate_v2(0, NULL, NULL, &linker))
        return NULL;
    if (!driver()->cuLinkAddData_v2(linker, CU_JIT_INPUT_PTX, (void *)ptx.start, ptx.size + 1,
                                    "twin", 0, NULL, NULL) &&
        !driver()->cuLinkComplete(linker, &cubin, &size) && (module = load(cubin)))
        (void)cache_write(key, (struct bytes){cubin, size});
    (void)driver()->cuLinkDestroy(linker);
    return module;
}
