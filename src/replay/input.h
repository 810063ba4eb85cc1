/* The file to replay, in a form that can be read more than once. */
#ifndef REPLAY_INPUT_H
#define REPLAY_INPUT_H

#include <stdint.h>
#include <stdio.h>

struct input {
    FILE *file;
    const char *name; /* for messages */
    const char *task; /* for the line of progress */
    off_t start;
    uint64_t size;
};

/* "-" is standard input. A pipe is copied to a temporary file, and so is UTF-16, as UTF-8. */
int input_open(struct input *input, const char *path);
void input_close(struct input *input);
int input_rewind(struct input *input);
/* Takes over a copy that has just been written, unless any of that failed. */
int input_replace(struct input *input, FILE *copy);

/* A file in TMPDIR that has no name. A failure leaves *file NULL, if it was. */
int input_temporary(FILE **file);

#endif
