/* Matrix products whose inputs may be on the host. See runtime/operands.h. */
#ifndef INTERPOSER_PRODUCTS_H
#define INTERPOSER_PRODUCTS_H

#include "api/private.h"
#include "interposer/driver.h"

/* Counts are in elements. The elements of a column are neighbours. */
struct matrix {
    const void *start;
    int type; /* a cudaDataType */
    int64_t rows, columns, column_step;
    int64_t batches, batch_step;
};

/* C = A B, of m rows and n columns. Either input may be stored transposed. */
struct product {
    struct matrix a, b, c;
    int64_t m, n;

    /* Zero until product_begin. */
    struct operand_buffer *buffer;
    struct operand operands[OPERANDS];
    CUstream stream;
    bool runs_now, is_captured;
};

/* When Ferry has started, and before it stops. */
void products_start(void);
void products_stop(void);

/* Whether to describe the call. A library's calls of itself are left alone. */
bool product_is_wanted(const void *a, const void *b, const void *c);
/*
 * May point a.start and b.start at copies, for the library to use. Returns false if the call must
 * fail, for a broken promise. Either way, product_end must follow.
 */
bool product_begin(struct product *product, CUstream stream);
void product_end(struct product *product);
bool product_is_open(void);
/* False unless the thread is in a product. Its first kernel gets all of the estimate. */
bool product_take_link_bytes(size_t *bytes);

#endif
