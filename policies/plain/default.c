/*
 * Nothing is known of a plain launch's accesses but the allocations that its arguments name, and
 * trading a frame costs about as much as eight uses over the link. So spare frames go to named
 * allocations first, and a frame changes hands only for an allocation with over twice the uses for
 * its size. A loop therefore settles, and stays put.
 *
 * Library calls say more. A block that they only read, in one crossing of the link, is *streamed*:
 * it costs less on the host than any block whose use is unknown. So streamed blocks are the first
 * to give up their frames, and they take only frames that nothing has used for a whole pass. Among
 * themselves they go by *rank*, which spreads those on the host evenly through the pass. The link
 * is then busy all through it, while the CPU launches kernels or the GPU runs them.
 *
 * Timing says more too: stages.c trades frames for ranges that a kernel reads many times.
 */
#include "all.h"
#include "stages.h"

#include <stdlib.h>

/* After this many uses over the link, an allocation outranks any that were not named meanwhile. */
#define STREAK 64
/* Limits on how long one pass of a program is taken to be, in launches. */
#define LEAST_CYCLE 2048
#define MOST_CYCLE 65536
/* A kernel's output goes into a library call within about this many launches. */
#define FRESH 4
/* A training step reads a weight up to this many times. */
#define GAPS 3
#define RANKS 256
/* Dealing frames out among the ranks looks at every block. */
#define DEALS_PER_PASS 16
/* Multiples of 2^32 over the golden ratio: however many are taken, they lie evenly. */
#define GOLDEN_STEP 2654435769U

/* Times count launches. */
struct record {
    bool lost_frame;     /* one that a launch used, so it is probably the CPU's until it is named */
    uint32_t idle_until; /* the first launch after it came unasked */
    uint32_t cpu_waited_at; /* the next launch leaves it on the host */
    uint32_t streamed_at;   /* when a library call last read all of it, or 0 */
    uint32_t kept_at;       /* when one last showed that it is not to be streamed, or 0 */
    uint32_t pointed_at;    /* the latest launch with an argument that pointed into it */
    uint32_t pointed_to;    /* and at which of its bytes */
    uint8_t rank;           /* of its streamed operand. The highest go to the host first */

    /* For a streamed operand, in its first whole block. */
    uint32_t gaps[GAPS]; /* between its latest streams */

    /* For an allocation, in its first block. */
    uint8_t host_uses; /* in its present streak */
    uint32_t uses;
    uint32_t named_at;
    uint32_t streak_start;
    uint32_t tried_in; /* the latest search for frames that tried it */
};

struct placer {
    const ferry_pager *pager;
    struct stages *stages;
    uint32_t now, searches;
    uint32_t cycle; /* the longest gap so far between two streams of a block */
    uint32_t dealt_at;
    int first_rank_on_host; /* as of then */
    uint32_t ranked[32];    /* operands so far, by the power of two of their size */
    uint32_t all_used_at;   /* the latest launch that may have used anything */
    ferry_block end;        /* no block from here on has ever been allocated */
    struct record records[];
};

static void *create(const ferry_pager *pager, const double *parameters)
{
    struct placer *placer = calloc(1, sizeof *placer + pager->blocks * sizeof(struct record));
    if (!placer || !(placer->stages = stages_create(pager, parameters[0]))) {
        free(placer);
        return NULL;
    }
    placer->pager = pager;
    placer->cycle = LEAST_CYCLE;
    return placer;
}

static void destroy(void *state)
{
    stages_destroy(((struct placer *)state)->stages);
    free(state);
}

static ferry_block end_of(const struct placer *placer, ferry_block block)
{
    ferry_block first;
    ferry_block end;
    placer->pager->allocation(placer->pager, block, &first, &end);
    return end > block ? end : block + 1;
}

static void observe(void *state, const ferry_event *event)
{
    struct placer *placer = state;
    stages_observe(placer->stages, event);
    if (event->kind == FERRY_EVENT_ALLOCATE && end_of(placer, event->block) > placer->end)
        placer->end = end_of(placer, event->block);
    /* A program without plain launches never pays for the records. */
    if (!placer->now)
        return;
    struct record *record = event->block < placer->end ? &placer->records[event->block] : NULL;
    if (record && event->kind == FERRY_EVENT_FREE)
        *record = (struct record){0};
    else if (record && event->kind == FERRY_EVENT_CPU_WAIT)
        record->cpu_waited_at = placer->now + 1;
    else if (record && event->kind == FERRY_EVENT_ADMIT)
        record->idle_until = event->cause == FERRY_CAUSE_REQUEST ? 0 : placer->now + 1;
    else if (record && event->kind == FERRY_EVENT_REMOVE)
        record->lost_frame |= record->idle_until != placer->now + 1;
}

