#include "interposer/twins.h"

#include "interposer/cache.h"
#include "interposer/jit.h"
#include "interposer/map.h"
#include "interposer/recipes.h"
#include "interposer/registers.h"
#include "interposer/serving.h"
#include "interposer/text_stream.h"
#include "rewrite/rewrite.h"

#include <ferry/detail/table.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The driver's time grows faster than the PTX, and beyond this it would seem to hang. */
#define LARGEST_TWIN (2 * MIB)

/* One build of a twin. */
struct build {
    struct build *next;
    unsigned registers;
    CUmodule module;     /* NULL if it is in the program's */
    CUfunction function; /* NULL if it could not be built */
    bool is_too_large;
    int shared_bytes; /* the most that a launch may ask for */
};

struct kernel {
    CUfunction original;
    struct build *builds;
    bool lacks_variable;
    size_t first_size;
    char first_parameter[];
};

/* What is known about one of the program's modules or libraries. */
struct source {
    pthread_mutex_t lock; /* guards the rest, and is held while the driver compiles */
    char *with_twins;     /* what the driver loaded, if that was not the image */
    bool is_read;
    const char *obstacle; /* to all its kernels */
    char *text;
    struct module ptx;
    struct map kernels; /* by symbol */
};

_Static_assert(sizeof(ferry_view) <= REWRITE_VIEW_UNIT, "a twin in its module has only one unit");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map sources; /* by owner */

static const char no_memory[] = "could not be rewritten, for lack of memory";

/* ---- Sources ---- */

static struct source *find_source(const void *owner)
{
    pthread_mutex_lock(&lock);
    struct source *source = (struct source *)map_get(&sources, owner);
    if (!source && (source = malloc(sizeof *source))) {
        *source = (struct source){.lock = PTHREAD_MUTEX_INITIALIZER};
        if (!map_put(&sources, owner, (uintptr_t)source)) {
            free(source);
            source = NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return source;
}

static void read_source(struct source *source, const struct origin *origin)
{
    const unsigned architecture = jit_architecture(serving_device());
    source->is_read = true;
    if (!(source->text = recipes_find_ptx(origin->image, origin->linked, architecture)))
        source->obstacle = origin->linked ? "was linked from files whose PTX is missing or at odds"
                                          : "has no PTX for this GPU";
    else if (!rewrite_open(&source->ptx, text_of(source->text), false))
        source->obstacle = "has PTX that Ferry cannot read, or too much of it";
}

static void close_source(struct source *source)
{
    module_close(&source->ptx);
    free(source->text);
    free(source->with_twins);
}

static void unload_kernel(void *record)
{
    struct kernel *kernel = record;
    for (struct build *next; kernel->builds; kernel->builds = next) {
        next = kernel->builds->next;
        if (kernel->builds->module)
            (void)driver()->cuModuleUnload(kernel->builds->module);
        free(kernel->builds);
    }
    free(kernel);
}

void twins_forget(const void *owner)
{
    pthread_mutex_lock(&lock);
    struct source *source = (struct source *)map_remove(&sources, owner);
    pthread_mutex_unlock(&lock);
    if (!source)
        return;
    CUcontext popped;
    const bool is_pushed =
        source->kernels.count && driver()->cuCtxPushCurrent_v2(serving_context()) == CUDA_SUCCESS;
    map_clear(&source->kernels, unload_kernel);
    if (is_pushed)
        (void)driver()->cuCtxPopCurrent_v2(&popped);
    close_source(source);
    free(source);
}

static bool unload_kernels(uintptr_t value, void *unused)
{
    struct source *source = (struct source *)value;
    (void)unused;
    pthread_mutex_lock(&source->lock);
    map_clear(&source->kernels, unload_kernel);
    pthread_mutex_unlock(&source->lock);
    return false;
}

void twins_unload_all(void)
{
    pthread_mutex_lock(&lock);
    map_remove_if(&sources, unload_kernels, NULL);
    pthread_mutex_unlock(&lock);
}

/* ---- Twins in the program's own modules ---- */

/* A library serves every device, so PTX for one architecture can replace it only if they agree. */
static unsigned common_architecture(void)
{
    int count = 0;
    (void)driver()->cuDeviceGetCount(&count);
    const unsigned architecture = jit_architecture(0);
    for (CUdevice device = 1; device < count; device++)
        if (jit_architecture(device) != architecture)
            return 0;
    return architecture;
}

static bool needs_twins_added(const struct module *ptx)
{
    for (const struct symbol *symbol = ptx->symbols; symbol; symbol = symbol->next)
        if (symbol->kind == SYMBOL_KERNEL && symbol->needs_module && !symbol->obstacle.reason)
            return true;
    return false;
}

static char *add_twins(struct module *ptx)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream || !finish_text(stream, &text, rewrite_module(ptx, REWRITE_BOUND_KERNELS, stream)))
        return NULL;
    if (size <= ptx->text.size + LARGEST_TWIN)
        return text;
    free(text);
    return NULL;
}

