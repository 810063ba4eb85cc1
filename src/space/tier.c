#include "space/space.h"

#include "base/os.h"

#include <errno.h>
#include <stdio.h>

/* How long requests wait for a slot: while freeing one fails, and while all slots are in use. */
#define FAILING_WAIT_NS SECOND
#define CROWDED_WAIT_NS (10 * SECOND)
/* Requests that follow a refusal this closely do not wait again. */
#define REFUSAL_NS (200 * MILLISECOND)
#define WRITE_RETRY_NS (100 * MILLISECOND)
/* A block that has just been used keeps its slot for this long. */
#define SLOT_SPARE_NS (2 * MILLISECOND)
#define LARGEST_SHARE (256 * MIB)
#define PINNED_BY_OTHERS (64 * MIB)
/* Each mapped slot may cost two of the process's mappings. */
#define MOST_MAPPED 8000
#define UNMAPPING_TRIES 64

static struct tier_block *tier_at(const struct space *space, ferry_block id)
{
    return &space->tier.blocks[id];
}

int tier_init(struct space *space, uint32_t slots)
{
    struct tier *tier = &space->tier;
    struct arrays *arrays = &space->arrays;
    arrays->error = 0; /* this may be a second try */
    tier->slots = slots;
    tier->requests = arrays_add(arrays, slots, sizeof *tier->requests);
    tier->free = arrays_add_bitset(arrays, slots);
    tier->mapped = arrays_add_bitset(arrays, space->capacity);
    tier->lost = arrays_add_bitset(arrays, space->capacity);
    tier->file_blocks = arrays_add_bitset(arrays, space->capacity);
    tier->wanted = tier->present =
        list_empty(arrays_add(arrays, space->capacity, sizeof(struct list_link)));
    if (!arrays->error)
        tier->blocks = arrays_add(arrays, space->capacity, sizeof *tier->blocks);
    return arrays->error;
}

bool tier_has_work(const struct space *space)
{
    return space->tier.wanted.length || space->tier.moving;
}

void tier_note_failure(struct space *space, const char *cause)
{
    (void)snprintf(space->tier.failure, sizeof space->tier.failure, "%s", cause);
    space->tier.failures++;
}

/* ---- Slots ---- */

void tier_grow(struct space *space, uint32_t usable, bool last)
{
    struct tier *tier = &space->tier;
    while (tier->usable < usable)
        bitset_add(&tier->free, tier->usable++);
    if (last)
        tier->slots = usable;
    tier->share = (uint32_t)MIN(tier->slots / 8, LARGEST_SHARE / space->block_size);
}

uint32_t tier_hold_limit(const struct space *space)
{
    return space->tier.slots - 3 * space->tier.share;
}

size_t tier_size_within(size_t pin_limit)
{
    const size_t room = pin_limit - MIN(pin_limit / 4, PINNED_BY_OTHERS);
    return MAX(MIN(room / 13 * 8, (room + 3 * LARGEST_SHARE) / 2), 1);
}

/* The next member of a set that has some, going round at its end. */
static uint32_t next_in_ring(const struct bitset *set, uint32_t from)
{
    const uint32_t next = bitset_next(set, from);
    return next < set->capacity ? next : bitset_next(set, 0);
}

static void release_slot(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    space->listener.lost_slot(space->listener.context, id);
    bitset_add(&space->tier.free, pooled->slot);
    pooled->slot = NO_SLOT;
    pooled->state = SLOT_ABSENT;
    tier_review_twin(space, id);
}

static uint64_t offset_in_file(const struct space *space, ferry_block id)
{
    return (id - tier_at(space, id)->file->first) * space->block_size;
}

/* A file's last block ends with its last page. */
size_t tier_bytes_in_use(const struct space *space, ferry_block id)
{
    const struct mapped_file *file = tier_at(space, id)->file;
    const uint64_t rest = file ? file->length - offset_in_file(space, id) : space->block_size;
    return MIN(round_up(MAX(rest, 1), os_page_size()), space->block_size);
}

void tier_review_twin(struct space *space, ferry_block id)
{
    if (space_file_mode(space, id) == FERRY_FILE_SHARED && tier_at(space, id)->slot == NO_SLOT &&
        !space->blocks[id].has_frame)
        store_forget_twin(tier_at(space, id)->file->file, offset_in_file(space, id));
}

