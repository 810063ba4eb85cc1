#include "share/member.h"

/* Left free on the device, for new processes' contexts and for memory that bypasses Ferry. */
#define HEADROOM GIB

/* How long without work makes a member idle: at the least, and if nobody needs its memory. */
#define LEAST_PAUSE_NS (2 * MILLISECOND)
#define UNHURRIED_PAUSE_NS (250 * MILLISECOND)
/* A longer pause is no part of a program's rhythm. */
#define LONGEST_RHYTHM_NS (500 * MILLISECOND)
/* A member takes about this long to notice that its work has ended. */
#define NOTICE_NS (10 * MILLISECOND)

/* After this long with no progress, one that owes memory says that it is stuck. */
#define STUCK_NS (500 * MILLISECOND)
/* One that is owed memory goes on without. */
#define DO_WITHOUT_NS SECOND
/* One that is stuck launches out of turn. */
#define OUT_OF_TURN_NS (3 * SECOND)

#define SHORTEST_METERING_NS (100 * MILLISECOND)
#define LONGEST_METERING_NS SECOND
#define HOUR (3600 * SECOND)

#define HANDOVER_NAP_NS (500 * MICROSECOND)
#define CONTENDED_NAP_NS (10 * MILLISECOND)
#define BUSY_NAP_NS (50 * MILLISECOND)

/* ---- The device's room ---- */

static bool is_near(size_t size, size_t other)
{
    return MAX(size, other) - MIN(size, other) <= MIN(MIN(size, other), HEADROOM) / 16;
}

/*
 * The cards may be older than the reading, so a new figure counts only once it has been seen twice.
 * At first the stakes stand in for what is held: too much room does less harm than too little.
 */
void member_measure_room(struct member *member, const struct board *board, size_t size,
                         size_t free_bytes)
{
    const bool is_first = !member->card.posted_at;
    size_t room = free_bytes + member->card.held;
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++)
        room += is_first ? peer->stake : MIN(peer->card.held, peer->stake);
    room = MIN(room - MIN(room / 4, HEADROOM), size);

    const bool differs = room == size || !is_near(room, member->card.capacity);
    if (is_first || (differs && is_near(room, member->room_seen)))
        member->card.capacity = room;
    member->room_seen = room;
}

/* ---- Busy or idle ---- */

static void note_activity(struct member *member, const struct sighting *sighting, uint64_t now)
{
    struct card *card = &member->card;
    const bool is_active = sighting->has_work || sighting->work_begun != member->work_begun;
    member->work_begun = sighting->work_begun;
    if (is_active && !card->ticket) {
        card->ticket = member->resumed_at = now;
        member->last_pause = now - card->active_at;
        member->longest_pause = LEAST_PAUSE_NS;
    }
    if (is_active)
        card->active_at = now;
}

static bool is_idle(const struct member *member, uint64_t now)
{
    const uint64_t least = member->contenders ? 0 : UNHURRIED_PAUSE_NS;
    return now - member->card.active_at > MAX(member->longest_pause, least);
}

/*
 * Programs that take turns of their own accord should hand over at once. But one that resumes while
 * another is still at work had only paused, and to give way at each such pause would be to thrash.
 */
static void learn_from_pause(struct member *member, const struct board *board, unsigned self,
                             uint64_t now)
{
    if (!member->contenders || member->last_pause > LONGEST_RHYTHM_NS)
        member->last_pause = 0;
    for (unsigned other = 0; other < MOST_MEMBERS; other++)
        if (other != self && peer_is_busy(&board->peers[other], now) &&
            board->peers[other].card.active_at > member->resumed_at + NOTICE_NS)
            member->longest_pause = MAX(member->longest_pause, 2 * member->last_pause);
}

/* ---- Measuring work ---- */

static void measure_rate(struct member *member, uint64_t finished, uint64_t now)
{
    struct meter *meter = &member->meter;
    struct card *card = &member->card;
    const bool has_share = member->contenders && card->plan.division == DIVISION_SHARES;
    const bool has_finished_more = finished != meter->latest;
    meter->latest = finished;
    if (!member->turn_since || member->stake > member->goal)
        meter->since = 0;
    else if (has_finished_more && !meter->since)
        *meter = (struct meter){now, finished, finished};
    if (!meter->since || !has_finished_more || now - meter->since < SHORTEST_METERING_NS)
        return;

    const double rate = (double)(finished - meter->first) * HOUR / (double)(now - meter->since);
    *(has_share ? &card->share_rate : &card->turn_rate) = (uint64_t)rate + 1;
    if (now - meter->since >= LONGEST_METERING_NS)
        *meter = (struct meter){now, finished, finished};
}

/* Clean data leaves at once, so the uploads that fill a stake may be most of a handover. */
static void measure_filling(struct member *member, const struct sighting *sighting, uint64_t now)
{
    const bool is_in_turn = member->turn_since && member->contenders;
    const bool has_grown = sighting->resident > member->most_resident;
    const bool was_full = member->most_resident >= member->allotment.due / 8 * 7;
    if (is_in_turn && sighting->is_uploading && has_grown && !was_full) {
        member->handover += now - member->grew_at;
        member->turn_since += now - member->grew_at;
        member->meter.since = 0;
    }
    if (!is_in_turn || has_grown)
        member->most_resident = sighting->resident;
    if (!is_in_turn || has_grown || !sighting->is_uploading)
        member->grew_at = now;
}

/* ---- One step ---- */

