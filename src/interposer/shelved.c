#include "interposer/shelved.h"

#include "api/private.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <unistd.h>

/* They fit in the pinned memory that the pool leaves. Each is worth waking several threads for. */
#define BUFFERS 3
#define BUFFER_SIZE (12 * MIB)
/* A buffer's copy may be behind a kernel that spins until this thread releases it. */
#define MOST_NAPS 20000
#define NAP_MICROSECONDS 50

struct buffer {
    char *memory;
    CUevent emptied;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer buffers[BUFFERS];
static size_t turns;

static CUresult provide(struct buffer *buffer)
{
    CUcontext current;
    /* The program may destroy any other context, and its events with it. */
    if (driver()->cuCtxGetCurrent(&current) || current != serving_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    const CUresult result =
        buffer->emptied ? CUDA_SUCCESS
                        : driver()->cuEventCreate(&buffer->emptied, CU_EVENT_DISABLE_TIMING);
    return result || buffer->memory
               ? result
               : driver()->cuMemHostAlloc((void **)&buffer->memory, BUFFER_SIZE, 0);
}

static CUresult wait_until_empty(const struct buffer *buffer)
{
    unsigned naps = 0;
    CUresult result;
    while ((result = driver()->cuEventQuery(buffer->emptied)) == CUDA_ERROR_NOT_READY &&
           naps++ < MOST_NAPS)
        usleep(NAP_MICROSECONDS);
    return result;
}

static CUresult copy_through(struct buffer *buffer, struct operand piece, CUstream stream,
                             input_copier *copy)
{
    CUresult result = provide(buffer);
    if (result || (result = wait_until_empty(buffer)))
        return result;
    if (ferry_private_read_shelved(buffer->memory, piece.start, piece.size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    piece.start = buffer->memory;
    result = copy(&piece, stream);
    if (driver()->cuEventRecord(buffer->emptied, stream))
        (void)stream_wait_for(stream);
    turns++;
    return result;
}

bool shelved_has_part_of(const struct operand *input)
{
    bool is_shelved;
    return ferry_private_shelved_run(input->start, input->size, &is_shelved) < input->size ||
           is_shelved;
}

CUresult shelved_copy(const struct operand *input, CUstream stream, input_copier *copy)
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
        piece.on_host = piece.size = MIN(piece.size, BUFFER_SIZE);
        pthread_mutex_lock(&lock);
        result = copy_through(&buffers[turns % BUFFERS], piece, stream, copy);
        pthread_mutex_unlock(&lock);
    }
    return result;
}

void shelved_stop(void)
{
    for (struct buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        if (buffer->memory)
            (void)driver()->cuMemFreeHost(buffer->memory);
        if (buffer->emptied)
            (void)driver()->cuEventDestroy_v2(buffer->emptied);
        *buffer = (struct buffer){0};
    }
}
