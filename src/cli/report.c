/* `ferry report`: totals and findings from a trace, and its export for Perfetto. */
#include "analysis/report.h"
#include "analysis/perfetto.h"
#include "base/error.h"
#include "cli/cli.h"
#include "cli/files.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#define ROWS 10

static const char usage[] =
    "usage: ferry report [--all] [--perfetto OUT.json] TRACE\n"
    "\n"
    "Totals up a trace that FERRY_TRACE=FILE recorded, and says what would move fewer bytes.\n"
    "A TRACE of - is standard input.\n"
    "\n"
    "  --all                list every allocation, kernel and finding, not only the top ten\n"
    "  --perfetto OUT.json  also write a timeline that Perfetto opens\n";

struct request {
    const char *trace;
    const char *perfetto;
    uint32_t rows;
};

static int export_to(const char *path, struct analysis *analysis, struct trace_reader *reader)
{
    FILE *to;
    const int error = files_create(path, &to);
    return error ? error : files_finish(path, to, perfetto_export(analysis, reader, to));
}

static int report(const struct request *request)
{
    FILE *file;
    const char *name;
    int error = files_open_trace(request->trace, &file, &name);
    if (error)
        return error;
    struct trace_reader reader;
    struct analysis analysis = {0};
    error = trace_reader_start(&reader, file, name);
    if (!error)
        error = request->perfetto ? export_to(request->perfetto, &analysis, &reader)
                                  : analysis_read(&analysis, &reader);
    if (!error)
        error = report_write(stdout, &analysis, reader.name, request->rows);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        error = error_from_errno("cannot write the report");
    analysis_destroy(&analysis);
    (void)fclose(file);
    return error;
}

static int take_trace(const char *argument, struct request *request)
{
    if (request->trace)
        return error_set(EINVAL, "ferry report takes one trace, and '%.100s' is a second",
                         argument);
    request->trace = argument;
    return 0;
}

static int apply_option(int option, const char *text, struct request *request)
{
    switch (option) {
    case 1:
        return take_trace(optarg, request);
    case 'a':
        request->rows = UINT32_MAX;
        return 0;
    case 'p':
        request->perfetto = optarg;
        return 0;
    case ':':
        return error_set(EINVAL, "%s needs a value", text);
    default:
        return error_set(EINVAL, "unknown option '%.100s'; see ferry report --help", text);
    }
}

int report_main(int count, char **arguments)
{
    static const struct option options[] = {
        {"all", no_argument, NULL, 'a'},
        {"perfetto", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.rows = ROWS};
    for (int option, at = 1; (option = getopt_long(count, arguments, "-:h", options, NULL)) != -1;
         at = optind) {
        if (option == 'h')
            return fputs(usage, stdout) == EOF;
        if (apply_option(option, arguments[at], &request))
            return cli_fail_with_last_error(EXIT_USAGE);
    }
    while (optind < count)
        if (take_trace(arguments[optind++], &request))
            return cli_fail_with_last_error(EXIT_USAGE);
    if (!request.trace) {
        (void)fprintf(stderr, "ferry: no trace to report on\n%s", usage);
        return EXIT_USAGE;
    }
    return report(&request) ? cli_fail_with_last_error(EXIT_FAILURE) : 0;
}
