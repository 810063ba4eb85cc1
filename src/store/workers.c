#include "store/workers.h"

#include "store/streaming.h"

#include <sched.h>

/* Small blocks are taken several at a time, so that neighbours reach the disk together. */
#define BATCH_BYTES MIB
#define PIECE_BYTES (256 * KIB)
/* In a series, nothing hides the wait for the last piece. */
#define SERIES_PIECE_BYTES (128 * KIB)
/* Waking a thread can take as long as its part of a copy, so those in a series spin for so long. */
#define LINGERING_NS (100 * MICROSECOND)

struct shared_copy {
    struct shared_copy *next;
    char *to;
    const char *from;
    size_t size;
    bool is_in_series;
    atomic_size_t taken;
    unsigned vacancies;  /* guarded by the workers' lock */
    atomic_uint helpers; /* changed only with it */
};

static void copy_pieces(struct shared_copy *copy)
{
    const size_t piece = copy->is_in_series ? SERIES_PIECE_BYTES : PIECE_BYTES;
    for (size_t at; (at = atomic_fetch_add(&copy->taken, piece)) < copy->size;) {
        if (copy->is_in_series)
            memcpy(copy->to + at, copy->from + at, MIN(piece, copy->size - at));
        else
            streaming_copy(copy->to + at, copy->from + at, MIN(piece, copy->size - at));
    }
}

static void take_lock(struct workers *workers, bool spins)
{
    for (const uint64_t start = spins ? os_now() : 0; spins && os_now() - start < LINGERING_NS;
         os_relax())
        if (pthread_mutex_trylock(&workers->lock) == 0)
            return;
    pthread_mutex_lock(&workers->lock);
}

/* Stays awake for the next copy of a series. Lock held, and dropped meanwhile. */
static void linger(struct workers *workers)
{
    const unsigned begun = workers->copies_begun;
    workers->lingering++;
    pthread_mutex_unlock(&workers->lock);
    for (const uint64_t start = os_now();
         workers->copies_begun == begun && os_now() - start < LINGERING_NS;)
        os_relax();
    take_lock(workers, true);
    workers->lingering--;
}

/* Lock held, and dropped meanwhile. */
static bool help_with_a_copy(struct workers *workers)
{
    struct shared_copy *copy = workers->shared_copies;
    while (copy && !copy->vacancies)
        copy = copy->next;
    if (!copy)
        return false;

    const bool is_in_series = copy->is_in_series;
    copy->vacancies--;
    copy->helpers++;
    pthread_mutex_unlock(&workers->lock);
    copy_pieces(copy);
    take_lock(workers, is_in_series);
    copy->vacancies = 0;
    if (--copy->helpers == 0)
        pthread_cond_broadcast(&workers->helper_left);
    if (is_in_series)
        linger(workers);
    return true;
}

static void share_copy(struct workers *workers, struct shared_copy *copy)
{
    if (copy->size < 2 * PIECE_BYTES) {
        memcpy(copy->to, copy->from, copy->size);
        return;
    }
    const uint64_t start = os_now();
    struct pace *pace = &workers->shared_paces[63 - __builtin_clzll(copy->size)];

    pthread_mutex_lock(&workers->lock);
    const unsigned wanted = (unsigned)MIN(pace->threads, copy->size / PIECE_BYTES) - 1;
    const unsigned awake = workers->lingering;
    copy->vacancies = wanted;
    copy->next = workers->shared_copies;
    workers->shared_copies = copy;
    workers->copies_begun++;
    pthread_mutex_unlock(&workers->lock);
    for (unsigned helper = awake; helper < wanted; helper++)
        pthread_cond_signal(&workers->work_came);

    copy_pieces(copy);

    for (const uint64_t end = os_now();
         copy->is_in_series && copy->helpers && os_now() - end < 2 * LINGERING_NS;)
        os_relax();
    take_lock(workers, copy->is_in_series);
    struct shared_copy **link = &workers->shared_copies;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
    while (copy->helpers)
        pthread_cond_wait(&workers->helper_left, &workers->lock);
    *pace = pace_after(*pace, copy->size, os_now() - start);
    pthread_mutex_unlock(&workers->lock);
}

void workers_copy(struct workers *workers, void *to, const void *from, size_t size)
{
    share_copy(workers, &(struct shared_copy){.to = to, .from = from, .size = size});
}

