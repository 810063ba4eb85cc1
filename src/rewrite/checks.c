/*
 * Writes the code around a batch of accesses:
 *
 *     look up each group, with no branch
 *     if every lane has hit:  make the accesses
 *     else, for each group:   while any lane has a turn to take, make the accesses of that turn
 *
 * A turn is one grant. There is a second if the group lies in two blocks, or has to wait for a
 * slot.
 */
#include "rewrite/protocol.h"
#include "rewrite/stash.h"
#include "rewrite/writer.h"

#include <ferry/detail/table.h>

#include <inttypes.h>
#include <stdarg.h>

#define VOLTA 70

void write_line(struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputc('\t', writer->to);
    (void)vfprintf(writer->to, format, arguments);
    (void)fputc('\n', writer->to);
    va_end(arguments);
}

/* ---- The protocol ---- */

bool checks_open(struct writer *writer)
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

void checks_write_support(struct writer *writer)
{
    const struct symbol *function = module_find(&writer->protocol, text_of("ferry_ptx_next_turn"));
    (void)fprintf(writer->to, "\n.func (%.*s) %.*s(%.*s)\n{\n", TEXT(function->results),
                  TEXT(function->name), TEXT(function->parameters));
    copy_body(writer, function, false);
    (void)fputs("}\n\n", writer->to);

    const struct symbol *user = writer->module->symbols;
    while (user && !(user->is_visited && user->has_matrices))
        user = user->next;
    const struct symbol *stages = module_find(&writer->protocol, text_of("ferry_ptx_stages"));
    if (user)
        (void)fprintf(writer->to, "%.*s\n\n", TEXT(text_span(stages->space, stages->whole)));
}

static void paste_piece(struct writer *writer, const char *name)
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

void checks_write_prologue(struct writer *writer, const struct symbol *function)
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
    write_line(writer, ".reg .pred %%ferry_hit, %%ferry_done, %%ferry_now;");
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

    /* A register with a variable's name can stand wherever that does. */
    for (const struct use *use = function->uses; writer->is_apart && use; use = use->next_of_user)
        if (use->used->kind == SYMBOL_VARIABLE)
            write_line(writer, ".reg .b64 %.*s; ld%s.b64 %.*s, [%s+%zu];", TEXT(use->used->name),
                       space, TEXT(use->used->name), view, use->used->slot);
}

/* ---- Accesses ---- */

/* The L1 cache may hold a frame's previous contents, so a load goes past it, as FERRY_LOAD does. */
static void write_load_name(struct writer *writer, const struct instruction *load)
{
    struct text name = load->statement.name;
    name_take_part(&name);
    (void)fputs(load->is_ordered || name_has(name, " .cv ") ? "ld" : "ld.cg", writer->to);
    while (name.size) {
        const struct text part = name_take_part(&name);
        if (text_is_one_of(part, " .cta .cluster "))
            (void)fputs(".gpu", writer->to);
        else if (!text_is_one_of(part, " .weak .nc .ca .cg .cs .lu ") &&
                 !text_starts_with(part, ".L1::") && !text_starts_with(part, ".L2::evict"))
            (void)fprintf(writer->to, "%.*s", TEXT(part));
    }
}

static void write_access(struct writer *writer, const struct instruction *access, struct text guard,
                         const char *address, int64_t offset)
{
    const struct statement *statement = &access->statement;
    (void)fprintf(writer->to, guard.size ? "\t@%.*s " : "\t%.*s", TEXT(guard));
    if (access->form == FORM_LOAD && access->role == ROLE_CHECKED)
        write_load_name(writer, access);
    else
        (void)fprintf(writer->to, "%.*s", TEXT(statement->name));
    for (unsigned index = 0; index < statement->operand_count; index++) {
        (void)fputs(index ? ", " : " ", writer->to);
        if (index == access->address_operand)
            (void)fprintf(writer->to, "[%s+%" PRId64 "]", address, offset);
        else
            (void)fprintf(writer->to, "%.*s", TEXT(statement->operands[index]));
    }
    (void)fputs(";\n", writer->to);
}

/* A lane that will access nothing may have any address. It gets null, which is not Ferry's. */
static void write_null_unless_used(struct writer *writer, const struct step *step)
{
    const struct instruction *access = &step->instruction;
    if (access->statement.guard.size) {
        write_line(writer, "setp.eq.and.b32 %%ferry_now, 0, 0, %.*s;",
                   TEXT(access->statement.guard));
        write_line(writer, "selp.b64 %%ferry_first, %%ferry_first, 0, %%ferry_now;");
    }
    if (!access->copied.size)
        return;
    if (step->copied_bits == 1 || text_starts_with(access->copied, "!"))
        write_line(writer, "setp.eq.and.b32 %%ferry_now, 0, 0, %.*s;", TEXT(access->copied));
    else
        write_line(writer, "setp.eq.b32 %%ferry_now, %.*s, 0;", TEXT(access->copied));
    write_line(writer, "selp.b64 %%ferry_first, 0, %%ferry_first, %%ferry_now;");
}

