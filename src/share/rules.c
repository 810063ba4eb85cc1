#include "share/rules.h"

/* A member waits about this long for its turn, unless handovers are slow. */
#define ROUND_NS SECOND

#define RENEWAL_NS (100 * MILLISECOND)
/* A plan that nobody has renewed for so long was made for other work. */
#define LAPSE_NS (3 * SECOND)
#define FIRST_TURNS_NS (4 * SECOND)
#define LONGEST_TURNS_NS (128 * SECOND)
#define TRIAL_NS (3 * SECOND)
/* After this the rates under turns are measured again, since programs change. */
#define LONGEST_SHARES_NS (64 * SECOND)
/* What turns get done, where a member that runs alone does 1. Handovers take the rest. */
#define WORK_UNDER_TURNS 0.85

/* ---- The room ---- */

size_t rules_capacity(const struct board *board, uint64_t now)
{
    size_t capacity = SIZE_MAX;
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++)
        if (peer_responds(peer, now))
            capacity = MIN(capacity, peer->card.capacity);
    return capacity;
}

static size_t take(size_t *room, size_t wanted)
{
    const size_t taken = MIN(*room, wanted);
    *room -= taken;
    return taken;
}

static size_t room_to_divide(const struct board *board, uint64_t now)
{
    size_t room = rules_capacity(board, now);
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++)
        if (peer->is_present && !peer_responds(peer, now))
            take(&room, peer->stake);
    return room;
}

/* How many members are of a kind if those do not fit together, or else 0. */
static unsigned count_rivals(const struct board *board, uint64_t now,
                             bool (*is_of_kind)(const struct peer *peer, uint64_t now))
{
    const size_t whole = room_to_divide(board, now);
    size_t room = whole;
    unsigned count = 0;
    bool fit = true;
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++) {
        if (!is_of_kind(peer, now))
            continue;
        const size_t wanted = MIN(peer->card.wanted, whole);
        fit &= take(&room, wanted) == wanted;
        count++;
    }
    return fit ? 0 : count;
}

bool rules_is_crowded(const struct board *board, uint64_t now)
{
    return count_rivals(board, now, peer_responds) > 0;
}

unsigned rules_contenders(const struct board *board, uint64_t now)
{
    return count_rivals(board, now, peer_is_busy);
}

/* ---- Dividing it ---- */

/* The members that respond, in the order that they are served. The busy ones come first. */
struct line {
    struct place {
        const struct peer *peer;
        struct allotment *allotment;
    } places[MOST_MEMBERS];
    unsigned length, busy;
};

static bool comes_before(const struct peer *peer, const struct peer *other, uint64_t now)
{
    if (peer_is_busy(peer, now) != peer_is_busy(other, now))
        return peer_is_busy(peer, now);
    return peer_is_busy(peer, now) ? peer->card.ticket < other->card.ticket
                                   : peer->card.active_at > other->card.active_at;
}

static void line_up(struct line *line, struct place place, uint64_t now)
{
    unsigned index = line->length++;
    for (; index && comes_before(place.peer, line->places[index - 1].peer, now); index--)
        line->places[index] = line->places[index - 1];
    line->places[index] = place;
    line->busy += peer_is_busy(place.peer, now);
}

static void allot_turns(const struct line *line, size_t *room)
{
    for (const struct place *place = line->places; place < line->places + line->busy; place++) {
        const size_t wanted = place->peer->card.wanted;
        if (place == line->places || wanted <= *room)
            *place->allotment = (struct allotment){.due = take(room, wanted), .runs = true};
    }
}

/* The most modest first, so that what it leaves of its part goes to the others. */
static void allot_shares(const struct line *line, size_t *room)
{
    for (unsigned left = line->busy; left; left--) {
        const struct place *next = NULL;
        for (const struct place *place = line->places; place < line->places + line->busy; place++)
            if (!place->allotment->runs &&
                (!next || place->peer->card.wanted < next->peer->card.wanted))
                next = place;
        if (next)
            *next->allotment = (struct allotment){
                .due = take(room, MIN(next->peer->card.wanted, *room / left)), .runs = true};
    }
}

