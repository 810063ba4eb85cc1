#include "interposer/cache.h"

#include "interposer/objects.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Its number changes with the format of an entry: the contents, and then their checksum. */
#define FOLDER "ferry/kernels-1"
#define CAPACITY (512 * MIB)
/* Each entry counts as at least this, so that there are never too many to list. */
#define LEAST_COST (32 * KIB)
/* A process prunes at its first write, and again each time that it has written this much. */
#define BETWEEN_PRUNINGS (32 * MIB)

struct cache_key cache_key_of(struct bytes source)
{
    const XXH128_hash_t hash = XXH3_128bits(source.start, source.size);
    return (struct cache_key){hash.low64, hash.high64};
}

struct cache_key cache_key_within(struct cache_key outer, struct bytes more)
{
    const struct cache_key both[] = {outer, cache_key_of(more)};
    return cache_key_of((struct bytes){(const char *)both, sizeof both});
}

struct cache_key cache_key_of_ferry(void)
{
    return cache_key_of(objects_find_build_id((void *)cache_key_of_ferry));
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
        (size_t)status.st_size <= sizeof(uint64_t) || (size_t)status.st_size > CAPACITY)
        return NULL;
    *size = (size_t)status.st_size;
    char *bytes = malloc(*size);
    if (bytes && read(file, bytes, *size) == status.st_size)
        return bytes;
    free(bytes);
    return NULL;
}

bool cache_has(struct cache_key key)
{
    char path[PATH_MAX];
    return find_path(key, "", path) && (!utimensat(AT_FDCWD, path, NULL, 0) || !access(path, R_OK));
}

struct bytes cache_read(struct cache_key key)
{
    char path[PATH_MAX];
    size_t size;
    uint64_t checksum;
    const int file = find_path(key, "", path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return (struct bytes){0};
    char *entry = read_own_file(file, &size);
    (void)futimens(file, NULL);
    close(file);
    if (!entry)
        return (struct bytes){0};
    size -= sizeof checksum;
    memcpy(&checksum, entry + size, sizeof checksum);
    if (checksum == checksum_of(key, (struct bytes){entry, size}))
        return (struct bytes){entry, size};
    free(entry);
    return (struct bytes){0};
}

/* ---- Pruning. An entry's time of modification is that of its last use. ---- */

struct file {
    const char *name;
    time_t used;
    size_t size;
};

static int compare_newest_first(const void *left, const void *right)
{
    const struct file *one = left, *other = right;
    return (one->used < other->used) - (one->used > other->used);
}

static void remove_oldest(int folder, struct dirent *const *names, size_t count)
{
    struct file *files = calloc(count, sizeof *files);
    if (!files)
        return;
    for (size_t index = 0; index < count; index++) {
        struct stat status;
        const char *name = names[index]->d_name;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
            files[index] =
                (struct file){name, status.st_mtime, MAX((size_t)status.st_size, LEAST_COST)};
    }
    qsort(files, count, sizeof *files, compare_newest_first);
    for (size_t index = 0, total = 0; index < count; index++)
        if ((total += files[index].size) > CAPACITY && files[index].name)
            (void)unlinkat(folder, files[index].name, 0);
    free(files);
}

/* The folder might be a link to one with other files. */
static int is_entry_or_draft(const struct dirent *file)
{
    return strspn(file->d_name, "0123456789abcdef") == 2 * sizeof(struct cache_key);
}

static void prune(const char *path)
{
    struct dirent **names;
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    int count = scandirat(folder, ".", &names, is_entry_or_draft, NULL);
    if (count > 0) {
        remove_oldest(folder, names, (size_t)count);
        while (count)
            free(names[--count]);
    }
    if (count == 0)
        free((void *)names);
    close(folder);
}

/* ---- Writing ---- */

static void make_folders_above(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
    }
}

bool cache_write(struct cache_key key, struct bytes contents)
{
    static atomic_size_t unpruned = BETWEEN_PRUNINGS;
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!find_path(key, "", path) || !find_path(key, ".XXXXXX", draft))
        return false;
    make_folders_above(draft);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    const uint64_t checksum = checksum_of(key, contents);
    const bool is_written = write(file, contents.start, contents.size) == (ssize_t)contents.size &&
                            write(file, &checksum, sizeof checksum) == sizeof checksum;
    if (close(file) != 0 || !is_written || rename(draft, path) != 0) {
        unlink(draft);
        return false;
    }
    if (atomic_fetch_add(&unpruned, MAX(contents.size, LEAST_COST)) >= BETWEEN_PRUNINGS) {
        unpruned = 0;
        *strrchr(path, '/') = '\0';
        prune(path);
    }
    return true;
}
