#include "interposer/trust.h"

#include "base/size.h"
#include "interposer/serving.h"
#include "interposer/transfer.h"
#include "interposer/writes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <pthread.h>

#define MOST_INPUTS 4096
#define PIECE (4 * MIB)

struct input {
    const char *start;
    size_t size; /* 0 if there is none */
    unsigned long long allocation;
    uint64_t hashed_at, hash;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct input inputs[MOST_INPUTS];
static size_t added; /* the oldest make room */

/* Forgets an input that has been freed, or cannot be read. Reading it moves no block. */
static void take_hash(struct input *input, CUstream stream)
{
    static char piece[PIECE];
    struct served served;
    bool is_read = serving_find((uintptr_t)input->start, input->size, &served) &&
                   served.id == input->allocation;
    input->hashed_at = writes_now();
    input->hash = 0;
    for (size_t done = 0; is_read && done < input->size; done += PIECE) {
        const struct transfer work = {.to.start = (uintptr_t)piece,
                                      .from.start = (uintptr_t)input->start + done,
                                      .width = MIN(PIECE, input->size - done),
                                      .height = 1,
                                      .depth = 1};
        is_read = transfer_copy(work, stream, TRANSFER_SYNC) == CUDA_SUCCESS;
        input->hash = XXH3_64bits_withSeed(piece, work.width, input->hash);
    }
    input->size = is_read ? input->size : 0;
}

static bool may_have_changed(const struct input *input)
{
    return writes_find_reaching(0, input->start, input->size).time > input->hashed_at;
}

static bool is_unchanged(const struct operand *operand, CUstream stream)
{
    struct served served;
    if (operand->written || !serving_find((uintptr_t)operand->start, operand->size, &served))
        return true;
    struct input *input = inputs;
    while (input < inputs + MOST_INPUTS &&
           (input->start != operand->start || input->size != operand->size))
        input++;
    if (input == inputs + MOST_INPUTS) {
        if (!operand->copy)
            return true;
        input = &inputs[added++ % MOST_INPUTS];
        *input = (struct input){operand->start, operand->size, served.id, 0, 0};
        take_hash(input, stream);
        return true;
    }
    const struct input before = *input;
    take_hash(input, stream);
    if (!input->size || input->hash == before.hash || may_have_changed(&before))
        return true;
    (void)report(CUDA_ERROR_ILLEGAL_STATE,
                 "the promise of --trust-arguments is broken: a matrix of %s at %p has changed, "
                 "though no kernel was given its address; run without that option",
                 size_format(operand->size).text, (const void *)operand->start);
    return false;
}

bool trust_check(const struct operand operands[OPERANDS], CUstream stream)
{
    bool is_kept = true;
    pthread_mutex_lock(&lock);
    (void)driver()->cuCtxSynchronize();
    for (const struct operand *operand = operands; operand < operands + OPERANDS; operand++)
        is_kept &= !operand->size || is_unchanged(operand, stream);
    for (struct input *input = inputs; input < inputs + MOST_INPUTS; input++)
        if (input->size && may_have_changed(input))
            take_hash(input, stream);
    pthread_mutex_unlock(&lock);
    return is_kept;
}

void trust_forget(void)
{
    pthread_mutex_lock(&lock);
    for (struct input *input = inputs; input < inputs + MOST_INPUTS; input++)
        input->size = 0;
    pthread_mutex_unlock(&lock);
}
