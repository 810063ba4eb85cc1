/* Copies the code of protocol.cu into twins, and declares the registers that it uses. */
#include "rewrite/protocol.h"
#include "rewrite/stash.h"
#include "rewrite/writer.h"

#include <ferry/detail/table.h>

#include <stdarg.h>

void write_line(struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputc('\t', writer->to);
    (void)vfprintf(writer->to, format, arguments);
    (void)fputc('\n', writer->to);
    va_end(arguments);
}

bool pieces_open(struct writer *writer)
{
    const bool is_old = writer->module->architecture < VOLTA;
    return module_read(&writer->protocol,
                       text_of((const char *)(is_old ? protocol_before_volta : protocol_ptx)));
}

/* It leaves out nvcc's pragmas, which older versions of PTX do not have. */
static void copy_body(struct writer *writer, const struct symbol *function, bool is_piece)
{
    struct body_reader reader = symbol_open_body(function);
    for (struct statement statement; body_next(&reader, &statement);)
        if (!text_is_one_of(statement.name, is_piece ? " .pragma ret " : " .pragma "))
            (void)fprintf(writer->to, is_piece ? " %.*s" : "\t%.*s\n", TEXT(statement.whole));
    writer->is_out_of_memory |= reader.tokens.error != NULL;
    body_close(&reader);
}

static void copy_function(struct writer *writer, const char *name)
{
    const struct symbol *function = module_find(&writer->protocol, text_of(name));
    (void)fputs("\n.func ", writer->to);
    if (function->results.size)
        (void)fprintf(writer->to, "(%.*s) ", TEXT(function->results));
    (void)fprintf(writer->to, "%s(%.*s)\n{\n", name, TEXT(function->parameters));
    copy_body(writer, function, false);
    (void)fputs("}\n\n", writer->to);
}

void pieces_write_support(struct writer *writer)
{
    copy_function(writer, "ferry_ptx_next_turn");
    copy_function(writer, "ferry_ptx_surrender_held");

    const struct symbol *user = writer->module->symbols;
    while (user && !(user->is_visited && user->has_matrices))
        user = user->next;
    const struct symbol *stages = module_find(&writer->protocol, text_of("ferry_ptx_stages"));
    if (user)
        (void)fprintf(writer->to, "%.*s\n\n", TEXT(text_span(stages->space, stages->whole)));
}

void pieces_paste(struct writer *writer, const char *name)
{
    (void)fprintf(writer->to, "\t{ /* %s */", name);
    copy_body(writer, module_find(&writer->protocol, text_of(name)), true);
    (void)fputs(" }\n", writer->to);
}

/* Before Volta, only a copy of a kernel's parameter has a generic address. */
static void write_kernels_view(struct writer *writer)
{
    if (writer->module->architecture >= VOLTA) {
        write_line(writer, "cvta.param.u64 %%ferry_view, " VIEW_PARAMETER ";");
        return;
    }
    write_line(writer, ".local .align 8 .b8 ferry_ptx_copy[%zu];", writer->view_end);
    for (size_t at = 0; at < writer->view_end; at += sizeof(uint64_t))
        write_line(writer,
                   "ld.param.b64 %%ferry_view, [" VIEW_PARAMETER "+%zu]; "
                   "st.local.b64 [ferry_ptx_copy+%zu], %%ferry_view;",
                   at, at);
    write_line(writer, "cvta.local.u64 %%ferry_view, ferry_ptx_copy;");
}

void pieces_write_prologue(struct writer *writer, const struct symbol *function)
{
#define FIELD(name) #name, offsetof(ferry_view, name), 8 * sizeof((ferry_view){0}.name)
    static const struct field {
        const char *name;
        size_t offset, bits;
    } fields[] = {{FIELD(frames)},     {FIELD(leases)},      {FIELD(first_block)},
                  {FIELD(blocks)},     {FIELD(block_shift)}, {FIELD(block_size)},
                  {FIELD(block_mask)}, {FIELD(arena_blocks)}};
    const bool is_kernel = function->kind == SYMBOL_KERNEL;
    const char *space = is_kernel ? ".param" : "";
    const char *view = is_kernel ? VIEW_PARAMETER : "%ferry_view";
    write_line(writer, ".reg .pred %%ferry_hit, %%ferry_done, %%ferry_now, %%ferry_holds;");
    write_line(writer, ".reg .b32 %%ferry_bias, %%ferry_lack, %%ferry_held;");
    write_line(writer, ".local .align 16 .b8 ferry_ptx_held[%d];", PROTOCOL_HELD_BYTES);
    write_line(writer, "mov.u32 %%ferry_held, ferry_ptx_held; setp.ne.b32 %%ferry_holds, 0, 0;");
    write_line(writer, ".reg .b32 %%ferry_size, %%ferry_used, %%ferry_access, %%ferry_lanes, "
                       "%%ferry_from, %%ferry_count, %%ferry_grant, %%ferry_polls, %%ferry_spare;");
    write_line(writer, ".reg .b64 %%ferry_view, %%ferry_first, %%ferry_found, %%ferry_at<%d>;",
               BATCH_GROUPS);
    stash_write_declaration(writer);
    if (is_kernel)
        write_kernels_view(writer);
    else
        write_line(writer, "ld.param.b64 %%ferry_view, [" VIEW_PARAMETER "];");
    for (const struct field *field = fields; field < fields + LENGTH(fields); field++)
        write_line(writer, ".reg .b%zu %%ferry_%s; ld%s.b%zu %%ferry_%s, [%s+%zu];", field->bits,
                   field->name, space, field->bits, field->name, view, field->offset);
    pieces_paste(writer, "ferry_ptx_prepare");

    /* A register with a variable's name can stand wherever that does. */
    for (const struct use *use = function->uses; writer->is_apart && use; use = use->next_of_user)
        if (use->used->kind == SYMBOL_VARIABLE)
            write_line(writer, ".reg .b64 %.*s; ld%s.b64 %.*s, [%s+%zu];", TEXT(use->used->name),
                       space, TEXT(use->used->name), view, use->used->slot);
}
