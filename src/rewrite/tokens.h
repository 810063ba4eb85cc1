/* Splits PTX into tokens. Nothing is copied: every piece of text points into the input. */
#ifndef REWRITE_TOKENS_H
#define REWRITE_TOKENS_H

#include "base/util.h"

struct text {
    const char *start;
    size_t size;
};

/* The arguments for printf's "%.*s". */
#define TEXT(text) (int)(text).size, (text).start ? (text).start : ""

struct text text_of(const char *string);
/* From the start of one to the end of the other. */
struct text text_span(struct text first, struct text last);
int text_compare(struct text one, struct text other);
bool text_is(struct text text, const char *string);
bool text_starts_with(struct text text, const char *prefix);
/* The list has a space before and after each word. */
bool text_is_one_of(struct text text, const char *list);
/* Fails unless it is a whole number in C's notation, below 2 to the 63. */
bool text_to_number(struct text text, int64_t *number);

/*
 * A token is a word, a string or one punctuation mark. An instruction's name with its modifiers is
 * one word, as in ld.global.f32, and so is %tid.x. A directive ends at the next dot.
 */
struct tokens {
    struct text next; /* empty at the end, and after an error */
    struct text last; /* the one before it */
    unsigned line;    /* of `next` */
    const char *end;
    const char *error; /* the first, which `line` then belongs to */
};

struct tokens tokens_of(struct text text, unsigned first_line);
struct text tokens_take(struct tokens *tokens);
bool tokens_take_if(struct tokens *tokens, const char *token);
/* Returns false, for the caller to return. */
bool tokens_fail(struct tokens *tokens, const char *error);

/* Whether it can name a register, variable, function or label. */
bool token_is_name(struct text token);
bool token_is_number(struct text token);

#endif
