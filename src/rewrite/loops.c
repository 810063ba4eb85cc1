#include "rewrite/loops.h"

#include "rewrite/instructions.h"

static bool is_branch(const struct statement *statement)
{
    struct text name = statement->name;
    return statement->kind == STATEMENT_INSTRUCTION && text_is(name_take_part(&name), "bra");
}

/* A brace is not quiet, so all the labels of a loop are in one scope. */
static bool is_quiet(const struct instruction *instruction)
{
    const struct statement *statement = &instruction->statement;
    /* Some programs poll with a load that goes past the cache. */
    if (instruction->role == ROLE_CHECKED || instruction->role == ROLE_PRIVATE)
        return !instruction->is_ordered && instruction->form != FORM_COPY &&
               !(instruction->form == FORM_LOAD && name_has(statement->name, " .cg .cv "));
    return instruction->role == ROLE_PURE || instruction->role == ROLE_HINT ||
           statement->kind == STATEMENT_LABEL || is_branch(statement) ||
           text_is(statement->name, ".pragma");
}

/* Where the branch leads, or NULL if that is not among the labels. */
static const char *find_target(const struct loops *loops, const struct statement *branch)
{
    for (unsigned index = 0; index < loops->label_count; index++)
        if (text_compare(loops->labels[index], branch->operands[0]) == 0)
            return loops->labels[index].start;
    return NULL;
}

/* Reads up to the next statement that is not quiet. A loop without a checked access is left out. */
static void read_quiet_stretch(struct loops *loops)
{
    const char *last_access = NULL;
    loops->start = loops->end = NULL;
    loops->label_count = 0;
    for (struct instruction instruction; body_next(&loops->reader, &instruction.statement);) {
        const struct statement *statement = &instruction.statement;
        const bool is_label = statement->kind == STATEMENT_LABEL;
        instruction_classify(&instruction, &loops->reader);
        if (!is_quiet(&instruction) || (is_label && loops->label_count == LOOP_LABELS))
            return;
        if (is_label)
            loops->labels[loops->label_count++] = statement->name;
        if (instruction.role == ROLE_CHECKED)
            last_access = statement->whole.start;
        const char *target = is_branch(statement) ? find_target(loops, statement) : NULL;
        if (target && last_access && target < last_access) {
            loops->start = loops->start ? MIN(loops->start, target) : target;
            loops->end = statement->whole.start;
        }
    }
    loops->has_ended = true;
}

bool loops_go_on(struct loops *loops, const struct statement *statement)
{
    const char *here = statement->whole.start;
    while (!loops->has_ended && (!loops->end || loops->end < here))
        read_quiet_stretch(loops);
    return loops->end && loops->start <= here && here < loops->end;
}

bool loops_branches_out(const struct loops *loops, const struct statement *statement)
{
    if (!is_branch(statement))
        return false;
    const char *target = find_target(loops, statement);
    return !target || target < loops->start || target > loops->end;
}
