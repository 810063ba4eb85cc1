/* Fates are numbered in order, and each points to the same block's next, in a temporary file. */
#include "replay/belady.h"

#include "base/error.h"
#include "evict/ranking.h"
#include "replay/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Stands for a fate that is no access, or for none. Fates are numbered from 1. */
#define NEVER 0

struct belady {
    const ferry_pager *pager;
    struct ranking ranking;
    uint64_t *next_use; /* after each fate */
    uint64_t passed, capacity;
    bool has_foreseen;
    uint64_t latest[]; /* each block's fate */
};

static void destroy(void *state)
{
    struct belady *belady = state;
    if (belady->next_use)
        munmap(belady->next_use, belady->capacity * sizeof *belady->next_use);
    ranking_destroy(&belady->ranking);
    free(belady);
}

static void *create(const ferry_pager *pager, const double *parameters)
{
    (void)parameters;
    struct belady *belady = calloc(1, sizeof *belady + pager->blocks * sizeof *belady->latest);
    if (belady && !ranking_init(&belady->ranking, pager->blocks)) {
        destroy(belady);
        return NULL;
    }
    if (belady)
        belady->pager = pager;
    return belady;
}

void belady_meet_fate(struct belady *belady, ferry_block id, bool is_access)
{
    if (!belady || belady->passed + 1 == belady->capacity)
        return;
    const uint64_t previous = belady->latest[id];
    belady->latest[id] = ++belady->passed;
    if (!belady->has_foreseen && previous && is_access)
        belady->next_use[previous] = belady->passed;
}

int belady_start_looking(struct belady *belady, uint64_t fates)
{
    FILE *file;
    int error = input_temporary(&file);
    if (error)
        return error;
    belady->capacity = fates + 1;
    const size_t size = belady->capacity * sizeof *belady->next_use;
    /* Reserved first, or a full disk would be a signal. */
    errno = posix_fallocate(fileno(file), 0, (off_t)size);
    void *memory =
        errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    if (memory == MAP_FAILED)
        error = error_from_errno("cannot make belady's temporary file (set TMPDIR)");
    else
        belady->next_use = memory;
    (void)fclose(file);
    return error;
}

void belady_stop_looking(struct belady *belady)
{
    belady->has_foreseen = true;
    belady->passed = 0;
    memset(belady->latest, 0, belady->pager->blocks * sizeof *belady->latest);
}

static void observe(void *state, const ferry_event *event)
{
    struct belady *belady = state;
    if (event->kind == FERRY_EVENT_ADMIT || event->kind == FERRY_EVENT_HIT) {
        const uint64_t next_use = belady->next_use[belady->latest[event->block]];
        ranking_set(&belady->ranking, event->block, next_use == NEVER ? 0 : UINT64_MAX - next_use);
    } else if (event->kind == FERRY_EVENT_REMOVE) {
        ranking_remove(&belady->ranking, event->block);
    }
}

static ferry_block choose_victim(void *state)
{
    const struct belady *belady = state;
    const struct ranked *victim = ranking_lowest_evictable(&belady->ranking, belady->pager);
    return victim ? victim->block : FERRY_NO_BLOCK;
}

const ferry_policy belady_policy = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_EVICT,
    .name = "belady",
    .summary = "evicts the block that is needed furthest ahead",
    .create = create,
    .destroy = destroy,
    .observe = observe,
    .choose_victim = choose_victim,
};