/* Fills in the registers that both pieces read. */
static void write_range(struct writer *writer, const struct group *group)
{
    const struct text base = group->first->instruction.base;
    bool writes = false;
    for (const struct step *step = group->first; step; step = step->next_in_group)
        writes |= step->instruction.form == FORM_STORE || step->instruction.form == FORM_ATOMIC;
    write_line(writer,
               "add.s64 %%ferry_first, %.*s, %" PRId64 "; mov.b32 %%ferry_size, %" PRId64
               "; mov.b32 %%ferry_access, %d;",
               TEXT(base), group->start, group->end - group->start,
               writes ? FERRY_WRITE : FERRY_READ);
    write_null_unless_used(writer, group->first);
}

/* ---- Hits ---- */

static void write_look_up(struct writer *writer, const struct group *group, unsigned number)
{
    write_range(writer, group);
    /* An access is aligned to its size, so its first byte speaks for it. */
    if (!group->first->next_in_group)
        write_line(writer, "mov.b32 %%ferry_size, 1;");
    paste_piece(writer, "ferry_ptx_look_up");
    write_line(writer, "mov.b64 %%ferry_at%u, %%ferry_found;", number);
}

/* For the accesses that cannot go past that cache. Acquiring empties it. */
static void write_emptying_of_l1(struct writer *writer)
{
    write_line(writer, "ld.acquire.gpu.global.b32 %%ferry_spare, [%%ferry_leases];");
}

static void write_hits(struct writer *writer, const struct batch *batch)
{
    bool l1_is_fresh = false;
    for (unsigned number = 0; number < batch->count; number++) {
        const struct group *group = &batch->groups[number];
        char address[32];
        (void)snprintf(address, sizeof address, "%%ferry_at%u", number);
        for (const struct step *step = group->first; step; step = step->next_in_group) {
            const struct instruction *access = &step->instruction;
            if (access->form == FORM_COPY && name_has(access->statement.name, " .ca ") &&
                !l1_is_fresh) {
                write_emptying_of_l1(writer);
                l1_is_fresh = true;
            }
            write_access(writer, access, access->statement.guard, address,
                         access->offset - group->start);
        }
    }
}

/* ---- Turns ---- */

static void write_access_in_turn(struct writer *writer, const struct instruction *access,
                                 int64_t offset)
{
    const struct text guard = access->statement.guard;
    write_line(writer,
               "sub.u32 %%ferry_spare, %" PRId64 ", %%ferry_from; "
               "setp.lt%s.u32 %%ferry_now, %%ferry_spare, %%ferry_count%s%.*s;",
               offset, guard.size ? ".and" : "", guard.size ? ", " : "", TEXT(guard));
    write_access(writer, access, text_of("%ferry_now"), "%ferry_found", offset);
    /* The extra group that this commits can only make the kernel's own waits cover more. */
    if (access->form == FORM_COPY)
        write_line(writer, "cp.async.wait_all;");
}

static void write_turns(struct writer *writer, const struct stash *stash, const struct group *group)
{
    const unsigned label = writer->labels++;
    unsigned used = 0;
    bool only_loads = true;
    stash_load(writer, stash, &group->first->read);
    write_range(writer, group);
    for (const struct step *step = group->first; step; step = step->next_in_group) {
        used += step->instruction.size;
        only_loads &= step->instruction.form == FORM_LOAD && !step->instruction.is_ordered;
    }
    if (only_loads)
        write_line(writer, "or.b32 %%ferry_access, %%ferry_access, %u;", PROTOCOL_ONLY_LOADS);
    write_line(writer,
               "mov.b32 %%ferry_used, %u; mov.b32 %%ferry_from, 0; mov.b32 %%ferry_count, 0; "
               "mov.b32 %%ferry_grant, 0; mov.b32 %%ferry_polls, 0;",
               used);
    (void)fprintf(writer->to, "$ferry_turn_%u:\n", label);
    write_line(writer, ".pragma \"nounroll\";");
    paste_piece(writer, "ferry_ptx_take_turn");
    write_line(writer, "@%%ferry_done bra $ferry_done_%u;", label);
    /* No result is stored until all the accesses have started, so that they overlap. */
    for (const struct step *step = group->first; step; step = step->next_in_group) {
        stash_load(writer, stash, &step->read);
        stash_load(writer, stash, &step->written);
    }
    for (const struct step *step = group->first; step; step = step->next_in_group)
        write_access_in_turn(writer, &step->instruction, step->instruction.offset - group->start);
    for (const struct step *step = group->first; step; step = step->next_in_group)
        stash_store(writer, stash, &step->written);
    write_line(writer, "bra $ferry_turn_%u;", label);
    (void)fprintf(writer->to, "$ferry_done_%u:\n", label);
}

