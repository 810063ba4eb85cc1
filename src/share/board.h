/*
 * What the processes that share a budget know of each other. Each is a *member*. Its *stake* is the
 * device memory that it may hold, and its *card* says what it is doing. Times are os_now's, which
 * all processes have in common.
 */
#ifndef SHARE_BOARD_H
#define SHARE_BOARD_H

#include "base/util.h"

#include <sys/types.h>

/* Goes up with any change to a card, to the locks, or to the rules that all members must share. */
#define SHARE_VERSION 1
#define MOST_MEMBERS 64
/* The size of a budget that only the device limits. */
#define SHARE_AUTO SIZE_MAX

/* A member posts its card at least this often, and is stuck once the card is stale. */
#define HEARTBEAT_NS (250 * MILLISECOND)
#define STALE_NS SECOND

enum activity {
    ACTIVITY_STUCK, /* it cannot give memory back just now */
    ACTIVITY_IDLE,
    ACTIVITY_WORKING,
    ACTIVITY_WAITING, /* for its turn */
};

/* How busy members divide a budget that they do not fit in together. */
enum division {
    DIVISION_TURNS,
    DIVISION_SHARES,
};

/* Any member may renew the plan, and all follow the newest. */
struct plan {
    uint64_t renewed_at;
    uint64_t division;
    uint64_t since;
    uint64_t turns_length; /* how long turns go on before shares are tried */
};

/* It is stored as it stands, so it has no padding. */
struct card {
    /* A change to these is posted at once. */
    uint64_t activity;
    uint64_t wanted;
    uint64_t capacity; /* the budget, or less if this member finds the device short */
    uint64_t ticket;   /* while it is busy: when it joined the line for turns */
    struct plan plan;

    /* The rest can wait for the next heartbeat. */
    uint64_t posted_at;
    uint64_t active_at;
    uint64_t turn_rate, share_rate; /* work finished per hour, or 0 if that is not known */
    uint64_t held;                  /* from the driver */
    uint64_t allocated, resident, bytes_to_device, bytes_to_host;
    char name[64];
};

struct peer {
    bool is_present;
    pid_t process; /* 0 if it is in a namespace that this process cannot see */
    size_t stake;
    struct card card; /* the latest that could be read, or zeros */
};

struct board {
    struct peer peers[MOST_MEMBERS];
};

static inline enum activity peer_activity(const struct peer *peer, uint64_t now)
{
    const bool is_fresh = now - peer->card.posted_at < STALE_NS;
    return is_fresh ? (enum activity)peer->card.activity : ACTIVITY_STUCK;
}

static inline bool peer_responds(const struct peer *peer, uint64_t now)
{
    return peer->is_present && peer_activity(peer, now) != ACTIVITY_STUCK;
}

static inline bool peer_is_busy(const struct peer *peer, uint64_t now)
{
    return peer_responds(peer, now) && peer->card.activity != ACTIVITY_IDLE;
}

#endif
