#include "store/feeder.h"

#include <stdlib.h>

/* The device takes about this long to empty a buffer, unless it is waiting for a kernel. */
#define SPINNING_NS (500 * MICROSECOND)
#define SHORTEST_NAP_NS (20 * MICROSECOND)

/* Returns false if the feeder is stopped first. */
static bool wait_until_emptied(const struct feeder *feeder, const struct feed *feed)
{
    for (const uint64_t start = os_now(); !feeder->stopping && *feed->emptied != feed->previous;) {
        const uint64_t waited = os_now() - start;
        if (waited < SPINNING_NS)
            os_relax();
        else
            os_sleep(clamp(waited / 64, SHORTEST_NAP_NS, MILLISECOND));
    }
    return !feeder->stopping;
}

static struct feed *take_oldest_first(struct feeder *feeder)
{
    struct feed *oldest = NULL;
    for (struct feed *feed = atomic_exchange(&feeder->newest, NULL), *next; feed; feed = next) {
        next = feed->next;
        feed->next = oldest;
        oldest = feed;
    }
    return oldest;
}

static void serve_queued(struct feeder *feeder)
{
    for (struct feed *feed = take_oldest_first(feeder), *next; feed; feed = next) {
        if (wait_until_emptied(feeder, feed)) {
            workers_copy_in_series(feeder->workers, feed->to, feed->from, feed->size);
            *feed->filled = feed->turn;
        }
        next = feed->next;
        free(feed);
    }
}

static void *run(void *argument)
{
    struct feeder *feeder = argument;
    for (uint32_t rings = feeder->bell.rings; !feeder->stopping; rings = feeder->bell.rings) {
        serve_queued(feeder);
        doorbell_wait(&feeder->bell, rings, FOREVER);
    }
    return NULL;
}

int feeder_start(struct feeder *feeder, struct workers *workers)
{
    if (feeder->thread)
        return 0;
    feeder->workers = workers;
    return os_start_thread(&feeder->thread, "ferry-feeder", run, feeder);
}

void feeder_add(struct feeder *feeder, struct feed *feed)
{
    feed->next = feeder->newest;
    while (!atomic_compare_exchange_weak(&feeder->newest, &feed->next, feed))
        continue;
    doorbell_ring(&feeder->bell);
}

void feeder_stop(struct feeder *feeder)
{
    feeder->stopping = true;
    doorbell_ring(&feeder->bell);
    os_join_thread(feeder->thread);
    serve_queued(feeder);
}
