#include "store/file.h"

#include "backend/features.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Through /proc, because the file has no name. */
static int reopen_direct(int descriptor)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, O_RDWR | O_DIRECT | O_CLOEXEC);
}

/* Takes the descriptor over, even if it fails and gives NULL. */
static struct store_file *adopt(const struct store_file *model)
{
    struct store_file *file = malloc(sizeof *file);
    if (!file) {
        close(model->buffered);
        return NULL;
    }
    *file = *model;
    pthread_mutex_init(&file->syncing, NULL);
    file->direct = -1;
    return file;
}

static int measure(struct store_file *file)
{
    struct stat status;
    if (fstat(file->buffered, &status) != 0)
        return error_from_errno("cannot examine %s", file->name);
    if (!S_ISREG(status.st_mode))
        return error_set(EINVAL, "%s is not a regular file", file->name);
    file->length = (uint64_t)status.st_size;
    return 0;
}

/* Changed bytes are written through the page cache, so a writable file is read through it too. */
static int prepare(struct store_file *file, const struct store_config *config)
{
    if (file->writable)
        return twins_init(&file->twins, file->length, config->block_size);
    if (!(config->disabled & FEATURE_DIRECT_IO) && file->length >= config->block_size &&
        fcntl(file->buffered, F_SETFL, O_DIRECT) == 0)
        file->direct = file->buffered;
    return 0;
}

int file_open(const char *path, bool writable, const struct store_config *config,
              struct store_file **file)
{
    struct store_file model = {.writable = writable};
    (void)snprintf(model.name, sizeof model.name, "%s", path);
    /* Opening a FIFO would wait. The flag is cleared again, or io_uring would not wait either. */
    model.buffered = open(path, (writable ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (model.buffered < 0)
        return error_from_errno("cannot open %s%s", model.name, writable ? " for writing" : "");
    fcntl(model.buffered, F_SETFL, 0);

    *file = adopt(&model);
    if (!*file)
        return error_no_memory();
    int error = measure(*file);
    if (error || (error = prepare(*file, config))) {
        store_detach(*file);
        *file = NULL;
    }
    return error;
}

static int open_nameless(const char *directory)
{
    int descriptor = open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    /* The second is how a kernel without O_TMPFILE says so. */
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return descriptor;

    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof path, "%s/ferry-spill-XXXXXX", directory);
    descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

int file_create_spill(const char *directory, unsigned disabled, struct store_file **file)
{
    struct store_file model = {.writable = true, .may_grow = true};
    (void)snprintf(model.name, sizeof model.name, "the spill file in %s", directory);
    model.buffered = open_nameless(directory);
    if (model.buffered < 0)
        return error_from_errno("cannot create %s", model.name);
    *file = adopt(&model);
    if (!*file)
        return error_no_memory();
    if (!(disabled & FEATURE_DIRECT_IO))
        (*file)->direct = reopen_direct(model.buffered);
    return 0;
}

void file_allow_buffering(const struct store_file *file)
{
    fcntl(file->buffered, F_SETFL, 0);
}

bool file_would_regrow(const struct store_file *file, uint64_t end)
{
    struct stat status;
    return !file->may_grow && fstat(file->buffered, &status) == 0 && (uint64_t)status.st_size < end;
}

const char *store_name(const struct store_file *file)
{
    return file->name;
}

int store_descriptor(const struct store_file *file)
{
    return file->buffered;
}

int store_sync(struct store_file *file)
{
    pthread_mutex_lock(&file->syncing);
    /* Linux reports lost writes once and then forgets them, so a later success would be a lie. */
    if (file->writable && TEMP_FAILURE_RETRY(fdatasync(file->buffered)) != 0)
        file->sync_error = errno;
    const int code = file->sync_error;
    pthread_mutex_unlock(&file->syncing);
    errno = code;
    return code ? error_from_errno("cannot flush %s", file->name) : 0;
}

void store_detach(struct store_file *file)
{
    if (!file)
        return;
    twins_destroy(&file->twins);
    if (file->direct >= 0 && file->direct != file->buffered)
        close(file->direct);
    close(file->buffered);
    free(file);
}
