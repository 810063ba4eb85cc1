#include "rewrite/statements.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* One register, or a numbered series such as %r<9>. */
struct declared {
    struct text name;
    bool is_series;
    int64_t count;
    unsigned bits; /* 0 for a vector, or a variable that hides a register */
    unsigned depth;
    struct declared *hidden, *older;
};

unsigned type_bits(struct text type)
{
    static const struct {
        unsigned bits;
        const char *names;
    } types[] = {
        {32, " .b32 .u32 .s32 .f32 .f16x2 .bf16x2 "},
        {64, " .b64 .u64 .s64 .f64 "},
        {16, " .b16 .u16 .s16 .f16 .bf16 "},
        {8, " .b8 .u8 .s8 "},
        {1, " .pred "},
        {128, " .b128 "},
    };
    for (size_t index = 0; index < LENGTH(types); index++)
        if (text_is_one_of(type, types[index].names))
            return types[index].bits;
    return 0;
}

/* ---- Registers ---- */

static int compare_declared(const void *left, const void *right)
{
    const struct declared *one = left;
    const struct declared *other = right;
    return one->is_series != other->is_series ? one->is_series - other->is_series
                                              : text_compare(one->name, other->name);
}

static void declare(struct body_reader *reader, struct declared model)
{
    struct declared *declared = malloc(sizeof *declared);
    if (declared)
        *declared = model;
    struct declared **found =
        declared ? tsearch(declared, &reader->registers, compare_declared) : NULL;
    if (!found) {
        free(declared);
        tokens_fail(&reader->tokens, "there is not enough memory");
        return;
    }
    declared->hidden = *found == declared ? NULL : *found;
    declared->depth = reader->depth;
    declared->older = reader->newest;
    reader->newest = *found = declared;
}

static void forget_from_depth(struct body_reader *reader, unsigned depth)
{
    for (struct declared *gone; (gone = reader->newest) && gone->depth >= depth; free(gone)) {
        reader->newest = gone->older;
        if (gone->hidden)
            *(struct declared **)tfind(gone, &reader->registers, compare_declared) = gone->hidden;
        else
            tdelete(gone, &reader->registers, compare_declared);
    }
}

/* Serves both ".reg .b32 a, b" and ".reg .b32 a, .param .b64 b". */
static void declare_all(struct body_reader *reader, struct text list)
{
    bool is_scalar_register = false;
    unsigned bits = 0;
    for (struct tokens tokens = tokens_of(list, 0); tokens.next.size;) {
        const struct text token = tokens_take(&tokens);
        if (token_is_name(token)) {
            struct declared model = {.name = token, .bits = is_scalar_register ? bits : 0};
            model.is_series =
                tokens_take_if(&tokens, "<") && text_to_number(tokens.next, &model.count);
            declare(reader, model);
        } else if (text_is_one_of(token, " .reg .param .local .shared .v2 .v4 ")) {
            is_scalar_register = text_is(token, ".reg");
        } else if (type_bits(token)) {
            bits = type_bits(token);
        }
    }
}

void body_declare_parameters(struct body_reader *reader, struct text list)
{
    declare_all(reader, list);
}

static const struct declared *find(const struct body_reader *reader, struct text name, bool series)
{
    struct declared **found = tfind(&(struct declared){.name = name, .is_series = series},
                                    &reader->registers, compare_declared);
    return found ? *found : NULL;
}

unsigned body_register_bits(const struct body_reader *reader, struct text name)
{
    struct text stem = name;
    while (stem.size && token_is_number((struct text){stem.start + stem.size - 1, 1}))
        stem.size--;
    int64_t number;
    const struct declared *single = find(reader, name, false);
    const struct declared *series = find(reader, stem, true);
    if (series &&
        text_to_number((struct text){stem.start + stem.size, name.size - stem.size}, &number) &&
        number < series->count && (!single || series->depth > single->depth))
        return series->bits;
    return single ? single->bits : 0;
}

/* ---- Statements ---- */

static int nesting_of(struct text token)
{
    if (token.size != 1)
        return 0;
    return strchr("([{", *token.start) ? 1 : strchr(")]}", *token.start) ? -1 : 0;
}

