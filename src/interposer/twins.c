#include "interposer/twins.h"

#include "interposer/cache.h"
#include "interposer/host_functions.h"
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
    const char *obstacle;
    struct cache_key key; /* of its PTX and its name */
    CUfunction original;
    struct build *builds;
    bool needs_module;
    size_t first_size;
    char first_parameter[];
};

/* What is known about one of the program's modules or libraries. */
struct source {
    pthread_mutex_t lock; /* guards the rest, and is held while the driver compiles */
    char *with_twins;     /* what the driver loaded, if that was not the image */
    bool shuns_l1;        /* it was built or loaded with an option for the caches */
    bool is_found;
    char *text; /* its PTX; NULL if it has none */
    struct cache_key key;
    bool is_parsed; /* only when the cache lacks something */
    bool is_readable;
    struct module ptx;
    bool has_builds;
    struct map kernels; /* by the low half of the key */
};

_Static_assert(sizeof(ferry_view) <= REWRITE_VIEW_UNIT, "a twin in its module has only one unit");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map sources; /* by owner */

const char twins_not_loaded[] =
    "has a twin that cannot be loaded while a host function is unfinished";
static const char no_memory[] = "could not be rewritten, for lack of memory";

/* ---- Sources ---- */

/* What comes of PTX depends on the rewriter, which is part of this library. */
static struct cache_key key_of_ptx(struct bytes ptx)
{
    return cache_key_within(cache_key_of_ferry(), ptx);
}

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

static void find_text(struct source *source, const struct origin *origin)
{
    source->is_found = true;
    source->text =
        recipes_find_ptx(origin->image, origin->linked, jit_architecture(serving_device()));
    if (!source->text)
        return;
    source->key = key_of_ptx((struct bytes){source->text, strlen(source->text)});
    source->shuns_l1 |= jit_has_cache_option(origin->image);
    for (const char *const *file = origin->linked; file && *file; file++)
        source->shuns_l1 |= jit_has_cache_option((struct bytes){*file, SIZE_UNKNOWN});
}

