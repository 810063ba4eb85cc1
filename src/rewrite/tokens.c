#include "rewrite/tokens.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* ---- Text ---- */

struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

struct text text_span(struct text first, struct text last)
{
    return (struct text){first.start, (size_t)(last.start + last.size - first.start)};
}

int text_compare(struct text one, struct text other)
{
    if (one.size != other.size)
        return one.size < other.size ? -1 : 1;
    return one.size ? memcmp(one.start, other.start, one.size) : 0;
}

bool text_is(struct text text, const char *string)
{
    return text_compare(text, text_of(string)) == 0;
}

bool text_starts_with(struct text text, const char *prefix)
{
    return text_is((struct text){text.start, MIN(text.size, strlen(prefix))}, prefix);
}

bool text_is_one_of(struct text text, const char *list)
{
    const char *end = list + strlen(list);
    for (const char *at = list + 1;
         text.size && (at = memmem(at, (size_t)(end - at), text.start, text.size)); at++)
        if (at[-1] == ' ' && at[text.size] == ' ')
            return true;
    return false;
}

bool text_to_number(struct text text, int64_t *number)
{
    char digits[32] = "";
    char *end;
    if (!token_is_number(text) || text.size >= sizeof digits)
        return false;
    memcpy(digits, text.start, text.size);
    errno = 0;
    *number = strtoll(digits, &end, 0);
    return !errno && (!*end || strcmp(end, "U") == 0);
}

/* ---- Tokens. The tests of letters must not depend on the program's locale. ---- */

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool starts_name(char letter)
{
    return ((letter | ' ') >= 'a' && (letter | ' ') <= 'z') || letter == '_' || letter == '$' ||
           letter == '%';
}

bool token_is_name(struct text token)
{
    return token.size && starts_name(*token.start);
}

bool token_is_number(struct text token)
{
    return token.size && is_digit(*token.start);
}

bool tokens_fail(struct tokens *tokens, const char *error)
{
    tokens->error = tokens->error ? tokens->error : error;
    tokens->next = (struct text){tokens->end, 0};
    return false;
}

static bool is_at(const struct tokens *tokens, const char *at, const char pair[2])
{
    return tokens->end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

static bool ends_line(const struct tokens *tokens, const char *at)
{
    return *at == '\n' || (*at == '\r' && !is_at(tokens, at, "\r\n"));
}

static const char *skip_blanks(struct tokens *tokens, const char *at)
{
    while (at < tokens->end) {
        if (is_at(tokens, at, "//")) {
            while (at < tokens->end && !ends_line(tokens, at))
                at++;
        } else if (is_at(tokens, at, "/*")) {
            const char *close = memmem(at + 2, (size_t)(tokens->end - at - 2), "*/", 2);
            if (!close) {
                tokens_fail(tokens, "a comment has no end");
                return tokens->end;
            }
            for (; at < close + 2; at++)
                tokens->line += ends_line(tokens, at);
        } else if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            tokens->line += ends_line(tokens, at++);
        } else {
            break;
        }
    }
    return at;
}

static const char *skip_word(const struct tokens *tokens, const char *start)
{
    const char *at = start + 1;
    while (at < tokens->end) {
        if (is_at(tokens, at, "::"))
            at += 2;
        else if ((starts_name(*at) && *at != '%') || is_digit(*at) || (*at == '.' && *start != '.'))
            at++;
        else
            break;
    }
    return at;
}

/* Returns NULL if the line ends first. */
static const char *skip_string(const struct tokens *tokens, const char *start)
{
    for (const char *at = start + 1; at < tokens->end && !ends_line(tokens, at); at++)
        if (*at == '"')
            return at + 1;
    return NULL;
}

static const char *skip_token(const struct tokens *tokens, const char *start)
{
    if (starts_name(*start) || is_digit(*start) || *start == '.')
        return skip_word(tokens, start);
    if (*start == '"')
        return skip_string(tokens, start);
    return *start && strchr("{}[]()<>,;:+-*/=!@|&^~?", *start) ? start + 1 : NULL;
}

struct text tokens_take(struct tokens *tokens)
{
    tokens->last = tokens->next;
    const char *start = skip_blanks(tokens, tokens->next.start + tokens->next.size);
    const bool is_at_end = start == tokens->end;
    const char *end = is_at_end ? start : skip_token(tokens, start);
    if (is_at_end || end)
        tokens->next = (struct text){start, (size_t)(end - start)};
    else
        tokens_fail(tokens, *start == '"' ? "a string has no end"
                                          : "there is a character that PTX does not use");
    return tokens->last;
}

bool tokens_take_if(struct tokens *tokens, const char *token)
{
    const bool found = text_is(tokens->next, token);
    if (found)
        tokens_take(tokens);
    return found;
}

struct tokens tokens_of(struct text text, unsigned first_line)
{
    const char *start = text.start ? text.start : "";
    struct tokens tokens = {.next = {start, 0}, .line = first_line, .end = start + text.size};
    tokens_take(&tokens);
    return tokens;
}
