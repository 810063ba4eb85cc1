#include "interposer/writes.h"

#include "api/private.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <string.h>

#define CELL_BYTES (2 * MIB)
/* Addresses that lie this many cells apart share one, which costs only time. */
#define CELLS 65536
/* torch.flip points at the end of its result, and works backwards. */
#define BACKWARD_REACH (64 * MIB)
#define UNKNOWN_STREAM UINT64_MAX

struct cell {
    uint64_t time, work, stream; /* of the latest */
    uint64_t elsewhere_work;     /* the latest that was on another stream than that */
};

atomic_bool writes_are_wanted;
static _Thread_local const struct operand *spared;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t now;
static struct cell cells[CELLS], everything;

static struct cell *cell_at(CUdeviceptr address)
{
    return &cells[address / CELL_BYTES % CELLS];
}

/* ---- Noting ---- */

/* Takes the lock. */
static struct cell begin_note(CUstream stream)
{
    unsigned long long id;
    if (driver()->cuStreamGetId(stream, &id))
        id = UNKNOWN_STREAM;
    pthread_mutex_lock(&lock);
    return (struct cell){.time = ++now, .work = ferry_private_latest_work(), .stream = id};
}

static void put(struct cell *cell, struct cell note)
{
    note.elsewhere_work = cell->stream == note.stream ? cell->elsewhere_work : cell->work;
    *cell = note;
}

static bool is_spared(CUdeviceptr address)
{
    for (size_t index = 0; spared && index < OPERANDS; index++)
        if (!spared[index].written && address - (uintptr_t)spared[index].start < spared[index].size)
            return true;
    return false;
}

void writes_note_arguments(CUstream stream, const void *args, size_t size)
{
    const struct cell note = begin_note(stream);
    CUdeviceptr word;
    if (!args)
        put(&everything, note);
    for (size_t at = 0; args && at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, (const char *)args + at, sizeof word);
        if (word > UINT32_MAX && is_ferry_address(word) && !is_spared(word))
            put(cell_at(word), note);
    }
    pthread_mutex_unlock(&lock);
}

void writes_note_range(CUstream stream, const void *start, size_t size)
{
    const struct cell note = begin_note(stream);
    for (CUdeviceptr at = round_down((uintptr_t)start, CELL_BYTES); at < (uintptr_t)start + size;
         at += CELL_BYTES)
        put(cell_at(at), note);
    pthread_mutex_unlock(&lock);
}

void writes_spare_inputs(const struct operand operands[OPERANDS])
{
    spared = operands;
}

/* ---- Asking ---- */

uint64_t writes_now(void)
{
    pthread_mutex_lock(&lock);
    const uint64_t time = now;
    pthread_mutex_unlock(&lock);
    return time;
}

static void include(struct writer *writer, const struct cell *cell, uint64_t stream)
{
    writer->time = MAX(writer->time, cell->time);
    writer->elsewhere_work =
        MAX(writer->elsewhere_work, cell->stream == stream ? cell->elsewhere_work : cell->work);
}

struct writer writes_find(uint64_t stream, CUdeviceptr start, CUdeviceptr end)
{
    struct writer writer = {0};
    pthread_mutex_lock(&lock);
    include(&writer, &everything, stream);
    for (CUdeviceptr at = round_down(start, CELL_BYTES); at < end; at += CELL_BYTES)
        include(&writer, cell_at(at), stream);
    pthread_mutex_unlock(&lock);
    return writer;
}

struct writer writes_find_reaching(uint64_t stream, const void *start, size_t size)
{
    struct served served;
    if (!serving_find((uintptr_t)start, size, &served))
        return (struct writer){UINT64_MAX, UINT64_MAX};
    return writes_find(stream, served.start,
                       MIN((uintptr_t)start + size + BACKWARD_REACH, served.start + served.size));
}
