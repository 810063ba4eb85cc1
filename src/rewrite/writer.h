/* What the parts that write rewritten PTX share. */
#ifndef REWRITE_WRITER_H
#define REWRITE_WRITER_H

#include "rewrite/module.h"
#include "rewrite/rewrite.h"
#include "rewrite/window.h"

#define VIEW_PARAMETER "ferry_ptx_view"

struct writer {
    FILE *to;
    const struct module *module;
    unsigned registers;     /* as for rewrite_kernel */
    bool is_apart;          /* from the module, so it is given its variables' addresses */
    size_t view_end;        /* in a kernel's first parameter, of the view and those addresses */
    struct module protocol; /* protocol.cu, compiled */
    unsigned labels;        /* made so far */
    struct window window;
    bool is_out_of_memory;
};

void write_line(struct writer *writer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- checks.c ---- */

bool checks_open(struct writer *writer);
/* What the checks call and use. It comes before the first twin. */
void checks_write_support(struct writer *writer);
/* Comes first in a twin's body. */
void checks_write_prologue(struct writer *writer, const struct symbol *function);
void checks_write_batch(struct writer *writer, const struct batch *batch);
void checks_write_matrix(struct writer *writer, const struct instruction *access);

/* ---- twins.c ---- */

/* Of the kernels and functions that have is_visited set. */
void twins_write(struct writer *writer);

#endif