static bool is_before(uint32_t time, uint32_t other)
{
    return (int32_t)(other - time) > 0;
}

/* What calls have shown wears off, because memory may be put to another use without a free. */
static bool still_holds(const struct placer *placer, uint32_t shown_at)
{
    return shown_at && (placer->now - shown_at) / 2 <= placer->cycle;
}

static bool is_streamed(const struct placer *placer, ferry_block block)
{
    const struct record *record = &placer->records[block];
    return still_holds(placer, record->streamed_at) && !still_holds(placer, record->kept_at);
}

/* Returns whether the block is left out for want of a frame. */
static bool is_left_out(const struct placer *placer, ferry_block block)
{
    const uint32_t waited_at = placer->records[block].cpu_waited_at;
    const bool cpu_has_waited = waited_at && waited_at - placer->now <= 1;
    return !cpu_has_waited && !placer->pager->give_frame(placer->pager, block) &&
           !stages_has_displaced(placer->stages, block);
}

/* To the blocks that are streamed, or to the others. Returns how many are left out. */
static uint32_t give_frames(const struct placer *placer, ferry_block block, ferry_block end,
                            bool streamed)
{
    uint32_t left_out = 0;
    for (; block < end; block++)
        left_out += is_streamed(placer, block) == streamed && is_left_out(placer, block);
    return left_out;
}

/* ---- Trading frames ---- */

static double uses_per_block(const struct placer *placer, ferry_block first)
{
    return (double)placer->records[first].uses / (end_of(placer, first) - first);
}

static bool has_resident(const struct placer *placer, ferry_block block)
{
    for (const ferry_block end = end_of(placer, block); block < end; block++)
        if (placer->pager->is_resident(placer->pager, block))
            return true;
    return false;
}

/* The least used allocation that this search has not tried, if it is used less than `limit`. */
static ferry_block weakest_below(const struct placer *placer, double limit)
{
    ferry_block weakest = FERRY_NO_BLOCK;
    for (ferry_block first = 0; first < placer->end; first = end_of(placer, first)) {
        if (placer->records[first].tried_in != placer->searches &&
            uses_per_block(placer, first) < limit && has_resident(placer, first)) {
            limit = uses_per_block(placer, first);
            weakest = first;
        }
    }
    return weakest;
}

/* From the highest rank down to `least_rank`. Returns how many are still wanted. */
static uint32_t take_streamed_frames(const struct placer *placer, int least_rank, uint32_t wanted)
{
    bool is_present[RANKS] = {0};
    for (ferry_block block = 0; wanted && block < placer->end; block++)
        is_present[placer->records[block].rank] |=
            is_streamed(placer, block) && placer->pager->is_resident(placer->pager, block);
    for (int rank = RANKS - 1; rank >= least_rank; rank--)
        for (ferry_block block = 0; is_present[rank] && wanted && block < placer->end; block++)
            wanted -= placer->records[block].rank == rank && is_streamed(placer, block) &&
                      placer->pager->take_frame(placer->pager, block);
    return wanted;
}

static void take_frames_for(struct placer *placer, ferry_block first, uint32_t wanted)
{
    const double limit = uses_per_block(placer, first) / 2;
    placer->searches++;
    /* A very large allocation, such as a cache that is mostly empty, has to earn its frames. */
    if (wanted <= placer->pager->frames / 4)
        wanted = take_streamed_frames(placer, 0, wanted);
    for (ferry_block block; wanted && (block = weakest_below(placer, limit)) != FERRY_NO_BLOCK;) {
        placer->records[block].tried_in = placer->searches;
        for (const ferry_block end = end_of(placer, block); block < end && wanted; block++)
            wanted -= placer->pager->take_frame(placer->pager, block);
    }
}

/* The program has moved on from these, however much it once used them. */
static void forget_unnamed_since(struct placer *placer, uint32_t time)
{
    for (ferry_block block = 0; block < placer->end; block++)
        if (is_before(placer->records[block].named_at, time))
            placer->records[block].uses = 0;
}

/* ---- One launch ---- */

