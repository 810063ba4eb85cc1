#include "runtime/operands.h"

#include "base/cancel.h"
#include "runtime/runtime.h"

/* Libraries choose kernels by alignment, so a copy keeps its input's address modulo this. */
#define ALIGNMENT (4 * KIB)
/* About how much quicker a copy within the device is than one over the link. */
#define DEVICE_SPEED_UP 32
/* After so many launches without use, a buffer may be all that keeps a program from fitting. */
#define LONG_UNUSED 16384
/* A ring holds this many of its largest copies, or fewer if those are large for the budget. */
#define RING_DEPTH 4
#define RING_SHARE 16

/* ---- Buffers. All of these need the heap's lock. ---- */

/* Under a host budget, a buffer could be what makes a launch too large to run. */
static size_t room_for_buffers(const struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    return settings->host_budget && !settings->trust_arguments
               ? 0
               : round_down(runtime->budget.ceiling / 4, settings->block_size);
}

static void free_buffer(struct runtime *runtime, struct operand_buffer *buffer)
{
    /* The ledger keeps whole blocks for the work that is using them. */
    if (buffer->size)
        (void)heap_free(&runtime->heap, &(struct allocation){.offset = buffer->offset}, 0);
    buffer->size = 0;
}

static void free_unused_buffers(struct runtime *runtime, uint64_t least_work_since)
{
    for (struct operand_buffer *buffer = runtime->operand_buffers;
         buffer < runtime->operand_buffers + OPERAND_BUFFERS; buffer++)
        if (!buffer->is_lent && !buffer->capture &&
            runtime->ledger.begun - buffer->after >= least_work_since)
            free_buffer(runtime, buffer);
}

void operands_free_buffers(struct runtime *runtime)
{
    free_unused_buffers(runtime, 0);
}

/* Streams never wait for each other's buffers, because one may be waiting for the other. */
static bool is_available(const struct runtime *runtime, const struct operand_buffer *buffer,
                         size_t size, uint64_t stream, uint64_t capture)
{
    if (buffer->is_lent || !buffer->size)
        return !buffer->is_lent;
    /* A graph has the buffer's address, and may be launched on any stream at any time. */
    if (buffer->capture)
        return buffer->capture == capture && buffer->stream == stream && buffer->size >= size;
    return (buffer->stream == stream && !capture) || buffer->after <= runtime->ledger.finished;
}

static struct operand_buffer *borrow(struct runtime *runtime, size_t least, size_t wanted,
                                     uint64_t stream, uint64_t capture)
{
    struct operand_buffer *largest = NULL;
    size_t total = 0;
    for (struct operand_buffer *buffer = runtime->operand_buffers;
         buffer < runtime->operand_buffers + OPERAND_BUFFERS; buffer++) {
        total += buffer->size;
        if (is_available(runtime, buffer, least, stream, capture) &&
            (!largest || buffer->size > largest->size))
            largest = buffer;
    }
    if (!largest)
        return NULL;
    const size_t room = room_for_buffers(runtime);
    const size_t size = MIN(wanted, room - MIN(room, total - largest->size));
    if (largest->size < size && size >= least) {
        struct allocation grown;
        free_buffer(runtime, largest);
        heap_reap(&runtime->heap, runtime->ledger.finished);
        if (heap_allocate(&runtime->heap, size, runtime->settings.block_size, 0, &grown) == 0)
            *largest = (struct operand_buffer){.offset = grown.offset, .size = size};
    }
    if (largest->size < least)
        return NULL;
    largest->next = largest->next + least <= largest->size ? largest->next : 0;
    largest->number = (size_t)(largest - runtime->operand_buffers);
    largest->is_lent = true;
    largest->stream = stream;
    largest->capture = capture;
    return largest;
}

void operands_release(struct runtime *runtime, uint64_t capture)
{
    for (struct operand_buffer *buffer = runtime->operand_buffers;
         buffer < runtime->operand_buffers + OPERAND_BUFFERS; buffer++)
        atomic_compare_exchange_strong(&buffer->capture, &(uint64_t){capture}, 0);
}

/* ---- One call ---- */

static size_t room_for(const struct operand *operand)
{
    return round_up((uintptr_t)operand->start % ALIGNMENT + operand->size, ALIGNMENT);
}

/* Each of the two inputs is sure of half the room, and may have what the other leaves. */
static void share_room(const struct runtime *runtime, struct operand inputs[2])
{
    const size_t room = room_for_buffers(runtime);
    for (int index = 0; index < 2; index++)
        inputs[index].may_copy =
            room_for(&inputs[index]) <= room - MIN(room_for(&inputs[!index]), room / 2);
}

/* Empty unless it lies in one allocation. The library will have its own answer to that. */
static ferry_operand describe(struct runtime *runtime, const struct operand *operand)
{
    const size_t start = (uintptr_t)operand->start - (uintptr_t)runtime->arena.base;
    struct allocation around;
    if (start >= runtime->arena.size || !heap_find(&runtime->heap, start, &around) ||
        operand->size > around.offset + around.size - start)
        return (ferry_operand){0};
    return (ferry_operand){start, start + operand->size, operand->may_copy ? 1 : operand->passes,
                           operand->written};
}