/* Lets each keep its stake, up to so many times what it wants. */
static void allot_leftovers(const struct line *line, size_t *room, unsigned times)
{
    for (const struct place *place = line->places; place < line->places + line->length; place++) {
        struct allotment *allotment = place->allotment;
        const size_t stake = place->peer->stake;
        const size_t kept = MIN(stake, times * MIN(place->peer->card.wanted, stake));
        allotment->most = MAX(allotment->most, allotment->due);
        allotment->most += take(room, kept - MIN(kept, allotment->most));
    }
}

/* A stake that fitted exactly would have to change with every allocation. */
static void allot_slack(const struct line *line, size_t *room)
{
    for (const struct place *place = line->places; place < line->places + line->busy; place++)
        if (place->peer->stake < place->allotment->due)
            place->allotment->most += take(room, place->allotment->due / 4);
}

void rules_allot(const struct board *board, enum division division, uint64_t now,
                 struct allotment allotments[MOST_MEMBERS])
{
    struct line line = {0};
    for (unsigned member = 0; member < MOST_MEMBERS; member++) {
        const struct peer *peer = &board->peers[member];
        allotments[member] = (struct allotment){.most = peer_responds(peer, now) ? 0 : peer->stake};
        if (peer_responds(peer, now))
            line_up(&line, (struct place){peer, &allotments[member]}, now);
    }
    size_t room = room_to_divide(board, now);
    const bool takes_turns = division == DIVISION_TURNS && rules_contenders(board, now);
    (takes_turns ? allot_turns : allot_shares)(&line, &room);
    allot_leftovers(&line, &room, 1);
    allot_leftovers(&line, &room, 2);
    allot_slack(&line, &room);
}

uint64_t rules_turn_length(unsigned contenders, uint64_t handover)
{
    return clamp(4 * handover, ROUND_NS / (MAX(contenders, 2) - 1), LONGEST_TURN_NS);
}

/* ---- Turns or shares ---- */

static struct plan newest_plan(const struct board *board, uint64_t now)
{
    struct plan newest = {0};
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++) {
        const struct plan *plan = &peer->card.plan;
        if (peer_responds(peer, now) && plan->renewed_at > newest.renewed_at &&
            plan->renewed_at <= now)
            newest = *plan;
    }
    return newest;
}

/* Until the trial is over, a member that has not measured its share yet is given the benefit. */
static bool shares_do_more(const struct board *board, bool is_on_trial, uint64_t now)
{
    const unsigned contenders = MAX(rules_contenders(board, now), 1);
    double work = 0;
    for (const struct peer *peer = board->peers; peer < board->peers + MOST_MEMBERS; peer++) {
        const struct card *card = &peer->card;
        if (!peer_is_busy(peer, now))
            continue;
        if (is_on_trial && !card->share_rate)
            return true;
        /* Its launches are longer than a turn, and gain nothing from turns. */
        if (!card->turn_rate)
            work += 1.0 / contenders;
        else
            work += MIN((double)card->share_rate / (double)card->turn_rate, 1);
    }
    return work > WORK_UNDER_TURNS;
}

struct plan rules_plan(const struct board *board, uint64_t now)
{
    const struct plan first = {now, DIVISION_TURNS, now, FIRST_TURNS_NS};
    struct plan plan = newest_plan(board, now);
    const uint64_t age = now - plan.since;
    if (!plan.renewed_at || now - plan.renewed_at > LAPSE_NS)
        return first;
    if (now - plan.renewed_at < RENEWAL_NS)
        return plan;

    if (plan.division == DIVISION_TURNS && age >= plan.turns_length)
        return (struct plan){now, DIVISION_SHARES, now, plan.turns_length};
    if (plan.division == DIVISION_SHARES && age >= LONGEST_SHARES_NS)
        return first;
    if (plan.division == DIVISION_SHARES && !shares_do_more(board, age < TRIAL_NS, now))
        return (struct plan){now, DIVISION_TURNS, now,
                             MIN(4 * plan.turns_length, LONGEST_TURNS_NS)};
    plan.renewed_at = now;
    return plan;
}