/* The lanes decide together, so a warp that came in step is still in step afterwards. */
void checks_write_batch(struct writer *writer, const struct batch *batch)
{
    const unsigned label = writer->labels++;
    write_line(writer, "setp.eq.b32 %%ferry_hit, 0, 0;");
    for (unsigned number = 0; number < batch->count; number++)
        write_look_up(writer, &batch->groups[number], number);
    write_line(writer, "activemask.b32 %%ferry_lanes;");
    write_line(writer, "vote.sync.all.pred %%ferry_hit, %%ferry_hit, %%ferry_lanes;");
    write_line(writer, "@!%%ferry_hit bra $ferry_miss_%u;", label);
    write_hits(writer, batch);
    write_line(writer, "bra $ferry_next_%u;", label);
    (void)fprintf(writer->to, "$ferry_miss_%u:\n", label);
    struct stash stash;
    stash_open(writer, &stash, batch);
    for (unsigned number = 0; number < batch->count; number++)
        write_turns(writer, &stash, &batch->groups[number]);
    stash_close(writer, &stash);
    (void)fprintf(writer->to, "$ferry_next_%u:\n", label);
}

/* ---- Matrices ---- */

/* Sets the range, and %ferry_at0 to the distance between rows. */
static void write_matrix_range(struct writer *writer, const struct instruction *access)
{
    const unsigned row_size = access->size / access->rows;
    write_line(writer, "add.s64 %%ferry_first, %.*s, %" PRId64 "; mov.b32 %%ferry_access, %d;",
               TEXT(access->base), access->offset, access->has_result ? FERRY_READ : FERRY_WRITE);
    if (access->statement.operand_count > 2)
        write_line(writer,
                   "mul.wide.s32 %%ferry_at0, %.*s, %u; shr.s64 %%ferry_at0, %%ferry_at0, 3;",
                   TEXT(access->statement.operands[2]), access->element_bits);
    else
        write_line(writer, "mov.b64 %%ferry_at0, %u;", row_size);
    /* Rows that go backwards, or very far, get a size that is larger than any block. */
    write_line(
        writer,
        "min.u64 %%ferry_at1, %%ferry_at0, 0x1000000; cvt.u32.u64 %%ferry_size, %%ferry_at1; "
        "mad.lo.u32 %%ferry_size, %%ferry_size, %u, %u;",
        access->rows - 1, row_size);
}

/* A warp's lanes all give the same address. */
void checks_write_matrix(struct writer *writer, const struct instruction *access)
{
    const unsigned label = writer->labels++;
    const struct text guard = access->statement.guard;
    if (guard.size)
        write_line(writer,
                   "setp.eq.and.b32 %%ferry_now, 0, 0, %.*s; @!%%ferry_now bra $ferry_next_%u;",
                   TEXT(guard), label);
    write_matrix_range(writer, access);
    write_line(writer, "setp.eq.b32 %%ferry_hit, 0, 0;");
    paste_piece(writer, "ferry_ptx_look_up");
    write_line(writer, "vote.sync.all.pred %%ferry_hit, %%ferry_hit, -1;");
    write_line(writer, "@!%%ferry_hit bra $ferry_miss_%u;", label);
    if (access->has_result)
        write_emptying_of_l1(writer);
    write_access(writer, access, (struct text){0}, "%ferry_found", 0);
    write_line(writer, "bra $ferry_next_%u;", label);

    /* In a stage the rows lie side by side, as they do when no stride is given. */
    struct instruction staged = *access;
    staged.statement.operand_count = MIN(staged.statement.operand_count, 2);
    (void)fprintf(writer->to, "$ferry_miss_%u:\n", label);
    write_line(writer, "mov.b32 %%ferry_size, %u; mov.b32 %%ferry_used, %u;", access->size,
               access->size / access->rows);
    paste_piece(writer, "ferry_ptx_take_stage");
    write_access(writer, &staged, (struct text){0}, "%ferry_found", 0);
    paste_piece(writer, "ferry_ptx_leave_stage");
    (void)fprintf(writer->to, "$ferry_next_%u:\n", label);
}
