/* The loader only warns about a preload that fails, and the program would run on the driver. */
#include "base/util.h"
#include "cli/cli.h"
#include "process/contract.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef LIBDIR_FROM_BINDIR
#define LIBDIR_FROM_BINDIR "../lib"
#endif

struct library {
    const char *name;
    const char *directory; /* beside the command's own, in the build tree and in a Python wheel */
    const char *symbol;
    const char *variable;
};

static const struct library process = {"libferry-process.so", "../process", PROCESS_LIBRARY_NAME,
                                       "LD_PRELOAD"};
static const struct library interposer = {"libferry-interposer.so", "../interposer",
                                          "ferry_interposer_take_all", "LD_PRELOAD"};
static const struct library no_cuda = {"libferry-no-cuda.so", "../process", "la_objsearch",
                                       "LD_AUDIT"};

static bool find_library(const struct library *library, char path[PATH_MAX])
{
    const char *const places[] = {".", library->directory, LIBDIR_FROM_BINDIR, "../lib"};
    char own[PATH_MAX];
    if (!realpath("/proc/self/exe", own))
        return false;
    *strrchr(own, '/') = '\0';
    for (size_t index = 0; index < LENGTH(places); index++) {
        char candidate[2 * PATH_MAX];
        (void)snprintf(candidate, sizeof candidate, "%s/%s/%s", own, places[index], library->name);
        if (realpath(candidate, path))
            return true;
    }
    return false;
}

static int prepend(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    char *list;
    if (asprintf(&list, "%s%s%s", item, old && *old ? ":" : "", old ? old : "") < 0)
        return cli_fail(EXIT_CANNOT_PREPARE, "out of memory");
    const int error = setenv(variable, list, 1);
    free(list);
    return error ? cli_fail(EXIT_CANNOT_PREPARE, "cannot set %s", variable) : 0;
}

static int add_library(const struct library *library)
{
    char path[PATH_MAX];
    if (!find_library(library, path))
        return cli_fail(EXIT_CANNOT_PREPARE, "cannot find %s, which is installed with this command",
                        library->name);
    if (strpbrk(path, ":;$"))
        return cli_fail(EXIT_CANNOT_PREPARE,
                        "cannot preload %s: the loader takes no path with a colon, semicolon or "
                        "dollar sign",
                        path);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle || !dlsym(handle, library->symbol))
        return cli_fail(EXIT_CANNOT_PREPARE, "cannot load %s: %s", library->name, dlerror());
    if (!strchr(path, ' '))
        return prepend(library->variable, path);

    /* LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not. */
    char *slash = strrchr(path, '/');
    *slash = '\0';
    const int status = prepend("LD_LIBRARY_PATH", path);
    return status ? status : prepend(library->variable, slash + 1);
}

int preload_interposer(void)
{
    char path[PATH_MAX];
    const int status = add_library(&process);
    if (status || find_library(&interposer, path))
        return status ? status : add_library(&interposer);
    const char *all = getenv("FERRY_RUN_ALL");
    if (all && strcmp(all, "1") == 0)
        return cli_fail(EXIT_CANNOT_PREPARE,
                        "--all needs the CUDA interposer, %s, which is built only with a CUDA "
                        "toolkit",
                        interposer.name);
    return add_library(&no_cuda);
}
