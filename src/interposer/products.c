#include "interposer/products.h"

#include "interposer/devices.h"
#include "interposer/transfer.h"

#include <library_types.h>

/* A kernel goes through one input once for every tile of the other. Few tiles are smaller. */
#define TILE 64

static _Thread_local bool is_in_product;
static _Thread_local size_t link_bytes; /* of the product, until one of its kernels takes them */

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

static void copy_in(struct matrix *matrix, const struct operand *operand, CUstream stream)
{
    /* From a multiple of 16, for the widest loads. No allocation starts in between. */
    const size_t lead = (uintptr_t)operand->start % 16;
    const struct transfer work = {.to.start = (uintptr_t)operand->copy - lead,
                                  .from.start = (uintptr_t)operand->start - lead,
                                  .width = lead + operand->size,
                                  .height = 1,
                                  .depth = 1};
    if (operand->copy && transfer_copy(work, stream, TRANSFER_ASYNC) == CUDA_SUCCESS)
        matrix->start = operand->copy;
    else
        link_bytes += operand->on_host * operand->passes;
}

void product_begin(struct product *product, CUstream stream)
{
    struct operand operands[OPERANDS] = {
        input(&product->a, product->n),
        input(&product->b, product->m),
        {product->c.start, extent(&product->c), .passes = 1, .written = true},
    };
    unsigned long long id;
    SPARE_CAPTURES;
    is_in_product = true;
    link_bytes = 0;
    /* A graph would keep the buffer's address, and may be launched on any stream at any time. */
    if (devices_route(stream) != ROUTE_BRACKETED || driver()->cuStreamGetId(stream, &id))
        return;
    product->buffer = ferry_private_operands_begin(operands, id);
    link_bytes = operands[2].on_host;
    copy_in(&product->a, &operands[0], stream);
    copy_in(&product->b, &operands[1], stream);
}

void product_end(struct product *product)
{
    ferry_private_operands_end(product->buffer);
    is_in_product = false;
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
