#include "rewrite/stash.h"

#define SLOT_BYTES 8

void stash_write_declaration(struct writer *writer)
{
    write_line(writer,
               ".local .align %d .b8 ferry_ptx_stash[%d]; .reg .b64 %%ferry_stash, %%ferry_zero;",
               SLOT_BYTES, STASH_SLOTS * SLOT_BYTES);
}

static void write_move(struct writer *writer, const struct stash *stash, unsigned index,
                       bool is_store)
{
    const struct slot *slot = &stash->slots[index];
    if (is_store)
        write_line(writer, "st.local.b%u [%%ferry_stash+%u], %.*s;", slot->bits, index * SLOT_BYTES,
                   TEXT(slot->name));
    else
        write_line(writer, "ld.local.b%u %.*s, [%%ferry_stash+%u];", slot->bits, TEXT(slot->name),
                   index * SLOT_BYTES);
}

static void add_slots(struct writer *writer, struct stash *stash, const struct names *names,
                      struct text except, bool have_values)
{
    for (unsigned index = 0; index < names->count && stash->count < STASH_SLOTS; index++) {
        const struct slot slot = {names->all[index], names->bits[index]};
        unsigned found = 0;
        while (found < stash->count && text_compare(stash->slots[found].name, slot.name) != 0)
            found++;
        if (found < stash->count || text_compare(slot.name, except) == 0 || slot.bits < 16 ||
            slot.bits > 8 * SLOT_BYTES)
            continue;
        stash->slots[stash->count++] = slot;
        if (have_values)
            write_move(writer, stash, found, true);
    }
}

/* A step with too many names may write any register, so this also holds for an empty name. */
static bool may_write(const struct batch *batch, struct text name)
{
    for (const struct group *group = batch->groups; group < batch->groups + batch->count; group++)
        for (const struct step *step = group->first; step; step = step->next_in_group)
            if (step->has_too_many_names || names_have(&step->written, name))
                return true;
    return false;
}

void stash_open(struct writer *writer, struct stash *stash, const struct batch *batch)
{
    const struct text none = {0};
    stash->count = 0;
    if (may_write(batch, none))
        return;
    /* The assembler cannot tell that this adds 0, so it cannot turn the stash into registers. */
    write_line(writer,
               "and.b32 %%ferry_spare, %%ferry_block_size, %%ferry_block_mask; "
               "cvt.u64.u32 %%ferry_zero, %%ferry_spare; mov.u64 %%ferry_stash, ferry_ptx_stash; "
               "add.s64 %%ferry_stash, %%ferry_stash, %%ferry_zero;");
    for (const struct group *group = batch->groups; group < batch->groups + batch->count; group++) {
        /* The assembler can often work an address out again, unless it seems to have changed. */
        const struct text base = group->first->instruction.base;
        const struct text spared = may_write(batch, base) ? none : base;
        for (const struct step *step = group->first; step; step = step->next_in_group) {
            add_slots(writer, stash, &step->read, spared, true);
            add_slots(writer, stash, &step->written, none, step->instruction.statement.guard.size);
        }
    }
}

static void write_moves(struct writer *writer, const struct stash *stash, const struct names *names,
                        bool is_store)
{
    for (unsigned index = 0; index < stash->count; index++)
        if (!names || names_have(names, stash->slots[index].name))
            write_move(writer, stash, index, is_store);
}

void stash_load(struct writer *writer, const struct stash *stash, const struct names *names)
{
    write_moves(writer, stash, names, false);
}

void stash_store(struct writer *writer, const struct stash *stash, const struct names *names)
{
    write_moves(writer, stash, names, true);
}

void stash_close(struct writer *writer, const struct stash *stash)
{
    write_moves(writer, stash, NULL, false);
}
