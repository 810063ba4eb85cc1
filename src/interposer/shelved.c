#include "interposer/shelved.h"

#include "api/private.h"
#include "interposer/serving.h"
#include "store/feeder.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* One is being filled, one is being emptied, and one evens out their speeds. */
#define BUFFERS 3
/* A buffer's copy may be behind a kernel that spins until this thread releases it. */
#define MOST_NAPS 20000
#define NAP_MICROSECONDS 50

/* In pinned memory. Each word has the latest turn at a buffer that has got that far. */
struct progress {
    _Alignas(64) _Atomic uint32_t filled;
    _Alignas(64) _Atomic uint32_t emptied;
};

struct buffer {
    char *memory;
    struct progress *progress;
    uint32_t turn;
    CUevent emptied;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer buffers[BUFFERS];
static size_t buffer_size;
static size_t turns;
/* The feeder serves one user at a time, since a stream that it waits for may await another. */
static bool is_feeding;
static unsigned long long fed_stream;

/* ---- Buffers. All of these need the lock. ---- */

static size_t bytes_for(size_t each)
{
    return round_up(BUFFERS * (each + sizeof(struct progress)), 64 * KIB);
}

/* The driver would unmap memory of its own at exit, perhaps under the feeder. */
static CUresult allocate_pinned(size_t size, char **memory)
{
    *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (void)madvise(*memory, size, MADV_HUGEPAGE);
    (void)madvise(*memory, size, MADV_DONTFORK);
    const CUresult result =
        driver()->cuMemHostRegister_v2(*memory, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result)
        munmap(*memory, size);
    return result;
}

static CUresult provide_buffers(void)
{
    CUcontext current;
    /* The program may destroy any other context, and its events with it. */
    if (driver()->cuCtxGetCurrent(&current) || current != serving_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (buffer_size)
        return CUDA_SUCCESS;

    const size_t size = round_down(ferry_private_room_for_shelved() / BUFFERS, MIB);
    CUresult result = size ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (struct buffer *buffer = buffers; !result && buffer < buffers + BUFFERS; buffer++)
        if (!buffer->emptied)
            result = driver()->cuEventCreate(&buffer->emptied, CU_EVENT_DISABLE_TIMING);
    char *memory;
    if (result || (result = allocate_pinned(bytes_for(size), &memory)))
        return result;
    for (size_t index = 0; index < BUFFERS; index++) {
        buffers[index].memory = memory + index * size;
        buffers[index].progress = (struct progress *)(memory + BUFFERS * size) + index;
    }
    buffer_size = size;
    return CUDA_SUCCESS;
}

static CUresult wait_until_empty(const struct buffer *buffer)
{
    uint32_t emptied = buffer->progress->emptied;
    CUresult result;
    for (unsigned naps = 0;
         (result = driver()->cuEventQuery(buffer->emptied)) == CUDA_ERROR_NOT_READY &&
         naps < MOST_NAPS;
         naps++) {
        usleep(NAP_MICROSECONDS);
        /* A long queue of turns is not a stuck one. */
        if (emptied != buffer->progress->emptied) {
            emptied = buffer->progress->emptied;
            naps = 0;
        }
    }
    return result;
}

static bool start_feeding(unsigned long long stream_id)
{
    for (struct buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        if (wait_until_empty(buffer))
            return false;
        buffer->progress->filled = buffer->progress->emptied = buffer->turn;
    }
    fed_stream = stream_id;
    return true;
}

/* Has the feeder fill the buffer for its next turn, and the stream wait for that. */
static bool fill_later(struct buffer *buffer, const char *home, size_t size, CUstream stream)
{
    struct progress *progress = buffer->progress;
    struct feed *feed = malloc(sizeof *feed);
    if (!feed || driver()->cuStreamWaitValue32_v2(stream, (CUdeviceptr)&progress->filled,
                                                  buffer->turn + 1, CU_STREAM_WAIT_VALUE_GEQ)) {
        free(feed);
        return false;
    }
    *feed = (struct feed){.to = buffer->memory,
                          .from = home,
                          .size = size,
                          .emptied = &progress->emptied,
                          .filled = &progress->filled,
                          .previous = buffer->turn,
                          .turn = buffer->turn + 1};
    ferry_private_feed(feed);
    return true;
}

static CUresult fill_now(struct buffer *buffer, const struct operand *piece)
{
    const CUresult result = wait_until_empty(buffer);
    return !result && ferry_private_read_shelved(buffer->memory, piece->start, piece->size)
               ? CUDA_ERROR_OUT_OF_MEMORY
               : result;
}

/* Tells the feeder and later callers when the stream has done with the buffer. */
static void end_turn(struct buffer *buffer, CUstream stream)
{
    _Atomic uint32_t *emptied = &buffer->progress->emptied;
    buffer->turn++;
    turns++;
    if ((is_feeding &&
         driver()->cuStreamWriteValue32_v2(stream, (CUdeviceptr)emptied, buffer->turn, 0)) ||
        driver()->cuEventRecord(buffer->emptied, stream)) {
        (void)stream_wait_for(stream);
        *emptied = buffer->turn;
    }
}

/* Cuts the piece down to what one buffer takes. */
static CUresult copy_through_buffer(struct operand *piece, CUstream user, CUstream stream,
                                    input_copier *copy)
{
    unsigned long long stream_id;
    CUresult result = provide_buffers();
    if (result || (result = driver()->cuStreamGetId(user, &stream_id)))
        return result;
    const char *home;
    piece->size = ferry_private_feedable_run(piece->start, MIN(piece->size, buffer_size), &home);
    is_feeding = (is_feeding && stream_id == fed_stream) || (home && start_feeding(stream_id));

    struct buffer *buffer = &buffers[turns % BUFFERS];
    if (!(home && is_feeding && fill_later(buffer, home, piece->size, stream)) &&
        (result = fill_now(buffer, piece)))
        return result;
    piece->start = buffer->memory;
    piece->on_host = piece->size;
    result = copy(piece, stream);
    end_turn(buffer, stream);
    return result;
}

/* ---- Inputs ---- */

bool shelved_has_part_of(const struct operand *input)
{
    bool is_shelved;
    return ferry_private_shelved_run(input->start, input->size, &is_shelved) < input->size ||
           is_shelved;
}

CUresult shelved_copy(const struct operand *input, CUstream user, CUstream stream,
                      input_copier *copy)
{
    CUresult result = CUDA_SUCCESS;
    struct operand piece = *input;
    for (size_t done = 0; !result && done < input->size; done += piece.size) {
        bool is_shelved;
        piece.start = input->start + done;
        piece.copy = input->copy + done;
        piece.size = ferry_private_shelved_run(piece.start, input->size - done, &is_shelved);
        if (!is_shelved) {
            piece.on_host = piece.size == input->size ? input->on_host : 0;
            result = copy(&piece, stream);
            continue;
        }
        pthread_mutex_lock(&lock);
        result = copy_through_buffer(&piece, user, stream, copy);
        pthread_mutex_unlock(&lock);
    }
    return result;
}

void shelved_stop(void)
{
    if (buffer_size) {
        (void)driver()->cuMemHostUnregister(buffers[0].memory);
        munmap(buffers[0].memory, bytes_for(buffer_size));
    }
    for (struct buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        if (buffer->emptied)
            (void)driver()->cuEventDestroy_v2(buffer->emptied);
        *buffer = (struct buffer){0};
    }
    buffer_size = 0;
    is_feeding = false;
}
