/* What Ferry cannot serve is refused with a message, before the driver sees it. Images that
 * have PTX are here too: their variables are served, and the driver must not see those either. */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"

#include <stdlib.h>

#define LARGEST_IMAGE MIB
#define THRICE(line) line line line
#define BY_EVERY_LOADER THRICE("managed module\n") THRICE("managed module\n") "managed module\n"
#define SERVED .record = BY_EVERY_LOADER
#define REFUSED .message = "__managed__ variables, and no PTX", .record = BY_EVERY_LOADER

/* What the CUDA runtime hands to the driver. */
struct fatbin_wrapper {
    uint32_t magic, version;
    const void *image, *prelinked;
};

/* Returns how many of the seven ways of loading succeeded. */
static int load_every_way(const char *name, bool managed)
{
    static _Alignas(16) char image[LARGEST_IMAGE];
    const struct path path = compiled_image(name);
    FILE *file = fopen(path.text, "re");
    require(file);
    const size_t size = fread(image, 1, sizeof image - 1, file);
    require(size > 0 && fclose(file) == 0);
    image[size] = '\0';
    if (managed)
        test_driver_declare_managed(image, size);

    const struct fatbin_wrapper wrapper = {0x466243b1, 1, image, NULL};
    const bool is_fatbin = *(const uint32_t *)image == 0xba55ed50;
    const void *wrapped = is_fatbin ? (const void *)&wrapper : image;
    CUmodule module;
    CUlibrary library;
    return !cuModuleLoad(&module, path.text) + !cuModuleLoadData(&module, image) +
           !cuModuleLoadDataEx(&module, image, 0, NULL, NULL) +
           !cuModuleLoadFatBinary(&module, wrapped) +
           !cuLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0) +
           !cuLibraryLoadData(&library, wrapped, NULL, NULL, 0, NULL, NULL, 0) +
           !cuLibraryLoadFromFile(&library, path.text, NULL, NULL, 0, NULL, NULL, 0);
}

static void managed_variables_in_ptx(void)
{
    require(load_every_way("managed.ptx", true) == 7);
}

static void managed_variables_in_a_cubin(void)
{
    require(load_every_way("managed.cubin", true) == 0);
}

static void managed_variables_in_a_fatbin(void)
{
    require(load_every_way("managed.fatbin", true) == 7);
}

static void managed_variables_in_compressed_ptx(void)
{
    require(load_every_way("managed.small-ptx", true) == 7);
}

static void managed_variables_in_a_cubin_compressed_for_size(void)
{
    require(load_every_way("managed.small-cubin", true) == 0);
}

static void managed_variables_in_a_cubin_compressed_for_speed(void)
{
    require(load_every_way("managed.quick-cubin", true) == 0);
}

static void the_same_images_load_without_the_variable(void)
{
    const char *names[] = {"ordinary.ptx",       "ordinary.cubin",       "ordinary.fatbin",
                           "ordinary.small-ptx", "ordinary.small-cubin", "ordinary.quick-cubin"};
    for (size_t index = 0; index < LENGTH(names); index++)
        require(load_every_way(names[index], false) == 7);
}

/* Returns how many of the three ways of getting one succeeded. */
static int get_pools(CUmemAllocationType type)
{
    CUmemPoolProps properties = {.allocType = type, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemoryPool pool;
    return !cuMemPoolCreate(&pool, &properties) +
           !cuMemGetDefaultMemPool(&pool, &properties.location, type) +
           !cuMemGetMemPool(&pool, &properties.location, type);
}

static void managed_pools(void)
{
    require(get_pools(CU_MEM_ALLOCATION_TYPE_MANAGED) == 0);
}

static void ordinary_pools_are_given(void)
{
    require(get_pools(CU_MEM_ALLOCATION_TYPE_PINNED) == 3);
}

static void a_graph_node_that_allocates_managed_memory(void)
{
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_MANAGED,
                                             .bytesize = MIB};
    CUgraph graph;
    CUgraphNode node;
    require_ok(cuGraphCreate(&graph, 0));
    require_result(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation),
                   CUDA_ERROR_NOT_SUPPORTED);
}

static void a_chunk_of_managed_memory(void)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_MANAGED};
    require_result(cuMemCreate(&(CUmemGenericAllocationHandle){0}, 2 * MIB, &properties, 0),
                   CUDA_ERROR_NOT_SUPPORTED);
}

static void hardware_decompression(void)
{
    CUmemDecompressParams jobs[2] = {[1].dst = new_managed(MIB)};
    size_t failed = 0;
    require_result(PRELOADED(cuMemBatchDecompressAsync)(jobs, LENGTH(jobs), 0, &failed, NULL),
                   CUDA_ERROR_NOT_SUPPORTED);
    require(failed == 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(managed_variables_in_ptx), SERVED},
        {SCENARIO(managed_variables_in_a_cubin), REFUSED},
        {SCENARIO(managed_variables_in_a_fatbin), SERVED},
        {SCENARIO(managed_variables_in_compressed_ptx), SERVED},
        {SCENARIO(managed_variables_in_a_cubin_compressed_for_size), REFUSED},
        {SCENARIO(managed_variables_in_a_cubin_compressed_for_speed), REFUSED},
        {SCENARIO(the_same_images_load_without_the_variable)},
        {SCENARIO(managed_pools), .message = "pool", .record = THRICE("managed pool\n")},
        {SCENARIO(ordinary_pools_are_given)},
        {SCENARIO(a_graph_node_that_allocates_managed_memory),
         .message = "cannot allocate managed memory", .record = "managed allocation\n"},
        {SCENARIO(a_chunk_of_managed_memory), .message = "cannot allocate managed memory",
         .record = "managed allocation\n"},
        {SCENARIO(hardware_decompression), .message = "cannot decompress"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
