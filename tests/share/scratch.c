#include "share/scratch.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHARED_MEMORY_VARIABLE "TEST_SHARED_MEMORY"

char scratch_directory[PATH_MAX];
static char parent[64];
static pid_t children[128];

int scratch_make(void **state __attribute__((unused)))
{
    harness_feed_watchdog();
    (void)snprintf(parent, sizeof parent, "/tmp/ferry-test-share-XXXXXX");
    require(mkdtemp(parent));
    (void)snprintf(scratch_directory, sizeof scratch_directory, "%s/meeting", parent);
    return setenv("FERRY_SHARE_DIR", scratch_directory, true);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int scratch_remove(void **state __attribute__((unused)))
{
    for (size_t index = 0; index < LENGTH(children); index++)
        if (children[index])
            scratch_signal(children[index], SIGKILL);
    return nftw(parent, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

struct scratch_path scratch_path(const char *name)
{
    struct scratch_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", scratch_directory, name);
    return path;
}

static pid_t *place_of(pid_t child)
{
    size_t index = 0;
    while (children[index] != child)
        require(++index < LENGTH(children));
    return &children[index];
}

pid_t scratch_fork(void)
{
    const pid_t child = fork();
    require(child >= 0);
    if (child)
        *place_of(0) = child;
    else
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

int scratch_wait(pid_t child)
{
    int status;
    require(waitpid(child, &status, WUNTRACED) == child);
    if (!WIFSTOPPED(status))
        *place_of(child) = 0;
    return status;
}

void scratch_signal(pid_t child, int signal)
{
    require(kill(child, signal) == 0);
    const int status = scratch_wait(child);
    /* Otherwise it had failed by itself. */
    require(signal == SIGSTOP ? WIFSTOPPED(status)
                              : WIFSIGNALED(status) && WTERMSIG(status) == signal);
}

void *scratch_shared_memory(size_t size)
{
    const char *inherited = getenv(SHARED_MEMORY_VARIABLE);
    const int file = inherited ? (int)strtol(inherited, NULL, 10) : memfd_create("test", 0);
    char text[16];
    (void)snprintf(text, sizeof text, "%d", file);
    require(inherited ||
            (!ftruncate(file, (off_t)size) && !setenv(SHARED_MEMORY_VARIABLE, text, 1)));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(memory != MAP_FAILED);
    return memory;
}
