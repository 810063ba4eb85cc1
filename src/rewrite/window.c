#include "rewrite/window.h"

#include <string.h>

/* A batch's addresses and results are all live at once, so its size follows the registers. */
#define RESULT_EIGHTHS 3
#define REGISTERS_PER_GROUP 4
#define REGISTERS_FOR_THE_REST 32
#define LEAST_GROUPS 2

/* ---- Registers ---- */

static uint64_t bit_of(struct text name)
{
    unsigned hash = 0;
    for (size_t at = 0; at < name.size; at++)
        hash = hash * 11 + (unsigned char)name.start[at];
    return UINT64_C(1) << hash % 64;
}

bool names_have(const struct names *names, struct text name)
{
    for (unsigned index = 0; index < names->count; index++)
        if (text_compare(names->all[index], name) == 0)
            return true;
    return false;
}

static bool names_meet(const struct names *one, const struct names *other)
{
    for (unsigned index = 0; (one->summary & other->summary) && index < one->count; index++)
        if (names_have(other, one->all[index]))
            return true;
    return false;
}

/* An element of a vector register, such as v.x, counts as all of it. */
static void add_names(struct step *step, struct names *names, struct text operand)
{
    for (struct tokens tokens = tokens_of(operand, 0); tokens.next.size;) {
        struct text token = tokens_take(&tokens);
        const struct text name = name_take_part(&token);
        if (!token_is_name(name) || text_is(name, "_"))
            continue;
        step->has_too_many_names |= names->count == MOST_NAMES;
        if (names->count < MOST_NAMES)
            names->all[names->count++] = name;
        names->summary |= bit_of(name);
    }
}

static bool share_registers(const struct step *one, const struct step *other)
{
    return one->has_too_many_names || other->has_too_many_names ||
           names_meet(&one->written, &other->read) || names_meet(&one->read, &other->written) ||
           names_meet(&one->written, &other->written);
}

/* ---- Memory ---- */

/* Whether both are at constant offsets from one value. `earlier` is an earlier step's address. */
static bool share_base(const struct step *earlier, const struct step *later)
{
    const struct text base = later->instruction.base;
    if (earlier->instruction.role != ROLE_CHECKED || later->instruction.role != ROLE_CHECKED ||
        text_compare(earlier->instruction.base, base) != 0)
        return false;
    const uint64_t bit = bit_of(base);
    for (const struct step *step = earlier; step < later; step++)
        if (step->has_too_many_names ||
            ((step->written.summary & bit) && names_have(&step->written, base)))
            return false;
    return true;
}

static bool share_memory(const struct step *earlier, const struct step *later)
{
    const struct instruction *one = &earlier->instruction;
    const struct instruction *other = &later->instruction;
    if (one->role == ROLE_PURE || other->role == ROLE_PURE)
        return false;
    if (one->is_ordered || other->is_ordered || one->form == FORM_COPY || other->form == FORM_COPY)
        return true;
    if ((one->form == FORM_LOAD && other->form == FORM_LOAD) || one->space == SPACE_UNCHANGING ||
        other->space == SPACE_UNCHANGING)
        return false;
    if (one->space != other->space && one->space != SPACE_GENERIC && other->space != SPACE_GENERIC)
        return false;
    const bool overlap =
        one->offset < other->offset + other->size && other->offset < one->offset + one->size;
    return overlap || !share_base(earlier, later);
}

static bool must_follow(const struct step *earlier, const struct step *later)
{
    return share_registers(earlier, later) || share_memory(earlier, later);
}

/* ---- Batches ---- */

static bool is_checked(const struct step *step)
{
    return step->instruction.role == ROLE_CHECKED;
}

/* A batch makes all its look-ups first, so they cannot use its results. */
static bool feeds_look_up(const struct step *earlier, const struct step *later)
{
    return earlier->has_too_many_names || names_have(&earlier->written, later->instruction.base) ||
           names_have(&earlier->written, later->instruction.copied);
}

static unsigned earliest_phase(const struct window *window, const struct step *step)
{
    unsigned phase = 0;
    for (const struct step *earlier = window->steps; earlier < step; earlier++)
        if (earlier->phase >= phase && must_follow(earlier, step))
            phase = earlier->phase + (is_checked(earlier) && feeds_look_up(earlier, step));
    return phase + (phase % 2 != is_checked(step));
}

