#include "interposer/products.h"

#include "interposer/ahead.h"
#include "interposer/captures.h"
#include "interposer/devices.h"
#include "interposer/trust.h"
#include "interposer/writes.h"

#include <library_types.h>
#include <string.h>

/* A kernel goes through one input once for every tile of the other. Few tiles are smaller. */
#define TILE 64
/* About as much as a call of the library uses. */
#define LIBRARY_STACK (32 * KIB)

static _Atomic enum trust trust;
static _Thread_local bool is_in_product;
static _Thread_local size_t link_bytes; /* of the product, until one of its kernels takes them */

void products_start(void)
{
    trust = ferry_private_trust();
    writes_are_wanted = trust != TRUST_OFF;
}

void products_stop(void)
{
    ahead_stop();
    captures_stop();
    trust_forget();
}

bool product_is_wanted(const void *a, const void *b, const void *c)
{
    return !is_in_product && (ferry_owns(a) || ferry_owns(b) || ferry_owns(c));
}

/* 0 for types that are packed more tightly, or unknown. */
static int64_t element_size(int type)
{
    static const uint8_t sizes[] = {
        [CUDA_R_8I] = 1,   [CUDA_R_8U] = 1,  [CUDA_R_8F_E4M3] = 1, [CUDA_R_8F_E5M2] = 1,
        [CUDA_C_8I] = 2,   [CUDA_R_16F] = 2, [CUDA_R_16BF] = 2,    [CUDA_C_16F] = 4,
        [CUDA_C_16BF] = 4, [CUDA_R_32F] = 4, [CUDA_R_32I] = 4,     [CUDA_C_32F] = 8,
        [CUDA_R_64F] = 8,  [CUDA_C_64F] = 16};
    return (size_t)type < LENGTH(sizes) ? sizes[type] : 0;
}

/* From the first element to just past the last. 0 unless that is plain to see. */
static size_t extent(const struct matrix *matrix)
{
    int64_t columns, batches, total;
    const bool is_known =
        matrix->rows > 0 && matrix->columns > 0 && matrix->column_step >= matrix->rows &&
        matrix->batches > 0 && matrix->batch_step >= 0 &&
        !__builtin_mul_overflow(matrix->columns - 1, matrix->column_step, &columns) &&
        !__builtin_mul_overflow(matrix->batches - 1, matrix->batch_step, &batches) &&
        !__builtin_add_overflow(columns, batches, &total) &&
        !__builtin_add_overflow(total, matrix->rows, &total) &&
        !__builtin_mul_overflow(total, element_size(matrix->type), &total);
    return is_known ? (size_t)total : 0;
}

/* A copy takes the gaps between columns along, so those count against it. */
static struct operand input(const struct matrix *matrix, int64_t other_side)
{
    const size_t size = extent(matrix);
    const int64_t tiles = (MAX(other_side, 1) - 1) / TILE + 1;
    const double bytes_read = (double)tiles * (double)matrix->batches * (double)matrix->columns *
                              (double)matrix->rows * (double)element_size(matrix->type);
    const double passes = size ? bytes_read / (double)size : 1;
    return (struct operand){matrix->start, size, .passes = (uint32_t)MAX(MIN(passes, 1024), 1)};
}

static void copy_in(struct sidetrack *sidetrack, struct matrix *matrix, struct operand *operand,
                    CUstream stream)
{
    if (operand->copy && ahead_copy(sidetrack, operand, stream))
        matrix->start = operand->copy;
    else
        link_bytes += operand->on_host * operand->passes;
}

static void copy_inputs(struct product *product, struct sidetrack *sidetrack)
{
    link_bytes = product->operands[2].on_host;
    copy_in(sidetrack, &product->a, &product->operands[0], product->stream);
    copy_in(sidetrack, &product->b, &product->operands[1], product->stream);
}

static void begin_captured(struct product *product)
{
    /* Asking for the stream's id would spoil the capture. */
    const uint64_t stream_id = (uintptr_t)product->stream;
    const uint64_t capture = captures_find(product->stream);
    if (capture)
        product->buffer = ferry_private_operands_begin(product->operands, stream_id, capture);
    product->is_captured = product->buffer && captures_begin(product->buffer, product->stream);
    if (product->is_captured)
        copy_inputs(product, NULL);
}

static bool begin_now(struct product *product, uint64_t stream_id)
{
    product->runs_now = true;
    product->buffer = ferry_private_operands_begin(product->operands, stream_id, 0);
    if (trust == TRUST_CHECK && !trust_check(product->operands, product->stream))
        return false;
    struct sidetrack *sidetrack =
        trust == TRUST_ON ? ahead_take_sidetrack(product->stream, stream_id) : NULL;
    copy_inputs(product, sidetrack);
    if (sidetrack)
        ahead_return_sidetrack(sidetrack);
    return true;
}

bool product_begin(struct product *product, CUstream stream)
{
    struct operand *operands = product->operands;
    operands[0] = input(&product->a, product->n);
    operands[1] = input(&product->b, product->m);
    operands[2] =
        (struct operand){product->c.start, extent(&product->c), .passes = 1, .written = true};
    product->stream = stream;
    unsigned long long id;
    SPARE_CAPTURES;
    is_in_product = true;
    link_bytes = 0;
    writes_spare_inputs(operands);
    const enum route route = devices_route(stream);
    if (route == ROUTE_UNSEEN)
        begin_captured(product);
    return route != ROUTE_BRACKETED || driver()->cuStreamGetId(stream, &id) ||
           begin_now(product, id);
}

static void note_uses(const struct product *product)
{
    for (const struct operand *operand = product->operands; operand < product->operands + OPERANDS;
         operand++) {
        if (operand->copy)
            writes_note_range(product->stream, operand->copy, operand->size);
        else if (operand->written && ferry_owns(operand->start))
            writes_note_range(product->stream, operand->start, 1);
    }
}

/*
 * Kernels' arguments have gaps that nobody fills in. An address that the library has left on the
 * stack would turn up in one, and keep copies from overtaking that kernel.
 */
__attribute__((noinline)) static void wipe_dead_stack(void)
{
    char dead[LIBRARY_STACK];
    explicit_bzero(dead, sizeof dead);
}

void product_end(struct product *product)
{
    if (product->is_captured)
        captures_end(product->buffer, product->stream);
    if (product->runs_now && writes_are_wanted)
        note_uses(product);
    writes_spare_inputs(NULL);
    ferry_private_operands_end(product->buffer);
    is_in_product = false;
    if (writes_are_wanted)
        wipe_dead_stack();
}

bool product_is_open(void)
{
    return is_in_product;
}

bool product_take_link_bytes(size_t *bytes)
{
    *bytes = link_bytes;
    link_bytes = 0;
    return is_in_product;
}
