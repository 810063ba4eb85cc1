/* `ferry info`: goes through the steps of a start, but takes no budget, and says what it finds. */
#include "backend/probe.h"
#include "base/error.h"
#include "base/host_memory.h"
#include "base/size.h"
#include "cli/cli.h"
#include "host/arena.h"
#include "runtime/settings.h"
#include "store/store.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define USUAL_MAP_COUNT 65530

static const char usage[] =
    "usage: ferry info\n"
    "\n"
    "Shows the settings in effect, the device, its features and the limits. The exit status is 1\n"
    "if Ferry could not start with these settings.\n";

static const struct feature_text {
    enum feature feature;
    const char *fallback;
    const char *remedy; /* for one that is missing */
} feature_texts[] = {
    {FEATURE_VIRTUAL_MEMORY,
     "plain launches, and so `ferry run`, cannot use device memory; the whole budget is taken at "
     "the start, and cannot change",
     "write kernels with ferry/device.h, or update the driver; a vGPU must have unified memory on"},
    {FEATURE_HOST_CHUNKS, "a plain launch fails unless all its memory is on the device",
     "keep allocations within the budget, or write kernels with ferry/device.h"},
    {FEATURE_BATCHED_COPIES, "each copy is a call of its own, which slows small blocks",
     "use the driver and toolkit of CUDA 13 or later, or keep FERRY_BLOCK_SIZE at 2M"},
    {FEATURE_STREAM_MEMORY_OPS, "table entries are copied, which is a little slower",
     "update the driver"},
    {FEATURE_LARGE_PINNED, "blocks pass through a pool of pinned memory",
     "set FERRY_DISABLE=large-pinned to start with the pool, and not change to it at the limit"},
    {FEATURE_LARGE_RESERVATIONS, "the arena is smaller",
     "raise `ulimit -v`, or set FERRY_ARENA to what fits"},
    {FEATURE_IO_URING, "threads read and write files",
     "allow io_uring in the container's seccomp profile, and by kernel.io_uring_disabled"},
    {FEATURE_DIRECT_IO, "the spill file goes through the page cache",
     "set FERRY_SPILL_DIR to a writable directory with O_DIRECT, as on ext4 or XFS"},
};

/* What the message of a failure to open the GPU may contain. The last matches any. */
static const struct {
    const char *cause, *remedy;
} gpu_remedies[] = {
    {"built without", "install the CUDA toolkit, and build Ferry again with -Dcuda=enabled"},
    {"no CUDA driver", "install NVIDIA's driver; a container must be started with its GPUs"},
    {"driver lacks", "update NVIDIA's driver"},
    {"unknown device", "set FERRY_DEVICE to one of the numbers that `nvidia-smi -L` lists"},
    {"Ferry's kernels", "add this GPU to -Dgpu_arch and build Ferry again, or update the driver"},
    {"", "check that `nvidia-smi` lists the GPU, and that CUDA_VISIBLE_DEVICES does not hide it"},
};

static bool can_start = true;

/* ---- Lines ---- */

