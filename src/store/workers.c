#include "store/workers.h"

#include "store/streaming.h"

#include <sched.h>

/* Small blocks are taken several at a time, so that neighbours reach the disk together. */
#define BATCH_BYTES MIB
#define PIECE_BYTES (256 * KIB)

struct shared_copy {
    struct shared_copy *next;
    char *to;
    const char *from;
    size_t size;
    atomic_size_t taken;
    unsigned vacancies, helpers; /* guarded by the workers' lock */
};

static void copy_pieces(struct shared_copy *copy)
{
    for (size_t at; (at = atomic_fetch_add(&copy->taken, PIECE_BYTES)) < copy->size;)
        streaming_copy(copy->to + at, copy->from + at, MIN(PIECE_BYTES, copy->size - at));
}

/* Lock held, and dropped meanwhile. */
static bool help_with_a_copy(struct workers *workers)
{
    struct shared_copy *copy = workers->shared_copies;
    while (copy && !copy->vacancies)
        copy = copy->next;
    if (!copy)
        return false;

    copy->vacancies--;
    copy->helpers++;
    pthread_mutex_unlock(&workers->lock);
    copy_pieces(copy);
    pthread_mutex_lock(&workers->lock);
    copy->vacancies = 0;
    if (--copy->helpers == 0)
        pthread_cond_broadcast(&workers->helper_left);
    return true;
}

void workers_copy(struct workers *workers, void *to, const void *from, size_t size)
{
    if (size < 2 * PIECE_BYTES) {
        memcpy(to, from, size);
        return;
    }
    const uint64_t start = os_now();
    struct pace *pace = &workers->shared_paces[63 - __builtin_clzll(size)];

    pthread_mutex_lock(&workers->lock);
    const unsigned wanted = (unsigned)MIN(pace->threads, size / PIECE_BYTES) - 1;
    struct shared_copy copy = {workers->shared_copies, to, from, size, .vacancies = wanted};
    workers->shared_copies = &copy;
    pthread_mutex_unlock(&workers->lock);
    for (unsigned helper = 0; helper < wanted; helper++)
        pthread_cond_signal(&workers->work_came);

    copy_pieces(&copy);

    pthread_mutex_lock(&workers->lock);
    struct shared_copy **link = &workers->shared_copies;
    while (*link != &copy)
        link = &(*link)->next;
    *link = copy.next;
    while (copy.helpers)
        pthread_cond_wait(&workers->helper_left, &workers->lock);
    *pace = pace_after(*pace, size, os_now() - start);
    pthread_mutex_unlock(&workers->lock);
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
