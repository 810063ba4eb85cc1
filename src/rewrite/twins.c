/*
 * Writes twins. A twin is a copy of a kernel or function with checks around its accesses, and with
 * the view as an extra first parameter. It calls only other twins.
 */
#include "rewrite/analysis.h"
#include "rewrite/writer.h"

#define FUNCTIONS_VIEW ".param .b64 "

/* ---- Calls ---- */

/* `list` is without its brackets. */
static void write_list(struct writer *writer, const char *first, struct text list)
{
    (void)fprintf(writer->to, "(%s%s%.*s)", first, list.size ? ", " : "", TEXT(list));
}

/* .callprototype (results) _ (parameters) directives; */
static void write_prototype(struct writer *writer, const struct statement *prototype)
{
    struct tokens tokens = tokens_of(prototype->whole, 0);
    tokens_take(&tokens);
    tokens_take_list(&tokens);
    const struct text name = tokens_take(&tokens);
    (void)fprintf(writer->to, "\t%.*s ", TEXT(text_span(prototype->whole, name)));
    write_list(writer, FUNCTIONS_VIEW "_", tokens_take_list(&tokens));
    (void)fprintf(writer->to, " %.*s\n", TEXT(text_span(tokens.next, prototype->whole)));
}

static void write_call(struct writer *writer, const struct statement *call)
{
    unsigned operand = call_target_operand(call);
    const struct text target = call->operands[operand++];
    const bool is_indirect = call_is_indirect(call);
    if (!is_indirect && symbol_is_harmless(module_find(writer->module, target))) {
        write_line(writer, "%.*s", TEXT(call->whole));
        return;
    }
    if (is_indirect)
        write_line(writer, "%s%.*s call (%%ferry_found), ferry_ptx_find_twin, (%.*s);",
                   call->guard.size ? "@" : "", TEXT(call->guard), TEXT(target));

    const struct text ahead = {call->whole.start, (size_t)(target.start - call->whole.start)};
    struct tokens arguments = tokens_of(call->operands[operand], 0);
    (void)fprintf(writer->to, "\t%.*s%.*s%s, ", TEXT(ahead),
                  TEXT(is_indirect ? text_of("%ferry_found") : target),
                  is_indirect ? "" : TWIN_SUFFIX);
    write_list(writer, "%ferry_view", tokens_take_list(&arguments));
    if (is_indirect)
        (void)fprintf(writer->to, ", %.*s", TEXT(call->operands[call->operand_count - 1]));
    (void)fputs(";\n", writer->to);
}

/* A pointer always holds the original's address, so it means the same to both versions. */
static void write_twin_finder(struct writer *writer)
{
    (void)fputs(".func (.param .b64 twin) ferry_ptx_find_twin(.param .b64 original)\n{\n",
                writer->to);
    write_line(writer, ".reg .pred %%is; .reg .b64 %%wanted, %%found, %%address;");
    write_line(writer, "ld.param.b64 %%wanted, [original]; mov.b64 %%found, 0;");
    for (const struct use *use = writer->module->any_function.uses; use; use = use->next_of_user)
        write_line(writer,
                   "mov.u64 %%address, %.*s; setp.eq.b64 %%is, %%address, %%wanted; "
                   "@%%is mov.u64 %%found, %.*s" TWIN_SUFFIX ";",
                   TEXT(use->used->name), TEXT(use->used->name));
    write_line(writer, "st.param.b64 [twin], %%found; ret;");
    (void)fputs("}\n\n", writer->to);
}

/* ---- Bodies ---- */

/* A twin that is apart from its module reads that module's constants as global memory. */
static void write_statement(struct writer *writer, const struct statement *statement)
{
    const char *end = statement->whole.start + statement->whole.size;
    for (struct text name = statement->name; writer->is_apart && name.size;) {
        const struct text part = name_take_part(&name);
        if (text_is(part, ".const")) {
            write_line(writer, "%.*s.global%s%.*s", (int)(part.start - statement->whole.start),
                       statement->whole.start,
                       text_starts_with(statement->name, "ld.") ? ".nc" : "",
                       (int)(end - name.start), name.start);
            return;
        }
    }
    write_line(writer, "%.*s", TEXT(statement->whole));
}

static void write_window(struct writer *writer)
{
    struct window *window = &writer->window;
    window_close(window);
    for (unsigned batch = 0; batch <= window->batch_count; batch++) {
        for (const struct step *step = window->steps; step < window->steps + window->count; step++)
            if (step->phase == 2 * batch)
                write_statement(writer, &step->instruction.statement);
        if (batch < window->batch_count)
            checks_write_batch(writer, &window->batches[batch]);
    }
    window_clear(window);
}

