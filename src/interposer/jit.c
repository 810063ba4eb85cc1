#include "interposer/jit.h"

#include "interposer/cache.h"
#include "interposer/fatbin.h"

#include <stdlib.h>
#include <string.h>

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

/* ---- Compiling ---- */

static CUresult compile_and_load(struct bytes ptx, struct cache_key key, CUmodule *module)
{
    CUlinkState linker;
    void *cubin;
    size_t size;
    CUresult result = driver()->cuLinkCreate_v2(0, NULL, NULL, &linker);
    if (result)
        return result;
    if (!(result = driver()->cuLinkAddData_v2(linker, CU_JIT_INPUT_PTX, (void *)ptx.start,
                                              ptx.size + 1, "twin", 0, NULL, NULL)) &&
        !(result = driver()->cuLinkComplete(linker, &cubin, &size)) &&
        !(result = driver()->cuModuleLoadData(module, cubin)))
        (void)cache_write(key, (struct bytes){cubin, size});
    (void)driver()->cuLinkDestroy(linker);
    return result;
}

CUresult jit_load(struct bytes ptx, unsigned architecture, CUmodule *module)
{
    int version = 0;
    (void)driver()->cuDriverGetVersion(&version);
    const struct cache_key key = cache_key_of(ptx, (uint64_t)version << 32 | architecture);
    const char *cubin = cache_read(key).start;
    const bool is_loaded = cubin && driver()->cuModuleLoadData(module, cubin) == CUDA_SUCCESS;
    free((void *)cubin);
    return is_loaded ? CUDA_SUCCESS : compile_and_load(ptx, key, module);
}