static void place_named(struct placer *placer, ferry_block first, uint32_t uses)
{
    const ferry_block end = end_of(placer, first);
    struct record *named = &placer->records[first];
    named->uses = uses < UINT32_MAX - named->uses ? named->uses + uses : UINT32_MAX;
    named->named_at = placer->now;
    const uint32_t left_out = give_frames(placer, first, end, false);
    if (!left_out) {
        named->host_uses = 0;
        if (placer->pager->free_frames(placer->pager))
            give_frames(placer, first, end, true);
        return;
    }
    if (named->host_uses++ == 0)
        named->streak_start = placer->now;
    if (named->host_uses == STREAK)
        forget_unnamed_since(placer, named->streak_start);
    /* At each power of two, because the search takes time. */
    if ((named->host_uses & (named->host_uses - 1)) == 0) {
        take_frames_for(placer, first, left_out);
        give_frames(placer, first, end, false);
    }
    named->host_uses %= STREAK;
}

static void place_plain(void *state, const ferry_launch_info *launch)
{
    struct placer *placer = state;
    const ferry_pager *pager = placer->pager;
    placer->now += placer->now == UINT32_MAX ? 2 : 1;
    stages_place_plain(placer->stages, launch);
    if (launch->operand_count && !launch->may_need_all)
        return;
    for (size_t index = 0; index < launch->allocation_count; index++)
        place_named(placer, launch->allocations[index], 1);
    for (size_t index = 0; index < launch->pointer_count; index++) {
        struct record *record = &placer->records[launch->pointers[index] / pager->block_size];
        record->pointed_at = placer->now;
        record->pointed_to = (uint32_t)(launch->pointers[index] % pager->block_size);
    }
    if (launch->may_need_all)
        placer->all_used_at = placer->now;

    const bool fills_up = launch->may_need_all && pager->free_frames(pager);
    for (ferry_block block = 0; fills_up && block < placer->end; block++)
        if (is_left_out(placer, block))
            break;
    for (ferry_block block = pager->next_changed(pager, 0); block != FERRY_NO_BLOCK;
         block = pager->next_changed(pager, block + 1))
        if (launch->may_need_all || !placer->records[block].lost_frame)
            (void)is_left_out(placer, block);
}

static bool wants_time(void *state, const ferry_launch_info *launch)
{
    return stages_wants_time(((struct placer *)state)->stages, launch);
}

static void note_time(void *state, const ferry_launch_time *time)
{
    stages_note_time(((struct placer *)state)->stages, time);
}

/* ---- One library call ---- */

/* Operands of one size are spread among themselves, so that the bytes come out even too. */
static uint8_t choose_rank(struct placer *placer, uint32_t blocks)
{
    /* It would be a lump in any spread. */
    if (blocks > placer->pager->frames / 8)
        return 0;
    const int size_class = __builtin_clz(blocks);
    return (uint8_t)(((placer->ranked[size_class]++ + (uint32_t)size_class) * GOLDEN_STEP) >> 24);
}

static void note_stream(struct placer *placer, ferry_block first, ferry_block end)
{
    const struct record *operand = &placer->records[first];
    const uint8_t rank = operand->streamed_at ? operand->rank : choose_rank(placer, end - first);
    for (struct record *record = &placer->records[first]; record < &placer->records[end];
         record++) {
        const uint32_t gap = record->streamed_at ? placer->now - record->streamed_at : 0;
        if (gap > placer->cycle)
            placer->cycle = gap < MOST_CYCLE ? gap : MOST_CYCLE;
        record->streamed_at = placer->now;
        record->rank = rank;
    }
}

/* Notes the gap, and returns a time that is surely longer than one pass. */
static uint32_t measure_pass(struct record *operand, uint32_t gap)
{
    uint32_t longest = 0;
    for (size_t index = GAPS; index--;) {
        operand->gaps[index] = index ? operand->gaps[index - 1] : gap;
        longest = operand->gaps[index] > longest ? operand->gaps[index] : longest;
    }
    return 2 * longest + longest / 4;
}

/* `first` is the first block of its allocation. */
static bool is_unused(const struct placer *placer, ferry_block block, ferry_block first,
                      uint32_t since)
{
    const uint32_t used_at = is_streamed(placer, block) ? placer->records[block].streamed_at
                                                        : placer->records[first].named_at;
    return is_before(used_at, since) && is_before(placer->all_used_at, since);
}

