#include "replay/device.h"

#include "base/error.h"
#include "pager/pager.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define LINE_BYTES 128
/* How often a waiting kernel lets the pager try again, and when it goes to the host's copy. */
#define NAP_NS (50 * MICROSECOND)
#define PATIENCE_NS (640 * MILLISECOND)
/* A block that is fetched ahead is spared only from the moves that the same call starts. */
#define SPARED_NS 1

/* What the counts need to know of a block. */
struct history {
    bool awaited;  /* a kernel has missed it, and is waiting */
    bool uncopied; /* kernels have used its frame since it was last copied back */
};

struct device {
    struct space space;
    struct ledger ledger;
    struct timeline stream;
    struct pager *pager;
    struct work *spare_work; /* a list that is empty only while a launch is in flight */
    struct device_counts counts;
    bool fetched_ahead; /* during this call */

    /* One for each block. The table is as in ferry/detail/table.h. */
    struct history *histories;
    uint32_t *orders;
    uint8_t *states; /* the place and parity, as in a report; there is no occupant between calls */
    uint32_t *traffic;
    uint64_t *usage;                /* NULL unless a policy wants it */
    struct retirement *retirements; /* of the blocks from there on */

    struct batch batch;
};

void *device_policy_state(const struct device *device, ferry_policy_kind kind)
{
    return pager_policy_state(device->pager, kind);
}

struct device_counts device_counts(const struct device *device)
{
    struct device_counts counts = device->counts;
    const ferry_stats *stats = &device->space.journal.stats;
    counts.evictions = stats->evictions;
    counts.bytes_to_device = stats->bytes_to_device;
    counts.bytes_to_host = stats->bytes_to_host;
    return counts;
}

void device_pass_time(struct device *device, uint64_t duration)
{
    device->space.journal.now += duration;
}

static uint64_t launches_in_flight(const struct device *device)
{
    return device->ledger.launches - device->ledger.launches_finished;
}

/* ---- Opening and closing ---- */

static int protect_nothing(void *context, ferry_block first, uint32_t count, unsigned access)
{
    (void)context, (void)first, (void)count, (void)access;
    return 0;
}

void device_close(struct device *device)
{
    if (!device)
        return;
    pager_destroy(device->pager);
    ledger_destroy(&device->ledger);
    space_destroy(&device->space);
    for (struct work *work; (work = device->spare_work); free(work))
        device->spare_work = work->next;
    free(device);
}

static int start(struct device *device, const struct device_config *config)
{
    struct arrays *arrays = &device->space.arrays;
    int error = space_init(&device->space, config->block_size, config->blocks,
                           (struct protection_port){.protect = protect_nothing});
    device->histories = arrays_add(arrays, config->blocks, sizeof *device->histories);
    device->orders = arrays_add(arrays, config->blocks, sizeof *device->orders);
    device->states = arrays_add(arrays, config->blocks, sizeof *device->states);
    device->traffic = arrays_add(arrays, config->blocks, sizeof *device->traffic);
    device->retirements = arrays_add(arrays, config->blocks, sizeof *device->retirements);
    if (policy_any_counts(config->policies))
        device->usage = arrays_add(arrays, config->blocks, sizeof *device->usage);
    if (error || arrays->error || !(device->spare_work = work_create(WORK_CHECKED, NULL, 0)))
        return error_no_memory();

    struct pager_config settings = {
        .frames = config->frames,
        .reserve_bytes = 0, /* an eviction takes no time, so none need come early */
        .spare_ns = SPARED_NS,
        .starvation_ns = PATIENCE_NS / 32,
        .duplicates = true,
        .orders = device->orders,
        .reports = device->states,
        .traffic = device->traffic,
        .usage = device->usage,
    };
    memcpy(settings.policies, config->policies, sizeof settings.policies);
    error = ledger_init(&device->ledger, config->blocks);
    return error ? error : pager_create(&device->space, &device->ledger, &settings, &device->pager);
}

int device_open(const struct device_config *config, struct device **opened)
{
    *opened = calloc(1, sizeof **opened);
    const int error = *opened ? start(*opened, config) : error_no_memory();
    if (error) {
        device_close(*opened);
        *opened = NULL;
    }
    return error;
}

uint64_t device_now(const struct device *device)
{
    return device->space.journal.now;
}

bool device_has_copy(const struct device *device, ferry_block block)
{
    return pager_has_device_copy(device->pager, block);
}

/* ---- Batches ---- */

static bool run_batch(struct device *device, enum lane lane)
{
    struct batch *batch = &device->batch;
    if (!pager_next_batch(device->pager, lane, batch))
        return false;
    for (struct step *step = batch->steps; step < batch->steps + batch->count; step++) {
        struct history *history = &device->histories[step->block];
        if ((step->flags & STEP_COPY_IN) && !history->awaited) {
            device->counts.prefetches++;
            device->fetched_ahead = true;
        }
        if (step->flags & STEP_COPY_OUT)
            history->uncopied = false;
        if (step->flags & STEP_WRITE_ORDER)
            device->orders[step->block] = step->order;
        step->state = (uint64_t)device->states[step->block] << FERRY_STATE_TAG_SHIFT;
    }
    pager_finish_batch(device->pager, batch);
    return true;
}

