/* Reading a text of one block number a line. */
#ifndef REPLAY_NUMBERS_H
#define REPLAY_NUMBERS_H

#include "replay/input.h"
#include "text/lines.h"

#include <stdbool.h>

/* What was passed over before the first number. */
struct header {
    uint64_t lines;
    char last[48];
};

struct numbers {
    struct input *input;
    struct lines lines;
    bool past_header;
    struct header header;
    char line[64 << 10]; /* room for the empty cells of a spreadsheet's widest row */
};

/* Returns 1 with the next number, 0 at the end, or an error that names the line. */
int numbers_read(struct numbers *numbers, uint64_t *number);

#endif
