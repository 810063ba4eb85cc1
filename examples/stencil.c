/* Elements: heat spreads over a grid, and a cell need not care which block holds its neighbours. */
#include "example.h"

#include <ferry/device.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define WIDTH 1000
#define STEPS 4

struct step_args {
    const uint32_t *from;
    uint32_t *to;
    size_t cells;
};

/* Cells on the border keep their heat. */
FERRY_FUNCTION bool is_inside(size_t cell, size_t cells)
{
    return cell >= WIDTH && cell + WIDTH < cells && cell % WIDTH != 0 && cell % WIDTH != WIDTH - 1;
}

FERRY_KERNEL(spread_heat, struct step_args, view, args)
{
    FERRY_FOR_EACH(view, cell, args.cells) {
        const uint32_t *here = &args.from[cell];
        uint32_t heat = FERRY_LOAD(view, here);
        if (is_inside(cell, args.cells)) {
            heat += FERRY_LOAD(view, here - 1) + FERRY_LOAD(view, here + 1);
            heat += FERRY_LOAD(view, here - WIDTH) + FERRY_LOAD(view, here + WIDTH);
            heat /= 5;
        }
        FERRY_STORE(view, &args.to[cell], heat);
    }
}

static void spread_heat_on_cpu(struct step_args args)
{
    for (size_t cell = 0; cell < args.cells; cell++) {
        const uint32_t *here = &args.from[cell];
        args.to[cell] = is_inside(cell, args.cells)
                            ? (here[0] + here[-1] + here[1] + here[-WIDTH] + here[WIDTH]) / 5
                            : here[0];
    }
}

int main(void)
{
    const size_t height = example_oversubscribe() / 2 / sizeof(uint32_t) / WIDTH;
    const size_t cells = height * WIDTH;
    uint32_t *grids[2];
    uint32_t *expected[2];
    for (int side = 0; side < 2; side++) {
        grids[side] =
            (uint32_t *)example_array(side ? "grid B" : "grid A", cells * sizeof(uint32_t));
        expected[side] = (uint32_t *)calloc(cells, sizeof(uint32_t));
        if (!expected[side])
            errx(EXIT_FAILURE, "out of memory");
    }
    for (size_t cell = 0; cell < cells; cell++)
        grids[0][cell] = expected[0][cell] = (uint32_t)(cell * cell % 1000003);

    /* Launches in one stream run in order, so the steps need no sync between them. */
    for (int step = 0; step < STEPS; step++) {
        const struct step_args on_device = {grids[step % 2], grids[(step + 1) % 2], cells};
        const struct step_args on_cpu = {expected[step % 2], expected[(step + 1) % 2], cells};
        example_check(ferry_launch(&spread_heat, cells, &on_device, NULL));
        spread_heat_on_cpu(on_cpu);
    }
    example_check(ferry_sync());

    size_t wrong = 0;
    for (size_t cell = 0; cell < cells; cell++)
        wrong += grids[STEPS % 2][cell] != expected[STEPS % 2][cell];
    printf("Ran %d steps of a five-point stencil on a %d by %zu grid.\n", STEPS, WIDTH, height);
    const int status = example_report(cells, wrong);

    for (int side = 0; side < 2; side++) {
        example_check(ferry_free(grids[side]));
        free(expected[side]);
    }
    return status;
}
