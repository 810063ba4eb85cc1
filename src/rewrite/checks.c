/*
 * Writes the code around a batch of accesses:
 *
 *     look up each group, with no branch
 *     if every lane has hit:  make the accesses, past the L1 cache unless the leases are settled
 *     else, in a quiet loop:  look again, among the grants that the thread holds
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

/* ---- Accesses ---- */

/* Unless a frame is known to have stayed, the L1 cache may hold its previous contents. */
enum cache {
    THROUGH_L1,
    PAST_L1
};

static bool is_cache_hint(struct text part)
{
    return text_is_one_of(part, " .weak .nc .ca .cg .cs .lu ") || text_starts_with(part, ".L1::") ||
           text_starts_with(part, ".L2::evict");
}

/* Even a load of unchanging data loses that promise, or it might be moved out of its grant. */
static void write_load_name(struct writer *writer, const struct instruction *load, enum cache cache)
{
    struct text name = load->statement.name;
    name_take_part(&name);
    const bool is_as_given = cache == THROUGH_L1 && !load->is_ordered;
    const bool needs_cg = cache == PAST_L1 && !load->is_ordered && !name_has(name, " .cv ");
    (void)fputs(needs_cg ? "ld.cg" : "ld", writer->to);
    while (name.size) {
        const struct text part = name_take_part(&name);
        if (text_is_one_of(part, " .cta .cluster "))
            (void)fputs(".gpu", writer->to);
        else if (is_as_given ? !text_is(part, ".nc") : !is_cache_hint(part))
            (void)fprintf(writer->to, "%.*s", TEXT(part));
    }
}

