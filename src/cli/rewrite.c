/* `ferry rewrite`: adds a checked twin of each kernel to a file of PTX. */
#include "rewrite/rewrite.h"
#include "base/error.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "text/lines.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char usage[] =
    "usage: ferry rewrite [--relocatable] IN.ptx -o OUT.ptx\n"
    "\n"
    "  -o, --output FILE  where to write the module, with a checked twin of each kernel\n"
    "  --relocatable      the module will be linked with others, which are rewritten too\n";

struct request {
    const char *input, *output;
    bool is_relocatable;
};

/* Stops just past the most that the rewriter takes. */
static int read_all(FILE *file, char **bytes, size_t *size)
{
    for (size_t room = MIB; !feof(file) && *size <= MODULE_MOST_BYTES;
         room = MIN(2 * room, MODULE_MOST_BYTES + 1)) {
        char *larger = realloc(*bytes, room);
        if (!larger)
            return -ENOMEM;
        *bytes = larger;
        *size += fread(*bytes + *size, 1, room - *size, file);
        if (ferror(file))
            return -errno;
    }
    return 0;
}

static int read_input(const char *path, char **bytes, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno("cannot open %.300s", path);
    int error = lines_decode(&file);
    error = error ? error : read_all(file, bytes, size);
    (void)fclose(file);
    /* NVRTC counts the final zero in a program's size, so many tools save it. */
    while (*size && *size <= MODULE_MOST_BYTES && !(*bytes)[*size - 1])
        --*size;
    return error ? error_set(-error, "cannot read %.300s: %s", path, lines_problem(error)) : 0;
}

static bool are_one_file(const char *first, const char *second)
{
    struct stat one, other;
    return stat(first, &one) == 0 && stat(second, &other) == 0 && S_ISREG(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static int write_output(const struct request *request, struct module *module)
{
    FILE *file;
    if (are_one_file(request->input, request->output))
        return error_set(EINVAL, "the output would overwrite the input %.300s", request->input);
    const int error = files_create(request->output, &file);
    return error ? error
                 : files_finish(
                       request->output, file,
                       rewrite_module(module, REWRITE_ALL_KERNELS, file) ? 0 : error_no_memory());
}

static void print_kernels(const struct module *module)
{
    size_t kernels = 0;
    size_t plain = 0;
    for (const struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        const struct obstacle *obstacle = &symbol->obstacle;
        if (symbol->kind != SYMBOL_KERNEL || !symbol_has_body(symbol))
            continue;
        const struct text word = {obstacle->word.start, MIN(obstacle->word.size, 200)};
        kernels++;
        plain += obstacle->reason != NULL;
        if (obstacle->reason)
            (void)fprintf(stderr, "%.*s stays plain: it %s (%.*s, line %u)\n", TEXT(symbol->name),
                          obstacle->reason, TEXT(word), obstacle->line);
    }
    (void)fprintf(stderr, "rewrote %zu of %zu kernels\n", kernels - plain, kernels);
}

static int rewrite(const struct request *request)
{
    char *bytes = NULL;
    size_t size = 0;
    struct module module = {0};
    int error = read_input(request->input, &bytes, &size);
    if (!error && !rewrite_open(&module, (struct text){bytes, size}, request->is_relocatable))
        error = module.error_line ? error_set(EINVAL, "%.300s:%u: %s", request->input,
                                              module.error_line, module.error)
                                  : error_set(EINVAL, "%.300s: %s", request->input, module.error);
    if (!error && !(error = write_output(request, &module)))
        print_kernels(&module);
    module_close(&module);
    free(bytes);
    return error;
}

static int set_input(struct request *request, const char *path)
{
    if (request->input)
        return error_set(EINVAL, "ferry rewrite takes one file, and '%.100s' is a second", path);
    request->input = path;
    return 0;
}

/* Returns 1 if help was asked for. */
static int parse(int count, char **arguments, struct request *request)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"relocatable", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int result = 0;
    for (int option, at = 1;
         !result && (option = getopt_long(count, arguments, "-:ho:", options, NULL)) != -1;
         at = optind) {
        if (option == 'o')
            request->output = optarg;
        else if (option == 'r')
            request->is_relocatable = true;
        else if (option == 1)
            result = set_input(request, optarg);
        else if (option == 'h')
            result = 1;
        else if (option == ':')
            result = error_set(EINVAL, "%s needs the name of the file to write", arguments[at]);
        else
            result = error_set(EINVAL, "unknown option '%.100s'; see ferry rewrite --help",
                               arguments[at]);
    }
    while (!result && optind < count)
        result = set_input(request, arguments[optind++]);
    return result;
}

int rewrite_main(int count, char **arguments)
{
    struct request request = {0};
    const int parsed = parse(count, arguments, &request);
    if (parsed)
        return parsed > 0 ? fputs(usage, stdout) == EOF : cli_fail_with_last_error(EXIT_USAGE);
    if (!request.input || !request.output) {
        (void)fprintf(stderr, "ferry: %s\n%s",
                      request.input ? "-o must name the file to write" : "no PTX to rewrite",
                      usage);
        return EXIT_USAGE;
    }
    return rewrite(&request) ? cli_fail_with_last_error(EXIT_FAILURE) : 0;
}
