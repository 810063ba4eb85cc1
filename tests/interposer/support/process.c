#include "interposer/support/process.h"

#include "driver/test_driver.h"

#include <libgen.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MICROSECONDS 2000
#define POLLS_IN_A_MINUTE 30000

struct path built(const char *name)
{
    char self[PATH_MAX] = "";
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    struct path path;
    assert_in_range(snprintf(path.text, sizeof path.text, "%s/%s", dirname(self), name), 1,
                    sizeof path.text - 1);
    return path;
}

struct path compiled_image(const char *name)
{
    struct path path = built(name);
    const char *directory = getenv("TEST_IMAGES");
    if (directory)
        (void)snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    return path;
}

static void forget_ferry_settings(void)
{
    for (char **variable = environ; *variable;) {
        if (strncmp(*variable, "FERRY_", strlen("FERRY_")) != 0) {
            variable++;
            continue;
        }
        char *name = strndup(*variable, strcspn(*variable, "="));
        unsetenv(name);
        free(name);
        variable = environ;
    }
}

static void prepare_child(struct process process, const char *const *settings)
{
    char record[64];
    (void)snprintf(record, sizeof record, "/proc/self/fd/%d", process.record);
    forget_ferry_settings();
    setenv(TEST_DRIVER_RECORD, record, true);
    setenv("LD_LIBRARY_PATH", built("driver").text, true);
    /* The interposer is loaded ahead of a sanitizer, and some programs crash on purpose. */
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0:handle_segv=0", true);
    for (; settings && *settings; settings++)
        putenv((char *)*settings);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setpgid(0, 0);
    dup2(process.output, STDOUT_FILENO);
    dup2(process.output, STDERR_FILENO);
}

struct process process_start(const char *const *settings, const char *const *command)
{
    assert_int_equal(access(built("driver/libcuda.so.1").text, R_OK), 0);
    struct process process = {0, memfd_create("output", MFD_CLOEXEC), memfd_create("record", 0)};
    assert_true(process.output >= 0 && process.record >= 0);
    process.id = fork();
    assert_true(process.id >= 0);
    if (process.id > 0)
        return process;
    prepare_child(process, settings);
    execvp(command[0], (char *const *)command);
    perror(command[0]);
    abort();
}

static void read_text(int file, char *text, size_t capacity)
{
    const ssize_t size = pread(file, text, capacity - 1, 0);
    assert_true(size >= 0);
    text[size] = '\0';
}

static void pause_or_give_up(struct process process, unsigned polls)
{
    usleep(POLL_MICROSECONDS);
    if (polls < POLLS_IN_A_MINUTE)
        return;
    struct outcome outcome;
    kill(-process.id, SIGKILL);
    waitpid(process.id, NULL, 0);
    read_text(process.output, outcome.output, sizeof outcome.output);
    fail_msg("the program hung, having said:\n%s", outcome.output);
}

void process_wait_for_output(struct process process, const char *text)
{
    struct outcome outcome = {0};
    for (unsigned polls = 0; !strstr(outcome.output, text); polls++) {
        pause_or_give_up(process, polls);
        read_text(process.output, outcome.output, sizeof outcome.output);
    }
}

struct outcome process_finish(struct process process)
{
    int status;
    for (unsigned polls = 0; waitpid(process.id, &status, WNOHANG) != process.id; polls++)
        pause_or_give_up(process, polls);
    struct outcome outcome = {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                              .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    read_text(process.output, outcome.output, sizeof outcome.output);
    read_text(process.record, outcome.record, sizeof outcome.record);
    close(process.output);
    close(process.record);
    return outcome;
}

struct outcome run(const char *const *settings, const char *const *command)
{
    return process_finish(process_start(settings, command));
}

void assert_exit_code(const struct outcome *outcome, int exit_code)
{
    if (outcome->exit_code != exit_code || *outcome->record)
        fail_msg("exit code %d (expected %d), signal %d\nthe driver recorded:\n%s\noutput:\n%s",
                 outcome->exit_code, exit_code, outcome->signal, outcome->record, outcome->output);
}

void assert_success(const struct outcome *outcome)
{
    assert_exit_code(outcome, 0);
}

void assert_output_has(const struct outcome *outcome, const char *text)
{
    if (!strstr(outcome->output, text))
        fail_msg("'%s' is not in the output:\n%s", text, outcome->output);
}
