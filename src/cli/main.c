/* The `ferry` command: picks the subcommand. */
#include "base/util.h"
#include "cli/cli.h"
#include "trace/text.h"

#include <ferry/ferry.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifndef FERRY_VERSION
#define FERRY_VERSION "unknown"
#endif

static const struct command {
    const char *name;
    const char *purpose;
    int (*main)(int count, char **arguments);
} commands[] = {
    {"run", "run an unmodified CUDA program on Ferry", run_main},
    {"ps", "list the processes that share a budget", ps_main},
    {"info", "show the device, its features and limits, and the settings in effect", info_main},
    {"policies", "list the paging policies and presets", policies_main},
    {"replay", "run policies over a trace, and count their misses", replay_main},
    {"report", "total up a trace, and say what would move fewer bytes", report_main},
    {"rewrite", "add checks to ordinary kernels' PTX, so that they page on demand", rewrite_main},
    {"view", "turn one or two traces into a web page", view_main},
};

int cli_fail(int status, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* It may quote a file's name or an argument, and those may hold anything. */
    text_clean(text, sizeof text, text, strlen(text));
    (void)fprintf(stderr, "ferry: %s\n", text);
    return status;
}

int cli_fail_with_last_error(int status)
{
    return cli_fail(status, "%s", ferry_last_error());
}

static int print_usage(FILE *to, int status)
{
    (void)fputs("usage: ferry COMMAND [ARGUMENT ...]\n       ferry --help | --version\n\n", to);
    for (const struct command *command = commands; command < commands + LENGTH(commands); command++)
        (void)fprintf(to, "  %-10s%s\n", command->name, command->purpose);
    return status;
}

int main(int count, char **arguments)
{
    if (count < 2)
        return print_usage(stderr, EXIT_USAGE);
    const char *name = arguments[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        return print_usage(stdout, 0);
    if (strcmp(name, "--version") == 0)
        return puts("ferry " FERRY_VERSION) == EOF;
    for (const struct command *command = commands; command < commands + LENGTH(commands); command++)
        if (strcmp(name, command->name) == 0)
            return command->main(count - 1, arguments + 1);
    return cli_fail(EXIT_USAGE, "unknown command '%s'; see ferry --help", name);
}