static bool stays_alone(const struct instruction *access)
{
    return access->is_ordered || access->form == FORM_COPY || access->statement.guard.size;
}

static bool any_member(const struct group *group, const struct step *step,
                       bool (*test)(const struct step *, const struct step *))
{
    for (const struct step *member = group->first; member; member = member->next_in_group)
        if (test(member, step))
            return true;
    return false;
}

static bool join_group(struct group *group, struct step *step)
{
    const struct instruction *access = &step->instruction;
    const int64_t start = MIN(group->start, access->offset);
    const int64_t end = MAX(group->end, access->offset + access->size);
    if (stays_alone(access) || stays_alone(&group->first->instruction) ||
        end - start > GROUP_SPAN || !share_base(group->first, step) ||
        any_member(group, step, share_registers))
        return false;
    struct step **last = &group->first;
    while (*last)
        last = &(*last)->next_in_group;
    *last = step;
    *group = (struct group){group->first, start, end};
    return true;
}

/* Groups run in order, so a step cannot join one that is ahead of something it must follow. */
static bool join_batch(struct batch *batch, struct step *step, unsigned registers)
{
    const struct instruction *access = &step->instruction;
    const unsigned bits = access->has_result ? MAX(8 * access->size, 32) : 0;
    const size_t spare = registers - MIN(registers, REGISTERS_FOR_THE_REST);
    const size_t most_groups = clamp(spare / REGISTERS_PER_GROUP, LEAST_GROUPS, BATCH_GROUPS);
    if (batch->count && batch->result_bits + bits > registers / 8 * RESULT_EIGHTHS * 32)
        return false;
    bool has_joined = false;
    for (unsigned index = batch->count; index-- && !has_joined;) {
        has_joined = join_group(&batch->groups[index], step);
        if (!has_joined && any_member(&batch->groups[index], step, must_follow))
            break;
    }
    if (!has_joined && batch->count == most_groups)
        return false;
    if (!has_joined)
        batch->groups[batch->count++] =
            (struct group){step, access->offset, access->offset + access->size};
    batch->result_bits += bits;
    return true;
}

/* ---- The window ---- */

void window_add(struct window *window, const struct instruction *instruction,
                const struct body_reader *reader)
{
    const struct statement *statement = &instruction->statement;
    struct step *step = &window->steps[window->count++];
    *step = (struct step){.instruction = *instruction};
    add_names(step, &step->read, statement->guard);
    for (unsigned index = 0; index < statement->operand_count; index++)
        add_names(step, index == 0 && instruction->has_result ? &step->written : &step->read,
                  statement->operands[index]);
    step->phase = earliest_phase(window, step);
    if (!is_checked(step))
        return;

    for (unsigned index = 0; index < step->written.count; index++)
        step->written.bits[index] = body_register_bits(reader, step->written.all[index]);
    for (unsigned index = 0; index < step->read.count; index++)
        step->read.bits[index] = body_register_bits(reader, step->read.all[index]);
    step->copied_bits = body_register_bits(reader, instruction->copied);
    for (;; step->phase += 2) {
        if (step->phase / 2 == window->batch_count)
            window->batches[window->batch_count++] = (struct batch){0};
        if (join_batch(&window->batches[step->phase / 2], step, window->registers))
            return;
    }
}

/* Other code goes back behind the accesses that it followed, unless a batch needs it sooner. */
void window_close(struct window *window)
{
    unsigned behind_accesses[WINDOW_STEPS];
    for (unsigned index = 0, phase = 0; index < window->count; index++) {
        const struct step *step = &window->steps[index];
        behind_accesses[index] = phase = MAX(phase, step->phase + is_checked(step));
    }
    for (unsigned index = window->count; index--;) {
        struct step *step = &window->steps[index];
        unsigned phase = is_checked(step) ? step->phase : behind_accesses[index];
        for (const struct step *later = step + 1;
             phase > step->phase && later < window->steps + window->count; later++)
            if (later->phase < phase && must_follow(step, later))
                phase = later->phase - is_checked(later);
        step->phase = phase;
    }
}

void window_clear(struct window *window)
{
    window->count = window->batch_count = 0;
}
