#include "rewrite/analysis.h"

#include "rewrite/instructions.h"

#include <stdlib.h>
#include <string.h>

static void add_use(struct module *module, struct symbol *user, struct symbol *used)
{
    if (used->users && used->users->user == user)
        return;
    struct use *use = malloc(sizeof *use);
    if (!use) {
        module->error = "there is not enough memory";
        return;
    }
    *use = (struct use){user, used, user->uses, used->users};
    user->uses = used->users = use;
    user->open_uses++;
}

static void obstruct(struct symbol *function, const char *reason, struct text word, unsigned line)
{
    if (!function->obstacle.reason)
        function->obstacle = (struct obstacle){reason, word, line};
}

/* ---- One function ---- */

bool symbol_is_harmless(const struct symbol *function)
{
    return !symbol_has_body(function) &&
           text_is_one_of(function->name, " malloc free __assertfail ");
}

/* Why a function that the module only declares cannot have a twin. */
static const char *obstacle_outside(const struct module *module, const struct symbol *function)
{
    if (symbol_has_body(function) || symbol_is_harmless(function))
        return NULL;
    if (text_is(function->name, "vprintf"))
        return "calls printf, which may follow pointers";
    if (text_starts_with(function->name, "cuda") || text_starts_with(function->name, "__cuda"))
        return "calls the CUDA runtime";
    return module->is_relocatable ? NULL : "calls a function of another module";
}

static void analyse_call(struct module *module, struct symbol *function,
                         const struct statement *call)
{
    const struct text operand = call->operands[call_target_operand(call)];
    const struct text target = tokens_of(operand, 0).next;
    const bool is_indirect = call_is_indirect(call);
    const bool has_table =
        is_indirect && module_find(module, call->operands[call->operand_count - 1]);
    struct symbol *callee =
        is_indirect && token_is_name(target) ? &module->any_function : module_find(module, target);
    const char *reason = NULL;
    if (!callee || callee->kind != SYMBOL_FUNCTION || has_table || target.size != operand.size)
        reason = "has a call of a form that Ferry does not know";
    else if (is_indirect && module->is_relocatable)
        reason = "calls through a pointer, which may lead to another module";
    else if (!is_indirect)
        reason = obstacle_outside(module, callee);
    if (reason)
        obstruct(function, reason, callee ? target : call->name, call->line);
    else
        add_use(module, function, callee);
}

/* A stored pointer to a constant may be an offset, which means something only in this module. */
static bool is_reached_by_address(const struct symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE &&
           (text_is(symbol->space, ".global") ||
            (text_is(symbol->space, ".const") && !symbol->is_pointed_to));
}

static void note_names(struct module *module, struct symbol *function, struct text operand)
{
    for (struct tokens tokens = tokens_of(operand, 0); tokens.next.size; tokens_take(&tokens)) {
        struct symbol *named = token_is_name(tokens.next) ? module_find(module, tokens.next) : NULL;
        if (named && (named->kind == SYMBOL_REPEATABLE || is_reached_by_address(named))) {
            add_use(module, function, named);
        } else if (named) {
            named->is_pointed_to = true;
            function->needs_module = true;
        }
    }
}

static void analyse_function(struct module *module, struct symbol *function)
{
    struct body_reader reader = symbol_open_body(function);
    bool may_lose_carry = false;
    if (!module->has_wide_addresses)
        obstruct(function, "has 32-bit addresses", module->target, function->body.line);
    for (struct instruction instruction; body_next(&reader, &instruction.statement);) {
        const struct statement *statement = &instruction.statement;
        instruction_classify(&instruction, &reader);
        if (instruction.role == ROLE_OBSTACLE)
            obstruct(function, instruction.obstacle, statement->name, statement->line);
        function->needs_module |= text_is(statement->name, "isspacep.const");
        if (instruction.role == ROLE_CALL)
            analyse_call(module, function, statement);
        for (unsigned index = 0; index < statement->operand_count; index++)
            if (instruction.role != ROLE_CALL || index != call_target_operand(statement))
                note_names(module, function, statement->operands[index]);

        function->has_matrices |= instruction.role == ROLE_MATRIX;
        /* A check may make a call, and the carry flag need not survive one. */
        may_lose_carry |= instruction.role == ROLE_CHECKED || instruction.role == ROLE_MATRIX;
        if (instruction.role != ROLE_FIXED)
            continue;
        if (may_lose_carry && name_has(statement->name, " addc subc madc "))
            obstruct(function, "keeps a carry across an access", statement->name, statement->line);
        may_lose_carry &= !name_has(statement->name, " .cc ");
    }
    module->error = module->error ? module->error : reader.tokens.error;
    body_close(&reader);
}