static void write_access(struct writer *writer, const struct instruction *access, struct text guard,
                         const char *address, int64_t offset, enum cache cache)
{
    const struct statement *statement = &access->statement;
    (void)fprintf(writer->to, guard.size ? "\t@%.*s " : "\t%.*s", TEXT(guard));
    if (access->form == FORM_LOAD && access->role == ROLE_CHECKED)
        write_load_name(writer, access, cache);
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

static void write_bytes_used(struct writer *writer, const struct group *group)
{
    unsigned used = 0;
    for (const struct step *step = group->first; step; step = step->next_in_group)
        used += step->instruction.size;
    write_line(writer,
               "popc.b32 %%ferry_used, %%ferry_lanes; mul.lo.u32 %%ferry_used, %%ferry_used, %u;",
               used);
}

static void write_look_ups(struct writer *writer, const struct batch *batch, bool among_held)
{
    write_line(writer, "mov.b32 %%ferry_lack, 0;");
    for (unsigned number = 0; number < batch->count; number++) {
        const struct group *group = &batch->groups[number];
        write_range(writer, group);
        /* An access is aligned to its size, so its first byte speaks for it. */
        if (!group->first->next_in_group)
            write_line(writer, "mov.b32 %%ferry_size, 1;");
        if (among_held)
            write_bytes_used(writer, group);
        pieces_paste(writer, among_held ? "ferry_ptx_look_again" : "ferry_ptx_look_up");
        write_line(writer, "mov.b64 %%ferry_at%u, %%ferry_found;", number);
    }
}

/* The lanes decide together, so a warp that came in step is still in step afterwards. */
static void write_vote(struct writer *writer, enum cache cache)
{
    write_line(
        writer,
        "and.b32 %%ferry_spare, %%ferry_lack, %#x; setp.eq.b32 %%ferry_hit, %%ferry_spare, 0;",
        cache == PAST_L1 ? ~FERRY_LEASE_UNSETTLED : ~0U);
    write_line(writer, "vote.sync.all.pred %%ferry_hit, %%ferry_hit, %%ferry_lanes;");
}

static bool is_copy_through_l1(const struct instruction *access)
{
    return access->form == FORM_COPY && name_has(access->statement.name, " .ca ");
}

static bool can_use_l1(const struct batch *batch)
{
    for (const struct group *group = batch->groups; group < batch->groups + batch->count; group++)
        for (const struct step *step = group->first; step; step = step->next_in_group)
            if ((step->instruction.form == FORM_LOAD && !step->instruction.is_ordered) ||
                is_copy_through_l1(&step->instruction))
                return true;
    return false;
}

/* For the accesses that cannot go past that cache. Acquiring empties it. */
static void write_emptying_of_l1(struct writer *writer)
{
    write_line(writer, "ld.acquire.gpu.global.b32 %%ferry_spare, [%%ferry_leases];");
}

static void write_hits(struct writer *writer, const struct batch *batch, enum cache cache)
{
    bool l1_is_fresh = cache == THROUGH_L1;
    for (unsigned number = 0; number < batch->count; number++) {
        const struct group *group = &batch->groups[number];
        char address[32];
        (void)snprintf(address, sizeof address, "%%ferry_at%u", number);
        for (const struct step *step = group->first; step; step = step->next_in_group) {
            const struct instruction *access = &step->instruction;
            if (is_copy_through_l1(access) && !l1_is_fresh) {
                write_emptying_of_l1(writer);
                l1_is_fresh = true;
            }
            write_access(writer, access, access->statement.guard, address,
                         access->offset - group->start, cache);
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
    write_access(writer, access, text_of("%ferry_now"), "%ferry_found", offset, PAST_L1);
    /* The extra group that this commits can only make the kernel's own waits cover more. */
    if (access->form == FORM_COPY)
        write_line(writer, "cp.async.wait_all;");
}

static void write_turns(struct writer *writer, const struct stash *stash, const struct group *group)
{
    const unsigned label = writer->labels++;
    bool only_loads = true;
    stash_load(writer, stash, &group->first->read);
    write_range(writer, group);
    write_bytes_used(writer, group);
    for (const struct step *step = group->first; step; step = step->next_in_group)
        only_loads &= step->instruction.form == FORM_LOAD && !step->instruction.is_ordered;
    if (only_loads)
        write_line(writer, "or.b32 %%ferry_access, %%ferry_access, %u;", PROTOCOL_ONLY_LOADS);
    if (writer->may_hold)
        write_line(writer, "add.u32 %%ferry_access, %%ferry_access, %u;", PROTOCOL_MAY_HOLD);
    write_line(writer, "mov.b32 %%ferry_from, 0; mov.b32 %%ferry_count, 0; "
                       "mov.b32 %%ferry_grant, 0; mov.b32 %%ferry_polls, 0;");
    (void)fprintf(writer->to, "$ferry_turn_%u:\n", label);
    write_line(writer, ".pragma \"nounroll\";");
    pieces_paste(writer, "ferry_ptx_take_turn");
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

/* ---- Batches ---- */

/* Goes on to the label `next` if it has made the accesses. */
static void write_try(struct writer *writer, const struct batch *batch, enum cache cache,
                      unsigned next)
{
    const unsigned label = writer->labels++;
    write_vote(writer, cache);
    write_line(writer, "@!%%ferry_hit bra $ferry_miss_%u;", label);
    write_hits(writer, batch, cache);
    write_line(writer, "bra $ferry_next_%u;", next);
    (void)fprintf(writer->to, "$ferry_miss_%u:\n", label);
}

static void write_look(struct writer *writer, const struct batch *batch, bool among_held,
                       unsigned next)
{
    write_look_ups(writer, batch, among_held);
    if (!writer->module->shuns_l1 && can_use_l1(batch))
        write_try(writer, batch, THROUGH_L1, next);
    write_try(writer, batch, PAST_L1, next);
}

void checks_write_batch(struct writer *writer, const struct batch *batch)
{
    const unsigned label = writer->labels++;
    write_line(writer, "activemask.b32 %%ferry_lanes;");
    write_look(writer, batch, false, label);
    if (writer->may_hold) {
        write_line(writer, "@%%ferry_holds bra $ferry_holds_%u;", label);
        pieces_paste(writer, "ferry_ptx_start_holding");
        (void)fprintf(writer->to, "$ferry_holds_%u:\n", label);
        write_line(writer, "setp.eq.b32 %%ferry_holds, 0, 0;");
        write_look(writer, batch, true, label);
    }
    struct stash stash;
    stash_open(writer, &stash, batch);
    for (unsigned number = 0; number < batch->count; number++)
        write_turns(writer, &stash, &batch->groups[number]);
    stash_close(writer, &stash);
    (void)fprintf(writer->to, "$ferry_next_%u:\n", label);
}

void checks_write_way_out(struct writer *writer, const struct statement *branch)
{
    const unsigned label = writer->labels++;
    if (branch && branch->guard.size)
        write_line(writer,
                   "setp.eq.and.b32 %%ferry_now, 0, 0, %.*s; @!%%ferry_now bra $ferry_next_%u;",
                   TEXT(branch->guard), label);
    write_line(writer, "@!%%ferry_holds bra $ferry_next_%u;", label);
    pieces_paste(writer, "ferry_ptx_let_go");
    write_line(writer, "setp.ne.b32 %%ferry_holds, 0, 0;");
    if (branch)
        write_line(writer, "bra %.*s;", TEXT(branch->operands[0]));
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
    write_line(writer, "mov.b32 %%ferry_lack, 0; mov.b32 %%ferry_lanes, -1;");
    pieces_paste(writer, "ferry_ptx_look_up");
    write_vote(writer, PAST_L1);
    write_line(writer, "@!%%ferry_hit bra $ferry_miss_%u;", label);
    if (access->has_result)
        write_emptying_of_l1(writer);
    write_access(writer, access, (struct text){0}, "%ferry_found", 0, PAST_L1);
    write_line(writer, "bra $ferry_next_%u;", label);

    /* In a stage the rows lie side by side, as they do when no stride is given. */
    struct instruction staged = *access;
    staged.statement.operand_count = MIN(staged.statement.operand_count, 2);
    (void)fprintf(writer->to, "$ferry_miss_%u:\n", label);
    write_line(writer, "mov.b32 %%ferry_size, %u; mov.b32 %%ferry_used, %u;", access->size,
               access->size / access->rows);
    pieces_paste(writer, "ferry_ptx_take_stage");
    write_access(writer, &staged, (struct text){0}, "%ferry_found", 0, PAST_L1);
    pieces_paste(writer, "ferry_ptx_leave_stage");
    (void)fprintf(writer->to, "$ferry_next_%u:\n", label);
}
