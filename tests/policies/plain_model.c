#include "policies/plain_model.h"

#include "plain/all.h"

#include <string.h>

#define DEVICE_SPEED_UP 60
#define MOST_ACCESSES 8

struct model model;
static const ferry_policy *const policy = &policy_plain_default;
static void *policy_state;
static ferry_pager view;
static ferry_block allocation_of[MODEL_BLOCKS];
static ferry_block allocated;
static uint32_t spare;
static uint64_t preparing;

static void tell(ferry_event_kind kind, ferry_cause cause, ferry_block block)
{
    policy->observe(policy_state, &(ferry_event){.kind = kind, .cause = cause, .block = block});
}

static bool is_resident(const ferry_pager *pager, ferry_block block)
{
    return block < pager->blocks && model.is_resident[block];
}

static bool can_admit(const ferry_pager *pager, ferry_block block)
{
    return block < allocated && !is_resident(pager, block) && !model.stays_put[block];
}

static bool can_evict(const ferry_pager *pager, ferry_block block)
{
    return is_resident(pager, block) && !model.is_busy[block];
}

static void allocation(const ferry_pager *pager, ferry_block block, ferry_block *first,
                       ferry_block *end)
{
    assert_true(block < pager->blocks);
    *first = block < allocated ? allocation_of[block] : block;
    for (*end = block; *end < allocated && allocation_of[*end] == *first;)
        ++*end;
}

static uint32_t free_frames(const ferry_pager *pager)
{
    assert_true(spare <= pager->frames);
    return spare;
}

static bool give_frame(const ferry_pager *pager, ferry_block block)
{
    if (!can_admit(pager, block) || !spare)
        return !can_admit(pager, block);
    spare--;
    model.is_resident[block] = model.has_moved[block] = true;
    model.counts.brought++;
    preparing += model.trade_time + (model.is_pinned[block] ? 0 : model.pinning_time);
    model.is_pinned[block] = true;
    tell(FERRY_EVENT_ADMIT, FERRY_CAUSE_REQUEST, block);
    return true;
}

static bool take_frame(const ferry_pager *pager, ferry_block block)
{
    if (!is_resident(pager, block) || model.stays_put[block])
        return false;
    spare++;
    model.counts.awaited += model.is_busy[block];
    model.is_resident[block] = false;
    model.has_moved[block] = true;
    tell(FERRY_EVENT_REMOVE, FERRY_CAUSE_EVICTION, block);
    return true;
}

static ferry_block next_changed(const ferry_pager *pager, ferry_block from)
{
    return from < allocated && free_frames(pager) ? from : FERRY_NO_BLOCK;
}

void model_open(uint32_t frames, double payoff)
{
    model = (struct model){.trade_time = 3 * CROSSING};
    allocated = 0;
    spare = frames;
    view = (ferry_pager){.struct_size = sizeof view,
                         .block_size = MODEL_BLOCK,
                         .blocks = MODEL_BLOCKS,
                         .frames = frames,
                         .is_resident = is_resident,
                         .allocation = allocation,
                         .free_frames = free_frames,
                         .give_frame = give_frame,
                         .take_frame = take_frame,
                         .next_changed = next_changed,
                         .can_evict = can_evict,
                         .can_admit = can_admit,
                         .span_blocks = 1};
    policy_state = policy->create(&view, (double[FERRY_MAX_PARAMETERS]){payoff});
    assert_non_null(policy_state);
}

void model_use_spans(void)
{
    view.span_blocks = MODEL_SPAN;
}

int model_close(void **state)
{
    (void)state;
    policy->destroy(policy_state);
    return 0;
}

size_t model_allocate(size_t size)
{
    const ferry_block first = allocated;
    while ((allocated - first) * MODEL_BLOCK < size)
        allocation_of[allocated++] = first;
    tell(FERRY_EVENT_ALLOCATE, FERRY_CAUSE_NONE, first);
    return first * MODEL_BLOCK;
}

/* Returns the time that it takes. */
static uint64_t play(const struct access *access)
{
    uint64_t time = 0;
    for (size_t block = access->start / MODEL_BLOCK;
         block * MODEL_BLOCK < access->start + access->size; block++) {
        model.counts.crossings += model.is_resident[block] ? 0 : access->reads;
        time += access->reads * CROSSING / (model.is_resident[block] ? DEVICE_SPEED_UP : 1);
    }
    return time;
}

void model_launch(uint64_t shape, const struct access *accesses, size_t count)
{
    size_t pointers[MOST_ACCESSES];
    ferry_block named[MOST_ACCESSES];
    ferry_launch_info info = {
        .allocations = named, .plain = true, .pointers = pointers, .shape = shape};
    for (const struct access *access = accesses; access < accesses + count; access++) {
        size_t index = 0;
        pointers[info.pointer_count++] = access->start;
        named[info.allocation_count] = allocation_of[access->start / MODEL_BLOCK];
        while (named[index] != named[info.allocation_count])
            index++;
        info.allocation_count += index == info.allocation_count;
    }
    preparing = 0;
    info.is_timed = allocated > view.frames && policy->wants_time(policy_state, &info);
    policy->place_plain(policy_state, &info);

    uint64_t time = model.compute_time;
    for (size_t index = 0; index < count; index++)
        time += play(&accesses[index]);
    model.counts.timed += info.is_timed;
    if (info.is_timed)
        policy->note_time(policy_state, &(ferry_launch_time){preparing, time, time});
}

void model_launch_named(struct access access)
{
    const ferry_operand operand = {access.start, access.start + access.size, access.reads, false};
    policy->place_plain(policy_state, &(ferry_launch_info){
                                          .plain = true, .operands = &operand, .operand_count = 1});
    play(&access);
    memset(model.is_busy, 0, sizeof model.is_busy);
    for (size_t block = operand.start / MODEL_BLOCK; block * MODEL_BLOCK < operand.end; block++)
        model.is_busy[block] = true;
}