static void touch(struct space *space, ferry_block id)
{
    tier_at(space, id)->kept_until = space->journal.now + SLOT_SPARE_NS;
    list_remove(&space->tier.present, id);
    list_add_newest(&space->tier.present, id);
}

/* ---- Kernels; include/ferry/detail/window.h is their half ---- */

static void publish(struct space *space, ferry_block id, uint32_t word)
{
    __atomic_store_n(&space->tier.window.slots[id], word, __ATOMIC_SEQ_CST);
}

static bool is_dirty(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->dirty ||
           __atomic_load_n(&space->tier.window.written[id], __ATOMIC_SEQ_CST);
}

/* Hides the slot from kernels, and returns whether none is using it. */
static bool withdraw(struct space *space, ferry_block id)
{
    publish(space, id, FERRY_SLOT_ABSENT);
    const bool unused = __atomic_load_n(&space->tier.window.users[id], __ATOMIC_SEQ_CST) == 0;
    tier_at(space, id)->dirty = is_dirty(space, id);
    if (unused)
        __atomic_store_n(&space->tier.window.written[id], 0, __ATOMIC_SEQ_CST);
    return unused;
}

/* ---- The CPU ---- */

static bool must_stay_open(const struct space *space, ferry_block id)
{
    return space->blocks[id].holds ||
           space->listener.needs_slot(space->listener.context, id, false);
}

static bool unmap_for_cpu(struct space *space, ferry_block id)
{
    if (!bitset_has(&space->tier.mapped, id))
        return true;
    protection_set(space, id, 0);
    protection_apply(space);
    if (space->protection.port.map(space->protection.port.context, id, NO_SLOT) != 0) {
        space->tier.obstacle = "mmap failed, so no block can leave it; see vm.max_map_count";
        return false;
    }
    bitset_remove(&space->tier.mapped, id);
    return true;
}

static bool map_for_cpu(struct space *space, ferry_block id)
{
    struct tier *tier = &space->tier;
    if (bitset_has(&tier->mapped, id))
        return true;
    for (unsigned tries = 0; tier->mapped.count >= MOST_MAPPED && tries < UNMAPPING_TRIES;
         tries++) {
        tier->mapped_hand = next_in_ring(&tier->mapped, tier->mapped_hand + 1);
        if (!must_stay_open(space, tier->mapped_hand))
            (void)unmap_for_cpu(space, tier->mapped_hand);
    }
    if (space->protection.port.map(space->protection.port.context, id, tier_at(space, id)->slot))
        return false;
    bitset_add(&tier->mapped, id);
    return true;
}

/* ---- Allocation and free ---- */

void tier_adopt(struct space *space, ferry_block id, struct mapped_file *file)
{
    if (!space->tier.blocks)
        return;
    bitset_remove(&space->tier.lost, id);
    publish(space, id, space->blocks[id].pooled ? FERRY_SLOT_ABSENT : FERRY_SLOT_FIXED);
    if (!space->blocks[id].pooled)
        return;
    *tier_at(space, id) =
        (struct tier_block){file, .slot = NO_SLOT, .home = file ? HOME_FILE : HOME_NONE};
    space->tier.pooled_blocks++;
    if (!file)
        return;
    space->blocks[id].content = CONTENT_DATA;
    bitset_add(&space->tier.file_blocks, id);
}

void tier_take_all(struct space *space)
{
    space->tier.takes_all = true;
    for (ferry_block id = 0; id < space->end; id++) {
        if (!space_is_allocated(space, id) || space->blocks[id].pooled)
            continue;
        protection_set(space, id, 0);
        space->blocks[id].pooled = true;
        tier_adopt(space, id, NULL);
        tier_at(space, id)->home = HOME_SPILL;
    }
}

bool tier_let_go(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (pooled->state == SLOT_LOADING || pooled->writing)
        return false;
    if (pooled->state == SLOT_WANTED)
        list_remove(&space->tier.wanted, id);
    if (pooled->state == SLOT_PRESENT) {
        if (!unmap_for_cpu(space, id))
            return false;
        /* A user can only be a kernel that has strayed into freed memory. */
        (void)withdraw(space, id);
        list_remove(&space->tier.present, id);
        release_slot(space, id);
    }
    if (pooled->home == HOME_SPILL)
        store_forget(space->tier.store, id);
    publish(space, id, FERRY_SLOT_LOST);
    bitset_remove(&space->tier.lost, id);
    space->tier.held -= space->blocks[id].holds > 0;
    space->tier.pooled_blocks--;
    space->blocks[id].pooled = false;
    return true;
}

