#include "space/advice.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct advice_run {
    size_t start, end;
    struct advice_run *next;
    struct advice advice;
};

void advice_destroy(struct advice_map *map)
{
    tdestroy(map->tree, free);
    map->tree = NULL;
    map->count = 0;
}

/* Runs that overlap are equal, and no two in the tree do. */
static int compare_runs(const void *left, const void *right)
{
    const struct advice_run *a = left;
    const struct advice_run *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct advice_run *run_at(const struct advice_map *map, size_t offset)
{
    const struct advice_run key = {.start = offset, .end = offset + 1};
    return *(struct advice_run **)tfind(&key, &map->tree, compare_runs);
}

static struct advice_run *insert(struct advice_map *map, struct advice_run model)
{
    struct advice_run *run = malloc(sizeof *run);
    if (run)
        *run = model;
    if (!run || !tsearch(run, &map->tree, compare_runs)) {
        free(run);
        return NULL;
    }
    map->count++;
    return run;
}

/* Makes a run start at `offset`. That changes no byte's advice. */
static bool split(struct advice_map *map, size_t offset)
{
    struct advice_run *run = run_at(map, offset);
    if (run->start == offset)
        return true;
    const struct advice_run rest = {offset, run->end, run->next, run->advice};
    run->end = offset;
    struct advice_run *next = insert(map, rest);
    if (next)
        run->next = next;
    else
        run->end = rest.end;
    return next != NULL;
}

/* Drops the runs that start in [start, end] and only repeat the one before. */
static void merge(struct advice_map *map, size_t start, size_t end)
{
    for (struct advice_run *run = run_at(map, start ? start - 1 : 0), *next;
         (next = run->next) && next->start <= end;) {
        if (memcmp(&run->advice, &next->advice, sizeof run->advice) != 0) {
            run = next;
            continue;
        }
        tdelete(next, &map->tree, compare_runs);
        run->end = next->end;
        run->next = next->next;
        free(next);
        map->count--;
    }
    /* The last run never has advice. */
    if (map->count == 1)
        advice_destroy(map);
}

int advice_set(struct advice_map *map, size_t start, size_t end, enum advice_field field,
               uint8_t value)
{
    if (start >= end || (value == 0 && map->count == 0))
        return 0;
    if (map->count == 0 && !insert(map, (struct advice_run){.end = SIZE_MAX}))
        return error_no_memory();

    const bool is_split = split(map, start) && split(map, end);
    for (struct advice_run *run = run_at(map, start); is_split && run->start < end;
         run = run->next) {
        if (field == ADVICE_FIELDS)
            memset(&run->advice, value, sizeof run->advice);
        else
            run->advice.field[field] = value;
    }
    merge(map, start, end);
    return is_split ? 0 : error_no_memory();
}

static struct advice summarise(const struct advice_map *map, size_t start, size_t end, bool common)
{
    if (map->count == 0)
        return (struct advice){0};
    const struct advice_run *run = run_at(map, start);
    struct advice result = run->advice;
    while ((run = run->next) && run->start < end) {
        for (int field = 0; field < ADVICE_FIELDS; field++) {
            const uint8_t value = run->advice.field[field];
            if (common && value != result.field[field])
                result.field[field] = 0;
            else if (!common && !result.field[field])
                result.field[field] = value;
        }
    }
    return result;
}

struct advice advice_common(const struct advice_map *map, size_t start, size_t end)
{
    return summarise(map, start, end, true);
}

struct advice advice_any(const struct advice_map *map, size_t start, size_t end)
{
    return summarise(map, start, end, false);
}
