/* A cubin that was linked or compiled from PTX gets its twins from that PTX. */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"
#include "interposer/support/twins.h"

#include <string.h>

#define HEADING ".version 8.0\n.target sm_75\n.address_size 64\n"
#define CHECKED .option = "--checked", .setting = "FERRY_RUN_STATS=1"
#define IS_CHECKED CHECKED, .message = "checked launches 1\n"
#define HAS_NO_PTX CHECKED, .message = "left plain       1: the kernel has no PTX"
#define BUMP(linkage) linkage " .func bump() { call own; call inlined; }\n"
#define SHARED_BY_BOTH(mark)                                                                       \
    ".func own() { .reg .b32 " mark "; }\n.weak .func inlined() { .reg .b32 once; }\n"

/* clang-format off */
static const char caller[] =
    HEADING ".extern .func bump();\n" SHARED_BY_BOTH("callers")
    ".visible .entry add(.param .u64 words, .param .u64 size, .param .u32 value)\n"
    "{ call bump; call own; call inlined; }\n";
/* clang-format on */
static const char callee[] = HEADING SHARED_BY_BOTH("callees") BUMP(".visible");

/* Says whether the twin ran. */
static bool run_add_in(CUmodule module)
{
    CUfunction add;
    const unsigned before = twins_count();
    require_ok(cuModuleGetFunction(&add, module, "add"));
    uint32_t *words = new_numbers(MIB);
    launch(add, (struct array_job){words, MIB, 1}, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, MIB, 1));
    return twins_count() > before;
}

static bool run_add(const void *image)
{
    CUmodule module;
    require_ok(cuModuleLoadData(&module, image));
    return run_add_in(module);
}

static size_t count_in_twin(const char *part)
{
    size_t count = 0;
    for (const char *at = test_driver_latest_image(); (at = strstr(at, part)); at++)
        count++;
    return count;
}

/* Only such a twin asks whether its leases are settled. */
static bool twin_uses_l1(void)
{
    require(count_in_twin("ld.cg."));
    return count_in_twin("%ferry_lack, 0xffffffff;");
}

/* ---- The driver's linker ---- */

static CUlinkState start_link(const char *const *files)
{
    CUlinkState state;
    twins_prepare();
    require_ok(cuLinkCreate(0, NULL, NULL, &state));
    for (; *files; files++)
        require_ok(cuLinkAddData(state, CU_JIT_INPUT_PTX, (void *)*files, strlen(*files), NULL, 0,
                                 NULL, NULL));
    return state;
}

static bool run_linked(CUlinkState state)
{
    void *cubin;
    size_t size;
    require_ok(cuLinkComplete(state, &cubin, &size));
    void *copy = memcpy(malloc(size), cubin, size);
    require_ok(cuLinkDestroy(state));
    const bool is_checked = run_add(copy);
    free(copy);
    return is_checked;
}

static bool run_with_library(const char *name)
{
    static char archive[] = "!<arch>\n";
    CUlinkState state = start_link(WORDS(caller, callee));
    require_ok(
        cuLinkAddData(state, CU_JIT_INPUT_LIBRARY, archive, sizeof archive, name, 0, NULL, NULL));
    return run_linked(state);
}

static void linked_files_keep_their_private_functions_apart(void)
{
    require(run_linked(start_link(WORDS(caller, callee))));
    require(count_in_twin("callers") == 1 && count_in_twin("callees") == 1);
    require(count_in_twin("b32 once") == 1);
    require(count_in_twin("call own$file0$checked") == 1);
    require(count_in_twin("call own$file1$checked") == 1);
}

static void a_library_leaves_a_link_plain_unless_it_is_the_device_runtime(void)
{
    require(!run_with_library("libother.a") && run_with_library("/cuda/libcudadevrt.a"));
    /* Only a module that has twins is loaded whole. */
    require(test_driver_calls("cuFuncLoad") == 1);
}

static void a_link_that_ferry_would_have_to_guess_at_stays_plain(void)
{
    static const char weak[] = HEADING SHARED_BY_BOTH("weaks") BUMP(".weak");
    require(!run_linked(start_link(WORDS(caller, weak, callee))));
    require(!run_linked(start_link(WORDS(caller, callee, ".version 8.0 .target sm_80"))));
    require(!run_linked(start_link(WORDS(caller))));
}

static void a_relocatable_program_has_the_ptx_of_its_files(void)
{
    twins_prepare();
    void *program = dlopen(built("librelocatable.so").text, RTLD_NOW);
    require(program);
    require(run_add(*(void **)dlsym(program, "registered_image")));
    require(count_in_twin("ferry_ptx_look_up") && count_in_twin("bump"));
    require(twin_uses_l1());
}

