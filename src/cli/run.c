/* `ferry run`: becomes the program, so that its exit status and signals need no passing on. */
#include "base/size.h"
#include "cli/cli.h"
#include "runtime/settings.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Eight blocks of the smallest size. */
#define LEAST_BUDGET (512 * KIB)

static const char usage[] =
    "usage: ferry run [OPTION ...] -- PROGRAM [ARGUMENT ...]\n"
    "\n"
    "  --budget SIZE      the most device memory for Ferry to use, such as 512M or 1.5G\n"
    "  --share SIZE       the most for all of your processes that give this option, together;\n"
    "                     auto is what the GPU can give\n"
    "  --all              serve ordinary device allocations too, not only managed ones\n"
    "  --checked          rewrite kernels that have PTX, so that they page on demand\n"
    "  --stats            print a summary to standard error at exit\n"
    "  --trust-arguments  promise that each kernel touches only the allocations that its\n"
    "                     arguments point into, so that copies can overlap kernels;\n"
    "                     --trust-arguments=check is slow, and reports a broken promise\n";

static int set_variable(const char *name, const char *value)
{
    return setenv(name, value, 1)
               ? cli_fail(EXIT_CANNOT_PREPARE, "cannot set %s: %s", name, strerror(errno))
               : 0;
}

static int set_budget(const char *text)
{
    size_t budget;
    if (!size_parse(text, &budget))
        return cli_fail(EXIT_USAGE, "--budget is '%s': expected a size, such as 512M or 1.5G",
                        text);
    if (budget < LEAST_BUDGET)
        return cli_fail(EXIT_USAGE, "--budget is '%s': the least is %s", text,
                        size_format(LEAST_BUDGET).text);
    return set_variable("FERRY_BUDGET", text);
}

static int set_trust(const char *mode)
{
    if (mode && strcmp(mode, "check") != 0)
        return cli_fail(EXIT_USAGE, "--trust-arguments is '%s': expected check, or no value", mode);
    return set_variable("FERRY_TRUST_ARGUMENTS", mode ? mode : "on");
}

/* The library has the one parser, but a mistake should show before the program starts. */
static int set_shared_budget(const char *text)
{
    if (!*text)
        return cli_fail(EXIT_USAGE, "--share needs a value");
    if (settings_override("shared_budget", text))
        return cli_fail(EXIT_USAGE, "--share: %s", ferry_last_error());
    return set_variable("FERRY_SHARED_BUDGET", text);
}

static int apply_option(int option, const char *text)
{
    switch (option) {
    case 'b':
        return set_budget(optarg);
    case 'S':
        return set_shared_budget(optarg);
    case 'a':
        /* Or JAX takes most of the host's memory at once, and all of that has to be pinned. */
        (void)setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 0);
        return set_variable("FERRY_RUN_ALL", "1");
    case 'c':
        /* Or CuPy loads cubins that it kept from runs without Ferry, whose PTX is lost. */
        (void)setenv("CUPY_COMPILE_WITH_PTX", "1", 0);
        return set_variable("FERRY_RUN_CHECKED", "1");
    case 's':
        return set_variable("FERRY_RUN_STATS", "1");
    case 't':
        return set_trust(optarg);
    case ':':
        return cli_fail(EXIT_USAGE, "%s needs a value", text);
    default:
        return cli_fail(EXIT_USAGE, "unknown option '%s'; see ferry run --help", text);
    }
}

int run_main(int count, char **arguments)
{
    static const struct option options[] = {
        {"budget", required_argument, NULL, 'b'}, {"all", no_argument, NULL, 'a'},
        {"stats", no_argument, NULL, 's'},        {"trust-arguments", optional_argument, NULL, 't'},
        {"share", required_argument, NULL, 'S'},  {"checked", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    int status;
    for (int option, at = 1; (option = getopt_long(count, arguments, "+:h", options, NULL)) != -1;
         at = optind) {
        if (option == 'h')
            return fputs(usage, stdout) == EOF;
        if ((status = apply_option(option, arguments[at])))
            return status;
    }
    if (optind == count) {
        (void)fprintf(stderr, "ferry: no program to run\n%s", usage);
        return EXIT_USAGE;
    }

    char path[PATH_MAX];
    if ((status = program_find(arguments[optind], path)) || (status = program_check(path)) ||
        (status = preload_interposer()) || (status = set_variable("FERRY_RUN", "1")))
        return status;
    execv(path, arguments + optind);
    const int error = errno;
    return cli_fail(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", path,
                    strerror(error));
}