/* Stops before a closing bracket that it has not opened, or before a mark outside brackets. */
static struct text take_until(struct tokens *tokens, const char *marks)
{
    struct text taken = {tokens->next.start, 0};
    for (long depth = 0; tokens->next.size; taken = text_span(taken, tokens_take(tokens))) {
        const bool is_mark = tokens->next.size == 1 && strchr(marks, *tokens->next.start);
        if ((depth += nesting_of(tokens->next)) < 0 || (is_mark && depth == 0))
            break;
        if (is_mark && *tokens->next.start == ';')
            tokens_fail(tokens, "a bracket is not closed");
    }
    return taken;
}

struct text tokens_take_bracketed(struct tokens *tokens)
{
    const struct text inside = take_until(tokens, "");
    if (!tokens_take(tokens).size)
        tokens_fail(tokens, "a bracket is not closed");
    return inside;
}

struct text tokens_take_list(struct tokens *tokens)
{
    return tokens_take_if(tokens, "(") ? tokens_take_bracketed(tokens) : (struct text){0};
}

/* .loc 1 2 3, function_name label+4, inlined_at 1 2 3 */
static void skip_location(struct tokens *tokens)
{
    do {
        if (tokens_take_if(tokens, "function_name"))
            tokens_take(tokens);
        while (token_is_number(tokens->next) || text_is_one_of(tokens->next, " + inlined_at "))
            tokens_take(tokens);
    } while (tokens_take_if(tokens, ","));
}

static void read_operands(struct tokens *tokens, struct statement *statement)
{
    if (text_is_one_of(tokens->next, " ; } "))
        return;
    do {
        const struct text operand = take_until(tokens, ",;");
        if (!operand.size)
            tokens_fail(tokens, "an operand is missing");
        else if (statement->operand_count == MOST_OPERANDS)
            tokens_fail(tokens, "an instruction has more than 16 operands");
        else
            statement->operands[statement->operand_count++] = operand;
    } while (tokens_take_if(tokens, ","));
}

static void read_instruction(struct tokens *tokens, struct statement *statement)
{
    statement->kind = STATEMENT_INSTRUCTION;
    if (text_is(statement->name, "@")) {
        const struct text first = tokens->next;
        tokens_take_if(tokens, "!");
        if (!token_is_name(tokens->next))
            tokens_fail(tokens, "expected a predicate after @");
        statement->guard = text_span(first, tokens_take(tokens));
        statement->name = tokens->next;
        if (token_is_name(statement->name))
            tokens_take(tokens);
    }
    if (!token_is_name(statement->name))
        tokens_fail(tokens, "expected an instruction");
    read_operands(tokens, statement);
}

static void read_directive(struct body_reader *reader, struct statement *statement)
{
    statement->kind = STATEMENT_DIRECTIVE;
    const struct text rest = take_until(&reader->tokens, ";");
    if (text_is_one_of(statement->name, " .reg .param .local .shared "))
        declare_all(reader, text_span(statement->name, rest));
}

bool body_next(struct body_reader *reader, struct statement *statement)
{
    struct tokens *tokens = &reader->tokens;
    while (tokens_take_if(tokens, ";") || text_is(tokens->next, ".loc"))
        if (tokens_take_if(tokens, ".loc"))
            skip_location(tokens);
    if (!tokens->next.size)
        return tokens_fail(tokens, "a function has no end");

    *statement = (struct statement){.kind = STATEMENT_BRACE, .line = tokens->line};
    const struct text first = statement->name = tokens_take(tokens);
    if (text_is(first, "{")) {
        reader->depth++;
    } else if (text_is(first, "}")) {
        forget_from_depth(reader, reader->depth--);
    } else if (token_is_name(first) && tokens_take_if(tokens, ":")) {
        statement->kind = STATEMENT_LABEL;
    } else {
        if (*first.start == '.')
            read_directive(reader, statement);
        else
            read_instruction(tokens, statement);
        if (!tokens_take_if(tokens, ";") && !tokens->error) {
            tokens_fail(tokens, "a statement has no semicolon");
            tokens->line = statement->line;
        }
    }
    statement->whole = text_span(first, tokens->last);
    return reader->depth && !tokens->error;
}

struct body_reader body_open(struct tokens tokens)
{
    tokens_take(&tokens);
    return (struct body_reader){.tokens = tokens, .depth = 1};
}

void body_close(struct body_reader *reader)
{
    forget_from_depth(reader, 0);
}