/* ---- Requests ---- */

static void want(struct space *space, ferry_block id)
{
    if (tier_at(space, id)->state != SLOT_ABSENT)
        return;
    tier_at(space, id)->state = SLOT_WANTED;
    list_add_newest(&space->tier.wanted, id);
}

static bool cpu_waits(const struct space *space, ferry_block id)
{
    const struct space_block *block = &space->blocks[id];
    return tier_at(space, id)->cpu_waits && block->cpu_request && block->life != LIFE_FREED;
}

static bool is_needed(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->claim || tier_at(space, id)->kernel_waits || cpu_waits(space, id);
}

void tier_serve_kernel(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (pooled->state == SLOT_PRESENT) {
        touch(space, id);
        return;
    }
    pooled->kernel_waits = true;
    want(space, id);
}

bool tier_open_to_cpu(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->cpu_waits = pooled->state != SLOT_PRESENT;
    if (pooled->cpu_waits) {
        want(space, id);
        return false;
    }
    touch(space, id);
    if (!map_for_cpu(space, id)) {
        tier_note_failure(space, ferry_last_error());
        space_refuse(space, id);
        return false;
    }
    pooled->dirty |= space->blocks[id].cpu_request == FERRY_WRITE;
    return true;
}

bool tier_has_claim(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->claim != CLAIM_NONE;
}

bool tier_may_claim(const struct space *space, enum claim claim)
{
    return space->tier.claims[claim] < space->tier.share;
}

bool tier_claim(struct space *space, ferry_block id, enum claim claim, bool urgent)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->claim_is_urgent = urgent;
    if (!pooled->claim) {
        if (!tier_may_claim(space, claim))
            return false;
        pooled->claim = (uint8_t)claim;
        space->tier.claims[claim]++;
    }
    want(space, id);
    return pooled->state == SLOT_PRESENT || pooled->state == SLOT_BLANK;
}

static void make_present(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->state = SLOT_PRESENT;
    pooled->kernel_waits = false;
    pooled->kept_until = space->journal.now + SLOT_SPARE_NS;
    list_add_newest(&space->tier.present, id);
    publish(space, id, pooled->slot + FERRY_SLOT_FIRST);
}

void tier_end_claim(struct space *space, ferry_block id, bool copied)
{
    struct tier_block *pooled = tier_at(space, id);
    const enum claim claim = pooled->claim;
    if (!claim)
        return;
    pooled->claim = CLAIM_NONE;
    space->tier.claims[claim]--;
    pooled->dirty |= copied && claim == CLAIM_DOWNLOAD;

    if (pooled->state == SLOT_BLANK && copied) {
        make_present(space, id);
    } else if (pooled->state == SLOT_BLANK) {
        release_slot(space, id);
    } else if (copied && claim == CLAIM_UPLOAD) {
        /* The device has it now, so it is the first that host memory can do without. */
        list_remove(&space->tier.present, id);
        list_add_oldest(&space->tier.present, id);
        pooled->kept_until = 0;
    }
}

/* ---- Answers ---- */

static void tell_change(const struct space *space, ferry_block id)
{
    space->listener.changed(space->listener.context, id, false);
}

static void arrive(struct space *space, ferry_block id)
{
    make_present(space, id);
    tell_change(space, id);
}

/* The block is absent, and cannot be had. */
static void disappoint(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    space->tier.failures++;
    if (pooled->kernel_waits) {
        pooled->kernel_waits = false;
        publish(space, id, FERRY_SLOT_LOST);
        bitset_add(&space->tier.lost, id);
        memcpy(space->tier.kernel_failure, space->tier.failure, sizeof space->tier.failure);
    }
    if (cpu_waits(space, id))
        space_refuse(space, id);
    pooled->cpu_waits = false;
    space->listener.changed(space->listener.context, id, pooled->claim != CLAIM_NONE);
}

void tier_forgive(struct space *space)
{
    struct tier *tier = &space->tier;
    if (!tier->blocks)
        return;
    for (ferry_block id; bitset_take(&tier->lost, &id);)
        if (tier_at(space, id)->state != SLOT_PRESENT)
            publish(space, id, FERRY_SLOT_ABSENT);
    tier->refused_at = 0;
}