__attribute__((format(printf, 2, 3))) static void row(const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("  %-21s ", label);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static void advise(const char *remedy)
{
    row("", "to do: %s", remedy);
}

static void report_obstacle(const char *label)
{
    row(label, "error: %s", ferry_last_error());
    can_start = false;
}

static void show_size(const char *label, size_t size, size_t wanted)
{
    if (size < wanted)
        row(label, "%s, shrunk from %s", size_format(size).text, size_format(wanted).text);
    else
        row(label, "%s", size == SIZE_MAX ? "no limit" : size_format(size).text);
}

/* ---- Sections ---- */

/* A malformed variable is dropped, so that the rest of the report can be made. */
static void show_settings(void)
{
    const char *variable;
    const char *value;
    puts("Settings");
    for (size_t index = 0; settings_describe(index, &variable, &value); index++) {
        const char *given = getenv(variable);
        if (!given || !*given) {
            row(variable, "unset%s%s", value ? ", so " : "", value ? value : "");
        } else if (settings_override(variable, given) == 0) {
            row(variable, "%s", given);
        } else {
            report_obstacle(variable);
            advise("correct or unset it; the rest of this report leaves it out");
            unsetenv(variable);
        }
    }
}

static void explain_missing_gpu(bool is_fatal)
{
    size_t index = 0;
    while (!strstr(ferry_last_error(), gpu_remedies[index].cause))
        index++;
    if (is_fatal)
        report_obstacle("GPU");
    else
        row("GPU", "none: %s", ferry_last_error());
    advise(gpu_remedies[index].remedy);
}

static void wake_nobody(void)
{
}

/* Gives NULL if there is none. */
static struct backend *open_and_show_device(const struct settings *settings)
{
    const struct backend_options options = {.ordinal = settings->device,
                                            .disabled = settings->disabled,
                                            .compress = settings->compress,
                                            .wake_host = wake_nobody,
                                            .pin_limit = settings->pin_limit};
    struct backend *backend = NULL;
    puts("\nDevice");
    const int error =
        (settings->backend ? settings->backend : &backend_cuda)->open(&backend, &options);
    if (error) {
        const bool is_fatal = settings->backend || error != -ENODEV;
        explain_missing_gpu(is_fatal);
        if (!is_fatal && backend_emulated.open(&backend, &options))
            report_obstacle("emulated device");
    }
    row("backend", "%s", backend ? backend->ops->name : "none");
    if (backend)
        row("name", "%s", backend->device_name);
    if (backend && backend->ops->write_details) {
        char details[128];
        backend->ops->write_details(backend, details, sizeof details);
        row("details", "%s", details);
        show_size("free memory", backend->free_bytes, 0);
    }
    return backend;
}

static void show_feature(const struct feature_text *text, unsigned present, unsigned disabled)
{
    const char *name = feature_name(text->feature);
    if (present & text->feature) {
        row(name, "yes");
    } else if (disabled & text->feature) {
        row(name, "off, by FERRY_DISABLE: %s", text->fallback);
    } else {
        row(name, "no: %s", text->fallback);
        advise(text->remedy);
    }
}

static void show_features(struct backend *backend, const struct settings *settings)
{
    const bool is_gpu = backend && backend->ops == &backend_cuda;
    unsigned disabled = settings->disabled;
    if (disabled & FEATURE_VIRTUAL_MEMORY)
        disabled |= FEATURE_HOST_CHUNKS;
    size_t pinned = 0;
    puts("\nFeatures");
    if (is_gpu && probe_features(backend, &pinned))
        report_obstacle("copying");
    const unsigned present =
        (is_gpu ? backend->features : 0) | store_probe(settings->spill_directory, disabled);
    for (const struct feature_text *text = feature_texts;
         text < feature_texts + LENGTH(feature_texts); text++) {
        if (is_gpu || (text->feature & STORE_FEATURES))
            show_feature(text, present, disabled);
        else
            row(feature_name(text->feature), "needs a GPU");
    }
    if (pinned)
        row("pinned in a trial", "%s", size_format(pinned).text);
    if (is_gpu && settings->compress)
        row("compressible memory", backend->compresses ? "yes" : "no: frames are ordinary memory");
}

struct sizes {
    size_t budget, arena;
    char problem[ERROR_MESSAGE_SIZE];
};

/* Comes before the features are shown, because reserving the arena tries one of them. */
static int find_sizes(struct backend *backend, struct settings *settings, struct sizes *sizes)
{
    struct arena arena;
    int error = settings_complete(settings, backend);
    if (error)
        return error;
    error = arena_init(&arena, backend, settings->arena, 0);
    sizes->arena = arena.size;
    arena_destroy(&arena);
    if (error || sizes->arena < settings->arena)
        backend->features &= ~FEATURE_LARGE_RESERVATIONS;

    const size_t least = MIN_FRAMES * settings->block_size;
    const size_t budget = settings_budget_within_reach(settings, backend);
    sizes->budget = MAX(round_down(budget, settings->block_size), least);
    if (!error && backend->free_bytes && least >= backend->free_bytes)
        return error_set(ENOMEM, "%d blocks (FERRY_BLOCK_SIZE) do not fit in the free memory",
                         MIN_FRAMES);
    return error;
}

static void show_host_memory(void)
{
    const size_t usable = host_memory_usable();
    show_size("host memory", host_memory_installed(), 0);
    show_size("cgroup memory limit", usable < host_memory_installed() ? usable : SIZE_MAX, 0);
}

static void show_resource_limit(const char *label, int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        show_size(label, limit.rlim_cur, 0);
}

static void show_map_count(void)
{
    char text[32] = "";
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    const long count = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    if (file)
        (void)fclose(file);
    if (count)
        row("vm.max_map_count", "%ld", count);
    if (count && count < USUAL_MAP_COUNT)
        advise("raise it with sysctl, or scattered CPU accesses will fault more often");
}

static void show_limits(const struct backend *backend, const struct settings *settings,
                        const struct sizes *sizes)
{
    puts("\nLimits");
    if (*sizes->problem) {
        row("budget and arena", "error: %s", sizes->problem);
        can_start = false;
    } else if (backend) {
        show_size("budget", sizes->budget, settings->budget);
        show_size("block size", settings->block_size, 0);
        show_size("arena", sizes->arena, settings->arena);
        show_size("host budget", settings->host_budget ? settings->host_budget : SIZE_MAX, 0);
        show_size("pinned memory", backend->pin_limit ? backend->pin_limit : SIZE_MAX, 0);
    }
    show_host_memory();
    show_size("page size", os_page_size(), 0);
    show_resource_limit("ulimit -v", RLIMIT_AS);
    show_resource_limit("ulimit -l (memlock)", RLIMIT_MEMLOCK);
    show_map_count();
}

static void show_interposer(void)
{
    puts("\nferry run");
    const char *preloaded = preload_interposer() ? NULL : getenv("LD_PRELOAD");
    const bool has_interposer = preloaded && strstr(preloaded, "libferry-interposer.so");
    row("interposer", has_interposer ? "yes" : "no: unmodified CUDA programs cannot use Ferry");
    if (!has_interposer)
        advise("build Ferry with the CUDA 13 toolkit, and install all its libraries");
}

int info_main(int count, char **arguments)
{
    if (count == 2 && (strcmp(arguments[1], "--help") == 0 || strcmp(arguments[1], "-h") == 0))
        return fputs(usage, stdout) == EOF;
    if (count > 1)
        return cli_fail(EXIT_USAGE, "unknown argument '%s'; see ferry info --help", arguments[1]);
    /* Keeps notices on standard error in their place, and shows how far a stuck driver got. */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);

    struct settings settings;
    show_settings();
    if (settings_read(&settings))
        report_obstacle("together");
    struct backend *backend = open_and_show_device(&settings);
    struct sizes sizes = {0};
    if (backend && find_sizes(backend, &settings, &sizes))
        (void)snprintf(sizes.problem, sizeof sizes.problem, "%s", ferry_last_error());
    show_features(backend, &settings);
    show_limits(backend, &settings, &sizes);
    if (backend)
        backend->ops->close(backend);
    show_interposer();
    puts(can_start ? "\nFerry can start." : "\nFerry cannot start: see the errors above.");
    return can_start ? EXIT_SUCCESS : EXIT_FAILURE;
}