/* Tells the policy, if it can be told now, and finds what is left on the host. */
static bool place(struct runtime *runtime, const ferry_operand *described, size_t count,
                  size_t *on_host)
{
    ferry_operand ours[OPERANDS];
    size_t our_count = 0;
    for (size_t index = 0; index < count; index++)
        if (described[index].start < described[index].end)
            ours[our_count++] = described[index];
    runtime_lock(runtime);
    const bool is_placed = admission_place_operands(runtime, ours, our_count);
    for (size_t index = 0; index < count; index++)
        on_host[index] = pager_bytes_left_on_host(runtime->pager, described[index].start,
                                                  described[index].end, true);
    runtime_unlock(runtime);
    return is_placed;
}

static bool is_worth_copying(const struct operand *operand, bool runs_ahead)
{
    /* An early copy saves the time of the one crossing that is left, too. */
    const uint32_t saved = operand->passes - !runs_ahead;
    return operand->may_copy && operand->on_host * saved > operand->size / DEVICE_SPEED_UP;
}

static struct operand_buffer *lend_buffer(struct runtime *runtime,
                                          struct operand operands[OPERANDS], uint64_t stream,
                                          uint64_t capture)
{
    const struct settings *settings = &runtime->settings;
    const bool runs_ahead = settings->trust_arguments && !capture;
    size_t size = 0;
    size_t on_host = 0;
    uint32_t passes = 2;
    for (const struct operand *operand = operands; operand < operands + OPERANDS; operand++) {
        if (!is_worth_copying(operand, runs_ahead))
            continue;
        size += room_for(operand);
        on_host += operand->on_host;
        passes = MAX(passes, operand->passes);
    }
    if (!size)
        return NULL;
    size = round_up(size, settings->block_size);
    const size_t share = round_down(runtime->budget.ceiling / RING_SHARE, settings->block_size);
    const size_t wanted = runs_ahead ? MIN(RING_DEPTH * size, MAX(2 * size, share)) : size;
    pthread_mutex_lock(&runtime->heap_lock);
    struct operand_buffer *buffer = borrow(runtime, size, wanted, stream, capture);
    pthread_mutex_unlock(&runtime->heap_lock);
    if (!buffer)
        return NULL;

    const size_t start = buffer->offset + buffer->next;
    size_t buffer_on_host;
    buffer->next += runs_ahead ? size : 0;
    (void)place(runtime, &(ferry_operand){start, start + size, passes, true}, 1, &buffer_on_host);
    char *next = runtime->arena.base + start;
    for (struct operand *operand = operands; operand < operands + OPERANDS; operand++) {
        if (buffer_on_host > on_host / 4 || !is_worth_copying(operand, runs_ahead))
            continue;
        operand->copy = next + (uintptr_t)operand->start % ALIGNMENT;
        next += room_for(operand);
    }
    return buffer;
}

/* Where pinning has a limit, a launch must still fit. A graph would never give its buffer up. */
static bool can_spare_buffers(struct runtime *runtime, uint64_t capture)
{
    if (!runtime->space.tier.takes_all || runtime->settings.trust_arguments)
        return true;
    runtime_lock(runtime);
    const bool fits =
        runtime->space.allocated + room_for_buffers(runtime) / runtime->space.block_size <=
        pager_plain_room(runtime->pager);
    runtime_unlock(runtime);
    return fits && !capture;
}

struct operand_buffer *operands_begin(struct runtime *runtime, struct operand operands[OPERANDS],
                                      uint64_t stream, uint64_t capture)
{
    /* Everything is on the device already, or else nothing can be. */
    if (runtime->admission.gate_is_open || !runtime->table.maps_frames)
        return NULL;
    DEFER_CANCELLATION;
    if (capture &&
        runtime->space.allocated * runtime->settings.block_size <= runtime->budget.ceiling)
        return NULL;
    share_room(runtime, operands);
    ferry_operand described[OPERANDS];
    size_t on_host[OPERANDS];
    pthread_mutex_lock(&runtime->heap_lock);
    free_unused_buffers(runtime, LONG_UNUSED);
    for (size_t index = 0; index < OPERANDS; index++)
        described[index] = describe(runtime, &operands[index]);
    pthread_mutex_unlock(&runtime->heap_lock);
    const bool is_placed = place(runtime, described, OPERANDS, on_host);
    /* By the time that a graph runs, any of its inputs may have gone to the host. */
    for (size_t index = 0; index < OPERANDS; index++)
        operands[index].on_host =
            capture ? described[index].end - described[index].start : on_host[index];
    return is_placed && can_spare_buffers(runtime, capture)
               ? lend_buffer(runtime, operands, stream, capture)
               : NULL;
}

void operands_end(struct runtime *runtime, struct operand_buffer *buffer)
{
    pthread_mutex_lock(&runtime->heap_lock);
    buffer->after = runtime->ledger.begun;
    buffer->is_lent = false;
    pthread_mutex_unlock(&runtime->heap_lock);
}
