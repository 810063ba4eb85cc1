#include "share/share.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/os.h"
#include "share/meeting.h"
#include "share/pace.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define PACE_NAP_NS (200 * MICROSECOND)
#define BETWEEN_READYING_NS (50 * MILLISECOND)

struct share {
    struct share_port port;
    size_t most;
    int bell; /* wakes the thread */
    pthread_t thread;
    atomic_bool is_stopping;

    /* The thread's own. */
    struct meeting meeting;
    struct board board;
    struct member member;
    struct card posted;
    uint64_t inspected_at;
    uint64_t got_ready_at; /* when there was last nothing left to do for that */

    /* Between the thread and those that launch. */
    _Atomic size_t admits_below; /* a launch with fewer bytes allocated need not ask */
    _Atomic uint32_t asked, answered;
    _Atomic uint32_t waiters;
    _Atomic uint64_t stepped_at;
    _Atomic uint64_t group_end;
    atomic_bool slows_down;

    pthread_mutex_t pace_lock;
    struct pace pace;
};

/* ---- The thread ---- */

static void inspect(struct share *share)
{
    size_t free_bytes;
    meeting_mend(&share->meeting);
    meeting_read(&share->meeting, &share->board);
    if (share->port.find_free_bytes(share->port.context, &free_bytes))
        member_measure_room(&share->member, &share->board, share->most, free_bytes);
    share->inspected_at = os_now();
}

static void post(struct share *share, bool has_freed)
{
    const struct card *card = &share->member.card;
    if (!has_freed && memcmp(card, &share->posted, offsetof(struct card, posted_at)) == 0 &&
        card->posted_at - share->posted.posted_at < HEARTBEAT_NS)
        return;
    share->posted = *card;
    meeting_post(&share->meeting, card);
}

/* The stake rises before the allowance does, and falls only after the memory has gone. */
static struct verdict move_stake(struct share *share, size_t goal, uint64_t now)
{
    struct meeting *meeting = &share->meeting;
    const size_t old_ceiling = share->member.ceiling;
    if (meeting->stake < goal)
        meeting_raise_stake(meeting, goal, rules_capacity(&share->board, now));
    const struct verdict verdict = member_settle(&share->member, meeting->stake, now);
    if (!verdict.may_launch)
        share->admits_below = 0;
    if (verdict.ceiling < MIN(old_ceiling, share->member.card.wanted)) {
        share->slows_down = true;
        share->group_end = 0;
    }
    /* Before the ceiling falls, which may take a while, so that the next member need not wait. */
    post(share, false);

    const size_t allowance = MIN(meeting->stake, goal);
    const size_t held = share->port.limit(share->port.context, verdict.ceiling, allowance);
    if (MAX(held, allowance) < meeting->stake) {
        meeting_lower_stake(meeting, MAX(held, allowance));
        post(share, true);
    }
    return verdict;
}

/* Returns whether to go on with that at once. */
static bool get_ready_to_give(struct share *share, uint64_t now)
{
    if (now - share->got_ready_at < BETWEEN_READYING_NS ||
        share->meeting.stake > share->member.goal || !rules_is_crowded(&share->board, now))
        return false;
    if (share->port.get_ready_to_give(share->port.context))
        return true;
    share->got_ready_at = now;
    return false;
}

/* Returns how long to wait for news. */
static uint64_t step(struct share *share)
{
    const uint32_t asked = share->asked;
    struct sighting sighting;
    share->port.look(share->port.context, &sighting);
    sighting.has_work |= share->waiters > 0;
    meeting_read(&share->meeting, &share->board);
    /* After the reading, so that no card is from the future. */
    const uint64_t now = os_now();
    const size_t goal =
        member_decide(&share->member, &share->board, share->meeting.self, &sighting, now);
    const struct verdict verdict = move_stake(share, goal, now);

    share->stepped_at = now;
    if (verdict.may_launch) {
        share->admits_below = MAX(verdict.ceiling, sighting.allocated) + 1;
        if (atomic_exchange(&share->answered, asked) != asked)
            os_wake(&share->answered);
    }
    const uint64_t nap = get_ready_to_give(share, now) ? 0 : verdict.nap;
    if (now - share->inspected_at >= 2 * HEARTBEAT_NS)
        inspect(share);
    return MIN(nap, share->posted.posted_at + HEARTBEAT_NS - now);
}

