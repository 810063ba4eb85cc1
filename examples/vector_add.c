/* Spans: a warp looks up a tile of each vector once, then works through ordinary pointers. */
#include "example.h"

#include <ferry/device.h>

#include <stdio.h>

/* Blocks are multiples of this, so an aligned tile always opens as one whole span. */
#define TILE_BYTES 8192
#define TILE_FLOATS (TILE_BYTES / sizeof(float))

struct add_args {
    const float *a, *b;
    float *sum;
    size_t tiles;
};

FERRY_KERNEL(vector_add, struct add_args, view, args)
{
    FERRY_FOR_EACH_WARP(view, tile, args.tiles) {
        const size_t first = tile * TILE_FLOATS;
        const ferry_span a = ferry_span_open(view, &args.a[first], TILE_BYTES, FERRY_READ);
        const ferry_span b = ferry_span_open(view, &args.b[first], TILE_BYTES, FERRY_READ);
        const ferry_span sum = ferry_span_open(view, &args.sum[first], TILE_BYTES, FERRY_WRITE);
        FERRY_FOR_EACH_LANE(i, TILE_FLOATS)
            ((float *)sum.data)[i] = ((const float *)a.data)[i] + ((const float *)b.data)[i];
        ferry_span_close(view, sum);
        ferry_span_close(view, b);
        ferry_span_close(view, a);
    }
}

static float *new_vector(const char *label, size_t tiles)
{
    float *vector = (float *)ferry_aligned_alloc(TILE_BYTES, tiles * TILE_BYTES);
    example_check(vector == NULL);
    example_check(ferry_set_label(vector, label));
    return vector;
}

int main(void)
{
    const size_t tiles = example_oversubscribe() / 3 / TILE_BYTES;
    const size_t count = tiles * TILE_FLOATS;
    float *a = new_vector("a", tiles);
    float *b = new_vector("b", tiles);
    float *sum = new_vector("sum", tiles);
    for (size_t i = 0; i < count; i++) {
        a[i] = (float)(i % 1000003);
        b[i] = (float)(i % 997) + 0.5F;
    }

    const struct add_args args = {a, b, sum, tiles};
    example_check(ferry_launch(&vector_add, count, &args, NULL));
    example_check(ferry_sync());

    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += sum[i] != a[i] + b[i];
    printf("Added two vectors of %zu floats.\n", count);
    const int status = example_report(count, wrong);

    example_check(ferry_free(a));
    example_check(ferry_free(b));
    example_check(ferry_free(sum));
    return status;
}