/* Runs every batch that frees a frame, and then one that fills some. Returns whether any ran. */
static bool run_batches(struct device *device)
{
    bool ran = false;
    while (run_batch(device, LANE_CONTROL) || run_batch(device, LANE_DOWNLOAD))
        ran = true;
    return run_batch(device, LANE_UPLOAD) || ran;
}

/* Makes every move that needs no time to pass. Each call ends with this. */
static void settle(struct device *device)
{
    do
        pager_plan(device->pager);
    while (pager_has_work(device->pager) && run_batches(device));
    /* There are none to take, but refused blocks get another chance. */
    pager_take_rewritten(device->pager, NULL, NULL, 0);
    if (device->fetched_ahead)
        device_pass_time(device, SPARED_NS);
    device->fetched_ahead = false;
}

/* ---- The host ---- */

static bool is_allocated(const struct device *device, ferry_block block)
{
    return space_is_allocated(&device->space, block);
}

static bool is_live(const struct device *device, ferry_block block)
{
    return is_allocated(device, block) && device->space.blocks[block].life == LIFE_LIVE;
}

void device_adopt(struct device *device, ferry_block first, ferry_block end, bool extends)
{
    for (ferry_block id = first; id < MIN(end, device->space.end); id++) {
        if (is_live(device, id))
            device_free(device, device->space.blocks[id].allocation_first);
        if (is_allocated(device, id))
            device_end_launches(device, 0);
        device->histories[id].uncopied = false;
    }
    extends = extends && is_live(device, first - 1);
    pager_adopt(device->pager, &(struct adoption){first, end, .extends = extends});
    /* The pager need not copy a block that was never written, but these stand for data. */
    for (ferry_block id = first; id < end; id++)
        space_note_written(&device->space, id);
    settle(device);
}

void device_free(struct device *device, ferry_block block)
{
    if (!is_live(device, block))
        return;
    device->retirements[block] =
        (struct retirement){.first = block, .end = space_allocation_end(&device->space, block)};
    pager_retire(device->pager, &device->retirements[block]);
    settle(device);
}

void device_cpu_fault(struct device *device, ferry_block block, bool write)
{
    if (!is_allocated(device, block))
        return;
    const ferry_access access = write ? FERRY_WRITE : FERRY_READ;
    pager_cpu_fault(device->pager, block * device->space.block_size, access);
    pager_cpu_request(device->pager, block, access);
    settle(device);
}

void device_prefetch(struct device *device, ferry_block block, bool to_device)
{
    struct prefetch prefetch = {block, block, block + 1, to_device};
    if (!is_allocated(device, block))
        return;
    while (!pager_prefetch(device->pager, &prefetch)) {
        pager_plan(device->pager);
        if (!run_batches(device))
            device_pass_time(device, NAP_NS);
    }
    settle(device);
}

/* ---- Launches ---- */

void device_launch(struct device *device, const ferry_launch_info *info)
{
    if (info) {
        pager_announce(device->pager, &(struct launch){.info = *info});
        settle(device);
    }
    if (info && info->plain)
        return;
    if (!device->spare_work && !(device->spare_work = work_create(WORK_CHECKED, NULL, 0)))
        device_end_launches(device, 0);
    struct work *work = device->spare_work;
    assert(work && "an empty list means a launch in flight, whose end refills it");
    device->spare_work = work->next;
    *work = (struct work){.kind = WORK_CHECKED};
    ledger_begin(&device->ledger, work);
    ledger_submit(&device->ledger, work, &device->stream, device->ledger.launches + 1);
    pager_launch(device->pager, NULL);
    settle(device);
}

void device_end_launches(struct device *device, uint32_t left)
{
    if (launches_in_flight(device) <= left)
        return;
    device->stream.marks_passed = device->ledger.launches - left;
    for (struct work *work; (work = ledger_take_ended(&device->ledger));) {
        work->next = device->spare_work;
        device->spare_work = work;
    }
    settle(device);
}

/* ---- Kernels: the protocol of ferry/detail/protocol.h, for warps that never overlap ---- */

static bool is_clean(const struct device *device, ferry_block block)
{
    return !((device->states[block] ^ device->orders[block]) & FERRY_PARITY);
}

/* Where a kernel would use the block now. It takes no lease, which would hide its hits. */
static uint32_t place_of(const struct device *device, ferry_block block)
{
    return (is_clean(device, block) ? device->orders[block] : device->states[block]) &
           FERRY_PLACE_MASK;
}

