#include "share/worker.h"

#include "api/api.h"
#include "limits/stand_in.h"
#include "support/fixture.h"
#include "support/kernels.h"

#include <ferry/plain.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAMP_STRIDE (MIB / sizeof(uint32_t))
#define PAGE_IS_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static struct worker *workers;

/* ---- In the worker ---- */

static struct array {
    uint32_t *words, *copy;
    size_t count;
} arrays[WORKER_ARRAYS];

static void allocate(struct array *array, size_t size, uint32_t seed)
{
    require(ferry_free(array->words) == 0);
    free(array->copy);
    array->words = size ? ferry_malloc(size) : NULL;
    array->copy = size ? malloc(size) : NULL;
    array->count = size / sizeof(uint32_t);
    require(!size || (array->words && array->copy));
    for (size_t index = 0; index < array->count; index++)
        array->words[index] = array->copy[index] = pattern_word(seed, index);
}

static void read_all(const struct array *array)
{
    uint64_t *checksum = ferry_calloc(1, sizeof *checksum);
    uint64_t expected = 0;
    const struct words_args args = {array->words, array->count, .checksum = checksum};
    require(checksum && !ferry_launch(&sum_by_span, SIZE_MAX, &args, NULL));
    for (size_t index = 0; index < array->count; index++)
        expected += checksum_term(array->copy[index], index);
    require(!ferry_sync() && *checksum == expected && !ferry_free(checksum));
}

static void update(const struct array *array, size_t size, uint32_t seed)
{
    const size_t count = MIN(size / sizeof(uint32_t), array->count);
    const struct words_args args = {array->words, count, .seed = seed};
    require(!ferry_launch(&update_by_span, SIZE_MAX, &args, NULL));
    for (size_t index = 0; index < count; index++)
        array->copy[index] = updated_word(array->copy[index], seed);
}

/* On the emulated device the CPU plays the kernel. A real GPU only sees the preparation. */
static void stamp(const struct array *array, uint32_t seed)
{
    const struct stamp_job job = {array->words, STAMP_STRIDE,
                                  (uint32_t)(array->count / STAMP_STRIDE), seed};
    require(!ferry_sync() && !ferry_plain_begin(&job, sizeof job, 0));
    require(!stand_in_is_in_use() || !stand_in_stamp(job));
    for (uint32_t index = 0; index < job.count && !is_real_gpu(); index++) {
        array->copy[index * STAMP_STRIDE] = seed + index;
        if (!stand_in_is_in_use())
            array->words[index * STAMP_STRIDE] = seed + index;
    }
    require(!ferry_plain_end(NULL));
}

static void prefetch(const struct array *array)
{
    require(!ferry_prefetch(array->words, array->count * sizeof(uint32_t), 0, NULL));
}

/* It is never without work, but leaves the processor to the others. */
static void churn(struct worker *self, const struct array *array, uint32_t given)
{
    for (uint32_t seed = 0; self->given == given; self->launches++) {
        prefetch(array);
        update(array, 64 * KIB, seed++);
        require(!ferry_sync());
        sleep_ns(500 * MICROSECOND);
    }
}

static void carry_out(struct worker *self, struct order order, uint32_t given)
{
    struct array *array = &arrays[order.array];
    const uint32_t seed = given + (uint32_t)getpid();
    if (order.job == JOB_ALLOCATE)
        allocate(array, order.size, seed);
    else if (order.job == JOB_SHUT_DOWN)
        require(!ferry_shutdown());
    else if (!array->words)
        return;
    else if (order.job == JOB_READ)
        read_all(array);
    else if (order.job == JOB_UPDATE)
        update(array, order.size, seed);
    else if (order.job == JOB_STAMP)
        stamp(array, seed);
    else if (order.job == JOB_PREFETCH)
        prefetch(array);
    else if (order.job == JOB_CHURN)
        churn(self, array, given);
    else if (order.job == JOB_CHECK)
        require(!memcmp(array->words, array->copy, array->count * sizeof(uint32_t)));
}

void worker_dispatch(int argc, char **argv)
{
    workers = scratch_shared_memory(WORKERS * sizeof *workers);
    if (argc < 2)
        return;
    struct worker *self = &workers[strtoul(argv[1], NULL, 10)];
    fixture_choose_backend();
    require(!ferry_configure("shared_budget", SHARED_SIZE_TEXT) &&
            !ferry_configure("block_size", "2M") && !ferry_sync());
    /* Past the decoy, which like the table is no part of a budget. */
    self->frames = (uintptr_t)api_running()->table.view.frames + GRANULE;
    for (;;) {
        wait_until(self->given != self->done);
        const uint32_t given = self->given;
        carry_out(self, self->order, given);
        require(!api_running() ||
                (!ferry_sync() && !ferry_get_stats(0, &self->stats, sizeof self->stats)));
        self->done = given;
    }
}

/* ---- In the test ---- */

struct worker *worker_start(unsigned index, const char *name)
{
    struct worker *worker = &workers[index];
    *worker = (struct worker){.given = 1};
    const pid_t id = scratch_fork();
    if (!id) {
        execl("/proc/self/exe", name, (char[]){(char)('0' + index), '\0'}, NULL);
        _exit(EXIT_FAILURE);
    }
    worker->id = id;
    return worker;
}

void worker_order(struct worker *worker, struct order order)
{
    worker->order = order;
    worker->given++;
}

bool worker_is_ready(const struct worker *worker)
{
    siginfo_t ending = {0};
    require(!waitid(P_PID, (id_t)worker->id, &ending, WEXITED | WNOHANG | WNOWAIT));
    if (ending.si_pid)
        fail_msg("a worker ended with status or signal %d", ending.si_status);
    return worker->done == worker->given;
}

void worker_do(struct worker *worker, enum job job, size_t size)
{
    wait_until(worker_is_ready(worker) || worker->order.job == JOB_CHURN);
    worker_order(worker, (struct order){job, 0, size});
    wait_until(worker_is_ready(worker));
}

size_t worker_device_memory(const struct worker *worker)
{
    static uint64_t pages[SHARED_SIZE / (4 * KIB)];
    const size_t page_size = os_page_size();
    const size_t count = SHARED_SIZE / page_size;
    char path[64];
    if (!worker->frames)
        return 0;
    (void)snprintf(path, sizeof path, "/proc/%d/pagemap", worker->id);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(file, pages, count * sizeof *pages,
                           (off_t)(worker->frames / page_size * sizeof *pages)),
                     count * sizeof *pages);
    close(file);
    size_t present = 0;
    for (size_t page = 0; page < count; page++)
        present += pages[page] & PAGE_IS_PRESENT_OR_SWAPPED ? page_size : 0;
    return present;
}
