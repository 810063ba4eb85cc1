#include "viewer/digest.h"

#include "base/error.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>

/* Once the events are full, shows the overview the state before a record. */
static int look_back(struct digest *digest, uint64_t time)
{
    if (digest->event_count < DIGEST_EVENTS)
        return 0;
    if (!digest->overview.snapshots)
        return overview_start(&digest->overview, time);
    overview_advance(&digest->overview, &digest->places, digest->top, time);
    return 0;
}

static int add(struct digest *digest, const struct trace_record *record, const char *text)
{
    int error;
    if ((error = look_back(digest, record->time)) ||
        (error = analysis_add(&digest->analysis, record, text)))
        return error;
    /* It comes some time after its launch, and concerns no block. */
    if (record->kind == TRACE_TIME)
        return 0;
    if (record->kind == TRACE_ALLOCATE)
        digest->top = MAX(digest->top, record->block + record->count);
    if (record->kind == TRACE_SETTING && digest->setting_count < DIGEST_SETTINGS &&
        !(digest->settings[digest->setting_count++] = strdup(text)))
        return error_no_memory();

    const enum place place = places_follow(&digest->places, record);
    /* Blocks that a shrink has cut off no longer lead to their allocation. */
    const ferry_block owned = record->block - (record->block && record->flags & TRACE_RESIZE);
    if (digest->event_count < DIGEST_EVENTS)
        digest->events[digest->event_count++] = (struct event){
            *record, analysis_allocation_at(&digest->analysis, owned), (uint8_t)place};
    return 0;
}

/* The last slice runs past the end. Asking for it may double the slice, and so need a second try.
 */
static void finish_overview(struct digest *digest)
{
    struct overview *overview = &digest->overview;
    const uint64_t end = digest->reader.time;
    while (overview->start + overview->count * overview->slice <= end)
        overview_advance(overview, &digest->places, digest->top, end + overview->slice);
}

int digest_read(struct digest *digest, FILE *file, const char *name)
{
    struct trace_reader *reader = &digest->reader;
    struct trace_record record;
    int result;
    if ((result = trace_reader_start(reader, file, name)) ||
        (result = analysis_start(&digest->analysis, reader)) ||
        (result = places_start(&digest->places, &digest->analysis)))
        return result;
    if (!(digest->events = malloc(DIGEST_EVENTS * sizeof *digest->events)))
        return error_no_memory();

    while (!result && (result = trace_read(reader, &record)) > 0)
        result = add(digest, &record, reader->text);
    if (result)
        return result;
    if (digest->overview.snapshots)
        finish_overview(digest);
    return analysis_finish(&digest->analysis, reader);
}

void digest_destroy(struct digest *digest)
{
    for (uint32_t index = 0; index < digest->setting_count; index++)
        free(digest->settings[index]);
    free(digest->events);
    overview_destroy(&digest->overview);
    places_destroy(&digest->places);
    analysis_destroy(&digest->analysis);
}