/* Few modules need any, so the cache remembers those that do not, and they are not read again. */
char *twins_add_to_image(struct bytes image)
{
    struct module module = {0};
    char *buffer, *text = NULL;
    const struct bytes ptx = jit_find_ptx(image, common_architecture(), &buffer);
    const struct cache_key key = cache_key_of(ptx, CACHE_NEEDS_NO_TWINS);
    if (ptx.start && !cache_has(key) &&
        rewrite_open(&module, (struct text){ptx.start, ptx.size}, false)) {
        if (needs_twins_added(&module))
            text = add_twins(&module);
        else
            (void)cache_write(key, (struct bytes){"none", 4});
    }
    module_close(&module);
    free(buffer);
    return text;
}

void twins_note_added(const void *owner, char *ptx)
{
    struct source *source = find_source(owner);
    if (source)
        source->with_twins = ptx;
}

/* ---- Building. These need the source's lock. ---- */

/* Gives NULL if there is none. */
static CUfunction find_function(const struct origin *origin, const char *name)
{
    CUkernel kernel;
    CUfunction function = NULL;
    if (!origin->is_in_library)
        (void)driver()->cuModuleGetFunction(&function, (CUmodule)origin->owner, name);
    else if (driver()->cuLibraryGetKernel(&kernel, (CUlibrary)origin->owner, name) == CUDA_SUCCESS)
        (void)driver()->cuKernelGetFunction(&function, kernel);
    return function;
}

static void compile(struct source *source, struct symbol *symbol, const char *name,
                    struct build *build)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    const bool is_written =
        stream &&
        finish_text(stream, &text, rewrite_kernel(&source->ptx, symbol, build->registers, stream));
    build->is_too_large = is_written && size > LARGEST_TWIN;
    if (is_written && !build->is_too_large &&
        jit_load((struct bytes){text, size}, jit_architecture(serving_device()), &build->module) ==
            CUDA_SUCCESS)
        (void)driver()->cuModuleGetFunction(&build->function, build->module, name);
    free(text);
}

/* The program has set these on the original. */
static void copy_attributes(CUfunction original, CUfunction twin)
{
    static const CUfunction_attribute attributes[] = {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
    };
    for (size_t index = 0; index < LENGTH(attributes); index++) {
        int wanted, present;
        if (driver()->cuFuncGetAttribute(&wanted, attributes[index], original) == CUDA_SUCCESS &&
            driver()->cuFuncGetAttribute(&present, attributes[index], twin) == CUDA_SUCCESS &&
            wanted != present)
            (void)driver()->cuFuncSetAttribute(twin, attributes[index], wanted);
    }
}