/* Returns how many are still wanted. */
static uint32_t take_unused_frames(const struct placer *placer, uint32_t since, uint32_t wanted)
{
    for (ferry_block first = 0, end; wanted && first < placer->end; first = end) {
        end = end_of(placer, first);
        for (ferry_block block = first; wanted && block < end; block++)
            wanted -= is_unused(placer, block, first, since) &&
                      placer->pager->take_frame(placer->pager, block);
    }
    return wanted;
}

/* Finds how far the frames that streamed blocks may have would go, from the lowest rank up. */
static void deal_frames(struct placer *placer, uint32_t since)
{
    uint32_t blocks[RANKS] = {0};
    int64_t frames = 0;
    for (ferry_block first = 0, end; first < placer->end; first = end) {
        end = end_of(placer, first);
        for (ferry_block block = first; block < end; block++) {
            const bool unused = is_unused(placer, block, first, since);
            const bool streamed = !unused && is_streamed(placer, block);
            blocks[placer->records[block].rank] += streamed;
            frames += (unused || streamed) && placer->pager->is_resident(placer->pager, block);
        }
    }
    int rank = 0;
    for (; rank < RANKS && frames > 0; rank++)
        frames -= blocks[rank];
    placer->first_rank_on_host = rank;
    placer->dealt_at = placer->now;
}

static void place_streamed(struct placer *placer, ferry_block first, ferry_block end)
{
    struct record *operand = &placer->records[first];
    const uint32_t pass =
        is_streamed(placer, first) ? measure_pass(operand, placer->now - operand->streamed_at) : 0;
    note_stream(placer, first, end);
    const uint32_t wanted = give_frames(placer, first, end, true);
    if (!wanted || !pass)
        return;
    if (placer->now - placer->dealt_at > pass / DEALS_PER_PASS)
        deal_frames(placer, placer->now - pass);
    if (operand->rank >= placer->first_rank_on_host)
        return;
    take_streamed_frames(placer, placer->first_rank_on_host,
                         take_unused_frames(placer, placer->now - pass, wanted));
    give_frames(placer, first, end, true);
}

/* An input that a kernel has only just been given is probably that kernel's output. */
static bool is_fresh(const struct placer *placer, size_t start, ferry_block first_whole)
{
    const struct record *record = &placer->records[start / placer->pager->block_size];
    /* An earlier call's own kernels point at it too. */
    return record->pointed_to == start % placer->pager->block_size &&
           placer->now - record->pointed_at < FRESH &&
           placer->now - placer->records[first_whole].streamed_at >= 2 * FRESH;
}

static void place_operand(struct placer *placer, const ferry_operand *operand)
{
    const size_t size = placer->pager->block_size;
    const ferry_block first = (ferry_block)(operand->start / size);
    const ferry_block end = (ferry_block)((operand->end + size - 1) / size);
    ferry_block allocation;
    ferry_block allocation_end;
    placer->pager->allocation(placer->pager, first, &allocation, &allocation_end);
    placer->records[allocation].named_at = placer->now;

    /* The blocks at its edges may hold other data, such as a small vector that is read often. */
    const ferry_block first_whole = first + (operand->start % size != 0);
    const ferry_block end_of_whole = end - (operand->end % size != 0);
    const bool has_whole = first_whole < end_of_whole;
    if (operand->written || operand->crossings > 1 ||
        (has_whole && is_fresh(placer, operand->start, first_whole))) {
        for (ferry_block block = first; block < end; block++)
            placer->records[block].kept_at = placer->now;
    } else if (has_whole) {
        place_streamed(placer, first_whole, end_of_whole);
    }
    /* The call's kernels will name the allocation, but that counts as one use only. */
    if (operand->crossings > 1)
        place_named(placer, allocation, operand->crossings);
    else
        give_frames(placer, first, end, false);
}

static void place_operands(void *state, const ferry_operand *operands, size_t count)
{
    stages_place_operands(((struct placer *)state)->stages, operands, count);
    for (size_t index = 0; index < count; index++)
        place_operand(state, &operands[index]);
}

/* Nothing here depends on the number of frames. */
static void resize(void *state)
{
    (void)state;
}

const ferry_policy policy_plain_default = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PLAIN,
    .name = "default",
    .summary = "frames go to what launches name most often, and last to what libraries stream",
    .parameters = {{"payoff",
                    "how many times its cost a trade of frames must save; 0 for no trades", 1.25, 0,
                    1000}},
    .create = create,
    .destroy = destroy,
    .observe = observe,
    .resize = resize,
    .place_plain = place_plain,
    .place_operands = place_operands,
    .wants_time = wants_time,
    .note_time = note_time,
};
