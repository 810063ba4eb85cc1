#include "replay/input.h"

#include "base/error.h"
#include "base/util.h"
#include "replay/progress.h"
#include "text/lines.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE (32 * KIB)

int input_temporary(FILE **file)
{
    const char *directory = getenv("TMPDIR");
    directory = directory && *directory ? directory : "/tmp";
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/ferry-replay-XXXXXX", directory);
    const int descriptor = mkstemp(path);
    if (descriptor < 0)
        return error_from_errno("cannot make a temporary file in %s (set TMPDIR)", directory);
    unlink(path);
    if ((*file = fdopen(descriptor, "w+")))
        return 0;
    close(descriptor);
    return error_no_memory();
}

int input_rewind(struct input *input)
{
    return fseeko(input->file, input->start, SEEK_SET)
               ? error_from_errno("cannot read %s", input->name)
               : 0;
}

static int cannot_read(const struct input *input, int error)
{
    return error_set(-error, "cannot read %s: %s", input->name, lines_problem(error));
}

int input_replace(struct input *input, FILE *copy)
{
    if (ferror(copy) || fflush(copy))
        return error_from_errno("cannot copy %s to a temporary file (set TMPDIR)", input->name);
    input_close(input);
    *input = (struct input){copy, input->name, input->task, .size = (uint64_t)ftello(copy)};
    return 0;
}

static int replace_with_copy(struct input *input)
{
    FILE *copy = NULL;
    int error = input_temporary(&copy);
    if (error)
        return error;
    char piece[PIECE];
    for (size_t got; (got = fread(piece, 1, sizeof piece, input->file)) && !ferror(input->file) &&
                     fwrite(piece, got, 1, copy);)
        progress_show(input->task, (uint64_t)ftello(copy), 0);
    error = ferror(input->file) ? cannot_read(input, -errno) : input_replace(input, copy);
    if (error)
        (void)fclose(copy);
    return error ? error : input_rewind(input);
}

int input_open(struct input *input, const char *path)
{
    const bool is_standard = strcmp(path, "-") == 0;
    *input = (struct input){.file = is_standard ? stdin : fopen(path, "rb"),
                            .name = is_standard ? "standard input" : path,
                            .task = "reading"};
    struct stat status;
    if (!input->file || fstat(fileno(input->file), &status))
        return error_from_errno("cannot open %s", input->name);
    input->start = ftello(input->file);
    input->size = (uint64_t)(status.st_size - input->start);
    const FILE *opened = input->file;
    const int error = lines_decode(&input->file);
    if (error)
        return cannot_read(input, error);
    const bool can_seek = S_ISREG(status.st_mode) && input->file == opened;
    return can_seek ? input_rewind(input) : replace_with_copy(input);
}

void input_close(struct input *input)
{
    if (input->file)
        (void)fclose(input->file);
    input->file = NULL;
}
