#include "interposer/cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Its number changes with the format of an entry: the contents, and then their checksum. */
#define FOLDER "ferry/kernels-1"
#define LARGEST_ENTRY GIB

struct cache_key cache_key_of(struct bytes source, uint64_t circumstances)
{
    const XXH128_hash_t hash = XXH3_128bits_withSeed(source.start, source.size, circumstances);
    return (struct cache_key){hash.low64, hash.high64};
}

/* It depends on the key, so an entry under another's name counts as damaged. */
static uint64_t checksum_of(struct cache_key key, struct bytes contents)
{
    return XXH3_64bits_withSeed(contents.start, contents.size, key.low);
}

static bool find_path(struct cache_key key, const char *suffix, char path[PATH_MAX])
{
    const char *base = secure_getenv("XDG_CACHE_HOME");
    const bool has_base = base && *base == '/';
    base = has_base ? base : secure_getenv("HOME");
    return base && *base == '/' &&
           snprintf(path, PATH_MAX, "%s%s/" FOLDER "/%016" PRIx64 "%016" PRIx64 "%s", base,
                    has_base ? "" : "/.cache", key.high, key.low, suffix) < PATH_MAX;
}

/* The contents will run on the GPU, so another user's entry is not trusted. */
static char *read_own_file(int file, size_t *size)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        (size_t)status.st_size <= sizeof(uint64_t) || (size_t)status.st_size > LARGEST_ENTRY)
        return NULL;
    *size = (size_t)status.st_size;
    char *bytes = malloc(*size);
    if (bytes && read(file, bytes, *size) == status.st_size)
        return bytes;
    free(bytes);
    return NULL;
}

void *cache_read(struct cache_key key)
{
    char path[PATH_MAX];
    size_t size;
    uint64_t checksum;
    const int file = find_path(key, "", path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    char *entry = read_own_file(file, &size);
    close(file);
    if (!entry)
        return NULL;
    size -= sizeof checksum;
    memcpy(&checksum, entry + size, sizeof checksum);
    if (checksum == checksum_of(key, (struct bytes){entry, size}))
        return entry;
    free(entry);
    return NULL;
}

static void make_folders_above(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
    }
}

void cache_write(struct cache_key key, struct bytes contents)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!find_path(key, "", path) || !find_path(key, ".XXXXXX", draft))
        return;
    make_folders_above(draft);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    const uint64_t checksum = checksum_of(key, contents);
    const bool is_written = write(file, contents.start, contents.size) == (ssize_t)contents.size &&
                            write(file, &checksum, sizeof checksum) == sizeof checksum;
    if (close(file) != 0 || !is_written || rename(draft, path) != 0)
        unlink(draft);
}
