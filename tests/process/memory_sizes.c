/* Prints a size that follows the host's memory, in MiB. The script containers runs it. */
#include <ferry/ferry.h>

#include <dlfcn.h>
#include <err.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The pool is a memory file. */
static size_t pool_size(const char *file_to_map)
{
    void *data;
    size_t size;
    glob_t descriptors;
    if (ferry_map_file(file_to_map, FERRY_FILE_READ_ONLY, &data, &size) ||
        glob("/proc/self/fd/*", 0, NULL, &descriptors))
        errx(EXIT_FAILURE, "%s", ferry_last_error());
    struct stat status = {0};
    for (char **path = descriptors.gl_pathv; *path; path++) {
        char target[PATH_MAX] = "";
        if (readlink(*path, target, sizeof target - 1) > 0 && strstr(target, "memfd:ferry-pool"))
            (void)stat(*path, &status);
    }
    globfree(&descriptors);
    return (size_t)status.st_size;
}

#define DRIVER_CALL(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

static size_t total_device_memory(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *context;
    size_t unused;
    size_t total;
    if (!driver || DRIVER_CALL(cuInit, unsigned)(0) ||
        DRIVER_CALL(cuDevicePrimaryCtxRetain, void **, int)(&context, 0) ||
        DRIVER_CALL(cuCtxSetCurrent, void *)(context) ||
        DRIVER_CALL(cuMemGetInfo_v2, size_t *, size_t *)(&unused, &total))
        errx(EXIT_FAILURE, "a driver call failed");
    return total;
}

int main(int argc, char **argv)
{
    const bool wants_pool = argc == 2 && strcmp(argv[1], "pool") == 0;
    printf("%zu\n", (wants_pool ? pool_size(argv[0]) : total_device_memory()) >> 20);
    return 0;
}
