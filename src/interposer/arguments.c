#include "interposer/arguments.h"

#include "interposer/embedded.h"
#include "interposer/map.h"
#include "interposer/origins.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct map layouts;  /* by function */
static struct map catalogs; /* by module or library */
static unsigned suspensions;

void arguments_suspend_cache(void)
{
    pthread_rwlock_wrlock(&cache_lock);
    suspensions++;
    map_clear(&layouts, free);
    map_clear(&catalogs, catalog_destroy);
    pthread_rwlock_unlock(&cache_lock);
}

void arguments_resume_cache(void)
{
    pthread_rwlock_wrlock(&cache_lock);
    suspensions--;
    pthread_rwlock_unlock(&cache_lock);
}

/* Returns false if the caller still owns the value. */
static bool add_to_cache(struct map *cache, const void *key, void *value)
{
    pthread_rwlock_wrlock(&cache_lock);
    const bool is_added =
        !suspensions && !map_get(cache, key) && map_put(cache, key, (uintptr_t)value);
    pthread_rwlock_unlock(&cache_lock);
    return is_added;
}

/* ---- Layouts from the driver ---- */

static bool ask_parameter(CUfunction function, bool is_kernel, size_t index, size_t *offset,
                          size_t *size)
{
    return (is_kernel
                ? driver()->cuKernelGetParamInfo((CUkernel)function, index, offset, size)
                : driver()->cuFuncGetParamInfo(function, index, offset, size)) == CUDA_SUCCESS;
}

/* A launch takes either kind of handle, and only asking tells them apart. */
static struct layout *ask_layout(CUfunction function)
{
    size_t offset, size, count = 0;
    const bool is_kernel = !ask_parameter(function, false, 0, &offset, &size);
    while (ask_parameter(function, is_kernel, count, &offset, &size))
        count++;
    struct layout *layout = layout_create(count);
    for (size_t index = 0; layout && index < count; index++) {
        (void)ask_parameter(function, is_kernel, index, &offset, &size);
        layout->parameters[index] = (struct parameter){(uint32_t)offset, (uint32_t)size};
        layout->size = MAX(layout->size, offset + size);
    }
    return layout;
}

/* ---- Layouts from the module, for drivers before 12.4 ---- */

static struct layout *copy_from(const struct catalog *catalog, const char *name)
{
    const struct layout *layout = NULL;
    return catalog && catalog_find(catalog, name, &layout) ? layout_copy(layout) : NULL;
}

static struct layout *read_from_image(const struct origin *origin)
{
    pthread_rwlock_rdlock(&cache_lock);
    const struct catalog *cached = (const struct catalog *)map_get(&catalogs, origin->owner);
    struct layout *layout = copy_from(cached, origin->name);
    pthread_rwlock_unlock(&cache_lock);
    struct catalog *catalog = cached ? NULL : catalog_create();
    if (!catalog)
        return layout;
    catalog_add_image(catalog, origin->image);
    layout = copy_from(catalog, origin->name);
    if (!add_to_cache(&catalogs, origin->owner, catalog))
        catalog_destroy(catalog);
    return layout;
}

static struct layout *read_layout(CUfunction function)
{
    DEFER_CANCELLATION;
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    struct origin origin = {.name = "a kernel"};
    struct layout *layout = NULL;
    if (origins_find(function, &origin))
        layout = origin.image.start ? read_from_image(&origin)
                                    : layout_copy(embedded_find_layout(origin.name, origin.asker));
    if (!layout && !atomic_flag_test_and_set(&has_warned))
        report(CUDA_SUCCESS,
               "cannot find the parameters of %.500s, so its launches count as using every "
               "allocation; a driver for CUDA 12.4 or later would describe them",
               origin.name);
    return layout ? layout : layout_create(0);
}

/* ---- Gathering ---- */

static bool make_room(struct arguments *arguments, size_t size)
{
    if (size > sizeof arguments->room)
        arguments->bytes = malloc(size);
    arguments->size = size;
    return arguments->bytes;
}

static CUresult gather_by_layout(struct arguments *arguments, const struct layout *layout)
{
    if (!make_room(arguments, layout->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    /* Padding must not look like a pointer. */
    memset(arguments->bytes, 0, layout->size);
    arguments->count = layout->count;
    bool is_managed = ferry_owns(arguments->parameters);
    for (size_t index = 0; index < layout->count; index++) {
        const void *value = arguments->parameters[index];
        if (!value)
            return CUDA_ERROR_INVALID_VALUE;
        is_managed |= ferry_owns(value);
        memcpy(arguments->bytes + layout->parameters[index].offset, value,
               layout->parameters[index].size);
    }
    if (!(is_managed || arguments->must_own_parameters) || !layout->count)
        return CUDA_SUCCESS;

    arguments->parameters = arguments->own_parameters = calloc(layout->count, sizeof(void *));
    if (!arguments->parameters)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t index = 0; index < layout->count; index++)
        arguments->parameters[index] = arguments->bytes + layout->parameters[index].offset;
    return CUDA_SUCCESS;
}

static CUresult gather_parameters(struct arguments *arguments, CUfunction function)
{
    pthread_rwlock_rdlock(&cache_lock);
    const struct layout *cached = (const struct layout *)map_get(&layouts, function);
    CUresult result = cached ? gather_by_layout(arguments, cached) : CUDA_SUCCESS;
    pthread_rwlock_unlock(&cache_lock);
    if (cached)
        return result;

    struct layout *layout =
        DRIVER_HAS(cuFuncGetParamInfo) ? ask_layout(function) : read_layout(function);
    if (!layout)
        return CUDA_ERROR_OUT_OF_MEMORY;
    result = gather_by_layout(arguments, layout);
    if (!add_to_cache(&layouts, function, layout))
        free(layout);
    return result; /* NOLINT(clang-analyzer-unix.Malloc): the map holds it, as an integer */
}

static CUresult gather_extra(struct arguments *arguments)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (void **option = arguments->extra; *option != CU_LAUNCH_PARAM_END; option += 2) {
        if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = option[1];
        else if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = option[1];
        else
            break;
    }
    if (!buffer || !size)
        return CUDA_SUCCESS;
    if (!make_room(arguments, *size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(arguments->bytes, buffer, arguments->size);

    if (ferry_owns(arguments->extra) || ferry_owns(buffer) || ferry_owns(size)) {
        void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments->bytes,
                         CU_LAUNCH_PARAM_BUFFER_SIZE, &arguments->size, CU_LAUNCH_PARAM_END};
        arguments->extra = memcpy(arguments->own_extra, extra, sizeof extra);
    }
    return CUDA_SUCCESS;
}

static CUresult gather(struct arguments *arguments, CUfunction function, void **parameters,
                       void **extra)
{
    arguments->bytes = arguments->room;
    arguments->size = arguments->count = 0;
    arguments->parameters = parameters;
    arguments->extra = extra;
    arguments->own_parameters = NULL;
    if (function && parameters)
        return gather_parameters(arguments, function);
    return extra ? gather_extra(arguments) : CUDA_SUCCESS;
}

CUresult arguments_gather(struct arguments *arguments, CUfunction function, void **parameters,
                          void **extra)
{
    arguments->must_own_parameters = false;
    return gather(arguments, function, parameters, extra);
}

CUresult arguments_copy(struct arguments *arguments, CUfunction function, void **parameters,
                        void **extra)
{
    arguments->must_own_parameters = true;
    return gather(arguments, function, parameters, extra);
}

void arguments_release(struct arguments *arguments)
{
    if (arguments->bytes != arguments->room)
        free(arguments->bytes);
    free(arguments->own_parameters);
}
