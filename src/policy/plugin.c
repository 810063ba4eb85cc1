#include "policy/plugin.h"

#include "base/error.h"
#include "base/util.h"
#include "policy/choice.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The end of ferry_policy as it was first released. */
#define FIRST_POLICY_SIZE (offsetof(ferry_policy, place_ahead) + sizeof(void (*)(void)))

/* Settings are parsed many times, and each object is loaded once. */
static struct loaded {
    struct loaded *next;
    void *handle;
    ferry_policy policy; /* in this version's layout */
} * all_loaded;

static int copy_policy(const ferry_plugin *plugin, ferry_policy *copy)
{
    if (!plugin || !plugin->policy)
        return error_set(EINVAL, "the plug-in exports no ferry_policy_plugin; "
                                 "define it with FERRY_EXPORT_POLICY");
    if (plugin->policy->abi != FERRY_POLICY_ABI)
        return error_set(EINVAL, "the plug-in is for policy ABI %u, and this Ferry has ABI %u",
                         plugin->policy->abi, FERRY_POLICY_ABI);
    if (plugin->policy_size < FIRST_POLICY_SIZE)
        return error_set(EINVAL, "the plug-in's policy is cut short, at %zu bytes",
                         plugin->policy_size);
    for (size_t at = sizeof *copy; at < plugin->policy_size; at++)
        if (((const char *)plugin->policy)[at])
            return error_set(EINVAL, "the plug-in sets fields that need a later version of Ferry");
    memcpy(copy, plugin->policy, MIN(plugin->policy_size, sizeof *copy));
    if (!copy->name || (unsigned)copy->kind >= POLICY_KINDS)
        return error_set(EINVAL, "the plug-in's policy needs a name and a valid kind");
    return 0;
}

static int add_loaded(void *handle, const ferry_policy **policy)
{
    struct loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return error_no_memory();
    const int error = copy_policy(dlsym(handle, "ferry_policy_plugin"), &loaded->policy);
    if (error) {
        free(loaded);
        return error;
    }
    loaded->handle = handle;
    loaded->next = all_loaded;
    all_loaded = loaded;
    *policy = &loaded->policy;
    return 0;
}

int plugin_load(const char *path, const ferry_policy **policy)
{
    /* The loader knows objects by name, and a relative one changes meaning with the directory. */
    char absolute[PATH_MAX];
    struct stat status;
    if (!realpath(path, absolute) || stat(absolute, &status) != 0)
        return error_from_errno("cannot open the plug-in");
    if (!S_ISREG(status.st_mode))
        return error_set(EINVAL, "the plug-in is not a regular file");
    void *handle = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(EINVAL, "cannot load the plug-in: %s", dlerror());

    const struct loaded *known = all_loaded;
    while (known && known->handle != handle)
        known = known->next;
    if (known)
        *policy = &known->policy;
    const int error = known ? 0 : add_loaded(handle, policy);
    if (known || error)
        dlclose(handle);
    return error;
}