/* To itself a member is never stuck, or it would stop trying to pay what it owes. */
static void take_place(struct member *member, struct board *board, unsigned self, uint64_t now)
{
    member->card.activity = member->card.ticket ? ACTIVITY_WORKING : ACTIVITY_IDLE;
    member->card.posted_at = now;
    board->peers[self] =
        (struct peer){.is_present = true, .stake = member->stake, .card = member->card};
    member->contenders = member->card.ticket ? rules_contenders(board, now) : 0;
}

static void follow_plan(struct member *member, const struct board *board, uint64_t now)
{
    const struct plan plan = rules_plan(board, now);
    if (plan.division != member->card.plan.division)
        member->card.share_rate = member->meter.since = member->turn_since = 0;
    member->card.plan = plan;
}

/* One slow handover says little of the next: the first has to pin host memory. */
static bool is_turn_over(const struct member *member, uint64_t now)
{
    const uint64_t handover = MIN(member->handover, member->earlier_handover);
    return member->contenders && member->card.plan.division == DIVISION_TURNS &&
           member->turn_since &&
           now - member->turn_since > rules_turn_length(member->contenders, handover);
}

static void aim_for(struct member *member, size_t goal, uint64_t now)
{
    if (member->stake == member->goal || (member->stake < goal) != (member->stake < member->goal))
        member->moved_at = now;
    member->goal = goal;
}

size_t member_decide(struct member *member, struct board *board, unsigned self,
                     const struct sighting *sighting, uint64_t now)
{
    struct card *card = &member->card;
    card->wanted = sighting->wanted;
    card->held = sighting->held;
    card->allocated = sighting->allocated;
    card->resident = sighting->resident;
    card->bytes_to_device = sighting->bytes_to_device;
    card->bytes_to_host = sighting->bytes_to_host;
    /* The process was stopped, and that time is no part of any wait. */
    if (now - card->posted_at >= STALE_NS) {
        member->asked_at = member->meter.since = 0;
        member->moved_at = member->ran_at = member->grew_at = now;
    }
    note_activity(member, sighting, now);
    take_place(member, board, self, now);
    learn_from_pause(member, board, self, now);
    if (member->contenders)
        follow_plan(member, board, now);
    measure_filling(member, sighting, now);

    if (is_idle(member, now))
        card->ticket = 0;
    else if (is_turn_over(member, now))
        card->ticket = member->turn_since = now;
    take_place(member, board, self, now);

    struct allotment allotments[MOST_MEMBERS];
    rules_allot(board, (enum division)card->plan.division, now, allotments);
    member->allotment = allotments[self];
    /* Time without the memory that a stuck member keeps is no part of a turn. */
    if (!member->contenders &&
        member->allotment.due < MIN(card->wanted, rules_capacity(board, now)))
        member->turn_since = 0;
    aim_for(member, member->allotment.most, now);
    measure_rate(member, sighting->work_finished, now);
    return member->goal;
}

/* A turn starts once its memory has come, or the member has stopped waiting for that. */
static void time_turn(struct member *member, bool awaits_memory, uint64_t now)
{
    if (!member->allotment.runs) {
        member->turn_since = member->asked_at = 0;
    } else if (!member->turn_since && awaits_memory) {
        member->asked_at = member->asked_at ? member->asked_at : now;
    } else if (!member->turn_since) {
        member->earlier_handover = member->handover ? member->handover : member->earlier_handover;
        member->handover = member->asked_at ? now - member->asked_at : 0;
        /* A wait that ran out says nothing of the link. */
        if (member->stake < member->allotment.due)
            member->handover = 0;
        member->turn_since = now;
        member->asked_at = 0;
    }
}

static uint64_t nap_length(const struct member *member, uint64_t stalled)
{
    if (member->stake != member->goal)
        return clamp(stalled / 16, HANDOVER_NAP_NS, BUSY_NAP_NS);
    if (member->contenders && member->allotment.runs)
        return MIN(member->longest_pause / 2, CONTENDED_NAP_NS);
    return member->card.ticket ? BUSY_NAP_NS : HEARTBEAT_NS;
}

/*
 * No wait for a turn is endless. A stuck member's kernel may be waiting for the next launch, and a
 * member whose card the others cannot read is never given a turn.
 */
static bool may_launch(struct member *member, bool is_stuck, uint64_t now)
{
    if (member->allotment.runs || !member->card.ticket) {
        member->ran_at = now;
        return member->allotment.runs;
    }
    return (is_stuck && now - member->moved_at >= OUT_OF_TURN_NS) ||
           now - member->ran_at >= member->contenders * LONGEST_TURN_NS;
}

struct verdict member_settle(struct member *member, size_t stake, uint64_t now)
{
    const struct allotment *allotment = &member->allotment;
    if (stake != member->stake)
        member->moved_at = now;
    member->stake = stake;
    const uint64_t stalled = now - member->moved_at;
    const bool awaits_memory = stake < allotment->due && stalled < DO_WITHOUT_NS;
    const bool is_stuck = stake > member->goal && stalled >= STUCK_NS;
    time_turn(member, awaits_memory, now);

    const size_t ceiling = awaits_memory ? allotment->due : MIN(stake, member->goal);
    if (ceiling != member->ceiling || awaits_memory)
        member->meter.since = 0;
    member->ceiling = ceiling;
    if (is_stuck)
        member->card.activity = ACTIVITY_STUCK;
    else if (member->card.ticket && !allotment->runs)
        member->card.activity = ACTIVITY_WAITING;
    return (struct verdict){
        .ceiling = ceiling,
        .may_launch = may_launch(member, is_stuck, now),
        .nap = nap_length(member, stalled),
    };
}
