/* A PTX module's functions and variables, and which of its kernels can be checked. */
#ifndef REWRITE_MODULE_H
#define REWRITE_MODULE_H

#include "rewrite/statements.h"

#define MODULE_MOST_BYTES (256 * MIB)
/* What a checked twin's name has after the original's. */
#define TWIN_SUFFIX "$checked"

enum symbol_kind {
    SYMBOL_KERNEL,
    SYMBOL_FUNCTION,
    SYMBOL_VARIABLE,   /* the program must see only one of it */
    SYMBOL_REPEATABLE, /* shared memory, or a constant that the compiler made */
};

/* Why a function cannot be rewritten. The cause may lie in one that it calls. */
struct obstacle {
    const char *reason; /* completes "it ..."; NULL if there is none */
    struct text word;
    unsigned line;
};

struct use {
    struct symbol *user, *used;
    struct use *next_of_user, *next_of_used;
};

struct symbol {
    struct text name;
    enum symbol_kind kind;
    struct text whole;
    struct symbol *next;

    /* For variables. */
    struct text space; /* such as .global */
    size_t slot;       /* where a twin that is apart from the module finds its address */

    /* For kernels and functions. */
    struct text linkage, results, parameters, directives;
    struct tokens body; /* at its opening brace; zero if it is only declared */
    bool is_pointed_to; /* a variable only counts if another's initial value points to it */

    /* What module_analyse finds. */
    struct obstacle obstacle;
    bool needs_module; /* its twin must be in this module, as it uses a function's address */
    bool has_matrices; /* in its own body, and not in shared memory */
    struct use *uses, *users;

    /* For whoever walks the uses. */
    struct symbol *next_to_visit;
    size_t open_uses; /* of symbols that are not yet known to lead to no cycle */
    bool is_visited;
};

struct module {
    struct text text;
    struct text version, target; /* as written: "9.0" and "sm_90a" */
    unsigned version_number;     /* 90 for 9.0 */
    unsigned architecture;
    bool has_wide_addresses;
    bool is_relocatable; /* it will be linked with others, all rewritten */
    bool shuns_l1;       /* its twins' loads must all go past that cache */

    struct symbol *symbols; /* in the order of the text */
    void *by_name;
    /* Stands for a call through a pointer. It uses every function that is pointed to. */
    struct symbol any_function;

    const char *error;
    unsigned error_line;
};

/* The text must outlive the module, which must not move. Close it even if this fails. */
bool module_read(struct module *module, struct text text);
void module_close(struct module *module);

struct symbol *module_find(const struct module *module, struct text name);
struct body_reader symbol_open_body(const struct symbol *function);

static inline bool symbol_has_body(const struct symbol *function)
{
    return function->body.end;
}

#endif
