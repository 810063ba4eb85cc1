/*
 * Getting ready for plain work, which may touch any block in its reach at any time, through a
 * mapping of either its frame or its host memory. A block is ready once it is at rest, is mapped
 * where its data is, and counts as written. It stays ready until it next moves, so a launch that
 * finds everything ready is warm, and asks nothing of the pager.
 */
#include "base/size.h"
#include "pager/entry.h"
#include "pager/policies.h"

#include <errno.h>

/* ---- Readiness ---- */

void plain_disturb(struct pager *pager, ferry_block id)
{
    struct plain *plain = &pager->plain;
    assert(!plain_reaches(pager, id) && "invariant 8");
    if (bitset_has(&plain->unready, id))
        return;
    plain->ready_on_host -= plain->mappings[id] == MAPPING_HOST;
    bitset_remove(&plain->shelved, id);
    bitset_add(&plain->unready, id);
}

ferry_block plain_next_unready(const struct pager *pager, const struct launch *launch,
                               ferry_block from)
{
    const struct work *work = launch->work;
    const struct bitset *unready = &pager->plain.unready;
    ferry_block id = bitset_next(unready, from);
    while (id < pager->space->end) {
        ferry_block reached = work->range_count ? FERRY_NO_BLOCK : id;
        for (const struct reach *range = work->ranges; range < work->ranges + work->range_count;
             range++)
            if (id < range->end)
                reached = MIN(reached, MAX(id, range->first));
        if (reached == id && host_at(pager, id)->life == LIFE_LIVE)
            return id;
        id = reached == FERRY_NO_BLOCK ? reached : bitset_next(unready, MAX(reached, id + 1));
    }
    return FERRY_NO_BLOCK;
}

bool plain_leaves_on_host(const struct pager *pager, ferry_block id)
{
    const struct advice advice = space_advice(pager->space, id);
    const enum sharing sharing = host_at(pager, id)->sharing;
    /* In a shared block, the hint may be a neighbour's. */
    const bool asked_for =
        sharing == SHARING_NONE && (advice.field[ADVICE_PREFERRED] == ADVICE_DEVICE ||
                                    advice.field[ADVICE_LAST_PREFETCH] == ADVICE_DEVICE);
    return sharing == SHARING_FLAGS || (advice.field[ADVICE_ATTACHMENT] && !asked_for);
}

bool pager_awaits_plain_work(const struct pager *pager)
{
    return ledger_has(pager->ledger, WORK_PLAIN) &&
           (queue_length(pager, QUEUE_DEFERRED) || frames_wanted(pager) > free_frames(pager) ||
            (pager->unstarted && pager_is_oversubscribed(pager)));
}

bool pager_is_warm(const struct pager *pager)
{
    const struct plain *plain = &pager->plain;
    const bool may_improve = plain->ready_on_host && pager->config.maps_frames;
    return plain->launches && !plain->unready.count && !plain->shelved.count &&
           !plain->stale.count && !plain->remapping && !may_improve &&
           !pager_awaits_plain_work(pager) && !pager_follows_launches(pager);
}

/* ---- Placing ---- */

static void place_on_host(struct pager *pager)
{
    for (ferry_block id = 0; id < pager->space->end; id++) {
        if (block_at(pager, id)->state == STATE_FREE)
            continue;
        upload_cancel(pager, id);
        if (block_at(pager, id)->frame != NO_FRAME)
            cpu_request(pager, id, FERRY_WRITE, false);
        block_settle(pager, id);
    }
}

/* For a launch, or else for operands. */
static void ask_policy(struct pager *pager, const struct launch *launch,
                       const ferry_operand *operands, size_t count)
{
    struct prompt prompt = {FERRY_POLICY_PLAIN, .is_placing = true, .placing = launch};
    /* Blocks that leave surplus frames free none. */
    const uint32_t leaving = pager->frames.leaving;
    prompt.kept_places = frames_count_kept_places(pager);
    prompt.spare_frames = (int64_t)free_frames(pager) - prompt.kept_places + leaving -
                          MIN(leaving, pager->frames.backing.surplus.count) - frames_wanted(pager);
    for (ferry_block id = queue_head(pager, QUEUE_DEFERRED); id != FERRY_NO_BLOCK;
         id = queue_next(pager, id))
        prompt.spare_frames -= block_at(pager, id)->upload_cause != FERRY_CAUSE_NONE;

    const struct policy *policy = pager->policies[FERRY_POLICY_PLAIN];
    pager->requests.prompt = &prompt;
    if (launch && pager->plain.is_partial) {
        shelf_place(&pager->plain.shelf, &policy->view, pager->space->end);
    } else if (!launch && pager_must_shelve(pager)) {
        shelf_place_operands(&pager->plain.shelf, &policy->view, pager->space->end, operands,
                             count);
    } else if (launch && policy->calls->place_plain) {
        ferry_launch_info info = launch->info;
        info.may_need_all |= pager->space->tier.pooled_blocks > tier_hold_limit(pager->space);
        policy->calls->place_plain(policy->state, &info);
    } else if (!launch && policy->calls->place_operands) {
        policy->calls->place_operands(policy->state, operands, count);
    }
    pager->requests.prompt = NULL;
}

