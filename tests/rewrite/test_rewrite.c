/* What the rewriter makes of PTX. command.sh assembles the result, and tests/gpu runs it. */
#include "rewrite/fuzz.h"
#include "rewrite/rewrite.h"
#include "support/harness.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define HEADING ".version 8.0\n.target sm_80\n.address_size 64\n"
#define KERNEL(body)                                                                               \
    HEADING ".entry k()\n{\n.reg .pred %p; .reg .b32 %r<9>; .reg .b64 %rd<9>;\n" body "\n}\n"
#define MUTANTS 600

extern const unsigned char forms_ptx[];
#define FORMS ((const char *)forms_ptx)

/* The body of the kernel's twin, when that is apart from its module. It lasts until the next call.
 */
static const char *twin_of(const char *ptx, const char *name)
{
    static char *output;
    size_t size;
    struct module module;
    free(output);
    FILE *to = open_memstream(&output, &size);
    assert_true(rewrite_open(&module, text_of(ptx), false));
    struct symbol *kernel = module_find(&module, text_of(name));
    assert_null(kernel->obstacle.reason);
    assert_true(rewrite_kernel(&module, kernel, 0, to));
    assert_int_equal(fclose(to), 0);
    module_close(&module);
    return strstr(output, ".entry ");
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void assert_in_order(const char *text, const char *const *parts)
{
    const char *at = text;
    while (*parts && (at = strstr(at, *parts)))
        parts++;
    if (*parts)
        fail_msg("'%s' is missing, or too early, in\n%s", *parts, text);
}

#define ASSERT_IN_ORDER(text, ...) assert_in_order(text, (const char *[]){__VA_ARGS__, NULL})

static void assert_checks(const char *twin, size_t look_ups, size_t branches)
{
    assert_int_equal(count_of(twin, "ferry_ptx_look_up"), look_ups);
    assert_int_equal(count_of(twin, "activemask.b32 %ferry_lanes"), branches);
}

/* ---- Checks ---- */

CASE(nearby_accesses_share_a_look_up)
{
    const char *twin = twin_of(FORMS, "nearby");
    assert_checks(twin, 1, 1);
    ASSERT_IN_ORDER(twin, "add.s64 %ferry_first, %rd1, -4; mov.b32 %ferry_size, 520;",
                    "%r1, [%ferry_at0+4]", "%r2, [%ferry_at0+516]", "%r3, [%ferry_at0+0]",
                    "st.shared.u32 [tile], %r4;");
}

CASE(independent_accesses_share_a_branch)
{
    assert_checks(twin_of(FORMS, "far_apart"), 2, 1);
}

CASE(an_address_is_looked_up_after_it_is_loaded)
{
    assert_checks(twin_of(FORMS, "chase"), 2, 2);
    assert_checks(
        twin_of(KERNEL("ld.u32 %r1, [%rd1]; add.s64 %rd1, %rd1, 4096; ld.u32 %r2, [%rd1];"), "k"),
        2, 2);
}

CASE(no_access_keeps_its_own_address)
{
    static const char *const names[] = {"nearby", "far_apart", "chase",
                                        "widths", "ordered",   "copies"};
    for (size_t index = 0; index < LENGTH(names); index++) {
        const char *twin = twin_of(FORMS, names[index]);
        /* The pasted pieces have registers of that name too, each on a line of its own. */
        for (const char *line = twin; (line = strchr(line, '\n')); line++)
            if (strncmp(line, "\n\t{ /*", 6) != 0)
                assert_null(memmem(line, strcspn(line + 1, "\n"), "[%rd", 4));
    }
}

CASE(ordered_accesses_keep_their_form_and_order)
{
    ASSERT_IN_ORDER(
        twin_of(FORMS, "ordered"), "ld.volatile.global.u32 %r1, [%ferry_at",
        "st.release.sys.global.u32 [%ferry_at", "ld.acquire.gpu.global.u32 %r2, [%ferry_at",
        "atom.global.cas.b64 %rd2, [%ferry_at", "red.relaxed.gpu.global.add.u32 [%ferry_at");
}

CASE(a_load_stays_behind_a_store_that_it_may_overlap)
{
    ASSERT_IN_ORDER(
        twin_of(KERNEL("ld.u32 %r1, [%rd1]; st.u32 [%rd2], 5; ld.u32 %r2, [%rd1+4];"), "k"),
        "%r1, [%ferry_at", "st.u32 [%ferry_at", "%r2, [%ferry_at");
    ASSERT_IN_ORDER(
        twin_of(KERNEL("ld.u32 %r1, [%rd1]; st.shared.u32 [%r3], %r1; ld.u32 %r2, [%rd1+4];"), "k"),
        "st.shared.u32", "%r2, [%ferry_at");
}

CASE(nothing_crosses_a_barrier_or_a_label)
{
    assert_checks(twin_of(KERNEL("ld.u32 %r1, [%rd1]; bar.sync 0; ld.u32 %r2, [%rd1+4];\n"
                                 "again: ld.u32 %r3, [%rd1+8];"),
                          "k"),
                  3, 3);
}

CASE(a_store_asks_for_the_right_to_write)
{
    ASSERT_IN_ORDER(twin_of(KERNEL("ld.u32 %r1, [%rd1];"), "k"), "%ferry_access, 1;");
    assert_null(strstr(twin_of(KERNEL("st.u32 [%rd1], 0;"), "k"), "%ferry_access, 1;"));
    assert_null(strstr(twin_of(KERNEL("atom.add.u32 %r1, [%rd1], 1;"), "k"), "%ferry_access, 1;"));
}

CASE(only_plain_loads_may_go_to_the_host_uncounted)
{
    static const char mark[] = "or.b32 %ferry_access";
    assert_non_null(strstr(twin_of(FORMS, "nearby"), mark));
    assert_null(strstr(twin_of(FORMS, "ordered"), mark));
    assert_null(strstr(twin_of(FORMS, "copies"), mark));
    assert_null(strstr(twin_of(KERNEL("ld.u32 %r1, [%rd1]; st.u32 [%rd1+4], 0;"), "k"), mark));
}

CASE(a_load_uses_the_l1_cache_only_under_a_settled_lease)
{
    const char *twin = twin_of(KERNEL("ld.global.nc.L1::evict_last.u32 %r1, [%rd1];"), "k");
    ASSERT_IN_ORDER(twin, "%ferry_lack, 0xffffffff;", "ld.global.L1::evict_last.u32 %r1,",
                    "%ferry_lack, 0xfffffffb;", "ld.cg.global.u32 %r1, [%ferry_at0",
                    "ld.cg.global.u32 %r1, [%ferry_found");
}

#define LOOP(body) KERNEL("round: ld.u32 %r1, [%rd1];" body "@%p bra round; after: ret;")

CASE(a_quiet_loop_holds_grants_and_lets_go_on_every_way_out)
{
    const char *twin = twin_of(LOOP("@%p bra skip; @!%p bra after; skip: @%p bra round;"), "k");
    assert_int_equal(count_of(twin, "ferry_ptx_look_again"), 1);
    assert_int_equal(count_of(twin, "ferry_ptx_let_go"), 2);
    ASSERT_IN_ORDER(twin, "@%p bra skip;", "0, 0, !%p;", "let_go", "\tbra after;",
                    "@!%p bra after;", "@%p bra round;", "@%p bra round;", "let_go", "after:");
    /* The accesses before and after it hold nothing. */
    twin = twin_of(KERNEL("st.u32 [%rd2], 0; round: ld.u32 %r1, [%rd1]; @%p bra round;"
                          "st.u32 [%rd2], 0;"),
                   "k");
    assert_int_equal(count_of(twin, "add.u32 %ferry_access"), 1);
}

CASE(a_loop_that_may_wait_or_end_holds_nothing)
{
    static const char *const loops[] = {
        LOOP("bar.sync 0;"),
        LOOP("ld.volatile.u32 %r2, [%rd2];"),
        LOOP("ld.cv.u32 %r2, [%rd2];"),
        LOOP("ld.volatile.shared.u32 %r2, [%r3];"),
        LOOP("atom.exch.b32 %r2, [%rd2], 1;"),
        LOOP("@%p exit;"),
        LOOP("{ after: @%p bra after; }"),
    };
    for (size_t index = 0; index < LENGTH(loops); index++)
        assert_null(strstr(twin_of(loops[index], "k"), "add.u32 %ferry_access"));
}

CASE(other_memory_is_left_alone)
{
    assert_checks(twin_of(KERNEL("ld.shared.u32 %r1, [%rd1]; st.local.u32 [%rd2], %r1;"
                                 "atom.shared.add.u32 %r2, [%r1], 1;"),
                          "k"),
                  0, 0);
}

CASE(a_matrix_is_measured_by_its_shape_and_layout)
{
    ASSERT_IN_ORDER(twin_of(FORMS, "matrices"), "%ferry_at0, %r9, 16;", "%ferry_size, 7, 32;",
                    "[%ferry_found+0], %r9;", "%ferry_size, 256;", "[%ferry_found+0];",
                    "%ferry_first, %rd1, 64;", "%ferry_size, 31, 32;", "%ferry_size, 1024;");
}

CASE(launch_bounds_hold)
{
    ASSERT_IN_ORDER(twin_of(FORMS, "nearby"), ".maxntid 128, 1, 1\n{");
    ASSERT_IN_ORDER(twin_of(FORMS, "chase"), ".maxnreg 64\n{");
}

CASE(a_twin_is_given_the_originals_variables)
{
    const char *twin = twin_of(FORMS, "variables");
    ASSERT_IN_ORDER(twin, "ld.param.b64 table, [", "ld.global.nc.u32 %r2, [table+4];");
    ASSERT_IN_ORDER(twin, "ld.param.b64 counter, [", "red.global.add.u32 [counter]");
    assert_null(strstr(twin, ".const"));
}

CASE(only_an_address_of_a_function_binds_a_kernel_to_its_module)
{
    struct module module;
    assert_true(rewrite_open(&module, text_of(FORMS), false));
    for (const struct symbol *symbol = module.symbols; symbol; symbol = symbol->next)
        assert_int_equal(symbol->needs_module, text_is(symbol->name, "calls_through_pointer"));
    module_close(&module);
}

/* ---- Refusals ---- */

static void assert_stays_plain(const char *ptx, const char *name, const char *reason, unsigned line)
{
    struct module module;
    assert_true(rewrite_open(&module, text_of(ptx), false));
    const struct obstacle obstacle = module_find(&module, text_of(name))->obstacle;
    ASSERT_IN_ORDER(obstacle.reason ? obstacle.reason : ptx, reason);
    assert_true(!line || obstacle.line == line);
    module_close(&module);
}

CASE(what_cannot_be_checked_stays_plain)
{
    assert_stays_plain(FORMS, "prints", "calls printf", 0);
    assert_stays_plain(HEADING ".func g();\n.func f() { call g; }\n.func g() { call f; }\n"
                               ".entry k() { call f; }",
                       "k", "may recurse", 7);
    assert_stays_plain(HEADING ".func f() { .reg .b64 a; mov.u64 a, f; call a, (), p; }\n"
                               ".entry k() { call f; }",
                       "k", "may recurse", 5);
    assert_stays_plain(FORMS, "samples", "uses a texture", 0);
    assert_stays_plain(FORMS, "maps_tensor", "uses a tensor map", 0);
    assert_stays_plain(KERNEL("teleport.u32 %r1, [%rd1];"), "k", "cannot check", 7);
    assert_stays_plain(KERNEL("multimem.st.u32 [%rd1], 0;"), "k", "cannot check", 7);
    assert_stays_plain(KERNEL("ld.global.u32 %r1, [%r2];"), "k", "not in a 64-bit register", 7);
    assert_stays_plain(KERNEL("ld.global.u32 %r1, [%rd1+2*2];"), "k", "does not know", 7);
    assert_stays_plain(KERNEL("ld .global.u32 %r1, [%rd1];"), "k", "a space inside", 7);
    assert_stays_plain(KERNEL("cp.async.bulk.global.shared::cta.bulk_group [%rd1], [%r1], 16;"),
                       "k", "ends after its instruction", 7);
    assert_stays_plain(KERNEL("add.cc.u32 %r1, %r1, 1; ld.u32 %r2, [%rd1];\naddc.u32 %r2, %r2, 0;"),
                       "k", "keeps a carry", 8);
    assert_stays_plain(HEADING ".extern .func f();\n.entry k() { call f; }", "k", "another module",
                       5);
    assert_stays_plain(".version 8.0\n.target sm_80\n.entry k() { ret; }", "k", "32-bit", 3);
}

CASE(malformed_ptx_is_refused_with_its_line)
{
    static const struct {
        const char *ptx, *error;
        unsigned line;
    } cases[] = {
        {"", "expected .version", 1},
        {"\n\nint main() {}", "expected .version", 3},
        {".version 8.0\n.entry k() {}", "expected .target", 2},
        {HEADING ".entry k() {\nret;\n", "has no end", 6},
        {HEADING "\n/* unfinished", "a comment has no end", 5},
        {HEADING ".entry k() {}\r\n.entry k() {}", "defined twice", 5},
        {KERNEL("ret"), "no semicolon", 7},
        {KERNEL("ld.u32 %r1, [%rd1;"), "not closed", 7},
        {KERNEL("add.u32 %r1,, 1;"), "operand is missing", 7},
        {KERNEL("mov.u32 %r1, \xc3\xa9;"), "a character that PTX does not use", 7},
        {HEADING ".entry k$checked() {}", "rewritten already", 0},
    };
    for (size_t index = 0; index < LENGTH(cases); index++) {
        struct module module;
        assert_false(rewrite_open(&module, text_of(cases[index].ptx), false));
        ASSERT_IN_ORDER(module.error, cases[index].error);
        assert_int_equal(module.error_line, cases[index].line);
        module_close(&module);
    }
}

CASE(mutants_are_rewritten_or_refused)
{
    const size_t size = strlen(FORMS);
    unsigned seed = 1;
    for (unsigned round = 0; round < MUTANTS; round++) {
        /* Its size is exact, so that a sanitizer sees a read past the end. */
        const size_t kept = round % 4 ? size : 1 + (size_t)rand_r(&seed) % size;
        uint8_t *mutant = memcpy(malloc(kept), FORMS, kept);
        const size_t count = 1 + (size_t)rand_r(&seed) % (round % 2 ? 1 : 12);
        if (kept > count)
            memcpy(mutant + (size_t)rand_r(&seed) % (kept - count),
                   FORMS + (size_t)rand_r(&seed) % (size - count), count);
        assert_int_equal(LLVMFuzzerTestOneInput(mutant, kept), 0);
        free(mutant);
        harness_feed_watchdog();
    }
}

/* ---- Size ---- */

static double seconds_for(const char *start, const char *format, const char *end, unsigned count)
{
    char *ptx;
    size_t size;
    FILE *text = open_memstream(&ptx, &size);
    (void)fputs(start, text);
    for (unsigned index = 0; index < count; index++)
        (void)fprintf(text, format, index,
                      index + 1); /* NOLINT(clang-diagnostic-format-nonliteral) */
    (void)fputs(end, text);
    assert_int_equal(fclose(text), 0);

    struct module module;
    FILE *nowhere = fopen("/dev/null", "we");
    const clock_t before = clock();
    if (rewrite_open(&module, text_of(ptx), true))
        assert_true(rewrite_module(&module, REWRITE_ALL_KERNELS, nowhere));
    const double seconds = (double)(clock() - before) / CLOCKS_PER_SEC;
    module_close(&module);
    (void)fclose(nowhere);
    free(ptx);
    harness_feed_watchdog();
    return seconds;
}

/* Sixteen times the input would take 256 times as long if time grew with its square. */
CASE(time_grows_in_step_with_the_input)
{
    static const char *const shapes[][3] = {
        {HEADING ".entry k() { .reg .b64 a; .reg .b32 r<99999>;", "ld.u32 r%u, [a+%u000];", "}"},
        {HEADING ".entry k() {", "{ .reg .b64 a%u; .reg .b64 a%u;", ""},
        {HEADING, ".func f%2$u(); .visible .func f%1$u() { call f%2$u; }", ""},
        {HEADING, ".global .u32 v%1$u; .entry k%2$u() { st.u32 [v%1$u], 0; }", ""},
    };
    for (size_t index = 0; index < LENGTH(shapes); index++) {
        const char *const *shape = shapes[index];
        const double few = seconds_for(shape[0], shape[1], shape[2], 500);
        assert_true(seconds_for(shape[0], shape[1], shape[2], 8000) < 0.05 + 80 * few);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nearby_accesses_share_a_look_up),
        cmocka_unit_test(independent_accesses_share_a_branch),
        cmocka_unit_test(an_address_is_looked_up_after_it_is_loaded),
        cmocka_unit_test(no_access_keeps_its_own_address),
        cmocka_unit_test(ordered_accesses_keep_their_form_and_order),
        cmocka_unit_test(a_load_stays_behind_a_store_that_it_may_overlap),
        cmocka_unit_test(nothing_crosses_a_barrier_or_a_label),
        cmocka_unit_test(a_store_asks_for_the_right_to_write),
        cmocka_unit_test(only_plain_loads_may_go_to_the_host_uncounted),
        cmocka_unit_test(a_load_uses_the_l1_cache_only_under_a_settled_lease),
        cmocka_unit_test(a_quiet_loop_holds_grants_and_lets_go_on_every_way_out),
        cmocka_unit_test(a_loop_that_may_wait_or_end_holds_nothing),
        cmocka_unit_test(other_memory_is_left_alone),
        cmocka_unit_test(a_matrix_is_measured_by_its_shape_and_layout),
        cmocka_unit_test(launch_bounds_hold),
        cmocka_unit_test(a_twin_is_given_the_originals_variables),
        cmocka_unit_test(only_an_address_of_a_function_binds_a_kernel_to_its_module),
        cmocka_unit_test(what_cannot_be_checked_stays_plain),
        cmocka_unit_test(malformed_ptx_is_refused_with_its_line),
        cmocka_unit_test(mutants_are_rewritten_or_refused),
        cmocka_unit_test(time_grows_in_step_with_the_input),
    };
    return RUN_TESTS(tests);
}