static void mark_dirty(struct device *device, ferry_block block)
{
    device->states[block] ^= is_clean(device, block) ? FERRY_PARITY : 0;
}

static void count_usage(uint64_t *word, uint32_t order, ferry_usage usage)
{
    const uint64_t serial = (uint64_t)(order & FERRY_ORDER_SERIAL) << FERRY_USAGE_SERIAL_SHIFT;
    if ((*word & FERRY_USAGE_SERIAL) != serial)
        *word = serial;
    const uint32_t room = ~(uint32_t)(*word >> FERRY_USAGE_COUNT_SHIFT) & FERRY_USAGE_COUNT_MASK;
    *word += (uint64_t)MIN(usage.accesses, room) << FERRY_USAGE_COUNT_SHIFT;
    *word |= usage.touched | (usage.written ? FERRY_USAGE_WRITTEN : 0);
}

/* Uses the block wherever it is. */
static void enter(struct device *device, const struct device_access *access)
{
    const ferry_block block = access->block;
    const uint32_t place = place_of(device, block);
    device->states[block] = (uint8_t)((device->states[block] & FERRY_PARITY) | place);
    device->histories[block].awaited = false;
    device->histories[block].uncopied |= place != FERRY_PLACE_HOST;
    device->counts.remote += place == FERRY_PLACE_HOST;
    if (access->usage.written)
        mark_dirty(device, block);
    device->traffic[block] += access->usage.accesses * (LINE_BYTES / FERRY_TRAFFIC_UNIT);
    if (device->usage)
        count_usage(&device->usage[block], device->orders[block], access->usage);
}

/* An access that was heard late may name a launch that has ended. */
static struct message message_of(const struct device *device, const struct device_access *access,
                                 bool miss)
{
    const uint64_t later = MIN(access->later_launches, launches_in_flight(device) - 1);
    const uint32_t flags = miss && access->usage.written ? FERRY_MESSAGE_WRITE : 0;
    return (struct message){access->block | flags, miss, device->ledger.launches - later};
}

/* Runs the pager until each access has had its frame, or been told that none is coming. */
static void serve_misses(struct device *device, const struct device_access **waiting, size_t count)
{
    for (const uint64_t since = device->space.journal.now; count;) {
        pager_plan(device->pager);
        const bool moved = run_batches(device);
        const bool gives_up = device->space.journal.now - since > PATIENCE_NS;
        struct message hits[DEVICE_MOST_ACCESSES];
        size_t hit_count = 0;
        for (size_t index = count; index-- > 0;) {
            const ferry_block block = waiting[index]->block;
            if (place_of(device, block) != FERRY_PLACE_HOST)
                hits[hit_count++] = message_of(device, waiting[index], false);
            else if (moved || !(gives_up || (device->orders[block] & FERRY_ORDER_REMOTE)))
                continue;
            enter(device, waiting[index]);
            waiting[index] = waiting[--count];
        }
        if (hit_count)
            pager_hear(device->pager, hits, hit_count);
        if (count && !moved)
            device_pass_time(device, NAP_NS);
    }
}

size_t device_access(struct device *device, const struct device_access *accesses, size_t count)
{
    assert(count <= DEVICE_MOST_ACCESSES);
    if (!launches_in_flight(device))
        device_launch(device, NULL);

    struct message messages[DEVICE_MOST_ACCESSES];
    const struct device_access *waiting[DEVICE_MOST_ACCESSES];
    size_t message_count = 0;
    size_t waiting_count = 0;
    size_t misses = 0;
    for (const struct device_access *access = accesses; access < accesses + count; access++) {
        if (!is_allocated(device, access->block))
            continue;
        struct history *history = &device->histories[access->block];
        const bool waits = place_of(device, access->block) == FERRY_PLACE_HOST;
        messages[message_count++] = message_of(device, access, waits);
        if (waits) {
            misses += !history->awaited && !device_has_copy(device, access->block);
            history->awaited = true;
            waiting[waiting_count++] = access;
        } else {
            enter(device, access);
        }
    }
    device->counts.accesses += message_count;
    device->counts.misses += misses;

    pager_hear(device->pager, messages, message_count);
    serve_misses(device, waiting, waiting_count);
    if (pager_has_work(device->pager) || device->fetched_ahead ||
        (waiting_count && pager_keeps_frames_free(device->pager)))
        settle(device);
    return misses;
}

void device_note_written(struct device *device, ferry_block block)
{
    if (!is_allocated(device, block) || !device->histories[block].uncopied)
        return;
    const uint32_t place = place_of(device, block);
    if (place != FERRY_PLACE_HOST && place == (device->states[block] & FERRY_PLACE_MASK)) {
        mark_dirty(device, block);
        return;
    }
    /* It has left, so it is too late to tell the pager, which would have copied it. */
    device->histories[block].uncopied = false;
    device->space.journal.stats.bytes_to_host += device->space.block_size;
}