/* Gives NULL if there is an obstacle. */
static struct symbol *find_symbol(struct source *source, const char *name, const char **obstacle)
{
    if (!source->is_parsed)
        source->is_readable = rewrite_open(&source->ptx, text_of(source->text), false);
    source->is_parsed = true;
    source->ptx.shuns_l1 = source->shuns_l1;
    struct symbol *symbol = source->is_readable ? module_find(&source->ptx, text_of(name)) : NULL;
    if (!source->is_readable)
        *obstacle = "has PTX that Ferry cannot read, or too much of it";
    else if (!symbol || symbol->kind != SYMBOL_KERNEL || !symbol_has_body(symbol))
        *obstacle = "is missing from its module's PTX";
    else
        *obstacle = symbol->obstacle.reason;
    return *obstacle ? NULL : symbol;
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
    source->has_builds = false;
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
    /* Its own kernels would lose the option if they were loaded from their PTX. */
    if (jit_has_cache_option(image))
        return NULL;
    struct module module = {0};
    char *buffer, *text = NULL;
    const struct bytes ptx = jit_find_ptx(image, common_architecture(), &buffer);
    const struct cache_key key = key_of_ptx(ptx);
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

void twins_note_cache_option(const void *owner)
{
    struct source *source = find_source(owner);
    if (source)
        source->shuns_l1 = true;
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

static void compile(struct source *source, const char *name, struct cache_key key,
                    struct build *build)
{
    const char *obstacle;
    char *text = NULL;
    size_t size;
    struct symbol *symbol = find_symbol(source, name, &obstacle);
    FILE *stream = symbol ? open_memstream(&text, &size) : NULL;
    const bool is_written =
        stream &&
        finish_text(stream, &text, rewrite_kernel(&source->ptx, symbol, build->registers, stream));
    build->is_too_large = is_written && size > LARGEST_TWIN;
    if (is_written && !build->is_too_large)
        build->module = jit_compile((struct bytes){text, size}, key);
    free(text);
}

static void load_apart(struct source *source, const char *name, const struct kernel *kernel,
                       struct build *build)
{
    int version = 0;
    (void)driver()->cuDriverGetVersion(&version);
    int circumstances[] = {(int)build->registers, (int)jit_architecture(serving_device()), version,
                           source->shuns_l1};
    const struct cache_key key =
        cache_key_within(kernel->key, (struct bytes){(char *)circumstances, sizeof circumstances});
    if (!(build->module = jit_load_cached(key)))
        compile(source, name, key, build);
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

static struct build *find_build(const struct kernel *kernel, unsigned registers)
{
    struct build *build = kernel->builds;
    while (build && build->registers != registers)
        build = build->next;
    return build;
}

static struct build *add_build(struct source *source, const struct origin *origin,
                               struct kernel *kernel, unsigned registers)
{
    struct build *build;
    char *name;
    if (!source->has_builds)
        jit_load_originals(origin->owner, origin->is_in_library);
    source->has_builds = true;
    if (asprintf(&name, "%s" TWIN_SUFFIX, origin->name) < 0)
        return NULL;
    if ((build = malloc(sizeof *build))) {
        *build = (struct build){.next = kernel->builds, .registers = registers, .shared_bytes = -1};
        kernel->builds = build;
        if (kernel->needs_module)
            build->function = find_function(origin, name);
        else
            load_apart(source, origin->name, kernel, build);
        if (build->module)
            (void)driver()->cuModuleGetFunction(&build->function, build->module, name);
    }
    free(name);
    return build;
}

/* ---- Kernels. These need the source's lock too. ---- */

static CUdeviceptr find_variable(const struct origin *origin, const char *name)
{
    CUdeviceptr found = 0;
    if (origin->is_in_library)
        (void)driver()->cuLibraryGetGlobal(&found, NULL, (CUlibrary)origin->owner, name);
    else
        (void)driver()->cuModuleGetGlobal_v2(&found, NULL, (CUmodule)origin->owner, name);
    return found;
}

/*
 * The names of the variables whose addresses follow a twin's view, each ended by a zero, and then
 * an empty one. Free them.
 */
static char *list_variables(struct module *ptx, struct symbol *symbol, struct cache_key key)
{
    char *names = NULL;
    size_t size;
    FILE *stream = open_memstream(&names, &size);
    if (!stream)
        return NULL;
    rewrite_assign_slots(ptx, symbol);
    for (const struct symbol *used = ptx->symbols; used; used = used->next)
        if (used->slot)
            (void)fprintf(stream, "%.*s%c", TEXT(used->name), '\0');
    if (finish_text(stream, &names, true))
        (void)cache_write(key, (struct bytes){names, size + 1});
    return names;
}

static struct kernel *create_kernel(const struct origin *origin, const char *names)
{
    size_t end = sizeof(ferry_view);
    for (const char *name = names; *name; name += strlen(name) + 1)
        end += sizeof(CUdeviceptr);
    const size_t size = round_up(end, REWRITE_VIEW_UNIT);
    struct kernel *kernel = calloc(1, sizeof *kernel + size);
    if (!kernel)
        return NULL;
    kernel->first_size = size;
    char *slot = kernel->first_parameter + sizeof(ferry_view);
    for (const char *name = names; *name; name += strlen(name) + 1) {
        const CUdeviceptr address = find_variable(origin, name);
        slot = mempcpy(slot, &address, sizeof address);
        if (!address)
            kernel->obstacle = "uses a variable whose address the driver does not give";
    }
    return kernel;
}

/* The cache has a kernel's list of variables only if it can have a twin apart from its module. */
static struct kernel *add_kernel(struct source *source, const struct origin *origin,
                                 struct cache_key key)
{
    const char *obstacle = NULL;
    char *names = (char *)cache_read(key).start;
    struct symbol *symbol = names ? NULL : find_symbol(source, origin->name, &obstacle);
    const bool needs_module = symbol && symbol->needs_module;
    if (needs_module && !source->with_twins)
        obstacle = "uses a function's address, and its module was loaded without twins";
    if (symbol && !needs_module && !(names = list_variables(&source->ptx, symbol, key)))
        return NULL;
    struct kernel *kernel = create_kernel(origin, names ? names : "");
    free(names);
    if (!kernel || !map_put(&source->kernels, (void *)key.low, (uintptr_t)kernel)) {
        free(kernel);
        return NULL;
    }
    kernel->key = key;
    kernel->needs_module = needs_module;
    kernel->obstacle = obstacle ? obstacle : kernel->obstacle;
    kernel->original = kernel->obstacle ? NULL : find_function(origin, origin->name);
    return kernel;
}

static const char *find_twin(struct source *source, const struct origin *origin,
                             const CUlaunchConfig *launch, bool may_load, struct twin *twin)
{
    if (!source->is_found && !may_load)
        return twins_not_loaded;
    if (!source->is_found)
        find_text(source, origin);
    if (!source->text)
        return origin->linked ? "was linked from files whose PTX is missing or at odds"
                              : "has no PTX for this GPU";
    const struct cache_key key =
        cache_key_within(source->key, (struct bytes){origin->name, strlen(origin->name)});
    struct kernel *kernel = (struct kernel *)map_get(&source->kernels, (void *)key.low);
    if (!kernel && !may_load)
        return twins_not_loaded;
    if (!kernel && !(kernel = add_kernel(source, origin, key)))
        return no_memory;
    if (kernel->obstacle)
        return kernel->obstacle;
    const struct demand demand = registers_demand(kernel->original, launch);
    const unsigned registers = kernel->needs_module ? 0 : demand.registers;
    struct build *build = find_build(kernel, registers);
    if (!build && !may_load)
        return twins_not_loaded;
    if (!build)
        build = add_build(source, origin, kernel, registers);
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

static const char *lock_and_find_twin(const struct origin *origin, const CUlaunchConfig *launch,
                                      bool may_load, struct twin *twin)
{
    struct source *source = find_source(origin->owner);
    if (!source)
        return no_memory;
    pthread_mutex_lock(&source->lock);
    const char *obstacle = find_twin(source, origin, launch, may_load, twin);
    pthread_mutex_unlock(&source->lock);
    return obstacle;
}

const char *twins_find(const struct origin *origin, const CUlaunchConfig *launch, struct twin *twin)
{
    const char *obstacle = lock_and_find_twin(origin, launch, false, twin);
    if (obstacle == twins_not_loaded && host_functions_pause()) {
        obstacle = lock_and_find_twin(origin, launch, true, twin);
        host_functions_resume();
    }
    return obstacle;
}