/* ---- Moves ---- */

static void add_move(struct space *space, ferry_block id, bool write, bool urgent)
{
    struct tier *tier = &space->tier;
    struct tier_block *pooled = tier_at(space, id);
    if (write) {
        pooled->writing = true;
        pooled->home = space_file_mode(space, id) == FERRY_FILE_SHARED ? HOME_FILE : HOME_SPILL;
    }
    tier->moving++;
    tier->requests[pooled->slot] = (struct store_request){
        .operation = write ? STORE_WRITE : STORE_READ,
        .block = id,
        .file = pooled->home == HOME_FILE ? pooled->file->file : NULL,
        .offset = pooled->home == HOME_FILE ? offset_in_file(space, id) : 0,
        .buffer = tier->window.pool + pooled->slot * space->block_size,
        .unused = space->block_size - tier_bytes_in_use(space, id),
        .urgent = urgent,
    };
    requests_append(&tier->planned, &tier->requests[pooled->slot]);
}

static void fill_slot(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    const struct space_block *block = &space->blocks[id];
    /* In rotation, so that neighbours get neighbouring slots and share a copy. */
    pooled->slot = space->tier.free_hand = next_in_ring(&space->tier.free, space->tier.free_hand);
    bitset_remove(&space->tier.free, pooled->slot);
    if (pooled->claim == CLAIM_DOWNLOAD) {
        pooled->state = SLOT_BLANK;
        tell_change(space, id);
    } else if (pooled->home == HOME_NONE) {
        if (block->content != CONTENT_UNDEFINED)
            memset(space->tier.window.pool + pooled->slot * space->block_size, 0,
                   space->block_size);
        arrive(space, id);
    } else {
        pooled->state = SLOT_LOADING;
        add_move(space, id, false,
                 pooled->kernel_waits || block->urgent ||
                     (pooled->claim && pooled->claim_is_urgent));
    }
}

static void finish_read(struct space *space, ferry_block id, const char *failure)
{
    if (!failure) {
        arrive(space, id);
        return;
    }
    tier_note_failure(space, failure);
    release_slot(space, id);
    if (tier_at(space, id)->claim == CLAIM_DOWNLOAD)
        want(space, id);
    else
        disappoint(space, id);
}

static void finish_write(struct space *space, ferry_block id, const char *failure)
{
    struct tier_block *pooled = tier_at(space, id);
    const bool was_leaving = pooled->state == SLOT_LEAVING;
    pooled->writing = false;
    pooled->write_failed = failure != NULL;
    pooled->dirty |= failure != NULL;
    space->tier.leaving -= was_leaving;
    if (failure) {
        (void)snprintf(space->tier.write_failure, sizeof space->tier.write_failure, "%s", failure);
        space->tier.obstacle = space->tier.write_failure;
    }

    const bool keeps_slot = pooled->dirty || pooled->only_flushing || is_needed(space, id);
    pooled->only_flushing = false;
    if (was_leaving && keeps_slot)
        arrive(space, id);
    else if (was_leaving)
        release_slot(space, id);
    if (failure)
        pooled->kept_until = space->journal.now + WRITE_RETRY_NS;
    tell_change(space, id);
}

void tier_finish_move(struct space *space, const struct store_request *request)
{
    const bool was_read = request->operation == STORE_READ;
    ferry_stats *stats = &space->journal.stats;
    space->tier.moving--;
    *(was_read ? &stats->bytes_from_file : &stats->bytes_to_file) += request->file_bytes;
    if (!request->error)
        JOURNAL(&space->journal, was_read ? TRACE_LOADED : TRACE_STORED, .block = request->block,
                .value = request->file_bytes);
    (was_read ? finish_read : finish_write)(space, request->block,
                                            request->error ? request->message : NULL);
}

/* ---- Making room ---- */

/* Starts writing out a block that is detached. */
static void send_home(struct space *space, ferry_block id)
{
    list_remove(&space->tier.present, id);
    tier_at(space, id)->state = SLOT_LEAVING;
    tier_at(space, id)->dirty = false;
    space->tier.leaving++;
    add_move(space, id, true, false);
}