void workers_copy_in_series(struct workers *workers, void *to, const void *from, size_t size)
{
    share_copy(workers,
               &(struct shared_copy){.to = to, .from = from, .size = size, .is_in_series = true});
}

/* How many requests a thread may take now. Lock held. */
static size_t allowance(const struct workers *workers, enum chore chore, bool urgent)
{
    const size_t batch = MAX(BATCH_BYTES / workers->block_size, 1);
    if (chore == CHORE_ENCODE)
        return MIN(batch, workers->encode_room);
    if (chore == CHORE_COPY && workers->copying >= workers->block_pace.threads + urgent)
        return 0;
    return batch;
}

/* The list to serve next, or NULL. Lock held. */
static struct request_list *choose(struct workers *workers, enum chore *chore)
{
    for (int urgent = 1; urgent >= 0; urgent--)
        for (*chore = 0; *chore < CHORE_COUNT; ++*chore) {
            struct request_queue *queue = &workers->queues[*chore];
            struct request_list *list = urgent ? &queue->urgent : &queue->ordinary;
            if (list->first && allowance(workers, *chore, urgent))
                return list;
        }
    return NULL;
}

/* Lock held. Each thread that finds work wakes the next. */
static void wake_if_needed(struct workers *workers)
{
    enum chore chore;
    if (choose(workers, &chore))
        pthread_cond_signal(&workers->work_came);
}

/* Speed is measured over the time in which any thread copies. Lock held. */
static void count_copiers(struct workers *workers, int change, size_t blocks_copied)
{
    const uint64_t now = os_now();
    if (workers->copying)
        workers->block_pace = pace_after(workers->block_pace, blocks_copied * workers->block_size,
                                         now - workers->copying_since);
    workers->copying_since = now;
    workers->copying += change;
}

/* Lock held, and dropped meanwhile. */
static bool do_a_chore(struct workers *workers)
{
    enum chore chore;
    struct request_list *list = choose(workers, &chore);
    if (!list)
        return false;

    struct request_list batch = {0};
    size_t count = 0;
    for (const size_t most = allowance(workers, chore, list->first->urgent);
         list->first && count < most; count++)
        requests_append(&batch, requests_pop(&list->first));
    if (chore == CHORE_ENCODE)
        workers->encode_room -= count;
    if (chore == CHORE_COPY)
        count_copiers(workers, 1, 0);
    wake_if_needed(workers);

    pthread_mutex_unlock(&workers->lock);
    workers->run(workers->context, chore, batch.first);
    pthread_mutex_lock(&workers->lock);

    if (chore == CHORE_COPY)
        count_copiers(workers, -1, count);
    return true;
}

static void *work(void *argument)
{
    struct workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping)
        if (!do_a_chore(workers) && !help_with_a_copy(workers))
            pthread_cond_wait(&workers->work_came, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

void workers_add(struct workers *workers, enum chore chore, struct store_request *requests)
{
    if (!requests)
        return;
    pthread_mutex_lock(&workers->lock);
    requests_enqueue(&workers->queues[chore], requests);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->work_came);
}

void workers_make_room(struct workers *workers, size_t count)
{
    pthread_mutex_lock(&workers->lock);
    workers->encode_room += count;
    wake_if_needed(workers);
    pthread_mutex_unlock(&workers->lock);
}

static unsigned wanted_workers(void)
{
    cpu_set_t cpus;
    /* It fails only on a machine with more CPUs than the set holds. */
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return MAX_WORKERS;
    return (unsigned)clamp((size_t)CPU_COUNT(&cpus), 2, MAX_WORKERS);
}

int workers_start(struct workers *workers)
{
    const unsigned wanted = wanted_workers();
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->work_came, NULL);
    pthread_cond_init(&workers->helper_left, NULL);
    workers->block_pace = pace_start(wanted);
    for (size_t index = 0; index < LENGTH(workers->shared_paces); index++)
        workers->shared_paces[index] = pace_start(wanted);

    for (; workers->count < wanted; workers->count++) {
        const int error =
            os_start_thread(&workers->threads[workers->count], "ferry-worker", work, workers);
        if (error)
            return error;
    }
    return 0;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(&workers->work_came);
    while (workers->count)
        pthread_join(workers->threads[--workers->count], NULL);
}