/* ---- All of them ---- */

/* Each symbol changes at most twice, so it is visited at most three times. */
static void tell_users(struct symbol *changed)
{
    for (struct symbol *stack = changed; stack;) {
        struct symbol *symbol = stack;
        stack = symbol->next_to_visit;
        symbol->is_visited = false;
        for (const struct use *use = symbol->users; use; use = use->next_of_used) {
            struct symbol *user = use->user;
            if (symbol->needs_module <= user->needs_module &&
                (!symbol->obstacle.reason || user->obstacle.reason))
                continue;
            user->needs_module |= symbol->needs_module;
            user->obstacle = user->obstacle.reason ? user->obstacle : symbol->obstacle;
            if (!user->is_visited) {
                user->is_visited = true;
                user->next_to_visit = stack;
                stack = user;
            }
        }
    }
}

static void analyse_pointers(struct module *module)
{
    struct symbol *any = &module->any_function;
    any->needs_module = true;
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        if (symbol->kind != SYMBOL_FUNCTION || !symbol->is_pointed_to)
            continue;
        if (symbol_has_body(symbol))
            add_use(module, any, symbol);
        else
            obstruct(any, "calls through a pointer, which may lead to another module", symbol->name,
                     0);
    }
}

/*
 * The driver sizes a thread's stack for the code, unless that may recurse. Then the program has
 * sized it, for the original's frames, and a twin's are larger.
 */
static void obstruct_recursion(struct module *module)
{
    struct symbol *stack = module->any_function.open_uses ? NULL : &module->any_function;
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        symbol->next_to_visit = stack;
        stack = symbol->open_uses ? stack : symbol;
    }
    while (stack) {
        const struct use *use = stack->users;
        for (stack = stack->next_to_visit; use; use = use->next_of_used) {
            if (--use->user->open_uses)
                continue;
            use->user->next_to_visit = stack;
            stack = use->user;
        }
    }
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next)
        if (symbol->open_uses)
            obstruct(symbol, "may recurse, and would need a larger stack", symbol->name,
                     symbol->body.line);
}

/* The twins bring names of their own. */
static bool is_rewritten(const struct module *module)
{
    static const char *const marks[] = {TWIN_SUFFIX, "%ferry_", "$ferry_", "ferry_ptx_"};
    for (size_t index = 0; index < LENGTH(marks); index++)
        if (memmem(module->text.start, module->text.size, marks[index], strlen(marks[index])))
            return true;
    return false;
}

bool module_analyse(struct module *module)
{
    module->error_line = 0;
    if (is_rewritten(module))
        module->error = "the PTX has been rewritten already";
    for (struct symbol *symbol = module->symbols; symbol && !module->error; symbol = symbol->next)
        if (symbol_has_body(symbol))
            analyse_function(module, symbol);
    analyse_pointers(module);

    tell_users(&module->any_function);
    for (struct symbol *symbol = module->symbols; symbol; symbol = symbol->next) {
        symbol->next_to_visit = NULL;
        tell_users(symbol);
    }
    module->any_function.next_to_visit = NULL;
    obstruct_recursion(module);
    return !module->error;
}

void symbol_visit_used(struct symbol *symbol)
{
    struct symbol *stack = symbol->is_visited ? NULL : symbol;
    symbol->is_visited = true;
    symbol->next_to_visit = NULL;
    while (stack) {
        const struct use *use = stack->uses;
        for (stack = stack->next_to_visit; use; use = use->next_of_user) {
            if (use->used->is_visited)
                continue;
            use->used->is_visited = true;
            use->used->next_to_visit = stack;
            stack = use->used;
        }
    }
}
