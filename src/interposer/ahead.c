#include "interposer/ahead.h"

#include "api/private.h"
#include "interposer/bracket.h"
#include "interposer/serving.h"
#include "interposer/shelved.h"
#include "interposer/transfer.h"
#include "interposer/writes.h"

#include <pthread.h>

#define SIDETRACKS 4
/* A copy overtakes at most this many products. */
#define POINTS 64

/* A place in the program's stream, behind all its work that was noted up to that time. */
struct point {
    CUevent event;
    uint64_t time;
};

struct sidetrack {
    bool is_taken;    /* guarded by the lock; the rest is then its taker's */
    uint64_t serves;  /* the id of the program's stream */
    uint64_t used_at; /* 0 if it has never been */
    CUstream stream;
    CUevent copied;
    uint64_t point_count;
    struct point points[POINTS]; /* the latest ones, in a ring */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sidetrack sidetracks[SIDETRACKS];
static uint64_t uses;

/* ---- Sidetracks ---- */

/* The stream's own, or else the one that has been unused for longest. */
static struct sidetrack *choose(uint64_t stream_id)
{
    struct sidetrack *oldest = sidetracks;
    for (struct sidetrack *track = sidetracks; track < sidetracks + SIDETRACKS; track++) {
        if (track->used_at && track->serves == stream_id)
            return track;
        oldest = track->used_at < oldest->used_at ? track : oldest;
    }
    return oldest;
}

static CUresult provide_event(CUevent *event)
{
    return *event ? CUDA_SUCCESS : driver()->cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
}

static void close_stream(struct sidetrack *track)
{
    if (track->stream)
        (void)driver()->cuStreamDestroy_v2(track->stream);
    track->stream = NULL;
    track->point_count = 0;
}

static CUresult add_point(struct sidetrack *track, CUstream stream)
{
    struct point *point = &track->points[track->point_count % POINTS];
    const uint64_t time = writes_now();
    CUresult result = provide_event(&point->event);
    if (result || (result = driver()->cuEventRecord(point->event, stream)))
        return result;
    point->time = time;
    track->point_count++;
    return CUDA_SUCCESS;
}

struct sidetrack *ahead_take_sidetrack(CUstream stream, uint64_t stream_id)
{
    CUcontext current;
    /* The program may destroy any other context, and its events with it. */
    if (driver()->cuCtxGetCurrent(&current) || current != serving_context())
        return NULL;
    pthread_mutex_lock(&lock);
    struct sidetrack *track = choose(stream_id);
    const bool is_free = !track->is_taken;
    const bool changes_hands = track->serves != stream_id;
    if (is_free) {
        track->is_taken = true;
        track->serves = stream_id;
        track->used_at = ++uses;
    }
    pthread_mutex_unlock(&lock);
    if (!is_free)
        return NULL;
    /* Its copies may be waiting for the other stream, which may be waiting for this one. */
    if (changes_hands)
        close_stream(track);
    if (add_point(track, stream) == CUDA_SUCCESS)
        return track;
    ahead_return_sidetrack(track);
    return NULL;
}

void ahead_return_sidetrack(struct sidetrack *sidetrack)
{
    pthread_mutex_lock(&lock);
    sidetrack->is_taken = false;
    pthread_mutex_unlock(&lock);
}

void ahead_stop(void)
{
    shelved_stop();
    for (struct sidetrack *track = sidetracks; track < sidetracks + SIDETRACKS; track++) {
        close_stream(track);
        if (track->copied)
            (void)driver()->cuEventDestroy_v2(track->copied);
        for (struct point *point = track->points; point < track->points + POINTS; point++)
            if (point->event)
                (void)driver()->cuEventDestroy_v2(point->event);
        *track = (struct sidetrack){0};
    }
}

/* ---- Copies ---- */

/* A copy engine leaves the multiprocessors to the program. */
static CUresult copy_by_engine(const struct operand *input, CUstream stream)
{
    struct bracket bracket;
    const CUresult result =
        bracket_open_for_copy(&bracket, stream, (uintptr_t)input->copy, input->size,
                              (uintptr_t)input->start, input->size);
    if (result)
        return result;
    /* The product that follows stands for it. */
    bracket.written_size = 0;
    if (timing_is_on)
        bracket.timing = timing_begin("(copies and memsets)", input->on_host, stream);
    const int error = ferry_private_copy_by_engine(input->copy, input->start, input->size, stream);
    return bracket_close(&bracket, error ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS);
}

static CUresult copy_by_kernel(const struct operand *input, CUstream stream)
{
    /* From a multiple of 16, for the widest loads. No allocation starts in between. */
    const size_t lead = (uintptr_t)input->start % 16;
    const struct transfer work = {.to.start = (uintptr_t)input->copy - lead,
                                  .from.start = (uintptr_t)input->start - lead,
                                  .width = lead + input->size,
                                  .height = 1,
                                  .depth = 1};
    return transfer_copy(work, stream, TRANSFER_ASYNC);
}

/* On the program's stream, which may be the legacy one. That takes no batch of copies. */
static CUresult copy_in_order(const struct operand *input, CUstream stream)
{
    return (ferry_owns(input->start) ? copy_by_kernel : copy_by_engine)(input, stream);
}

/* The earliest point that the copy may follow. NULL unless that is before the latest. */
static const struct point *find_start(const struct sidetrack *track, const struct operand *input)
{
    const struct writer writer = writes_find_reaching(track->serves, input->start, input->size);
    const struct writer user =
        writes_find(track->serves, (uintptr_t)input->copy, (uintptr_t)input->copy + input->size);
    /* Only the program knows where its stream waits for another. */
    if (!ferry_private_has_ended(MAX(writer.elsewhere_work, user.elsewhere_work)))
        return NULL;
    for (uint64_t index = track->point_count - MIN(track->point_count, POINTS);
         index + 1 < track->point_count; index++)
        if (track->points[index % POINTS].time >= MAX(writer.time, user.time))
            return &track->points[index % POINTS];
    return NULL;
}

static bool copy_early(struct sidetrack *track, const struct operand *input, CUstream stream)
{
    const struct point *start = find_start(track, input);
    if (!start || provide_event(&track->copied) ||
        (!track->stream && driver()->cuStreamCreate(&track->stream, CU_STREAM_NON_BLOCKING)) ||
        driver()->cuStreamWaitEvent(track->stream, start->event, 0))
        return false;
    const CUresult result = shelved_copy(input, stream, track->stream, copy_by_engine);
    /* Even after a failure, part of the copy may be on its way. */
    if (driver()->cuEventRecord(track->copied, track->stream) ||
        driver()->cuStreamWaitEvent(stream, track->copied, 0))
        (void)stream_wait_for(track->stream);
    return result == CUDA_SUCCESS;
}

bool ahead_copy(struct sidetrack *sidetrack, const struct operand *input, CUstream stream)
{
    if (sidetrack && copy_early(sidetrack, input, stream))
        return true;
    if (shelved_has_part_of(input) && !stream_is_capturing(stream) &&
        shelved_copy(input, stream, stream, copy_in_order) == CUDA_SUCCESS)
        return true;
    /* In its place in the stream, any other copy is no quicker than the product's own first
     * reading. */
    return input->passes > 1 && copy_by_kernel(input, stream) == CUDA_SUCCESS;
}