void pager_place_operands(struct pager *pager, const ferry_operand *operands, size_t count)
{
    const size_t size = pager->space->block_size;
    for (const ferry_operand *operand = operands; operand < operands + count; operand++)
        for (size_t id = (operand->start + size - 1) / size; id < operand->end / size; id++)
            block_at(pager, (ferry_block)id)->was_input = !operand->written;
    ask_policy(pager, NULL, operands, count);
}

size_t pager_bytes_left_on_host(const struct pager *pager, size_t start, size_t end,
                                bool with_inputs)
{
    const size_t size = pager->space->block_size;
    const bool moves_are_held_up = pager_awaits_plain_work(pager);
    size_t bytes = 0;
    for (ferry_block id = (ferry_block)(start / size); id * size < end; id++) {
        const struct block *block = block_at(pager, id);
        const bool changes_sides =
            !moves_are_held_up &&
            (block_is_resident(block) ? block->evicting : block->upload_cause);
        if (block_is_resident(block) == changes_sides && (with_inputs || !block->was_input))
            bytes += MIN(end, (id + 1) * size) - MAX(start, id * size);
    }
    return bytes;
}

void pager_place(struct pager *pager, const struct launch *launch)
{
    const bool uses_frames = pager->config.maps_frames && !launch->on_host;
    /* The policy should see the frames of a free whose work has only just ended. */
    allocations_advance(pager);
    pager->plain.launches += pager->plain.launches == UINT32_MAX ? 2 : 1;
    pager->plain.admits_promise = launch->work->is_promised;
    (void)shelving_begin(pager, launch, pager_must_shelve(pager));
    if (launch->on_host)
        place_on_host(pager);
    /* On a promise, a nested launch has what it needs, and one with no range needs nothing. */
    if (uses_frames && !shelving_is_hopeless(pager, launch) &&
        (!launch->work->is_promised || (launch->info.operand_count && !launch->is_nested)))
        ask_policy(pager, launch, NULL, 0);
    if (launch->is_nested)
        return;
    launch_trace(pager, launch, pager->plain.launches);
    if (uses_frames && pager->policies_prepare)
        pager_announce(pager, launch);
}

/* ---- Preparing ---- */

static int refuse(const struct pager *pager, const char *reach, size_t blocks)
{
    const struct space *space = pager->space;
    const size_t size = space->block_size;
    const struct shelving_advice advised = shelving_count_advised(pager);
    const bool has_frames = pager->config.maps_frames && !pager->plain.preparing->on_host;
    error_set(ENOMEM,
              "a plain launch %s %s of managed memory, which does not fit in the %s of device "
              "memory (FERRY_BUDGET) and %s of host memory (%s) that it may use",
              reach, size_format(blocks * size).text,
              size_format(has_frames ? pager->frames.count * size : 0).text,
              size_format(tier_hold_limit(space) * size).text, space->tier.bound);
    if (advised.on_host || advised.on_device)
        error_set(ENOMEM,
                  "%s; advice keeps %s of it on the host, and %s of other data on the device",
                  ferry_last_error(), size_format(advised.on_host * size).text,
                  size_format(advised.on_device * size).text);
    return error_set(ENOMEM, "%s%s", ferry_last_error(),
                     pager->config.may_shelve ? ""
                                              : "; with --trust-arguments (FERRY_TRUST_ARGUMENTS), "
                                                "only what its arguments point into must fit");
}

/* It waits for earlier work if it cannot do without the frames or the slots that this has. */
static int check_partial_room(struct pager *pager, const struct launch *launch)
{
    if (shelving_fits_host(pager, true))
        return 0;
    if (!shelving_is_hopeless(pager, launch)) {
        if (pager->config.maps_frames && !launch->on_host)
            ask_policy(pager, launch, NULL, 0);
        if (!ledger_has(pager->ledger, WORK_PLAIN))
            shelving_drop_host_mappings(pager);
        else if (pager_awaits_plain_work(pager) || !shelving_fits_host(pager, false))
            return -EBUSY;
        if (shelving_fits_host(pager, false))
            return 0;
        if (pager_has_work(pager) || pager_is_retiring(pager))
            return -EBUSY;
    }
    return refuse(pager, "has arguments that lead to", pager->plain.shelf.needed.count);
}