static void await_news(const struct share *share, uint64_t nap)
{
    struct pollfd sources[] = {{share->bell, POLLIN, 0}, {share->meeting.watcher, POLLIN, 0}};
    char news[4096];
    (void)ppoll(sources, LENGTH(sources), &(struct timespec){0, (long)nap}, NULL);
    for (size_t index = 0; index < LENGTH(sources); index++)
        if (sources[index].revents && read(sources[index].fd, news, sizeof news) < 0)
            os_sleep(nap); /* the program has closed it */
}

static void *run(void *argument)
{
    struct share *share = argument;
    while (!share->is_stopping)
        await_news(share, step(share));
    return NULL;
}

static int start(struct share *share)
{
    share->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (share->bell < 0)
        return error_from_errno("cannot make an eventfd for the shared budget");
    share->member.card.capacity = share->most;
    (void)snprintf(share->member.card.name, sizeof share->member.card.name, "%s",
                   program_invocation_short_name);
    inspect(share);
    share->stepped_at = os_now();
    const int error = os_start_thread(&share->thread, "ferry-share", run, share);
    if (error)
        close(share->bell);
    return error;
}

int share_join(const struct share_config *config, struct share **joined)
{
    struct share *share = calloc(1, sizeof *share);
    if (!share)
        return error_no_memory();
    share->port = config->port;
    share->most = config->most;
    pthread_mutex_init(&share->pace_lock, NULL);
    int error = meeting_join(&share->meeting, config->directory, config->device, config->size);
    if (!error && (error = start(share)))
        meeting_leave(&share->meeting);
    if (error)
        free(share);
    else
        *joined = share;
    return error;
}

void share_stop(struct share *share)
{
    if (!share)
        return;
    share->is_stopping = true;
    (void)eventfd_write(share->bell, 1);
    pthread_join(share->thread, NULL);
}

void share_leave(struct share *share)
{
    if (!share)
        return;
    meeting_leave(&share->meeting);
    close(share->bell);
    free(share);
}

/* ---- Launches. Going ahead too early only costs time, so both waits may give up. ---- */

static void keep_pace(struct share *share, uint64_t begun)
{
    DEFER_CANCELLATION;
    pthread_mutex_lock(&share->pace_lock);
    for (const uint64_t start = os_now(); begun >= share->group_end; os_sleep(PACE_NAP_NS)) {
        const uint64_t finished = share->port.poll(share->port.context);
        const uint64_t now = os_now();
        if (finished < pace_awaited(&share->pace, finished, now) &&
            now - start < PACE_LONGEST_WAIT_NS)
            continue;
        if (atomic_exchange(&share->slows_down, false))
            pace_slow_down(&share->pace);
        share->group_end = pace_begin_group(&share->pace, begun, finished, now);
        break;
    }
    pthread_mutex_unlock(&share->pace_lock);
}

/* It may be stuck in the driver, behind a kernel that waits for this very launch. */
static bool thread_responds(const struct share *share)
{
    const uint64_t stepped_at = share->stepped_at;
    return os_now() - stepped_at < STALE_NS;
}

static void await_turn(struct share *share)
{
    DEFER_CANCELLATION;
    share->waiters++;
    const uint32_t question = ++share->asked;
    (void)eventfd_write(share->bell, 1);
    for (uint32_t answered;
         (int32_t)(question - (answered = share->answered)) > 0 && thread_responds(share);)
        os_wait(&share->answered, answered, HEARTBEAT_NS);
    share->waiters--;
}

void share_admit(struct share *share, size_t allocated, uint64_t begun)
{
    if (begun >= share->group_end)
        keep_pace(share, begun);
    if (allocated >= share->admits_below)
        await_turn(share);
}