/* Withdraws and unmaps a block if nobody is using it, and returns whether it has. */
static bool detach(struct space *space, ferry_block id)
{
    if (tier_at(space, id)->claim || must_stay_open(space, id))
        return false;
    if (withdraw(space, id) && unmap_for_cpu(space, id)) {
        space->listener.lost_slot(space->listener.context, id);
        return true;
    }
    publish(space, id, tier_at(space, id)->slot + FERRY_SLOT_FIRST);
    return false;
}

static void evict(struct space *space, ferry_block id)
{
    const struct tier_block *pooled = tier_at(space, id);
    if (pooled->writing || space->journal.now < pooled->kept_until || !detach(space, id))
        return;
    if (pooled->dirty) {
        send_home(space, id);
    } else {
        JOURNAL(&space->journal, TRACE_STORED, .block = id);
        list_remove(&space->tier.present, id);
        release_slot(space, id);
    }
}

static void make_room(struct space *space)
{
    struct tier *tier = &space->tier;
    const uint32_t target = tier->pooled_blocks > tier->usable ? tier->share : 0;
    for (ferry_block id = tier->present.oldest, next;
         id != FERRY_NO_BLOCK && tier->free.count + tier->leaving < target; id = next) {
        next = tier->present.links[id].newer;
        evict(space, id);
    }
}

/* ---- Planning ---- */

static ferry_block take_wanted(struct space *space)
{
    const ferry_block id = space->tier.wanted.oldest;
    list_remove(&space->tier.wanted, id);
    tier_at(space, id)->state = SLOT_ABSENT;
    return id;
}

static void refuse_if_starved(struct space *space)
{
    struct tier *tier = &space->tier;
    const bool refusing = space->journal.now - tier->refused_at < REFUSAL_NS;
    if (!tier->starved_since && !refusing)
        tier->obstacle = NULL;
    if (!tier->starved_since || (tier->moving && !tier->obstacle))
        tier->starved_since = space->journal.now;
    if (!refusing && space->journal.now - tier->starved_since <
                         (tier->obstacle ? FAILING_WAIT_NS : CROWDED_WAIT_NS))
        return;

    (void)snprintf(tier->failure, sizeof tier->failure, "host memory is full (%s): %s", tier->bound,
                   tier->obstacle ? tier->obstacle
                                  : "all of it is held, or in spans that kernels have open");
    tier->refused_at = space->journal.now;
    for (uint32_t left = tier->wanted.length; left && tier->wanted.length; left--)
        disappoint(space, take_wanted(space));
}

void tier_plan(struct space *space)
{
    struct tier *tier = &space->tier;
    while (tier->wanted.length) {
        make_room(space);
        if (!tier->free.count)
            break;
        const ferry_block id = take_wanted(space);
        if (is_needed(space, id))
            fill_slot(space, id);
        tier->starved_since = tier->refused_at = 0;
    }
    if (tier->wanted.length)
        refuse_if_starved(space);
    if (!tier->wanted.length)
        tier->starved_since = 0;
    if (tier->planned.first)
        store_submit(tier->store, tier->planned.first);
    tier->planned.first = NULL;
}

/* ---- Writing a shared mapping to its file ---- */

/* A block that someone is using is written as it stands, and stays dirty. */
static void write_and_keep(struct space *space, ferry_block id)
{
    if (!space->listener.needs_slot(space->listener.context, id, true) && detach(space, id)) {
        tier_at(space, id)->only_flushing = true;
        send_home(space, id);
    } else {
        add_move(space, id, true, false);
    }
}

/* A write that began before the request may have missed something, so another follows it. */
static void write_if_requested(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (!pooled->flush_requested || pooled->writing || pooled->claim == CLAIM_DOWNLOAD)
        return;
    pooled->flush_requested = false;
    if (pooled->state == SLOT_PRESENT && is_dirty(space, id))
        write_and_keep(space, id);
}

int tier_flush(struct space *space, struct flush *flush)
{
    for (; flush->asked < flush->end; flush->asked++) {
        tier_at(space, flush->asked)->flush_requested = true;
        write_if_requested(space, flush->asked);
    }
    for (; flush->written < flush->end; flush->written++) {
        const struct tier_block *pooled = tier_at(space, flush->written);
        write_if_requested(space, flush->written);
        if (pooled->flush_requested || pooled->writing)
            return -EAGAIN;
        if (pooled->write_failed)
            return error_set(EIO, "%s", space->tier.write_failure);
    }
    return 0;
}