/* ---- Options for the caches, which are not in the PTX ---- */

static void a_twin_follows_the_cache_option_of_a_fatbin(void)
{
    twins_prepare();
    void *program = dlopen(built("libuncached.so").text, RTLD_NOW);
    require(program);
    require(run_add(*(void **)dlsym(program, "registered_image")) && !twin_uses_l1());
}

static void a_twin_follows_the_cache_option_of_a_load(void)
{
    static const char ptx[] =
        HEADING ".visible .entry add(.param .u64 words, .param .u64 size, .param .u32 value)\n"
                "{ .reg .b64 %at; ld.param.u64 %at, [words]; ld.global.u64 %at, [%at]; }\n";
    CUmodule module;
    twins_prepare();
    require(run_add(ptx) && twin_uses_l1());
    require_ok(cuModuleLoadDataEx(&module, ptx, 1, (CUjit_option[]){CU_JIT_CACHE_MODE},
                                  (void *[]){(void *)CU_JIT_CACHE_OPTION_CG}));
    require(run_add_in(module) && !twin_uses_l1());
}

/* ---- NVRTC ---- */

#ifdef HAVE_NVRTC
#include <nvrtc.h>

static char cubin[64 << 10];

/* `option` may be NULL. */
static void compile(__typeof__(nvrtcGetCUBIN) *get_cubin, const char *option)
{
    static const char source[] = "extern \"C\" __global__ void add(unsigned *words, size_t, "
                                 "unsigned value) { *words += value; }";
    nvrtcProgram program;
    require_ok(nvrtcCreateProgram(&program, source, NULL, 0, NULL, NULL));
    /* Its cache would need a private table of the driver's. */
    require_ok(
        nvrtcCompileProgram(program, option ? 3 : 2, WORDS("-arch=sm_90", "--no-cache", option)));
    require_ok(get_cubin(program, cubin));
    require_ok(nvrtcDestroyProgram(&program));
}

static void a_cubin_from_nvrtc_is_checked(void)
{
    twins_prepare();
    compile(nvrtcGetCUBIN, NULL);
    require(run_add(cubin) && twin_uses_l1());
}

static void a_twin_follows_the_cache_option_of_a_cubin(void)
{
    twins_prepare();
    compile(nvrtcGetCUBIN, "--ptxas-options=-dlcm=cg");
    require(run_add(cubin) && !twin_uses_l1());
}

static void so_is_one_from_nvrtc_found_by_dlsym(void)
{
    twins_prepare();
    compile((__typeof__(nvrtcGetCUBIN) *)dlsym(dlopen("libnvrtc.so.13", RTLD_NOW), "nvrtcGetCUBIN"),
            NULL);
    require(run_add(cubin));
}
#endif

/* ---- Later runs ---- */

static void a_recipe_is_kept_in_the_cache(void)
{
    char folder[] = "/tmp/ferry-recipes-XXXXXX";
    void *linked;
    size_t size;
    require(mkdtemp(folder) && setenv("TEST_CACHE", folder, true) == 0);
    CUlinkState state = start_link(WORDS(caller, callee));
    require_ok(cuLinkComplete(state, &linked, &size));
    require(run_add(linked));
    char command[64];
    (void)snprintf(command, sizeof command, "rm -r %s", folder);
    require(system(command) == 0); /* NOLINT(cert-env33-c): the folder is ours */
    require(!run_add(linked));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(linked_files_keep_their_private_functions_apart), IS_CHECKED},
        {SCENARIO(a_library_leaves_a_link_plain_unless_it_is_the_device_runtime), HAS_NO_PTX},
        {SCENARIO(a_link_that_ferry_would_have_to_guess_at_stays_plain), CHECKED},
        {SCENARIO(a_relocatable_program_has_the_ptx_of_its_files), IS_CHECKED},
        {SCENARIO(a_twin_follows_the_cache_option_of_a_fatbin), IS_CHECKED},
        {SCENARIO(a_twin_follows_the_cache_option_of_a_load), CHECKED},
        {SCENARIO(a_recipe_is_kept_in_the_cache), HAS_NO_PTX},
#ifdef HAVE_NVRTC
        {SCENARIO(a_cubin_from_nvrtc_is_checked), IS_CHECKED},
        {SCENARIO(a_twin_follows_the_cache_option_of_a_cubin), IS_CHECKED},
        {SCENARIO(so_is_one_from_nvrtc_found_by_dlsym), IS_CHECKED},
        {SCENARIO(a_cubin_from_nvrtc_is_checked), .setting = "FERRY_DISABLE=all"},
#endif
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
