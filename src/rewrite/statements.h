/* Reads the statements of a function's body, and keeps track of the registers in scope. */
#ifndef REWRITE_STATEMENTS_H
#define REWRITE_STATEMENTS_H

#include "rewrite/tokens.h"

#define MOST_OPERANDS 16

enum statement_kind {
    STATEMENT_BRACE,
    STATEMENT_LABEL,
    STATEMENT_DIRECTIVE,
    STATEMENT_INSTRUCTION,
};

struct statement {
    enum statement_kind kind;
    unsigned line;
    struct text whole;
    struct text name;  /* of the directive, or of the instruction with its modifiers */
    struct text guard; /* such as "%p1" or "!%p1"; empty if there is none */
    struct text operands[MOST_OPERANDS];
    unsigned operand_count;
};

struct body_reader {
    struct tokens tokens;
    unsigned depth;
    void *registers; /* a tree, by name */
    struct declared *newest;
};

/* The next token must be the body's opening brace. */
struct body_reader body_open(struct tokens tokens);
/* A function's parameters and results may be registers too. Call it before body_next. */
void body_declare_parameters(struct body_reader *reader, struct text list);
/* Leaves out source locations. Fails at the closing brace, or with an error in the tokens. */
bool body_next(struct body_reader *reader, struct statement *statement);
/* The width of a scalar register, which is 1 for a predicate. It is 0 for any other name. */
unsigned body_register_bits(const struct body_reader *reader, struct text name);
void body_close(struct body_reader *reader);

/* Takes what follows an opening bracket of any kind, and its closing one. Gives what is between. */
struct text tokens_take_bracketed(struct tokens *tokens);
/* The same for a list in round brackets, if one comes next. */
struct text tokens_take_list(struct tokens *tokens);
/* The width of a type, such as ".f16x2", or 0 if it is not one. */
unsigned type_bits(struct text type);

#endif
