#include "interposer/symbols.h"

#include "interposer/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;

static uintptr_t recall(const struct map *map, const void *caller)
{
    pthread_rwlock_rdlock(&cache_lock);
    const uintptr_t answer = map_get(map, caller);
    pthread_rwlock_unlock(&cache_lock);
    return answer;
}

static void remember(struct map *map, const void *caller, uintptr_t answer)
{
    pthread_rwlock_wrlock(&cache_lock);
    (void)map_put(map, caller, answer);
    pthread_rwlock_unlock(&cache_lock);
}

/* NULL if nothing is loaded at the address. */
static const struct link_map *object_at(const void *address)
{
    Dl_info info;
    void *object;
    return address && dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

static bool defines_versions(const struct link_map *object)
{
    const Elf64_Dyn *entry = object->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_VERDEF)
        entry++;
    return entry->d_tag == DT_VERDEF;
}

/* The loader also binds to a library without versions, such as one that a user has preloaded. */
static void *look_up(const struct symbol *symbol, void *handle)
{
    void *function = driver_real_dlsym()(handle, symbol->name);
    const struct link_map *object = object_at(function);
    if (!object || defines_versions(object))
        function = dlvsym(handle, symbol->name, symbol->version);
    return function == symbol->wrapper ? NULL : function;
}

/* In an object and in the libraries that it needs. */
static void *find_in(const struct symbol *symbol, const char *path)
{
    void *object = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!object)
        return NULL;
    void *function = look_up(symbol, object);
    dlclose(object);
    return function;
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

/* Gives 1 if the first of two objects was loaded earlier, and 2 if the second was. */
static int find_earlier(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    const struct link_map *const *objects = argument;
    return info->dlpi_addr == objects[0]->l_addr   ? 1
           : info->dlpi_addr == objects[1]->l_addr ? 2
                                                   : 0;
}

/* A library that everyone sees comes before the caller's own, if it was there when that loaded. */
static void *resolve(const struct symbol *symbol, const void *caller)
{
    void *global = look_up(symbol, RTLD_NEXT);
    const struct link_map *objects[] = {object_at(global), object_at(caller)};
    void *own = objects[1] ? find_in(symbol, objects[1]->l_name) : NULL;
    if (own)
        return objects[0] && dl_iterate_phdr(find_earlier, (void *)objects) == 1 ? global : own;
    void *handed_out = (void *)recall(&symbol->by_caller, NULL);
    return handed_out ? handed_out : global ? global : find_anywhere(symbol);
}

void *symbol_find(struct symbol *symbol, const void *caller)
{
    void *function = (void *)recall(&symbol->by_caller, caller);
    if (function)
        return function;
    DEFER_CANCELLATION;
    function = resolve(symbol, caller);
    const struct link_map *library = object_at(function);
    /* The answer is kept, so its library must be too. */
    if (library && dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD))
        remember(&symbol->by_caller, caller, (uintptr_t)function);
    (void)dlerror();
    return function;
}

void *symbols_look_up(struct symbol *const *wrapped, size_t count, void *handle, const char *name,
                      const void *caller)
{
    /* That one asks for what is behind its caller, which is no part of a program's own calls. */
    if (handle == RTLD_NEXT)
        return NULL;
    for (size_t index = 0; index < count; index++) {
        struct symbol *symbol = wrapped[index];
        if (strcmp(name, symbol->name) != 0 || !dlvsym(handle, name, symbol->version))
            continue;
        /* Wherever the pointer is called from, it must lead to the same function. */
        void *found = driver_real_dlsym()(handle, name);
        if (found && found == symbol_find(symbol, NULL) && found == symbol_find(symbol, caller))
            return symbol->wrapper;
    }
    return NULL;
}

bool symbol_is_cublas_code(const void *caller)
{
    enum {
        YES = 1,
        NO
    };
    static struct map answers;
    uintptr_t answer = recall(&answers, caller);
    if (!answer) {
        const struct link_map *object = object_at(caller);
        answer = object && strstr(basename(object->l_name), "libcublas") ? YES : NO;
        remember(&answers, caller, answer);
    }
    return answer == YES;
}
