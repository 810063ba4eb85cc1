#include "interposer/variables.h"

#include "interposer/devices.h"
#include "interposer/image.h"
#include "interposer/jit.h"
#include "interposer/map.h"
#include "interposer/origins.h"
#include "interposer/recipes.h"
#include "interposer/serving.h"
#include "interposer/text_stream.h"
#include "rewrite/managed.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct variable {
    struct variable *next;
    CUdeviceptr address;
    size_t size;
    unsigned long long id; /* of its allocation, which a module's context may take with it */
    char name[];
};

struct variables {
    struct variable *first;
    bool is_in_library;
    char *ptx;
    size_t ptx_size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map loaded; /* by module or library */
static atomic_size_t libraries;

static CUresult refuse(const char *call, const char *reason)
{
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: the image has __managed__ variables, and %s; use cudaMallocManaged",
                  call, reason);
}

static bool find_allocation(const struct variable *variable, struct served *served)
{
    return serving_find(variable->address, 1, served) && served->id == variable->id;
}

/* ---- Creating ---- */

static CUresult add_variable(const char *call, struct variables *variables, struct symbol *symbol)
{
    struct managed_variable declared;
    const char *obstacle = managed_describe(symbol, &declared);
    if (obstacle)
        return report(CUDA_ERROR_NOT_SUPPORTED, "refused %s: the __managed__ variable %.*s %s",
                      call, TEXT(symbol->name), obstacle);
    struct variable *variable = calloc(1, sizeof *variable + symbol->name.size + 1);
    if (!variable)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUcontext owner = NULL;
    CUdeviceptr start;
    struct served served = {0};
    if (!variables->is_in_library)
        (void)driver()->cuCtxGetCurrent(&owner);
    const size_t slack = declared.alignment > LARGEST_FLAG ? declared.alignment : 0;
    const CUresult result = serving_allocate(&start, declared.size + slack, MEMORY_MANAGED, owner);
    if (result) {
        free(variable);
        return result;
    }
    (void)serving_find(start, 1, &served);
    symbol->slot = round_up(start, declared.alignment);
    *variable = (struct variable){variables->first, symbol->slot, declared.size, served.id};
    memcpy(variable->name, symbol->name.start, symbol->name.size);
    variables->first = variable;
    managed_initialize(&declared, (void *)variable->address);
    return CUDA_SUCCESS;
}

static CUresult convert(const char *call, struct variables *variables, struct module *module)
{
    CUresult result = CUDA_SUCCESS;
    for (struct symbol *symbol = module->symbols; symbol && !result; symbol = symbol->next)
        if (symbol_is_managed(symbol))
            result = add_variable(call, variables, symbol);
    if (result)
        return result;
    FILE *stream = open_memstream(&variables->ptx, &variables->ptx_size);
    if (!stream || !finish_text(stream, &variables->ptx, managed_write(module, stream)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return image_inspect(variables_ptx(variables)) == IMAGE_CLEAN
               ? CUDA_SUCCESS
               : refuse(call, "Ferry cannot take them all out of its PTX");
}

static CUresult fill(const char *call, struct variables *variables, struct bytes image)
{
    CUresult result = serving_start();
    if (result)
        return result;
    if (serving_is_elsewhere())
        return refuse(call, "is loaded on a device that Ferry does not serve");
    if (jit_has_cache_option(image))
        return refuse(call, "an option for ptxas, such as -dlcm, that its PTX would lose");
    char *ptx = recipes_find_ptx(image, NULL, jit_architecture(serving_device()));
    if (!ptx)
        return refuse(call, "no PTX for this GPU");
    struct module module;
    result = module_read(&module, text_of(ptx)) ? convert(call, variables, &module)
                                                : refuse(call, "PTX that Ferry cannot read");
    module_close(&module);
    free(ptx);
    return result;
}

/* A library needs no context, but Ferry needs one to start in. */
static CUresult fill_library(const char *call, struct variables *variables, struct bytes image)
{
    CUcontext context;
    if (devices_are_several())
        return refuse(call, "would serve several devices, while Ferry serves one");
    CUresult result = driver()->cuDevicePrimaryCtxRetain(&context, 0);
    if (result)
        return result;
    if (!(result = driver()->cuCtxPushCurrent_v2(context))) {
        result = fill(call, variables, image);
        (void)driver()->cuCtxPopCurrent_v2(&context);
    }
    (void)driver()->cuDevicePrimaryCtxRelease_v2(0);
    return result;
}

CUresult variables_create(const char *call, struct bytes image, bool is_library,
                          struct variables **variables)
{
    SPARE_CAPTURES;
    if (!(*variables = calloc(1, sizeof **variables)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*variables)->is_in_library = is_library;
    libraries += is_library;
    const CUresult result = (is_library ? fill_library : fill)(call, *variables, image);
    if (result)
        variables_destroy(*variables);
    return result;
}

struct bytes variables_ptx(const struct variables *variables)
{
    return (struct bytes){variables->ptx, variables->ptx_size + 1};
}

bool variables_attach(struct variables *variables, const void *owner)
{
    pthread_mutex_lock(&lock);
    const bool is_attached = map_put(&loaded, owner, (uintptr_t)variables);
    pthread_mutex_unlock(&lock);
    return is_attached;
}

/* ---- Ending ---- */

void variables_destroy(struct variables *variables)
{
    if (!variables)
        return;
    for (struct variable *variable = variables->first, *next; variable; variable = next) {
        struct served served;
        next = variable->next;
        if (find_allocation(variable, &served))
            (void)serving_free(served.start);
        free(variable);
    }
    libraries -= variables->is_in_library;
    free(variables->ptx);
    free(variables);
}

struct variables *variables_detach(const void *owner)
{
    pthread_mutex_lock(&lock);
    struct variables *variables = (struct variables *)map_remove(&loaded, owner);
    pthread_mutex_unlock(&lock);
    return variables;
}

bool variables_are_in_a_library(void)
{
    return libraries;
}

/* ---- The driver's calls that give an address ---- */

static bool find(const void *handle, const char *name, CUdeviceptr *address, size_t *size)
{
    const void *owner = origins_find_owner(handle);
    pthread_mutex_lock(&lock);
    const struct variables *variables = (struct variables *)map_get(&loaded, owner);
    const struct variable *variable = variables && name ? variables->first : NULL;
    while (variable && strcmp(variable->name, name) != 0)
        variable = variable->next;
    const bool is_found = variable && find_allocation(variable, &(struct served){0});
    if (is_found && address)
        *address = variable->address;
    if (is_found && size)
        *size = variable->size;
    pthread_mutex_unlock(&lock);
    return is_found;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    return find(module, name, address, size)
               ? CUDA_SUCCESS
               : driver()->cuModuleGetGlobal_v2(address, size, module, name);
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name)
{
    return find(library, name, address, size)
               ? CUDA_SUCCESS
               : driver()->cuLibraryGetGlobal(address, size, library, name);
}

/* No path through here calls the driver's. */
CUresult cuLibraryGetManaged(CUdeviceptr *address, size_t *size, CUlibrary library,
                             const char *name)
{
    return find(library, name, address, size) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