static void write_body(struct writer *writer, const struct symbol *function)
{
    struct body_reader reader = symbol_open_body(function);
    /* Before Volta, a lane that held a grant could wait for good behind another that spins. */
    struct loops loops = {.reader = symbol_open_body(function),
                          .has_ended = writer->module->architecture < VOLTA};
    (void)fputs("\n{\n", writer->to);
    pieces_write_prologue(writer, function);
    for (struct instruction instruction; body_next(&reader, &instruction.statement);) {
        const struct statement *statement = &instruction.statement;
        instruction_classify(&instruction, &reader);
        if (instruction.role == ROLE_HINT)
            continue;
        const bool can_move = instruction.role != ROLE_FIXED && instruction.role != ROLE_CALL &&
                              instruction.role != ROLE_MATRIX;
        if (!can_move || writer->window.count == WINDOW_STEPS)
            write_window(writer);
        const bool is_in_loop = writer->may_hold;
        if (is_in_loop && loops_branches_out(&loops, statement))
            checks_write_way_out(writer, statement);
        if (can_move)
            window_add(&writer->window, &instruction, &reader);
        else if (instruction.role == ROLE_MATRIX)
            checks_write_matrix(writer, &instruction);
        else if (instruction.role == ROLE_CALL)
            write_call(writer, statement);
        else if (text_is(statement->name, ".callprototype"))
            write_prototype(writer, statement);
        else if (statement->kind == STATEMENT_LABEL)
            (void)fprintf(writer->to, "%.*s\n", TEXT(statement->whole));
        else
            write_statement(writer, statement);
        writer->may_hold = loops_go_on(&loops, statement);
        if (is_in_loop && !writer->may_hold)
            checks_write_way_out(writer, NULL);
    }
    write_window(writer);
    (void)fputs("}\n\n", writer->to);
    writer->is_out_of_memory |= reader.tokens.error || loops.reader.tokens.error;
    body_close(&loops.reader);
    body_close(&reader);
}

/* ---- Headings ---- */

static bool has_directive(const struct symbol *kernel, const char *list)
{
    for (struct tokens tokens = tokens_of(kernel->directives, 0); tokens.next.size;)
        if (text_is_one_of(tokens_take(&tokens), list))
            return true;
    return false;
}

/* Without a limit, the checks' registers might rule out a block size that the original allows. */
static void write_register_limit(struct writer *writer, const struct symbol *kernel)
{
    const unsigned asked = writer->registers;
    if (!has_directive(kernel, asked ? " .maxnreg " : " .maxnreg .maxntid .reqntid "))
        (void)fprintf(writer->to, " .maxnreg %u", asked ? asked : REWRITE_REGISTERS_FOR_ANY_BLOCK);
}

static void write_heading(struct writer *writer, const struct symbol *function)
{
    char view[64] = FUNCTIONS_VIEW VIEW_PARAMETER;
    const bool is_kernel = function->kind == SYMBOL_KERNEL;
    if (is_kernel)
        (void)snprintf(view, sizeof view, ".param .align 8 .b8 " VIEW_PARAMETER "[%zu]",
                       round_up(writer->view_end, REWRITE_VIEW_UNIT));
    if (is_kernel || writer->module->is_relocatable)
        (void)fprintf(writer->to, "%.*s ", TEXT(function->linkage));
    (void)fputs(is_kernel ? ".entry " : ".func ", writer->to);
    if (function->results.size)
        (void)fprintf(writer->to, "(%.*s) ", TEXT(function->results));
    (void)fprintf(writer->to, "%.*s" TWIN_SUFFIX, TEXT(function->name));
    write_list(writer, view, function->parameters);
    (void)fprintf(writer->to, " %.*s", TEXT(function->directives));
    /* A function in another file is compiled without knowing its callers' limits. */
    if (is_kernel && !writer->module->is_relocatable)
        write_register_limit(writer, function);
}

static bool gets_twin(const struct symbol *symbol)
{
    return symbol->is_visited && symbol->kind <= SYMBOL_FUNCTION && !symbol_is_harmless(symbol);
}

void twins_write(struct writer *writer)
{
    const struct symbol *symbols = writer->module->symbols;
    writer->window.registers =
        writer->registers ? writer->registers : REWRITE_REGISTERS_FOR_ANY_BLOCK;
    pieces_write_support(writer);
    for (const struct symbol *symbol = symbols; symbol; symbol = symbol->next) {
        if (gets_twin(symbol) && symbol->kind == SYMBOL_FUNCTION) {
            write_heading(writer, symbol);
            (void)fputs(";\n\n", writer->to);
        }
    }
    if (writer->module->any_function.is_visited)
        write_twin_finder(writer);
    for (const struct symbol *symbol = symbols; symbol; symbol = symbol->next) {
        if (gets_twin(symbol) && symbol_has_body(symbol)) {
            write_heading(writer, symbol);
            write_body(writer, symbol);
        }
    }
}
