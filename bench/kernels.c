#include "tiles.h"

FERRY_FUNCTION char *tile_at(struct scan_args args, size_t tile)
{
    return (char *)args.data + tile * TILE_BYTES;
}

FERRY_KERNEL(sum_by_span, struct scan_args, view, args)
{
    uint32_t sum = 0;
    FERRY_FOR_EACH_WARP(view, tile, args.size / TILE_BYTES) {
        const ferry_span span = ferry_span_open(view, tile_at(args, tile), TILE_BYTES, FERRY_READ);
        sum += sum_tile(span.data);
        ferry_span_close(view, span);
    }
    args.sums[ferry_thread_index(view)] += sum;
}

FERRY_KERNEL(sum_by_span_raw, struct scan_args, view, args)
{
    uint32_t sum = 0;
    FERRY_FOR_EACH_WARP(view, tile, args.size / TILE_BYTES)
        sum += sum_tile(tile_at(args, tile));
    args.sums[ferry_thread_index(view)] += sum;
}

FERRY_KERNEL(sum_by_element, struct scan_args, view, args)
{
    uint32_t sum = 0;
    FERRY_FOR_EACH(view, index, args.size / sizeof *args.data)
        sum += FERRY_LOAD(view, &args.data[index]);
    args.sums[ferry_thread_index(view)] += sum;
}

FERRY_KERNEL(sum_by_element_raw, struct scan_args, view, args)
{
    uint32_t sum = 0;
    FERRY_FOR_EACH(view, index, args.size / sizeof *args.data)
        sum += args.data[index];
    args.sums[ferry_thread_index(view)] += sum;
}

FERRY_KERNEL(increment_by_span, struct scan_args, view, args)
{
    FERRY_FOR_EACH_WARP(view, tile, args.size / TILE_BYTES) {
        const ferry_span span = ferry_span_open(view, tile_at(args, tile), TILE_BYTES, FERRY_WRITE);
        increment_tile(span.data);
        ferry_span_close(view, span);
    }
}

FERRY_KERNEL(increment_by_span_raw, struct scan_args, view, args)
{
    FERRY_FOR_EACH_WARP(view, tile, args.size / TILE_BYTES)
        increment_tile(tile_at(args, tile));
}

FERRY_KERNEL(probe, struct probe_args, view, args)
{
    if (ferry_thread_index(view) != 0)
        return;
    uint32_t sum = 0;
    for (size_t index = args.count; index-- > 0;)
        sum += FERRY_LOAD(view, &args.data[index * args.stride]);
    args.sums[0] += sum;
}

/* Each read starts at another tile. The first counts once and the others twice, to lose no bit. */
FERRY_KERNEL(sum_repeatedly_raw, struct reread_args, view, args)
{
    const size_t tiles = args.size / TILE_BYTES;
    uint32_t sum = 0;
    for (uint32_t read = 0; read < args.reads; read++) {
        FERRY_FOR_EACH_WARP(view, tile, tiles)
            sum +=
                (read ? 2 : 1) * sum_tile((char *)args.data + (tile + read) % tiles * TILE_BYTES);
    }
    args.sums[ferry_thread_index(view)] += sum;
}
