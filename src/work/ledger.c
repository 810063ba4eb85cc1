#include "work/ledger.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

int ledger_init(struct ledger *ledger, uint32_t blocks)
{
    *ledger = (struct ledger){.reaching = calloc(blocks, sizeof *ledger->reaching)};
    return ledger->reaching ? 0 : error_no_memory();
}

void ledger_destroy(struct ledger *ledger)
{
    ledger_collect(ledger);
    for (enum work_kind kind = 0; kind < WORK_KINDS; kind++) {
        for (struct work *work = ledger->oldest[kind], *newer; work; work = newer) {
            newer = work->newer;
            free(work);
        }
    }
    free(ledger->reaching);
}

/* ---- Without the lock ---- */

struct work *work_create(enum work_kind kind, const struct reach *ranges, size_t range_count)
{
    struct work *work = malloc(sizeof *work + range_count * sizeof *ranges);
    if (!work) {
        error_no_memory();
        return NULL;
    }
    *work = (struct work){.kind = kind, .range_count = range_count};
    if (range_count)
        memcpy(work->ranges, ranges, range_count * sizeof *ranges);
    return work;
}

void ledger_begin(struct ledger *ledger, struct work *work)
{
    ledger->begun++;
    work->next = atomic_load_explicit(&ledger->tray, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&ledger->tray, &work->next, work))
        continue;
}

void work_submit(struct work *work, struct timeline *stream, uint64_t mark)
{
    work->mark = mark;
    atomic_store_explicit(&work->stream, stream, memory_order_release);
}

/* ---- With it ---- */

static void count_reach(struct ledger *ledger, const struct work *work, int change)
{
    if (work->kind != WORK_PLAIN)
        return;
    ledger->reaching_all += work->range_count ? 0 : change;
    for (size_t index = 0; index < work->range_count; index++)
        for (ferry_block id = work->ranges[index].first; id < work->ranges[index].end; id++)
            ledger->reaching[id] += change;
}

static void enter(struct ledger *ledger, struct work *work)
{
    const enum work_kind kind = work->kind;
    work->number = ++ledger->numbered;
    work->launch = kind == WORK_CHECKED ? ++ledger->launches : 0;
    work->older = ledger->newest[kind];
    *(work->older ? &work->older->newer : &ledger->oldest[kind]) = work;
    ledger->newest[kind] = work;
    count_reach(ledger, work, 1);
}

static void put_on_stream(struct ledger *ledger, struct work *work)
{
    struct timeline *stream = work->stream;
    if (!stream->oldest) {
        stream->next_busy = ledger->busy;
        ledger->busy = stream;
    }
    *(stream->oldest ? &stream->newest->next : &stream->oldest) = work;
    stream->newest = work;
    work->next = NULL;
    ledger->plain_launches += work->is_launch;
}

void ledger_collect(struct ledger *ledger)
{
    struct work **link = &ledger->open;
    while (*link)
        link = &(*link)->next;
    /* The tray has the newest first. */
    for (struct work *work = ledger->tray ? atomic_exchange(&ledger->tray, NULL) : NULL, *older;
         work; work = older) {
        older = work->next;
        work->next = *link;
        *link = work;
    }
    link = &ledger->open;
    for (struct work *work; (work = *link);) {
        if (!work->number)
            enter(ledger, work);
        const bool has_stream = work->stream != NULL;
        if (has_stream || work->kind != WORK_PLAIN)
            *link = work->next;
        else
            link = &work->next;
        if (has_stream)
            put_on_stream(ledger, work);
    }
}

void ledger_submit(struct ledger *ledger, struct work *work, struct timeline *stream, uint64_t mark)
{
    ledger_collect(ledger);
    work_submit(work, stream, mark);
    put_on_stream(ledger, work);
}

static void leave(struct ledger *ledger, struct work *work)
{
    *(work->older ? &work->older->newer : &ledger->oldest[work->kind]) = work->newer;
    *(work->newer ? &work->newer->older : &ledger->newest[work->kind]) = work->older;
    count_reach(ledger, work, -1);

    const struct work *launch = ledger->oldest[WORK_CHECKED];
    ledger->launches_finished = launch ? launch->launch - 1 : ledger->launches;
    uint64_t finished = ledger->numbered;
    for (enum work_kind kind = 0; kind < WORK_KINDS; kind++)
        if (ledger->oldest[kind])
            finished = MIN(finished, ledger->oldest[kind]->number - 1);
    atomic_store_explicit(&ledger->finished, finished, memory_order_release);
}

struct work *ledger_take_ended(struct ledger *ledger)
{
    for (struct timeline **link = &ledger->busy, *stream; (stream = *link);
         link = &stream->next_busy) {
        struct work *work = stream->oldest;
        if (work->mark > stream->marks_passed)
            continue;
        stream->oldest = work->next;
        if (!stream->oldest)
            *link = stream->next_busy;
        leave(ledger, work);
        return work;
    }
    return NULL;
}