bool plain_fits_host(const struct pager *pager)
{
    if (pager->plain.is_partial)
        return shelving_fits_host(pager, false);
    const struct space *space = pager->space;
    const bool maps_frames = pager->config.maps_frames;
    const uint32_t limit = tier_hold_limit(space);
    uint32_t on_host = 0;
    for (ferry_block id = 0; space->tier.pooled_blocks > limit && id < space->end; id++) {
        const struct block *block = block_at(pager, id);
        on_host += host_at(pager, id)->pooled && host_at(pager, id)->life == LIFE_LIVE &&
                   (!maps_frames || (block_is_on_host(block) && !block->upload_cause));
    }
    return on_host <= limit;
}

/* Their frames were not free when the policy was asked. */
static int check_room_after_frees(struct pager *pager, const struct launch *launch)
{
    if (pager_is_retiring(pager))
        return -EBUSY;
    if (pager->config.maps_frames && !launch->on_host && free_frames(pager))
        ask_policy(pager, launch, NULL, 0);
    return plain_fits_host(pager) ? 0 : refuse(pager, "can reach all", pager->space->allocated);
}

static bool may_write(const struct work *work, ferry_block id)
{
    bool writes = work->range_count == 0;
    for (size_t index = 0; index < work->range_count; index++) {
        const struct reach *range = &work->ranges[index];
        writes |= range->writes && id >= range->first && id < range->end;
    }
    return writes;
}

/* A frame that is only to be read stays unready, so that it need not be copied back. */
static void make_ready(struct pager *pager, ferry_block id, bool writes)
{
    struct block *block = block_at(pager, id);
    const bool on_host = block_is_on_host(block);
    if (pager->plain.mappings[id] == MAPPING_NONE) {
        bitset_remove(&pager->plain.unready, id);
        bitset_add(&pager->plain.shelved, id);
        return;
    }
    /* Checked kernels must use the frame too, not merely have been offered it. */
    if (!on_host) {
        entry_read_report(pager, id);
        entry_rewrite(pager, id);
    }
    if (!on_host && !writes)
        return;
    entry_note_written(pager, id, on_host ? FERRY_PLACE_HOST : block->frame_place);
    bitset_remove(&pager->plain.unready, id);
    pager->plain.ready_on_host += on_host;
}

int pager_prepare(struct pager *pager, const struct launch *launch)
{
    const bool has_plain_work = ledger_has(pager->ledger, WORK_PLAIN);
    pager->plain.preparing = launch;
    if (pager->plain.remapping || promises_next_to_unmap(pager, 0) != FERRY_NO_BLOCK)
        return -EAGAIN;
    int error = pager->plain.is_partial ? check_partial_room(pager, launch) : 0;
    if (error)
        return error;
    /* No frame will come for them while that work runs, so they are mapped from the host. */
    if (has_plain_work && frames_wanted(pager) > free_frames(pager))
        pager_give_up_uploads(pager);
    /* Another thread may have allocated more, or advice may keep too much on the host. */
    if (!pager->plain.is_partial && !plain_fits_host(pager))
        error = shelving_begin(pager, launch, true) ? check_partial_room(pager, launch)
                                                    : check_room_after_frees(pager, launch);
    if (error)
        return error;

    const ferry_block first = plain_next_unready(pager, launch, 0);
    const bool can_clear_stale = pager->plain.stale.count && !has_plain_work && is_idle(pager);
    if (first != FERRY_NO_BLOCK && !is_idle(pager))
        return -EBUSY;
    if (can_clear_stale)
        return -EAGAIN;
    for (ferry_block id = first; id != FERRY_NO_BLOCK;
         id = plain_next_unready(pager, launch, id + 1))
        if (!plain_reaches(pager, id) && (mapping_choose(pager, id) != pager->plain.mappings[id] ||
                                          !block_is_at_rest(block_at(pager, id))))
            return mapping_awaits_work(pager, id) ? -EBUSY : -EAGAIN;
    for (ferry_block id = first; id != FERRY_NO_BLOCK;
         id = plain_next_unready(pager, launch, id + 1))
        make_ready(pager, id, may_write(launch->work, id));
    return 0;
}

void pager_end_preparing(struct pager *pager)
{
    pager->plain.preparing = NULL;
    if (!pager->plain.admits_promise)
        return;
    pager->plain.admits_promise = false;
    queue_visit(pager, QUEUE_DEFERRED, block_settle);
}
