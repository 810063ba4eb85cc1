#include "rewrite/instructions.h"

#include <stdlib.h>
#include <string.h>

/* Offsets beyond this are no nearby accesses, and sums of them cannot overflow. */
#define LARGEST_OFFSET (INT64_C(1) << 40)

/* These lists follow version 9.0 of the PTX manual. Any other instruction is an obstacle. */
static const char pure[] =
    " mov add mul mad fma setp shl shr and or xor cvt cvta selp sub abs bfe bfi bfind bmsk brev clz"
    " cnot copysign cos div dp2a dp4a ex2 fns isspacep lg2 lop3 mad24 max min mul24 neg not popc"
    " prmt rcp rem rsqrt sad set shf sin slct sqrt szext tanh testp ";
/* Those with an address accept only one in shared memory, or do not follow it. */
static const char fixed[] =
    " bra bar ret shfl activemask addc alloca barrier brkpt brx clusterlaunchcontrol createpolicy"
    " elect exit fence getctarank griddepcontrol istypep ldmatrix madc mapa match mbarrier membar"
    " mma movmatrix nanosleep pmevent redux stackrestore stacksave stmatrix subc tcgen05 trap"
    " vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2"
    " vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma ";
static const char hints[] = " prefetch prefetchu applypriority discard ";
static const char textures[] = " tex tld4 txq suld sust sured suq ";
static const char shared[] = " .shared .shared::cta .shared::cluster ";
static const char orders[] = " .volatile .relaxed .acquire .release .mmio ";

struct text name_take_part(struct text *name)
{
    const char *dot = name->size ? memchr(name->start + 1, '.', name->size - 1) : NULL;
    const struct text part = {name->start, dot ? (size_t)(dot - name->start) : name->size};
    *name = (struct text){name->start + part.size, name->size - part.size};
    return part;
}

bool name_has(struct text name, const char *list)
{
    while (name.size)
        if (text_is_one_of(name_take_part(&name), list))
            return true;
    return false;
}

unsigned call_target_operand(const struct statement *call)
{
    return text_starts_with(call->operands[0], "(");
}

/* Only such a call ends in a prototype, or in a table of functions. */
bool call_is_indirect(const struct statement *call)
{
    return call->operand_count > call_target_operand(call) + 1 &&
           !text_starts_with(call->operands[call->operand_count - 1], "(");
}

static enum role obstruct(struct instruction *instruction, const char *obstacle)
{
    instruction->obstacle = obstacle;
    return ROLE_OBSTACLE;
}

/* ---- Accesses ---- */

static unsigned bytes_accessed(struct text name)
{
    unsigned bits = 0;
    unsigned elements = 1;
    while (name.size) {
        const struct text part = name_take_part(&name);
        bits = MAX(bits, type_bits(part));
        if (text_is_one_of(part, " .v2 .v4 .v8 "))
            elements = (unsigned)(part.start[2] - '0');
    }
    return bits / 8 * elements;
}

/* [base], [base+4] or [base+-4] */
static bool read_address(struct instruction *access)
{
    struct tokens tokens = tokens_of(access->statement.operands[access->address_operand], 0);
    if (!tokens_take_if(&tokens, "["))
        return false;
    access->base = tokens_take(&tokens);
    if (tokens_take_if(&tokens, "+")) {
        const bool is_negative = tokens_take_if(&tokens, "-");
        if (!text_to_number(tokens_take(&tokens), &access->offset) ||
            access->offset > LARGEST_OFFSET)
            return false;
        access->offset = is_negative ? -access->offset : access->offset;
    }
    return tokens_take_if(&tokens, "]") && !tokens.next.size;
}

static enum role classify_address(struct instruction *access, const struct body_reader *reader)
{
    if (!read_address(access) || !access->size)
        return obstruct(access, "has an access of a form that Ferry does not know");
    const unsigned bits = body_register_bits(reader, access->base);
    if (bits == 64 || token_is_number(access->base))
        return ROLE_CHECKED;
    /* A variable is the driver's. A dot would pick an element of a vector register. */
    if (!bits && token_is_name(access->base) && *access->base.start != '%' &&
        !memchr(access->base.start, '.', access->base.size))
        return access->is_ordered || access->form == FORM_COPY ? ROLE_FIXED : ROLE_PRIVATE;
    return obstruct(access, "has an address that is not in a 64-bit register");
}

static enum role classify_access(struct instruction *access, const struct body_reader *reader,
                                 enum form form, bool has_result)
{
    const struct text name = access->statement.name;
    access->form = form;
    access->has_result = has_result;
    access->address_operand = has_result;
    access->is_ordered = form == FORM_ATOMIC || name_has(name, orders);
    access->size = bytes_accessed(name);
    if (name_has(name, " .const .param .param::entry .param::func ")) {
        access->space = SPACE_UNCHANGING;
        return form == FORM_LOAD ? ROLE_PRIVATE : ROLE_FIXED;
    }
    const bool is_special = name_has(name, " .async .bulk ");
    if (name_has(name, shared) || name_has(name, " .local ")) {
        access->space = name_has(name, shared) ? SPACE_SHARED : SPACE_LOCAL;
        return access->is_ordered || is_special ? ROLE_FIXED : ROLE_PRIVATE;
    }
    if (is_special)
        return obstruct(access, "has an access that ends after its instruction");
    access->space = name_has(name, " .nc ldu ")   ? SPACE_UNCHANGING
                    : name_has(name, " .global ") ? SPACE_GLOBAL
                                                  : SPACE_GENERIC;
    return classify_address(access, reader);
}

