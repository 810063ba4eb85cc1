#include "interposer/symbols.h"

#include "base/cancel.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;

/* In an object and in the libraries that it needs. */
static void *find_in(const struct symbol *symbol, const char *path)
{
    void *object = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!object)
        return NULL;
    void *function = dlvsym(object, symbol->name, symbol->version);
    dlclose(object);
    return function == symbol->wrapper ? NULL : function;
}

struct nth_object {
    size_t to_skip;
    char path[PATH_MAX];
};

/* It only copies the name, because dlopen could deadlock in here. */
static int name_nth(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct nth_object *nth = argument;
    if (nth->to_skip--)
        return 0;
    (void)snprintf(nth->path, sizeof nth->path, "%s", info->dlpi_name);
    return 1;
}

static void *find_anywhere(const struct symbol *symbol)
{
    struct nth_object nth;
    void *function = NULL;
    for (size_t index = 0; !function; index++) {
        nth.to_skip = index;
        if (!dl_iterate_phdr(name_nth, &nth))
            break;
        function = find_in(symbol, nth.path);
    }
    return function;
}

/* In the loader's order. The last resort is for tail calls, and for pointers from dlsym. */
static void *resolve(const struct symbol *symbol, const void *caller)
{
    DEFER_CANCELLATION;
    Dl_info info;
    void *function = dlvsym(RTLD_NEXT, symbol->name, symbol->version);
    if (!function && dladdr(caller, &info))
        function = find_in(symbol, info.dli_fname);
    if (!function)
        function = find_anywhere(symbol);
    /* The answer is kept, so its library must be too. */
    if (function && dladdr(function, &info))
        (void)dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    (void)dlerror();
    return function;
}

void *symbol_find(struct symbol *symbol, const void *caller)
{
    pthread_rwlock_rdlock(&cache_lock);
    void *function = (void *)map_get(&symbol->by_caller, caller);
    pthread_rwlock_unlock(&cache_lock);
    if (function || !(function = resolve(symbol, caller)))
        return function;
    pthread_rwlock_wrlock(&cache_lock);
    (void)map_put(&symbol->by_caller, caller, (uintptr_t)function);
    pthread_rwlock_unlock(&cache_lock);
    return function;
}
