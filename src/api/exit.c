#include "api/exit.h"

#include "api/files.h"
#include "host/fault.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A writer that is held up for so long is waiting for something that the exiting thread has. */
#define STUCK_NS (5 * SECOND)

static struct {
    struct runtime *_Atomic runtime;
    pid_t process;
    pthread_t thread;
    /* The number of the latest request that was made, that got Ferry's locks, and that is done. */
    _Atomic uint32_t asked, begun, done;
    atomic_bool is_in_the_way; /* a launch cannot end, because its own thread is exiting */
    atomic_bool gave_up_on_kernels, is_stuck;
} writer;

/* ---- Naming files ---- */

/* Without the heap's lock, a file that is being unmapped cannot be told from the others. */
static bool is_shared(struct runtime *runtime, const struct mapped_file *mapped, bool has_lock)
{
    struct allocation allocation;
    return mapped->mode == FERRY_FILE_SHARED &&
           (!has_lock ||
            heap_find(&runtime->heap, mapped->first * runtime->settings.block_size, &allocation));
}

/* Prints `text` before each one's name, unless it is NULL. Returns whether there are any. */
static bool list_shared_files(struct runtime *runtime, bool has_lock, const char *text)
{
    bool found = false;
    for (const struct mapped_file *mapped = pool_file_from(runtime, 0); mapped;
         mapped = pool_file_from(runtime, mapped->end)) {
        if (!is_shared(runtime, mapped, has_lock))
            continue;
        found = true;
        if (text) {
            char line[2 * ERROR_MESSAGE_SIZE];
            stpcpy(stpcpy(line, text), store_name(mapped->file));
            error_print(line);
        }
    }
    return found;
}

static bool lock_and_list(struct runtime *runtime, const char *text)
{
    pthread_mutex_lock(&runtime->heap_lock);
    const bool found = list_shared_files(runtime, true, text);
    pthread_mutex_unlock(&runtime->heap_lock);
    return found;
}

/* ---- The writer ---- */

static void announce_wait(struct runtime *runtime)
{
    char text[ERROR_MESSAGE_SIZE / 4];
    (void)snprintf(text, sizeof text,
                   "exit is waiting up to %" PRIu64 " s (FERRY_EXIT_WAIT) for each kernel that may "
                   "write ",
                   runtime->settings.exit_wait / SECOND);
    lock_and_list(runtime, text);
}

/* Launches that other threads make meanwhile neither count as progress nor are waited for. */
static bool await_kernels(struct runtime *runtime, uint64_t limit)
{
    const uint64_t begun = runtime->ledger.begun;
    uint64_t last_end = os_now();
    uint64_t announcement = last_end + EXIT_GRACE_NS;
    for (uint64_t ended = 0;; os_sleep(MILLISECOND)) {
        const uint64_t finished = runtime->ledger.finished;
        const uint64_t now = os_now();
        if (finished >= begun)
            return true;
        if (ended < finished)
            last_end = now;
        ended = finished;
        if (now - last_end >= limit)
            return false;
        if (now >= announcement) {
            announce_wait(runtime);
            announcement = FOREVER;
        }
        /* It looks for the end of plain work only when it is asked to. */
        service_wake();
    }
}

static void write_files(struct runtime *runtime, uint32_t request)
{
    /* The exiting thread may have either lock, for good. */
    const bool has_shared_files = lock_and_list(runtime, NULL);
    runtime_lock(runtime);
    runtime_unlock_quietly(runtime);
    writer.begun = request;
    if (!has_shared_files)
        return;

    const uint64_t limit = writer.is_in_the_way ? EXIT_GRACE_NS : runtime->settings.exit_wait;
    if (!writer.gave_up_on_kernels && !await_kernels(runtime, limit)) {
        writer.gave_up_on_kernels = true;
        lock_and_list(runtime, "exit abandons what unfinished kernels write to ");
    }
    (void)files_write_back(runtime, EXIT_GRACE_NS);
}

static void *run_writer(void *runtime)
{
    for (uint32_t request = writer.asked; writer.runtime; request = writer.asked) {
        if (request != writer.done) {
            write_files(runtime, request);
            writer.done = request;
            os_wake(&writer.done);
        }
        os_wait(&writer.asked, request, FOREVER);
    }
    return NULL;
}

int exit_writer_start(struct runtime *runtime)
{
    writer.process = getpid();
    writer.done = writer.asked;
    writer.runtime = runtime;
    const int error = os_start_thread(&writer.thread, "ferry-exit", run_writer, runtime);
    if (error)
        writer.runtime = NULL;
    return error;
}

void exit_writer_stop(void)
{
    writer.runtime = NULL;
    writer.asked++;
    os_wake(&writer.asked);
    pthread_join(writer.thread, NULL);
}

/* ---- The thread that exits ---- */

/* False if the writer is stuck. Once it has begun, its waits keep the service thread stepping. */
static bool await_writer(const struct runtime *runtime, uint32_t request)
{
    uint32_t progress = runtime->progress;
    uint64_t since = os_now();
    for (uint32_t done; (done = writer.done) < request;) {
        const bool has_begun = writer.begun >= request;
        if (has_begun && progress != runtime->progress) {
            progress = runtime->progress;
            since = os_now();
        }
        if (os_now() - since > STUCK_NS + (has_begun ? runtime->settings.exit_wait : 0))
            return false;
        os_wait(&writer.done, done, 100 * MILLISECOND);
    }
    return true;
}

void exit_write_files(void)
{
    struct runtime *runtime = writer.runtime;
    if (!runtime || writer.process != getpid() || !runtime->pool.open || writer.is_stuck)
        return;
    DEFER_CANCELLATION;
    writer.is_in_the_way = fault_open_launches || os_is_ferry_thread;
    const uint32_t request = ++writer.asked;
    os_wake(&writer.asked);
    if (await_writer(runtime, request))
        return;

    writer.is_stuck = true;
    const bool has_lock = pthread_mutex_trylock(&runtime->heap_lock) == 0;
    list_shared_files(runtime, has_lock,
                      "the process ends inside Ferry or malloc, and abandons any writes to ");
    if (has_lock)
        pthread_mutex_unlock(&runtime->heap_lock);
}
