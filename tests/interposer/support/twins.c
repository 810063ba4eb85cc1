#include "interposer/support/twins.h"

#include "interposer/support/kernels.h"
#include "interposer/transfer_kernels.h"
#include "kernels/builtin.h"
#include "rewrite/rewrite.h"

#include <ferry/device.h>

#include <stdatomic.h>

#define KERNEL(name, body)                                                                         \
    ".entry " name "(.param .u64 words, .param .u64 size, .param .u32 value)\n"                    \
    "{ .reg .b64 a; ld.param.u64 a, [words]; red.add.u32 [a], 1; " body " }\n"

/* clang-format off */
static const char ptx[] =
    ".version 8.0\n.target sm_75\n.address_size 64\n"
    ".extern .func vprintf();\n.func nothing() { ret; }\n"
    ".global .u32 amount;\n.global .u32 missing;\n"
    KERNEL("add", "")
    KERNEL("await", "")
    KERNEL("add_amount", "mov.u64 a, amount;")
    KERNEL("add_missing", "mov.u64 a, missing;")
    KERNEL("add_printing", "call vprintf;")
    KERNEL("add_by_pointer", "mov.u64 a, nothing;");
/* clang-format on */

#define JOB_TWIN_SIZES                                                                             \
    {                                                                                              \
        REWRITE_VIEW_UNIT, sizeof(void *), sizeof(size_t), sizeof(uint32_t)                        \
    }

static atomic_uint count;

static void wake_nobody(void)
{
}

/* One thread plays the whole grid. */
static ferry_view view_in(const void *parameters)
{
    ferry_view view = *(const ferry_view *)parameters;
    view.thread = 0;
    view.threads = 1;
    view.wake_host = wake_nobody;
    return view;
}

static const void *begin_twin(const void *parameters, ferry_view *view)
{
    count++;
    *view = view_in(parameters);
    return (const char *)parameters + REWRITE_VIEW_UNIT;
}

static void add_to_each(const ferry_view *view, const struct array_job *job, uint32_t amount)
{
    for (size_t done = 0; done < job->size;) {
        const ferry_span span =
            ferry_span_open(view, (char *)job->words + done, job->size - done, FERRY_WRITE);
        for (size_t index = 0; index < span.size / sizeof amount; index++)
            ((uint32_t *)span.data)[index] += amount;
        ferry_span_close(view, span);
        done += span.size;
    }
}

static void add(const void *parameters)
{
    ferry_view view;
    const struct array_job *job = begin_twin(parameters, &view);
    add_to_each(&view, job, job->value);
}

static void add_amount(const void *parameters)
{
    ferry_view view;
    const struct array_job *job = begin_twin(parameters, &view);
    add_to_each(&view, job, **(const uint32_t *const *)((const ferry_view *)parameters + 1));
}

static void await(const void *parameters)
{
    ferry_view view;
    const struct array_job *job = begin_twin(parameters, &view);
    while (FERRY_LOAD(&view, job->words) != job->value)
        usleep(1000);
    FERRY_STORE(&view, job->words, job->value + 1);
}

/* These two do one row, in Ferry's memory. */
static void fill(const void *parameters)
{
    ferry_view view;
    const struct transfer *work = begin_twin(parameters, &view);
    for (size_t index = 0; index < work->width / sizeof work->pattern; index++)
        FERRY_STORE(&view, (uint32_t *)work->to.start + index, work->pattern);
}

static void copy(const void *parameters)
{
    ferry_view view;
    const struct transfer *work = begin_twin(parameters, &view);
    for (size_t index = 0; index < work->width / sizeof(uint32_t); index++)
        FERRY_STORE(&view, (uint32_t *)work->to.start + index,
                    FERRY_LOAD(&view, (const uint32_t *)work->from.start + index));
}

static void renew_leases(const void *parameters)
{
    const ferry_view view = view_in(parameters);
    builtin_renew_leases.emulate(&view, (const ferry_view *)parameters + 1);
}

void twins_prepare(void)
{
    static const struct test_kernel twins[] = {
        {"add" TWIN_SUFFIX, add, JOB_TWIN_SIZES},
        {"await" TWIN_SUFFIX, await, JOB_TWIN_SIZES},
        {"add_amount" TWIN_SUFFIX, add_amount, JOB_TWIN_SIZES},
        {"add_by_pointer" TWIN_SUFFIX, add, JOB_TWIN_SIZES},
        {"ferry_strided_fill" TWIN_SUFFIX, fill, {REWRITE_VIEW_UNIT, sizeof(struct transfer)}},
        {"ferry_strided_copy" TWIN_SUFFIX, copy, {REWRITE_VIEW_UNIT, sizeof(struct transfer)}},
        {"builtin_renew_leases_cuda", renew_leases, {sizeof(ferry_view), sizeof(struct renewal)}},
        {"builtin_renew_leases_cuda_with_extras",
         renew_leases,
         {sizeof(ferry_view), sizeof(struct renewal)}},
    };
    const char *cache = getenv("TEST_CACHE");
    setenv("XDG_CACHE_HOME", cache ? cache : "/dev/null", true);
    test_driver_open_memory();
    for (size_t index = 0; index < LENGTH(twins); index++)
        test_driver_add_kernel(&twins[index]);
}

static CUfunction find(CUmodule module, const char *name, const struct test_kernel *model)
{
    static struct test_kernel originals[64];
    static size_t used;
    CUfunction function;
    require(used < LENGTH(originals));
    originals[used] = *model;
    originals[used].name = name;
    test_driver_add_kernel(&originals[used++]);
    require_ok(cuModuleGetFunction(&function, module, name));
    return function;
}

struct rewritable twins_load(void)
{
    /* A program may free its image as soon as that is loaded. */
    char *image = strdup(ptx);
    CUmodule module;
    require_ok(cuModuleLoadData(&module, image));
    explicit_bzero(image, sizeof ptx);
    free(image);
    return (struct rewritable){module,
                               find(module, "add", &kernel_add),
                               find(module, "await", &kernel_await),
                               find(module, "add_amount", &kernel_add),
                               find(module, "add_missing", &kernel_add),
                               find(module, "add_printing", &kernel_add),
                               find(module, "add_by_pointer", &kernel_add)};
}

unsigned twins_count(void)
{
    return count;
}
