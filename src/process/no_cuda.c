/*
 * libferry-no-cuda.so, which `ferry run` names in LD_AUDIT if it has no CUDA interposer. A program
 * would get the driver's managed memory and take it for Ferry's, so the driver is not loaded.
 */
#include <link.h>
#include <stdio.h>
#include <string.h>

#define DRIVER "libcuda.so"

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    (void)flag;
    if (strncmp(basename(name), DRIVER, strlen(DRIVER)) != 0)
        return (char *)name;
    (void)fprintf(stderr,
                  "ferry: refused to load %s: `ferry run` has no CUDA interposer, which is built "
                  "only with a CUDA toolkit\n",
                  name);
    return NULL;
}
