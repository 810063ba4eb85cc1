#include "host/last_thread.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/os.h"

#include <ferry/ferry.h>

#include <dirent.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The kernel's flag for the threads that it adds to a process that uses io_uring. */
#define PF_IO_WORKER 0x10
/* A thread of Ferry's that has only just started passes for the program's, so no wait is long. */
#define LONGEST_WAIT_SECONDS 2

enum {
    LOADER_HAS_ENDED = 1,
    HAS_THREADS = 2,
};

static _Atomic unsigned conditions;
static sigset_t loader_signals;

/* ---- The program's threads ---- */

struct task {
    bool keeps_process_alive;
    long threads; /* in the whole process */
};

static struct task read_task(pid_t id)
{
    /* As numbered in proc_pid_stat(5). The name before the state may hold anything. */
    enum {
        STATE = 3,
        FLAGS = 9,
        THREADS = 20
    };
    char text[512];
    (void)snprintf(text, sizeof text, "/proc/self/task/%d/stat", id);
    FILE *file = fopen(text, "re");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file)
        (void)fclose(file);

    const char *fields[THREADS + 1];
    fields[STATE - 1] = strrchr(text, ')');
    for (int field = STATE; field <= THREADS; field++)
        fields[field] = fields[field - 1] ? strchr(fields[field - 1] + 1, ' ') : NULL;
    if (!fields[THREADS])
        return (struct task){true, -1};
    const bool is_io_worker = strtoul(fields[FLAGS], NULL, 10) & PF_IO_WORKER;
    return (struct task){fields[STATE][1] != 'Z' && !is_io_worker && !os_has_started(id),
                         strtol(fields[THREADS], NULL, 10)};
}

/* One of them, or 0 if there is none, or -1 if that cannot be told just now. */
static pid_t find_program_thread(void)
{
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    pid_t found = 0;
    long listed = 0;
    for (const struct dirent *entry; !found && (entry = readdir(tasks));) {
        const pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        listed += id > 0;
        if (id > 0 && read_task(id).keeps_process_alive)
            found = id;
    }
    closedir(tasks);
    /* A listing may skip threads while others come and go. */
    return found || listed == read_task(gettid()).threads ? found : -1;
}

/* Any thread can be waited for: the kernel hands on a priority-inheriting lock as its owner ends.
 */
static void await_end(pid_t id)
{
    uint32_t owner = (uint32_t)id;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LONGEST_WAIT_SECONDS;
    if (id < 0 || syscall(SYS_futex, &owner, FUTEX_LOCK_PI_PRIVATE, 0, &deadline) != 0)
        os_sleep(id > 0 && errno == ESRCH ? MILLISECOND : 50 * MILLISECOND);
    else
        syscall(SYS_futex, &owner, FUTEX_UNLOCK_PI_PRIVATE);
}

/* ---- Ending the process ---- */

static void *exit_after_last_thread(void *unused)
{
    for (pid_t id; (id = find_program_thread());)
        await_end(id);
    /* The exit handlers are the program's: they may touch managed memory, and must hear signals. */
    os_is_ferry_thread = false;
    pthread_sigmask(SIG_SETMASK, &loader_signals, NULL);
    exit(EXIT_SUCCESS);
    return unused;
}

static void meet_condition(unsigned condition)
{
    DEFER_CANCELLATION;
    pthread_t thread;
    if ((atomic_fetch_or(&conditions, condition) ^ condition) != (LOADER_HAS_ENDED | HAS_THREADS))
        return;
    if (os_start_thread(&thread, "ferry-last", exit_after_last_thread, NULL) == 0)
        pthread_detach(thread);
    else
        error_print(ferry_last_error());
}

static void note_end_of_loader(void *unused)
{
    (void)unused;
    pthread_sigmask(SIG_BLOCK, NULL, &loader_signals);
    meet_condition(LOADER_HAS_ENDED);
}

void last_thread_init(void)
{
    static pthread_key_t key;
    static bool has_key;
    conditions = 0;
    has_key = has_key || pthread_key_create(&key, note_end_of_loader) == 0;
    if (has_key)
        pthread_setspecific(key, &key);
}

void last_thread_enable(void)
{
    meet_condition(HAS_THREADS);
}
