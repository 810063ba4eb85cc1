#include "interposer/recipes.h"

#include "interposer/cache.h"
#include "interposer/jit.h"
#include "interposer/map.h"
#include "interposer/text_stream.h"
#include "rewrite/merge.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A recipe that the cache would not take. It lasts as long as the process. */
struct unsaved {
    struct cache_key key;
    size_t size;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map unsaved_recipes; /* by the low half of the key */

static struct cache_key key_of(struct bytes cubin)
{
    return cache_key_of(bytes_part(cubin, 0, elf_size(cubin)));
}

static bool is_cubin(struct bytes image)
{
    return elf_size(image) && elf_size(image) <= image.size;
}

static const struct unsaved *find_unsaved(struct cache_key key)
{
    pthread_mutex_lock(&lock);
    const struct unsaved *found = (struct unsaved *)map_get(&unsaved_recipes, (void *)key.low);
    pthread_mutex_unlock(&lock);
    return found && found->key.high == key.high ? found : NULL;
}

void recipes_note(struct bytes cubin, struct bytes recipe)
{
    if (!is_cubin(cubin))
        return;
    const struct cache_key key = key_of(cubin);
    struct unsaved *added =
        cache_write(key, recipe) || find_unsaved(key) ? NULL : malloc(sizeof *added + recipe.size);
    if (!added)
        return;
    *added = (struct unsaved){key, recipe.size};
    memcpy(added->text, recipe.start, recipe.size);
    pthread_mutex_lock(&lock);
    if (!map_put(&unsaved_recipes, (void *)key.low, (uintptr_t)added))
        free(added);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&lock);
}

bool recipes_have(struct bytes image)
{
    if (!is_cubin(image))
        return false;
    const struct cache_key key = key_of(image);
    return find_unsaved(key) || cache_has(key);
}

static bool append_recipe(FILE *recipe, struct bytes cubin)
{
    const struct cache_key key = key_of(cubin);
    const struct unsaved *unsaved = find_unsaved(key);
    if (unsaved)
        return fwrite(unsaved->text, unsaved->size, 1, recipe);
    const struct bytes saved = cache_read(key);
    const bool is_added = saved.start && fwrite(saved.start, saved.size, 1, recipe);
    free((void *)saved.start);
    return is_added;
}

bool recipes_append(FILE *recipe, struct bytes image, unsigned architecture)
{
    if (is_cubin(image))
        return append_recipe(recipe, image);
    char *buffer;
    const struct bytes ptx = jit_find_ptx(image, architecture, &buffer);
    const bool is_added =
        ptx.start && fwrite(ptx.start, ptx.size, 1, recipe) && fputc('\0', recipe) != EOF;
    free(buffer);
    return is_added;
}

static char *merge(struct bytes recipe)
{
    size_t count = 0, size;
    for (size_t at = 0; at < recipe.size; at += strlen(recipe.start + at) + 1)
        count++;
    if (count <= 1)
        return count ? strdup(recipe.start) : NULL;
    char *text = NULL;
    struct text *files = calloc(count, sizeof *files);
    FILE *stream = files ? open_memstream(&text, &size) : NULL;
    for (size_t index = 0, at = 0; stream && index < count; at += files[index++].size + 1)
        files[index] = text_of(recipe.start + at);
    if (stream)
        finish_text(stream, &text, merge_modules(files, count, stream));
    free(files);
    return text;
}

char *recipes_find_ptx(struct bytes image, const char *const *linked, unsigned architecture)
{
    char *recipe = NULL;
    size_t size;
    FILE *stream = open_memstream(&recipe, &size);
    if (!stream)
        return NULL;
    bool is_whole = linked || recipes_append(stream, image, architecture);
    for (; is_whole && linked && *linked; linked++)
        is_whole = recipes_append(stream, (struct bytes){*linked, SIZE_UNKNOWN}, architecture);
    char *ptx = finish_text(stream, &recipe, is_whole) ? merge((struct bytes){recipe, size}) : NULL;
    free(recipe);
    return ptx;
}
