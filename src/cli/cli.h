/* The parts of the `ferry` command. Those that return an int return an exit status. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <limits.h>

/* The last three are as in env(1). */
enum {
    EXIT_USAGE = 2,
    EXIT_CANNOT_PREPARE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* Writes "ferry: <text>" as a line of standard error, and returns `status`. */
int cli_fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
int cli_fail_with_last_error(int status);

/* A subcommand gets the arguments from its own name on. */
int run_main(int count, char **arguments);
int info_main(int count, char **arguments);
int policies_main(int count, char **arguments);
int ps_main(int count, char **arguments);
int replay_main(int count, char **arguments);
int report_main(int count, char **arguments);
int rewrite_main(int count, char **arguments);
int view_main(int count, char **arguments);

/* Puts the interposer in LD_PRELOAD, having checked that it loads. */
int preload_interposer(void);

/* Searches PATH as a shell does. */
int program_find(const char *name, char path[PATH_MAX]);
/* Refuses a program that the interposer would not be loaded into. */
int program_check(const char *path);

#endif
