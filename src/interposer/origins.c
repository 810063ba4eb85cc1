#include "interposer/origins.h"

#include "interposer/fatbin.h"
#include "interposer/map.h"
#include "interposer/objects.h"
#include "interposer/recipes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A module or a library. */
struct module {
    const void *handle;
    bool is_library;
    struct bytes image;
    const char *const *linked;
    char *copy;
    struct handle *handles; /* its own, and all that the driver has derived from it */
};

struct handle {
    struct handle *next;
    const void *key;
    struct module *module;
    const void *asker;
    bool is_kernel;
    char name[]; /* empty unless it is a function's or a kernel's */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A context takes its modules with it unseen. Their records go when the driver reuses a handle. */
static struct map handles;

/* ---- The table. These need the lock. ---- */

static struct handle *find(const void *key)
{
    return (struct handle *)map_get(&handles, key);
}

static bool add_handle(const void *key, struct module *module, const char *name, const void *asker,
                       bool is_kernel)
{
    const struct handle *known = find(key);
    if (known && known->module == module && strcmp(known->name, name) == 0)
        return true;
    const size_t size = strlen(name) + 1;
    struct handle *handle = malloc(sizeof *handle + size);
    if (!handle || !map_put(&handles, key, (uintptr_t)handle)) {
        map_remove(&handles, key);
        free(handle);
        return false;
    }
    *handle = (struct handle){module->handles, key, module, asker, is_kernel};
    memcpy(handle->name, name, size);
    module->handles = handle;
    return true;
}

static void forget(const void *key)
{
    struct module *module = find(key) ? find(key)->module : NULL;
    if (!module || module->handle != key)
        return;
    for (struct handle *handle = module->handles, *next; handle; handle = next) {
        next = handle->next;
        if (find(handle->key) == handle)
            map_remove(&handles, handle->key);
        free(handle);
    }
    free(module->copy);
    free(module);
}

static struct module *add_module(const void *key)
{
    forget(key);
    struct module *module = calloc(1, sizeof *module);
    if (module && add_handle(key, module, "", NULL, false)) {
        module->handle = key;
        return module;
    }
    free(module);
    return NULL;
}

/* ---- Images ---- */

/* Without its wrapper, and with its size, which the driver's calls do not give. */
static struct bytes measure(struct bytes image)
{
    const struct bytes fatbin = fatbin_find(image);
    if (fatbin.start || image.size != SIZE_UNKNOWN)
        return fatbin.start ? fatbin : image;
    return bytes_part(image, 0,
                      bytes_start_with(image, ELFMAG) ? elf_size(image) : strlen(image.start) + 1);
}

/* The rewriter needs PTX. Before 12.4, only an image can describe its kernels' parameters. */
static bool is_of_use(struct bytes image)
{
    bool has_ptx = !bytes_start_with(image, ELFMAG) && !bytes_start_with(image, FATBIN_MAGIC);
    struct bytes members = fatbin_members(fatbin_find(image));
    for (struct member member; !has_ptx && fatbin_next(&members, &member);)
        has_ptx = member.kind == MEMBER_PTX;
    return has_ptx || !DRIVER_HAS(cuFuncGetParamInfo) || recipes_have(image);
}

void origins_note_image(const void *module, bool is_library, struct bytes image)
{
    struct fatbin_wrapper wrapper;
    const bool is_linked = fatbin_read_wrapper(image, &wrapper) && wrapper.prelinked &&
                           objects_are_same(wrapper.fatbin, (const void *)wrapper.prelinked);
    image = measure(image);
    const bool lasts = objects_have_constant(image.start);
    char *copy = lasts || !image.start || !is_of_use(image) ? NULL : malloc(image.size);
    if (!lasts)
        image.start = copy ? memcpy(copy, image.start, image.size) : NULL;
    pthread_mutex_lock(&lock);
    struct module *added = add_module(module);
    if (added) {
        added->is_library = is_library;
        added->image = image;
        added->linked = is_linked && lasts ? wrapper.prelinked : NULL;
        added->copy = copy;
    } else {
        free(copy);
    }
    pthread_mutex_unlock(&lock);
}

void origins_forget(const void *module)
{
    pthread_mutex_lock(&lock);
    forget(module);
    pthread_mutex_unlock(&lock);
}

const void *origins_find_owner(const void *module)
{
    pthread_mutex_lock(&lock);
    const void *owner = find(module) ? find(module)->module->handle : module;
    pthread_mutex_unlock(&lock);
    return owner;
}

/* ---- Functions ---- */

bool origins_find(CUfunction function, struct origin *origin)
{
    pthread_mutex_lock(&lock);
    const struct handle *handle = find(function);
    const bool is_found = handle && *handle->name;
    const bool is_borrowed = is_found && handle->module->image.start && !handle->module->copy;
    if (is_found)
        *origin = (struct origin){.name = handle->name,
                                  .image = handle->module->image,
                                  .linked = handle->module->linked,
                                  .owner = handle->module->handle,
                                  .is_in_library = handle->module->is_library,
                                  .is_kernel = handle->is_kernel,
                                  .asker = handle->asker};
    pthread_mutex_unlock(&lock);
    /* The shared library that held it may have been closed. */
    if (is_borrowed && !objects_have_constant(origin->image.start))
        origin->image = (struct bytes){0};
    if (is_found && !origin->image.start)
        origin->linked = NULL;
    return is_found;
}

/* The driver has derived `key` from a module or a library. */
static void note(const void *key, const void *parent, const char *name, const void *asker,
                 bool is_kernel)
{
    pthread_mutex_lock(&lock);
    const struct handle *known = find(parent);
    struct module *module = known && !*known->name ? known->module : add_module(parent);
    if (module)
        (void)add_handle(key, module, name, asker, is_kernel);
    pthread_mutex_unlock(&lock);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    const CUresult result = driver()->cuModuleGetFunction(function, module, name);
    if (!result)
        note(*function, module, name, __builtin_return_address(0), false);
    return result;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    const CUresult result = driver()->cuLibraryGetKernel(kernel, library, name);
    if (!result)
        note(*kernel, library, name, __builtin_return_address(0), true);
    return result;
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library)
{
    const CUresult result = driver()->cuLibraryGetModule(module, library);
    if (!result)
        note(*module, library, "", NULL, false);
    return result;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
    const CUresult result = driver()->cuKernelGetFunction(function, kernel);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    const struct handle *known = find(kernel);
    if (known)
        (void)add_handle(*function, known->module, known->name, known->asker, false);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}