/* cp.async.ca.shared.global [to], [from], size{, copied}{, cache policy} */
static enum role classify_copy(struct instruction *copy, const struct body_reader *reader)
{
    const struct statement *statement = &copy->statement;
    int64_t size;
    if (name_has(statement->name, " .commit_group .wait_group .wait_all .mbarrier "))
        return ROLE_FIXED;
    if (name_has(statement->name, " .tensor "))
        return obstruct(copy, "uses a tensor map, which hides its addresses");
    if (name_has(statement->name, " .bulk "))
        return obstruct(copy, "has an access that ends after its instruction");
    copy->form = FORM_COPY;
    copy->address_operand = 1;
    copy->size = text_to_number(statement->operands[2], &size) && size <= 16 ? (unsigned)size : 0;
    if (statement->operand_count > 3U + name_has(statement->name, " .L2::cache_hint "))
        copy->copied = statement->operands[3];
    return classify_address(copy, reader);
}

/* Reads M, N and K from a part such as .m16n16k8 */
static bool read_shape(struct text part, unsigned sizes[3])
{
    char string[16] = "";
    char *at = string + 1;
    memcpy(string, part.start, MIN(part.size, sizeof string - 1));
    for (unsigned index = 0; index < 3; index++) {
        if (*at != "mnk"[index])
            return false;
        const unsigned long size = strtoul(at + 1, &at, 10);
        sizes[index] = (unsigned)MIN(size, 1024);
    }
    return true;
}

/* wmma.load.a.sync.aligned.row.m16n16k16.f16 {results}, [address]{, stride} */
static enum role classify_matrix(struct instruction *access, const struct body_reader *reader)
{
    const struct text name = access->statement.name;
    unsigned sizes[3] = {0};
    access->has_result = name_has(name, " .load ");
    access->form = access->has_result ? FORM_LOAD : FORM_STORE;
    access->address_operand = access->has_result;
    for (struct text rest = name; rest.size;) {
        const struct text part = name_take_part(&rest);
        if (!read_shape(part, sizes))
            access->element_bits = text_is(part, ".tf32")              ? 32
                                   : text_is_one_of(part, " .s4 .u4 ") ? 4
                                   : text_is(part, ".b1")
                                       ? 1
                                       : MAX(access->element_bits, type_bits(part));
    }
    const unsigned height = sizes[name_has(name, " .b ") ? 2 : 0];
    const unsigned width = sizes[name_has(name, " .a ") ? 2 : 1];
    access->rows = name_has(name, " .col ") ? width : height;
    access->size = height * width * access->element_bits / 8;
    /* What protocol.cu can stage. */
    if (access->size > 1024 || access->size % 128 ||
        (access->size && access->size % (4 * access->rows)))
        access->size = 0;
    const enum role role = classify_address(access, reader);
    return role == ROLE_CHECKED ? ROLE_MATRIX : role == ROLE_PRIVATE ? ROLE_FIXED : role;
}

/* ---- All instructions ---- */

static bool reads_clock(const struct statement *statement)
{
    const struct text source = statement->operands[1];
    return text_starts_with(source, "%clock") || text_starts_with(source, "%globaltimer") ||
           text_starts_with(source, "%pm");
}

static enum role classify(struct instruction *instruction, const struct body_reader *reader)
{
    const struct statement *statement = &instruction->statement;
    struct text modifiers = statement->name;
    const struct text stem = name_take_part(&modifiers);
    if (text_starts_with(statement->operands[0], "."))
        return obstruct(instruction, "has a space inside an instruction's name");
    if (text_is_one_of(stem, pure)) {
        instruction->has_result = true;
        return name_has(modifiers, " .cc ") || reads_clock(statement) ? ROLE_FIXED : ROLE_PURE;
    }
    if (text_is_one_of(stem, " ld ldu "))
        return classify_access(instruction, reader, FORM_LOAD, true);
    if (text_is(stem, "st"))
        return classify_access(instruction, reader, FORM_STORE, false);
    if (text_is_one_of(stem, " atom red "))
        return classify_access(instruction, reader, FORM_ATOMIC, text_is(stem, "atom"));
    if (text_is(stem, "cp"))
        return classify_copy(instruction, reader);
    if (text_is(stem, "wmma"))
        return name_has(modifiers, " .mma ") || name_has(modifiers, shared)
                   ? ROLE_FIXED
                   : classify_matrix(instruction, reader);
    if (text_is(stem, "call"))
        return ROLE_CALL;
    if (text_is_one_of(stem, fixed))
        return ROLE_FIXED;
    if (text_is_one_of(stem, hints))
        return ROLE_HINT;
    return obstruct(instruction, text_is_one_of(stem, textures)
                                     ? "uses a texture or surface, which hides its addresses"
                                     : "has an instruction that Ferry cannot check");
}

void instruction_classify(struct instruction *instruction, const struct body_reader *reader)
{
    const struct statement *statement = &instruction->statement;
    *instruction = (struct instruction){.statement = *statement};
    if (statement->kind == STATEMENT_INSTRUCTION)
        instruction->role = classify(instruction, reader);
    else if (statement->kind == STATEMENT_DIRECTIVE &&
             !text_is_one_of(statement->name,
                             " .reg .param .local .shared .pragma .callprototype .branchtargets "))
        instruction->role = obstruct(instruction, "has a directive that Ferry cannot copy");
}
