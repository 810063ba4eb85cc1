/* `ferry view`: one or two traces as a web page. */
#include "base/error.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "viewer/page.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#define MOST_TRACES 2

static const char usage[] =
    "usage: ferry view TRACE [TRACE2] -o OUT.html\n"
    "\n"
    "Turns a trace that FERRY_TRACE=FILE recorded into one web page, which works offline.\n"
    "Two traces are shown side by side, with what differs. A TRACE of - is standard input.\n"
    "\n"
    "  -o, --output OUT.html  the page to write\n";

struct request {
    const char *traces[MOST_TRACES];
    size_t count;
    const char *output;
};

static int read_trace(const char *path, struct digest *digest)
{
    FILE *file;
    const char *name;
    int error = files_open_trace(path, &file, &name);
    if (error)
        return error;
    error = digest_read(digest, file, name);
    if (file != stdin)
        (void)fclose(file);
    return error;
}

static int write_page(const char *path, const struct digest *digests, size_t count)
{
    FILE *to;
    const int error = files_create(path, &to);
    if (error)
        return error;
    page_write(to, digests, count);
    return files_finish(path, to, 0);
}

/* The output is not touched until every trace has been read. */
static int view(const struct request *request)
{
    struct digest digests[MOST_TRACES] = {0};
    int error = 0;
    for (size_t index = 0; !error && index < request->count; index++)
        error = read_trace(request->traces[index], &digests[index]);
    if (!error)
        error = write_page(request->output, digests, request->count);
    for (size_t index = 0; index < request->count; index++) {
        if (!error && digests[index].analysis.truncated)
            cli_fail(0, "%s is cut short: the page shows the run up to the cut",
                     digests[index].reader.name);
        digest_destroy(&digests[index]);
    }
    return error;
}

static int add_trace(struct request *request, const char *path)
{
    if (request->count == MOST_TRACES)
        return error_set(EINVAL, "ferry view takes two traces at most, and '%.100s' is a third",
                         path);
    request->traces[request->count++] = path;
    return 0;
}

/* Returns 1 if help was asked for. */
static int parse(int count, char **arguments, struct request *request)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int result = 0;
    for (int option, at = 1;
         !result && (option = getopt_long(count, arguments, "-:ho:", options, NULL)) != -1;
         at = optind) {
        if (option == 'o')
            request->output = optarg;
        else if (option == 1)
            result = add_trace(request, optarg);
        else if (option == 'h')
            result = 1;
        else if (option == ':')
            result = error_set(EINVAL, "%s needs the name of the page to write", arguments[at]);
        else
            result =
                error_set(EINVAL, "unknown option '%.100s'; see ferry view --help", arguments[at]);
    }
    while (!result && optind < count)
        result = add_trace(request, arguments[optind++]);
    return result;
}

int view_main(int count, char **arguments)
{
    struct request request = {0};
    const int parsed = parse(count, arguments, &request);
    if (parsed)
        return parsed > 0 ? fputs(usage, stdout) == EOF : cli_fail_with_last_error(EXIT_USAGE);
    if (!request.count || !request.output) {
        (void)fprintf(stderr, "ferry: %s\n%s",
                      request.count ? "-o must name the page to write" : "no trace to view", usage);
        return EXIT_USAGE;
    }
    return view(&request) ? cli_fail_with_last_error(EXIT_FAILURE) : 0;
}
