/* What the random test of plain work needs of a device. A call that fails returns false. */
#ifndef SUPPORT_RANDOM_PLAIN_H
#define SUPPORT_RANDOM_PLAIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each word of `to` becomes five times itself, plus the seed, plus `passes` times that of `from`.
 */
struct mixing {
    uint32_t *to;
    const uint32_t *from;
    uint32_t *const *stored; /* leads to whichever of those two is NULL */
    size_t count;
    uint32_t seed, passes;
};

/* Each input has a line of k words for each row, or column, of the m by n words of `c`. */
struct multiplying {
    const uint32_t *a, *b;
    uint32_t *c;
    int m, n, k;
};

/* A thread's stream, and its handle for cuBLAS. */
struct queue;

struct queue *queue_create(void);
void *queue_stream(const struct queue *queue);
bool queue_wait(struct queue *queue);

bool queue_mix(struct queue *queue, struct mixing job);
bool queue_multiply(struct queue *queue, struct multiplying job);
bool queue_copy(struct queue *queue, void *to, const void *from, size_t size);
bool queue_fill(struct queue *queue, void *to, uint8_t byte, size_t size);

/* Works out on the CPU what queue_multiply gives. */
void predict_product(struct multiplying job);

/* The test itself, which runs under `ferry run`. It ends the process if anything is wrong. */
void random_plain_run(size_t threads, uint64_t usual_operations);

#ifdef __cplusplus
}
#endif

#endif