static struct build *find_build(struct source *source, const struct origin *origin,
                                struct symbol *symbol, struct kernel *kernel, unsigned registers)
{
    struct build *build = kernel->builds;
    while (build && build->registers != registers)
        build = build->next;
    char *name;
    if (build || asprintf(&name, "%s" TWIN_SUFFIX, origin->name) < 0)
        return build;
    if ((build = malloc(sizeof *build))) {
        *build = (struct build){.next = kernel->builds, .registers = registers, .shared_bytes = -1};
        kernel->builds = build;
        if (symbol->needs_module)
            build->function = find_function(origin, name);
        else
            compile(source, symbol, name, build);
    }
    free(name);
    return build;
}

static bool find_variable(const struct origin *origin, struct text name, void *address)
{
    CUdeviceptr found = 0;
    char *string = strndup(name.start, name.size);
    if (string && origin->is_in_library)
        (void)driver()->cuLibraryGetGlobal(&found, NULL, (CUlibrary)origin->owner, string);
    else if (string)
        (void)driver()->cuModuleGetGlobal_v2(&found, NULL, (CUmodule)origin->owner, string);
    free(string);
    memcpy(address, &found, sizeof found);
    return found;
}

static struct kernel *add_kernel(struct source *source, const struct origin *origin,
                                 struct symbol *symbol)
{
    const bool is_apart = !symbol->needs_module;
    const size_t size =
        round_up(is_apart ? rewrite_assign_slots(&source->ptx, symbol) : 1, REWRITE_VIEW_UNIT);
    struct kernel *kernel = calloc(1, sizeof *kernel + size);
    if (!kernel || !map_put(&source->kernels, symbol, (uintptr_t)kernel)) {
        free(kernel);
        return NULL;
    }
    kernel->original = find_function(origin, origin->name);
    kernel->first_size = size;
    for (const struct symbol *used = source->ptx.symbols; is_apart && used; used = used->next)
        kernel->lacks_variable |=
            used->slot && !find_variable(origin, used->name, kernel->first_parameter + used->slot);
    return kernel;
}

static const char *find_twin(struct source *source, const struct origin *origin,
                             const CUlaunchConfig *launch, struct twin *twin)
{
    if (!source->is_read)
        read_source(source, origin);
    if (source->obstacle)
        return source->obstacle;
    struct symbol *symbol = module_find(&source->ptx, text_of(origin->name));
    if (!symbol || symbol->kind != SYMBOL_KERNEL || !symbol_has_body(symbol))
        return "is missing from its module's PTX";
    if (symbol->obstacle.reason)
        return symbol->obstacle.reason;
    if (symbol->needs_module && !source->with_twins)
        return "uses a function's address, and its module was loaded without twins";

    struct kernel *kernel = (struct kernel *)map_get(&source->kernels, symbol);
    if (!kernel && !(kernel = add_kernel(source, origin, symbol)))
        return no_memory;
    if (kernel->lacks_variable)
        return "uses a variable whose address the driver does not give";
    const struct demand demand = registers_demand(kernel->original, launch);
    struct build *build =
        find_build(source, origin, symbol, kernel, symbol->needs_module ? 0 : demand.registers);
    if (build && build->is_too_large)
        return "has a twin of more than 2 MiB of PTX, which would take minutes to compile";
    if (!build || !build->function)
        return build ? "has a twin that the driver could not compile" : no_memory;
    if (build->shared_bytes < (int)launch->sharedMemBytes) {
        copy_attributes(kernel->original, build->function);
        build->shared_bytes = (int)launch->sharedMemBytes;
    }
    *twin = (struct twin){build->function, {kernel->first_parameter, kernel->first_size}};
    return registers_suffice(demand, twin->function, launch)
               ? NULL
               : "may need all its blocks to run at once, and those of its twin would not";
}

const char *twins_find(const struct origin *origin, const CUlaunchConfig *launch, struct twin *twin)
{
    struct source *source = find_source(origin->owner);
    if (!source)
        return no_memory;
    pthread_mutex_lock(&source->lock);
    const char *obstacle = find_twin(source, origin, launch, twin);
    pthread_mutex_unlock(&source->lock);
    return obstacle;
}
