#include "interposer/links.h"

#include "interposer/jit.h"
#include "interposer/map.h"
#include "interposer/recipes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A link whose inputs have all had PTX so far. Only one thread at a time may use a link. */
struct link {
    FILE *stream;
    char *recipe;
    size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map links;

static struct link *find(CUlinkState state)
{
    pthread_mutex_lock(&lock);
    struct link *link = (struct link *)map_get(&links, state);
    pthread_mutex_unlock(&lock);
    return link;
}

static void destroy(struct link *link)
{
    if (link && link->stream) {
        (void)fclose(link->stream);
        free(link->recipe);
    }
    free(link);
}

static void forget(CUlinkState state)
{
    pthread_mutex_lock(&lock);
    destroy((struct link *)map_remove(&links, state));
    pthread_mutex_unlock(&lock);
}

static CUresult note_created(const CUlinkState *state, CUresult result)
{
    if (result)
        return result;
    forget(*state);
    struct link *link = calloc(1, sizeof *link);
    pthread_mutex_lock(&lock);
    if (!link || !(link->stream = open_memstream(&link->recipe, &link->size)) ||
        !map_put(&links, *state, (uintptr_t)link))
        destroy(link);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *state)
{
    return note_created(state, driver()->cuLinkCreate(count, options, values, state));
}

CUresult cuLinkCreate_v2(unsigned count, CUjit_option *options, void **values, CUlinkState *state)
{
    return note_created(state, driver()->cuLinkCreate_v2(count, options, values, state));
}

void links_note_input(CUlinkState state, CUjitInputType type, const char *name, struct bytes input)
{
    DEFER_CANCELLATION;
    const struct link *link = find(state);
    CUdevice device;
    /* Programs add CUDA's device runtime just in case. Kernels that do call it stay plain. */
    if (!link || (type == CU_JIT_INPUT_LIBRARY && name && strstr(name, "libcudadevrt.a")))
        return;
    if (type > CU_JIT_INPUT_FATBINARY || driver()->cuCtxGetDevice(&device) ||
        !recipes_append(link->stream, input, jit_architecture(device)))
        forget(state);
}

CUresult cuLinkComplete(CUlinkState state, void **cubin, size_t *size)
{
    DEFER_CANCELLATION;
    const CUresult result = driver()->cuLinkComplete(state, cubin, size);
    const struct link *link = find(state);
    if (!result && cubin && link && fflush(link->stream) == 0)
        recipes_note((struct bytes){*cubin, size ? *size : SIZE_UNKNOWN},
                     (struct bytes){link->recipe, link->size});
    return result;
}

CUresult cuLinkDestroy(CUlinkState state)
{
    forget(state);
    return driver()->cuLinkDestroy(state);
}
