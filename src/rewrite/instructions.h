/* What an instruction does with memory. */
#ifndef REWRITE_INSTRUCTIONS_H
#define REWRITE_INSTRUCTIONS_H

#include "rewrite/statements.h"

enum role {
    ROLE_FIXED,   /* it cannot reach Ferry's memory, and nothing may move past it */
    ROLE_PURE,    /* it only computes its first operand from the others */
    ROLE_PRIVATE, /* an ordinary load or store of memory that cannot be Ferry's */
    ROLE_CHECKED, /* an access that may be to Ferry's memory */
    ROLE_MATRIX,  /* the same, by wmma */
    ROLE_HINT,    /* it names an address, but can be left out */
    ROLE_CALL,
    ROLE_OBSTACLE, /* its function cannot be rewritten */
};

enum space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_UNCHANGING, /* constants, and what the kernel promises not to write */
};

enum form {
    FORM_LOAD,
    FORM_STORE,
    FORM_ATOMIC,
    FORM_COPY, /* cp.async, which goes on reading after the instruction */
};

struct instruction {
    struct statement statement;
    enum role role;
    const char *obstacle; /* completes "it ..." */
    bool has_result;      /* in its first operand */

    /* For accesses. */
    enum form form;
    enum space space;
    bool is_ordered; /* volatile, atomic, or with a memory order */
    unsigned address_operand;
    struct text base; /* a register or a number */
    int64_t offset;
    unsigned size;
    struct text copied; /* cp.async: the count of bytes to read, or the predicate to read none */
    unsigned rows, element_bits; /* wmma: a row is what lies together, even if that is a column */
};

/* The registers that are in the reader's scope must be those of the statement. */
void instruction_classify(struct instruction *instruction, const struct body_reader *reader);

/* A name such as ld.global.f32 has the parts "ld", ".global" and ".f32". */
struct text name_take_part(struct text *name);
/* Whether it has one of the parts in a list like text_is_one_of's. */
bool name_has(struct text name, const char *list);

/* Which of a call's operands is the function. Its arguments and its prototype come next. */
unsigned call_target_operand(const struct statement *call);
bool call_is_indirect(const struct statement *call);

#endif
