/* What the parts that write rewritten PTX share. */
#ifndef REWRITE_WRITER_H
#define REWRITE_WRITER_H

#include "rewrite/loops.h"
#include "rewrite/module.h"
#include "rewrite/rewrite.h"
#include "rewrite/window.h"

#define VIEW_PARAMETER "ferry_ptx_view"
#define VOLTA 70

struct writer {
    FILE *to;
    const struct module *module;
    unsigned registers;     /* as for rewrite_kernel */
    bool is_apart;          /* from the module, so it is given its variables' addresses */
    size_t view_end;        /* in a kernel's first parameter, of the view and those addresses */
    struct module protocol; /* protocol.cu, compiled */
    unsigned labels;        /* made so far */
    struct window window;
    bool may_hold; /* the window is in a quiet loop */
    bool is_out_of_memory;
};

void write_line(struct writer *writer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- pieces.c ---- */

bool pieces_open(struct writer *writer);
/* What the checks call and use. It comes before the first twin. */
void pieces_write_support(struct writer *writer);
/* Comes first in a twin's body. */
void pieces_write_prologue(struct writer *writer, const struct symbol *function);
void pieces_paste(struct writer *writer, const char *name);

/* ---- checks.c ---- */

void checks_write_batch(struct writer *writer, const struct batch *batch);
void checks_write_matrix(struct writer *writer, const struct instruction *access);
/* Comes before a branch that leaves a quiet loop or, with NULL, after the loop. */
void checks_write_way_out(struct writer *writer, const struct statement *branch);

/* ---- twins.c ---- */

/* Of the kernels and functions that have is_visited set. */
void twins_write(struct writer *writer);

#endif
