/* Preloaded, it opens the files in $MADE_UP_PROC in place of those that tell of cgroups. */
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
FILE *fopen64(const char *path, const char *mode)
{
    char made_up[PATH_MAX];
    if (strcmp(path, "/proc/self/cgroup") == 0 || strcmp(path, "/proc/self/mountinfo") == 0) {
        (void)snprintf(made_up, sizeof made_up, "%s%s", getenv("MADE_UP_PROC"), strrchr(path, '/'));
        path = made_up;
    }
    __typeof__(&fopen64) real = dlsym(RTLD_NEXT, "fopen64");
    return real(path, mode);
}
